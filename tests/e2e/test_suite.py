"""bench/suite.py and its report. Nothing here depends on how fast anything turns out to be."""

import json
import subprocess
import sys
from xml.etree import ElementTree

from conftest import ROOT


def script(name, *words):
    return subprocess.run([sys.executable, ROOT / "bench" / name, *map(str, words)], capture_output=True, text=True)


def test_the_suite_takes_turns_and_carries_on(gallop, tmp_path):
    for name in ("1.7b-q4_k_m", "135m-q8_0"):
        (tmp_path / f"{name}.gguf").symlink_to(ROOT / "tests/fixtures/hybrid.gguf")
    results = tmp_path / "results.json"
    words = [tmp_path, results, "--only", "prose", "--gallop", gallop, "--llama-cpp", gallop, "--threads", 1]
    first = script("suite.py", *words, "--minutes", 0)
    assert first.returncode == 0, first.stderr
    before = json.loads(results.read_text())["runs"]
    assert "| 1.7B, prose |" in script("suite.py", *words, "--repeats", 2).stdout
    runs = json.loads(results.read_text())["runs"]
    assert runs[:2] == before
    assert [run["name"] for run in runs] == ["Gallop", "llama.cpp"] * 2


def test_the_report_compares_with_the_best_peer(tmp_path):
    def run(name, setting, speed, start):
        values = {"prompt, tokens/s": speed, "seconds to ready": start, "peak MiB": 3000}
        return {"work": "prompt", "name": name, "setting": setting, "values": values, "accepted": {}, "seconds": 1}

    runs = [run("Gallop", "", speed, 2) for speed in (10, 60, 61)]
    runs += [run("ik_llama.cpp", "-rtr", 40, 5), run("ik_llama.cpp", "", 30, 1), run("llama.cpp", "", 20, 8)]
    results, page = tmp_path / "results.json", tmp_path / "page.md"
    results.write_text(json.dumps({"hardware": "a machine", "versions": {}, "runs": runs}))
    page.write_text("above\n<!-- table -->\nold\n<!-- end of table -->\nbelow\n")
    assert script("report.py", results, "--into", page).returncode == 0
    lines = page.read_text().splitlines()
    assert (lines[0], lines[-1], "old" in lines) == ("above", "below", False)
    assert "| 4B, prompt of 512 | 60.0 | 40.0 | 20.0 | 1.50 | 2, short | 3 |" in lines
    assert "| 4B, seconds to ready, peers set to reply fastest | 2.0 | 5.0 | 8.0 | 2.50 | 2 | 3 |" in lines
    assert "| 4B, seconds to ready, peers set to start fastest | 2.0 | 1.0 | 8.0 | 0.50 |  | 3 |" in lines
    assert "1.50x" in ElementTree.parse(tmp_path / "page.svg").getroot().itertext()


def test_another_file_is_refused(tmp_path):
    (tmp_path / "other.json").write_text("[]")
    assert "is not a file from suite.py" in script("report.py", tmp_path / "other.json").stderr
