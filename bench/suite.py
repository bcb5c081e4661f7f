#!/usr/bin/env python3
"""Runs every benchmark of targets.py beside the peers, saves each run to a JSON file, and prints the table.

The first round runs everything once, as compare.py would. Later rounds repeat Gallop and the best peer, the quickest
work first, while time is left. Runs that the file already has are kept, so an interrupted suite carries on.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import compare
import gguf
import numpy as np
import report
from compare import GALLOP, HERE, absolute
from report import Report, Run
from targets import DRAFT, REPOSITORIES, WORK


def scramble(draft: Path, output: Path) -> None:
    """Writes a drafter that is as quick and as sure of itself, and nearly always wrong."""
    shutil.copyfile(draft, output)
    for tensor in gguf.GGUFReader(output, "r+").tensors:
        if tensor.name in ("token_embd.weight", "output.weight"):
            np.random.default_rng(0).shuffle(tensor.data)


def version_of(program: Path) -> str:
    result = subprocess.run([program, "--version"], capture_output=True, text=True, check=True)
    return (result.stdout + result.stderr).splitlines()[0].removeprefix("version: ")


def hardware(threads: int) -> str:
    info = Path("/proc/cpuinfo").read_text()
    name = next(iter(re.findall(r"model name\s*: (.*)", info)), os.uname().machine)
    features = [flag for flag in ("avx2", "avx_vnni", "avx512_vnni", "asimddp") if flag in info.split()]
    return f"{threads} threads of {name} ({', '.join(features)})"


class Suite:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args = args
        self.failed = False
        self.wrong = scratch / "wrong.gguf"
        self.report: Report = {
            "hardware": hardware(args.threads),
            "versions": {name: version_of(program) for name, program in args.programs.items()},
            "runs": [],
        }
        if args.results.exists():
            saved = report.read(args.results)
            if saved | {"runs": []} != self.report:
                sys.exit(f"{args.results} is from other programs or another machine; name a new file")
            self.report = saved

    def model(self, name: str) -> Path:
        path: Path = self.args.models / f"{name}.gguf"
        if not path.exists():
            print(f"making {path}", file=sys.stderr)
            path.parent.mkdir(parents=True, exist_ok=True)
            size, recipe = name.split("-")
            partial = path.with_suffix(".partial.gguf")
            if name in REPOSITORIES:
                command = [self.args.gallop, "convert", REPOSITORIES[name], partial, "--type", recipe.upper()]
            else:
                command = [sys.executable, HERE / "shaped_model.py", size, recipe, partial]
            subprocess.run(command, check=True)
            partial.rename(path)
        return path

    def runs(self, key: str, name: str, setting: str) -> list[Run]:
        return [
            run for run in self.report["runs"] if (run["work"], run["name"], run["setting"]) == (key, name, setting)
        ]

    def run(self, key: str, name: str, setting: str) -> None:
        work = WORK[key]
        model = self.model(work.model)
        files = {"model": model, "wrong": self.wrong}
        if "{draft}" in setting or "{wrong}" in setting:
            files["draft"] = self.model(DRAFT)
        if "{wrong}" in setting and not self.wrong.exists():
            scramble(files["draft"], self.wrong)
        started = time.perf_counter()
        if not self.report["runs"] or WORK[self.report["runs"][-1]["work"]].model != work.model:
            warm_page_cache(model)
        command = compare.command_for(name, setting, work.workload, self.args, files)
        try:
            values, accepted = compare.run_once(command, work.workload)
        except (RuntimeError, OSError) as error:
            print(f"left out: {shlex.join(command)}: {error}", file=sys.stderr)
            self.failed = True
            return
        seconds = time.perf_counter() - started
        self.report["runs"].append(
            Run(work=key, name=name, setting=setting, values=values, accepted=accepted, seconds=seconds)
        )
        self.args.results.write_text(json.dumps(self.report, indent=1))
        print(f"{key}: {name} {setting}: {values[work.workload.metrics[0]]:.2f} in {seconds:.0f} s", file=sys.stderr)

    def first_round(self) -> None:
        for key in self.args.only:
            for name, settings in WORK[key].settings(self.args.sweep).items():
                for setting in settings:
                    if name in self.args.programs and not self.runs(key, name, setting):
                        self.run(key, name, setting)

    def finalists(self, key: str) -> list[tuple[str, str]]:
        metric = WORK[key].workload.metrics[0]
        results = report.results_of(self.report, key)
        peers = [name for name in results if name != GALLOP]
        best_peer = sorted(peers, key=lambda name: compare.best_value(results[name], metric))[-1:]
        return [(name, compare.best_setting(results[name], metric)) for name in results if name in (GALLOP, *best_peer)]

    def later_round(self, number: int) -> None:
        due = {
            key: [each for each in self.finalists(key) if len(self.runs(key, *each)) < number] for key in self.args.only
        }
        seconds = {key: sum(self.runs(key, *each)[-1]["seconds"] for each in due[key]) for key in due}
        for key in sorted(due, key=seconds.__getitem__):
            if sum(run["seconds"] for run in self.report["runs"]) + seconds[key] > 60 * self.args.minutes:
                return
            for name, setting in due[key]:
                self.run(key, name, setting)


def warm_page_cache(path: Path) -> None:
    """Spares the first contestant the disk, if the file leaves room for its repacked copy."""
    if 2 * path.stat().st_size < os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        with path.open("rb") as file:
            while file.read(1 << 24):
                pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=absolute, help="a folder for the models; missing ones are made (22 GB in all)")
    parser.add_argument("results", type=absolute, help="the JSON file")
    parser.add_argument("--only", nargs="+", choices=WORK, default=list(WORK), metavar="WORK", help=", ".join(WORK))
    parser.add_argument("--minutes", type=float, default=20, help="repeats stop once all runs add up to this")
    parser.add_argument("--sweep", action="store_true", help="try all the peers' settings, and both peers everywhere")
    args = compare.parse_with_programs(parser)
    with tempfile.TemporaryDirectory() as scratch:
        suite = Suite(args, Path(scratch))
        suite.first_round()
        for number in range(2, args.repeats + 1):
            suite.later_round(number)
    print(report.markdown(suite.report))
    if suite.failed:
        sys.exit("some runs failed, and the table lacks them; the same command tries them again")


if __name__ == "__main__":
    main()
