"""`gallop bench`, on the tiny trained model. Nothing here depends on how fast it turns out to be."""

import json
import socket
import subprocess

import pytest
from conftest import ROOT

MODEL = ROOT / "tests/fixtures/hybrid.gguf"


@pytest.fixture(scope="module")
def bench(gallop):
    def run(*flags):
        command = [gallop, "bench", "-m", MODEL, "-c", 1024, "--prompt-tokens", 32, "--reply-tokens", 16, *flags]
        return subprocess.run(list(map(str, command)), capture_output=True, text=True)

    return run


@pytest.fixture(scope="module")
def report(bench, serve):
    with serve("-m", MODEL, "-c", 1024) as other:
        result = bench("--json", "--against", other.url + "/")
    assert result.returncode == 0, result.stderr
    assert "left every reply unchanged" in result.stderr
    return json.loads(result.stdout)


def test_every_part_is_measured(report):
    figures = {figure["name"]: figure["value"] for figure in report["figures"]}
    wanted = ["ceiling: reading memory", "prompt of 32", "pass of 8, relative", "pass of 1: recurrence"]
    wanted += [f"reply: {name}" for name in ("plain", "history", "mtp", "recycle", "all sources", "the other server")]
    assert all(figures.get(name, 0) > 0 for name in wanted), figures


@pytest.mark.parametrize(("speed", "status"), [(1e-6, 0), (1e12, 1)])
def test_a_baseline_fails_only_a_loss(bench, report, tmp_path, speed, status):
    figure = {"name": "reply: plain", "unit": "tokens/s", "value": speed, "noise": 0}
    baseline = tmp_path / "baseline.json"
    text = json.dumps({**report, "figures": [figure]}, indent=1)
    baseline.write_text(text, encoding="utf-8-sig", newline="\r\n")
    result = bench("--baseline", baseline, "--spec-type", "none")
    assert (result.returncode, "beyond the noise: reply: plain" in result.stderr) == (status, bool(status))
    assert result.stdout.count("on the baseline") == 1


@pytest.mark.parametrize(
    ("text", "cause"), [("{}", "is not the output of"), ('{"format": 2}', "does not know"), ("a table", "baseline")]
)
def test_a_bad_baseline_is_refused_first(bench, tmp_path, text, cause):
    (tmp_path / "baseline").write_text(text)
    result = bench("--baseline", tmp_path / "baseline")
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr


def test_a_server_that_is_not_there_is_named(bench):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        assert f"{url} does not answer" in bench("--against", url).stderr
