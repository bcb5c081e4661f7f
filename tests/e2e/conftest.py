"""Fixtures for the end-to-end tests: the built program, the test model, and running servers."""

import functools
import json
import os
import re
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from scripted import QWEN, REFERENCES, Scripted

ROOT = Path(__file__).resolve().parents[2]
PATIENCE = 600  # Seconds. It only keeps a hung test from hanging for ever.
# scripts/test-devices sets these. Without them, servers keep to our own kernels, whose replies are exact.
DEVICES, WORKERS = (
    os.environ.get(f"GALLOP_TEST_{name}", "").replace(",", " ").split() for name in ("DEVICES", "WORKERS")
)
DEVICE_TOLERANCE = 0.03 if DEVICES else 0  # A GPU multiplies floats in half precision.
LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))
SANITISED = "sanitize" in os.environ.get("GALLOP_BUILD", "")
measures_memory = pytest.mark.skipif(SANITISED, reason="a sanitiser takes memory of its own")


def wait_until(condition):
    """Returns the first true value that `condition` gives."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return value


@dataclass
class Reply:
    status: int
    headers: dict
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def events(self):
        """The JSON objects of a stream."""
        lines = [line.removeprefix("data: ") for line in self.text.split("\n") if line.startswith("data: ")]
        return [json.loads(line) for line in lines if line != "[DONE]"]


@dataclass
class Server:
    process: subprocess.Popen
    log_file: Path
    url: str = ""

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def wait_for_log(self, pattern):
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(pattern, self.log)):
            assert self.process.poll() is None, f"the server exited:\n{self.log}"
            assert time.monotonic() < deadline, f"the log never matched {pattern}:\n{self.log}"
            time.sleep(0.02)
        return found

    def request(self, path, body=None, headers=None, method=None):
        """Posts `body`, as JSON unless it is bytes; with no body, gets."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", **(headers or {})}
        try:
            response = LOCAL.open(urllib.request.Request(self.url + path, data, headers, method=method), None, PATIENCE)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return Reply(response.status, dict(response.headers), response.read().decode())

    def json(self, path, body=None):
        """The body of a request that must succeed."""
        reply = self.request(path, body)
        assert reply.status == 200, reply.text
        return reply.json


@pytest.fixture(scope="session", autouse=True)
def no_settings_from_the_environment():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("LLAMA_ARG_", "LLAMA_API_KEY"))]:
            patch.delenv(name)
        patch.setenv("LLAMA_ARG_DEVICE", ",".join(name for name in DEVICES if name != "none") or "none")
        if "none" in DEVICES:
            patch.setenv("LLAMA_ARG_N_GPU_LAYERS", "3")
        if WORKERS:
            patch.setenv("LLAMA_ARG_RPC", ",".join(WORKERS))
        yield


@pytest.fixture(scope="session", autouse=True)
def sanitiser_reports(tmp_path_factory):
    """They go to files, since a test may kill its program, or expect it to fail."""
    folder = tmp_path_factory.mktemp("reports")

    def check():
        reports = {path: path.read_text(errors="replace") for path in folder.iterdir()}
        for path in reports:
            path.unlink()
        if reports:
            pytest.fail("\n".join(reports.values()), pytrace=False)

    with pytest.MonkeyPatch.context() as patch:
        for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
            patch.setenv(name, f"log_path={folder}/report:halt_on_error=1:print_stacktrace=1", prepend=":")
        yield check
    check()


@pytest.fixture(autouse=True)
def no_sanitiser_report(sanitiser_reports):
    yield
    sanitiser_reports()


@pytest.fixture(scope="session")
def build_dir():
    return ROOT / os.environ.get("GALLOP_BUILD", "build/release")


@pytest.fixture(scope="session")
def gallop(build_dir):
    """The path of the program."""
    return build_dir / "gallop"


@pytest.fixture(scope="session")
def checkpoint():
    """The folder of the test model, in safetensors."""
    return ROOT / ".cache/models/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def converted(gallop, checkpoint, tmp_path_factory):
    """converted("Q8_0") is the path of the test model as a GGUF file of that type."""

    @functools.cache
    def convert(tensor_type):
        output = tmp_path_factory.mktemp("converted") / f"smollm2-135m-{tensor_type}.gguf"
        subprocess.run([gallop, "convert", checkpoint, output, "--type", tensor_type], check=True, timeout=PATIENCE)
        return output

    return convert


@pytest.fixture(scope="session")
def serve(gallop, tmp_path_factory):
    """`with serve("-m", path) as server` runs Gallop on a free port. `ready=False` does not wait for the model."""

    @contextmanager
    def run(*flags, env=None, ready=True, program=gallop, status=0):
        log_file = tmp_path_factory.mktemp("server") / "log"
        command = [program, *map(str, flags), "--port", "0"]
        with log_file.open("wb") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, env={**os.environ, **(env or {})})
        server = Server(process, log_file)
        try:
            server.url = server.wait_for_log(r"listening on (\S+)\s")[1]
            if ready:
                server.wait_for_log("ready at ")
            yield server
            process.terminate()
            assert process.wait(PATIENCE) == status, server.log
        finally:
            process.kill()
            process.wait()

    return run


@pytest.fixture(scope="session")
def serve_steady(serve, build_dir):
    """For tests that count drafts. `gallop` itself makes them only where its clock says that they pay."""
    return functools.partial(serve, program=build_dir / "tests/apps_steady_probe")


@pytest.fixture(scope="session")
def server(serve, converted):
    """One server for all the tests that need no flags of their own."""
    with serve("-m", converted("Q8_0"), "-c", 2048) as running:
        yield running


@pytest.fixture(scope="session")
def serve_scripted(serve, build_dir, tmp_path_factory):
    """`with serve_scripted(*flags) as model` runs Gallop over a model that writes what `model.says`."""
    program, model = build_dir / "tests/apps_scripted_probe", tmp_path_factory.mktemp("scripted") / "scripted.gguf"
    subprocess.run([program, "write", REFERENCES / "ggml-vocab-qwen35.gguf", model], check=True, timeout=PATIENCE)

    @contextmanager
    def run(*flags):
        script = tmp_path_factory.mktemp("script") / "script.json"
        with serve("-m", model, *flags, env={"GALLOP_SCRIPT": str(script)}, program=program) as running:
            yield Scripted(running, script)

    return run


@pytest.fixture(scope="session")
def scripted(serve_scripted):
    """One such server, with Qwen3.5's template."""
    with serve_scripted(*QWEN) as model:
        yield model
