#!/usr/bin/env python3
"""Times Gallop against its own plain decoding: with drafters that cannot pay, and with a good one at a temperature.

The settings take turns, each run on a fresh server, and the table has the medians.
"""

import argparse
import shutil
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

import compare
import gguf
import numpy as np

SAMPLED = {"temperature": 0.6, "top_k": 20}


def scramble(draft: Path, output: Path) -> None:
    """Writes a drafter that is as quick and as sure of itself, and nearly always wrong."""
    shutil.copyfile(draft, output)
    for tensor in gguf.GGUFReader(output, "r+").tensors:
        if tensor.name in ("token_embd.weight", "output.weight"):
            np.random.default_rng(0).shuffle(tensor.data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=compare.absolute, help="a GGUF file")
    parser.add_argument("draft", type=compare.absolute, help="a draft model for it")
    parser.add_argument("--gallop", type=compare.absolute, default=compare.HERE.parent / "build/release/gallop")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--reply-tokens", type=int, default=200)
    args = parser.parse_args()

    prompts = compare.read_prompts(held_out=False)
    requests = [compare.chat_request(prompts[name][0], args.reply_tokens) for name in ("prose", "code")]
    greedy = compare.Workload("", [compare.REPLY], {}, requests)
    sampled = replace(greedy, requests=[request | SAMPLED for request in requests])
    with tempfile.TemporaryDirectory() as folder:
        wrong = Path(folder) / "wrong.gguf"
        scramble(args.draft, wrong)
        only = ["--spec-type", "draft-simple", "-md"]
        settings: dict[str, tuple[list[object], compare.Workload]] = {
            "Plain decoding": (["--spec-type", "none"], greedy),
            "Only a drafter that is always wrong": ([*only, wrong], greedy),
            "Only the model itself as its drafter": ([*only, args.model], greedy),
            "The draft model, greedy": (["-md", args.draft], greedy),
            "The draft model, temperature 0.6, top-k 20": (["-md", args.draft], sampled),
        }
        speeds: dict[str, list[float]] = {label: [] for label in settings}
        for _ in range(args.repeats):
            for label, (flags, workload) in settings.items():
                command = [str(word) for word in (args.gallop, "-m", args.model, *flags)]
                speeds[label].append(compare.run_once(command, workload)[0][compare.REPLY])

    compare.print_row(["Setting", "Tokens/s", "Against plain", "Each run"])
    compare.print_row(["---"] * 4)
    plain = statistics.median(speeds["Plain decoding"])
    for label, runs in speeds.items():
        median = statistics.median(runs)
        compare.print_row([label, f"{median:.1f}", f"{median / plain:.2f}x", ", ".join(f"{run:.1f}" for run in runs)])


if __name__ == "__main__":
    main()
