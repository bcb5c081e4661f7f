#!/usr/bin/env python3
"""Prints the table of a JSON file from suite.py, or writes it into a page and draws the chart beside that."""

import argparse
import json
import re
import statistics
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TypedDict

import compare
from compare import GALLOP, IK, LLAMA, MEMORY, Record, Results
from targets import LINES, MEAN_TARGET, MEANS, WORK, Line

TABLE = re.compile(r"(?<=<!-- table -->\n).*(?=<!-- end of table -->)", re.DOTALL)


class Run(TypedDict):
    work: str
    name: str
    setting: str
    values: dict[str, float]
    accepted: dict[str, int]
    seconds: float


class Report(TypedDict):
    hardware: str
    versions: dict[str, str]
    runs: list[Run]


@dataclass
class Row:
    label: str
    ratio: float | None
    target: float | None
    figures: tuple[str, ...] = ("", "", "")
    runs: str = ""
    against_peers: bool = True

    def is_short(self) -> bool:
        return self.ratio is not None and self.target is not None and round(self.ratio, 2) < self.target


def read(path: Path) -> Report:
    try:
        saved = json.loads(path.read_text(encoding="utf-8-sig"))
        return Report(hardware=saved["hardware"], versions=saved["versions"], runs=saved["runs"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{path} is not a file from suite.py: {error}")


def results_of(report: Report, key: str, only: dict[str, str] | None = None) -> Results:
    results: Results = defaultdict(lambda: defaultdict(Record))
    for run in report["runs"]:
        if run["work"] == key and (only or {}).get(run["name"], run["setting"]) == run["setting"]:
            results[run["name"]][run["setting"]].add(run["values"], Counter(run["accepted"]))
    return dict(results)


def row_of(report: Report, line: Line) -> Row | None:
    results = results_of(report, line.work, line.only)
    if GALLOP not in results:
        return None
    if line.against and (baseline := results_of(report, line.against)):
        results[line.against] = baseline[GALLOP]
    figures = tuple(
        f"{compare.best_value(results[name], line.metric):,.{0 if line.metric == MEMORY else 1}f}"
        if name in results
        else ""
        for name in (GALLOP, IK, LLAMA)
    )
    ratio = compare.ratio(results, line.metric) if len(results) > 1 else None
    (ours,) = results[GALLOP].values()
    return Row(line.label, ratio, line.target, figures, str(len(ours.values[line.metric])), not line.against)


def rows_of(report: Report) -> list[Row]:
    rows = []
    ratios = {}
    for line in LINES:
        if not (row := row_of(report, line)):
            continue
        rows.append(row)
        if row.ratio:
            ratios[line.work] = row.ratio
        for label, keys in MEANS.items():
            if keys[-1] == line.work and all(key in ratios for key in keys):
                rows.append(Row(label, statistics.geometric_mean(ratios[key] for key in keys), MEAN_TARGET))
    return rows


def peers_settings(report: Report) -> list[str]:
    uses = defaultdict(list)
    for key, work in WORK.items():
        for name, records in results_of(report, key).items():
            if name != GALLOP and (setting := compare.best_setting(records, work.workload.metrics[0])):
                uses[name, setting.format(draft="DRAFT")].append(key)
    return [f"- {name} ran with `{setting}` for {', '.join(keys)}." for (name, setting), keys in uses.items()]


def accepted_drafts(report: Report) -> list[str]:
    """On generated weights, only MTP should be right."""
    runs = {run["work"]: run for run in report["runs"] if run["name"] == GALLOP and run["work"].endswith("mtp")}
    counts = {key: ", ".join(f"{name} {count}" for name, count in run["accepted"].items()) for key, run in runs.items()}
    return [f"- Gallop's accepted drafts for {key}: {text}." for key, text in counts.items()]


def markdown(report: Report) -> str:
    header = ["Work, in tokens a second", GALLOP, IK, LLAMA, "Ratio", "Target", "Runs"]
    table = [header, ["---"] * len(header)]
    for row in rows_of(report):
        target = f"{row.target:g}{', short' if row.is_short() else ''}" if row.target else ""
        table.append([row.label, *row.figures, f"{row.ratio:.2f}" if row.ratio else "", target, row.runs])
    versions = "; ".join(f"{name}: {version}" for name, version in report["versions"].items())
    notes = [f"- On {report['hardware']}. {versions}.", *peers_settings(report), *accepted_drafts(report)]
    return "\n".join([*map(compare.table_row, table), "", *notes])


def chart(report: Report) -> str:
    rows = [(row, row.ratio) for row in rows_of(report) if row.ratio and row.against_peers]
    left, top, pitch, span = 330, 44, 22, 400
    unit = span / max([2, *(max(ratio, row.target or 0) for row, ratio in rows)])
    width, height = left + span + 60, top + pitch * len(rows) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" '
        f'font-size="13" fill="#1f2328"><rect width="{width}" height="{height}" fill="#fff"/>',
        '<text x="10" y="22"><tspan font-weight="bold">Gallop against the best peer.</tspan> '
        "The line is the peer, a tick is the target, and a pale bar falls short of it.</text>",
    ]
    for index, (row, ratio) in enumerate(rows):
        y = top + pitch * index
        parts.append(
            f'<text x="{left - 8}" y="{y + 12}" text-anchor="end">{escape(row.label)}</text>'
            f'<rect x="{left}" y="{y}" width="{ratio * unit:.0f}" height="16" '
            f'fill="{"#a9c8ea" if row.is_short() else "#2f6fb7"}"/>'
            f'<text x="{left + max(ratio, row.target or 1) * unit + 6:.0f}" y="{y + 12}">{ratio:.2f}x</text>'
        )
        if row.target:
            parts.append(f'<rect x="{left + row.target * unit - 1:.0f}" y="{y - 1}" width="2" height="18"/>')
    parts.append(f'<path d="M{left + unit:.0f} {top - 6}V{height - 6}" stroke="#8c959f"/>')
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--into", type=Path, metavar="PAGE", help="such as docs/performance.md")
    args = parser.parse_args()
    report = read(args.results)
    if not args.into:
        print(markdown(report))
        return
    picture = args.into.with_suffix(".svg")
    section = f"![The ratios of the table, as bars]({picture.name})\n\n{markdown(report)}\n"
    page, found = TABLE.subn(lambda _: section, args.into.read_text())
    if not found:
        sys.exit(f"{args.into} has no lines <!-- table --> and <!-- end of table -->")
    args.into.write_text(page)
    picture.write_text(chart(report))


if __name__ == "__main__":
    main()
