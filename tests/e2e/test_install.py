"""An installed copy runs from wherever it is moved, with no environment."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from conftest import PATIENCE, ROOT


def test_an_installed_copy_stands_alone(gallop, tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/install.py", gallop, tmp_path / "first"], check=True)
    prefix = (tmp_path / "first").rename(tmp_path / "another place")
    link = tmp_path / "llama-server"
    link.symlink_to(prefix / "bin/gallop")

    command = [link, "run", ROOT / "tests/fixtures/hybrid.gguf", "Hi", "-n", "4"]
    result = subprocess.run(
        command, env={"LD_DEBUG": "libs"}, cwd="/", input=b"", capture_output=True, timeout=PATIENCE
    )
    log = result.stderr.decode(errors="replace")
    assert (result.returncode, "reply 4 tokens" in log) == (0, True)
    assert f"{prefix}/bin/../lib/gallop/libstdc++" in log
    assert "/.env/" not in log
    licences = prefix / "share/gallop/licences"
    assert "libcurl" in (licences / "README").read_text()
    assert list((licences / "libcurl").iterdir())
    assert "mkl" not in log + (licences / "README").read_text()


def test_ggml_takes_backends_from_the_installed_folder_alone(gallop, tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/install.py", gallop, tmp_path], check=True)
    for folder in (tmp_path, tmp_path / "bin", tmp_path / "lib/gallop"):
        shutil.copy(tmp_path / "lib/gallop/libggml-blas.so.0", folder / "libggml-hip.so")
    command = [tmp_path / "bin/gallop", "--list-devices"]
    result = subprocess.run(command, env={"LD_DEBUG": "files"}, cwd=tmp_path, capture_output=True, text=True)
    opened = re.findall(r"file=(\S*libggml\S*) .*dynamically loaded", result.stderr)
    assert {Path(path).resolve().parent for path in opened} == {tmp_path / "lib/gallop"}
    assert "BLAS" not in result.stdout
