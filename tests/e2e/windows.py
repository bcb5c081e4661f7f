"""An installed copy of the Windows build, under Wine. `make test-windows` runs these."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from conftest import PATIENCE, ROOT
from test_hub import MODEL, REPO, Hub, running

HYBRID = ROOT / "tests/fixtures/hybrid.gguf"
QUESTION = {"messages": [{"role": "user", "content": "What is the capital of France?"}], "temperature": 0}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """No single code page of Windows can spell it."""
    return tmp_path_factory.mktemp("windows") / "модель 模型 é"


@pytest.fixture(scope="module")
def program(folder):
    built = ROOT / "build/windows/gallop/gallop.exe"
    subprocess.run([sys.executable, ROOT / "scripts/install.py", built, folder], check=True)
    return folder / "bin/gallop.exe"


@pytest.fixture
def run(program):
    def call(*args, env=None, given=b""):
        command = ["wine", program, *map(str, args)]
        environment = os.environ | (env or {})
        return subprocess.run(command, input=given, env=environment, cwd="/", capture_output=True, timeout=PATIENCE)

    return call


@pytest.fixture
def serve_windows(serve, program):
    @contextmanager
    def start(*flags):
        with serve(program, *flags, program="wine") as server:
            yield server
            server.process.send_signal(signal.SIGINT)  # Wine makes it Ctrl-C.
            server.process.wait(PATIENCE)

    return start


def answer(server, **fields):
    return server.json("/v1/chat/completions", QUESTION | fields)["choices"][0]["message"]["content"]


def test_a_real_model_converts_and_answers_as_on_linux(run, serve_windows, server, converted, checkpoint, folder):
    model = folder / "файл.gguf"
    assert run("convert", checkpoint, model, "--type", "Q8_0").returncode == 0
    assert model.read_bytes() == converted("Q8_0").read_bytes()
    with serve_windows("-m", model, "-c", 2048) as windows:
        assert answer(windows, max_tokens=24) == answer(server, max_tokens=24)
        schema = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}
        assert json.loads(answer(windows, json_schema=schema)) == {"city": "Paris"}
        assert windows.json("/props")["model_path"].endswith("файл.gguf")


def test_a_second_server_cannot_take_the_port(run, serve_windows):
    with serve_windows("-m", HYBRID) as first:
        second = run("-m", HYBRID, "--port", first.url.rsplit(":", 1)[1])
    assert second.returncode == 1
    assert b"cannot listen" in second.stderr
    assert b"no such address" not in second.stderr


def test_the_cache_on_disk_outlives_the_server(serve_windows, folder):
    request = {"prompt": [1 + token % 50 for token in range(600)], "n_predict": 1}
    cached = []
    for _ in range(2):
        with serve_windows("-m", HYBRID, "-c", 1024, "--cache-dir", folder / "cache") as server:
            cached.append(server.json("/completion", request)["timings"]["cache_n"])
    assert cached[0] == 0 < cached[1]


def test_piped_text_passes_unchanged(run, gallop):
    args, text = ["run", HYBRID, "-n", "40", "--temp", "0"], "one\r\n\x1a two é\n".encode()
    linux = subprocess.run([gallop, *args], input=text, capture_output=True, check=True)
    assert run(*args, given=text).stdout == linux.stdout


def test_ggml_runs_a_model(run):
    result = run("run", HYBRID, "Hi", "-n", 4, "--device", "CPU")
    assert (result.returncode, b"reply 4 tokens" in result.stderr) == (0, True), result.stderr


def test_a_download_resumes_and_is_found_offline(run, folder):
    with running(Hub()) as hub:
        hub.files, hub.cuts = {f"inner/{MODEL}": HYBRID.read_bytes()}, [30_000]
        env = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(folder / "hub")}
        assert run("run", REPO, "Hi", "-n", 1, env=env).returncode == 0
    assert [start for _, start in hub.downloads] == [0, 30_000]
    assert run("run", REPO, "Hi", "-n", 1, "--offline", "-hff", f"inner/{MODEL}", env=env).returncode == 0


def test_a_listing_cannot_name_a_drive(run, folder):
    with running(Hub()) as hub:
        hub.files = {"C:escaped.gguf": b"x"}
        result = run("run", REPO, "Hi", env={"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(folder / "hub")})
    assert b"unsafe path" in result.stderr
