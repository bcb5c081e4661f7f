"""An installed copy runs from wherever it is moved, with no environment."""

import subprocess
import sys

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
    assert "libcurl" in (prefix / "share/gallop/licences/README").read_text()
