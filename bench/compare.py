#!/usr/bin/env python3
"""Times Gallop beside its peers on the same file and cores, and prints a Markdown table with the ratios.

The client does the timing, over HTTP. Each run has a fresh server, warmed up on other text, because a server that has
seen a prompt can draft its reply from memory. The contestants take turns. The first round tries each of a peer's
settings, later rounds only its best, and the table has the medians. Gallop gets no tuning flags.
"""

import argparse
import json
import os
import random
import re
import shlex
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
import urllib.request
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))

GALLOP, IK, LLAMA = "Gallop", "ik_llama.cpp", "llama.cpp"
REPLY, PROMPT, TOTAL = "reply, tokens/s", "prompt, tokens/s", "all clients, tokens/s"
START, MEMORY = "seconds to ready", "peak MiB"
LOWER_IS_BETTER = {START, MEMORY}
REAL_TEXT = ("prose", "code", "rewrite")

# The flags worth trying, for each kind of work. A setting with {draft} needs --draft.
Settings = dict[str, list[str]]
IK_BEST = "-rtr"
IK_MTP = f"{IK_BEST} --spec-type mtp:n_max=2,p_min=0.0 --spec-ckpt-mode per-step -mtprot q4_0"
IK_DRAFT = f"{IK_BEST} -md {{draft}} --spec-type draft:n_max=1,p_min=0"
IK_SUFFIX = f"{IK_BEST} --spec-type suffix:n_max=16"
LLAMA_NGRAM = "--spec-type ngram-mod"
PLAIN: Settings = {GALLOP: ["--spec-type none"], IK: [IK_BEST, ""], LLAMA: [""]}
DEFAULT: Settings = {**PLAIN, GALLOP: [""]}
MTP: Settings = {
    GALLOP: [""],
    IK: [IK_BEST, IK_MTP, IK_MTP.replace("n_max=2", "n_max=1")],
    LLAMA: ["", *(f"--spec-type draft-mtp --spec-draft-n-max {depth}" for depth in (1, 3, 5))],
}
DRAFTED: Settings = {
    GALLOP: ["-md {draft}"],
    IK: [IK_BEST, IK_DRAFT, IK_SUFFIX],
    LLAMA: ["", "-md {draft} --spec-type draft-simple --spec-draft-n-max 15 --spec-draft-p-min 0.75", LLAMA_NGRAM],
}

Body = dict[str, Any]


@dataclass
class Workload:
    label: str
    metrics: list[str]
    settings: Settings
    requests: list[Body]
    clients: int = 1
    context: int = 4096


@dataclass
class Timed:
    """One streamed reply, as the client saw it."""

    sent: float
    first_token: float
    ended: float
    prompt_tokens: int
    reply_tokens: int
    accepted: Counter[str]


@dataclass
class Record:
    """The runs of one contestant with one setting."""

    values: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    accepted: Counter[str] = field(default_factory=Counter)

    def add(self, values: dict[str, float], accepted: Counter[str]) -> None:
        for metric, value in values.items():
            self.values[metric].append(value)
        self.accepted = accepted

    def median(self, metric: str) -> float:
        return statistics.median(self.values[metric])


Results = dict[str, dict[str, Record]]  # By contestant, then by setting.


def token_request(prompt_tokens: int, reply_tokens: int, seed: int) -> Body:
    """Random ids suit any vocabulary, and models with generated weights."""
    prompt = random.Random(seed).choices(range(1000, 30000), k=prompt_tokens)
    return {"prompt": prompt, "n_predict": reply_tokens, "ignore_eos": True}


def chat_request(text: str, reply_tokens: int) -> Body:
    return {"messages": [{"role": "user", "content": text}], "max_tokens": reply_tokens}


def read_prompts(held_out: bool) -> dict[str, list[str]]:
    return dict(tomllib.loads((HERE / "prompts.toml").read_text())["held-out" if held_out else "main"])


def workloads(
    reply_tokens: int = 200,
    prompt_tokens: int = 512,
    long_tokens: int = 16384,
    held_out: bool = False,
    draft: bool = True,
) -> dict[str, Workload]:
    prompts = read_prompts(held_out)
    short = [token_request(16, reply_tokens, seed) for seed in range(4)]
    drafted = DRAFTED if draft else {**DRAFTED, GALLOP: [""]}
    return {
        "plain": Workload("plain reply", [REPLY], PLAIN, short[:1]),
        "mtp": Workload("reply with MTP", [REPLY], MTP, short[:1]),
        **{
            name: Workload(name, [REPLY], drafted, [chat_request(text, reply_tokens) for text in prompts[name]])
            for name in REAL_TEXT
        },
        "prompt": Workload(
            f"prompt of {prompt_tokens}",
            [PROMPT],
            DEFAULT,
            [token_request(prompt_tokens, 1, 0)],
            context=max(4096, prompt_tokens + 256),
        ),
        "long": Workload(
            f"context of {long_tokens}",
            [REPLY, PROMPT],
            PLAIN,
            [token_request(long_tokens, reply_tokens, 0)],
            context=long_tokens + reply_tokens + 256,
        ),
        "clients": Workload("four clients", [TOTAL], DEFAULT, short, clients=4),
        "load": Workload("load", [START, MEMORY], DEFAULT, [token_request(256, 8, 0)]),
    }


def stream_events(url: str, body: Body) -> Iterator[Body]:
    path = "/v1/chat/completions" if "messages" in body else "/completion"
    body = {"temperature": 0, **body, "seed": 1, "stream": True, "stream_options": {"include_usage": True}}
    request = urllib.request.Request(url + path, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with LOCAL.open(request) as response:
        for line in response:
            if line.startswith(b"data: {"):
                event = json.loads(line.removeprefix(b"data: "))
                if "error" in event:
                    raise RuntimeError(event["error"])
                yield event


def has_token(event: Body) -> bool:
    return "content" in event or any(choice["delta"].get("content") for choice in event.get("choices", []))


def time_request(url: str, body: Body) -> Timed:
    sent = time.perf_counter()
    events = [(time.perf_counter(), event) for event in stream_events(url, body)]
    first_token = next((when for when, event in events if has_token(event)), None)
    if first_token is None:
        raise RuntimeError("the reply is empty")
    ended, last = events[-1]
    usage = last.get("usage")
    sources = last.get("timings", {}).get("speculation", {}).get("sources", {})
    return Timed(
        sent,
        first_token,
        ended,
        usage["prompt_tokens"] if usage else len(body["prompt"]),
        usage["completion_tokens"] if usage else last["tokens_predicted"],
        Counter({name: source["accepted"] for name, source in sources.items()}),
    )


def speeds(replies: list[Timed]) -> dict[str, float]:
    decoding = sum(reply.ended - reply.first_token for reply in replies)
    span = max(reply.ended for reply in replies) - min(reply.sent for reply in replies)
    return {
        REPLY: sum(reply.reply_tokens - 1 for reply in replies) / decoding if decoding else 0,
        PROMPT: sum(reply.prompt_tokens for reply in replies) / sum(r.first_token - r.sent for r in replies),
        TOTAL: sum(reply.reply_tokens for reply in replies) / span,
    }


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_ready(url: str) -> bool:
    try:
        LOCAL.open(url + "/health", timeout=1).close()
    except OSError:
        return False
    return True


@contextmanager
def running(command: list[str]) -> Iterator[tuple[str, int]]:
    """Yields the address and the process id of a server that is ready."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    # ik_llama.cpp leaves a file in the folder that it runs in.
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        process = subprocess.Popen([*command, "--port", str(port)], cwd=folder, stdout=log, stderr=log)
        try:
            while not is_ready(url):
                if process.poll() is not None:
                    log.seek(0)
                    raise RuntimeError("it did not start:\n" + log.read()[-800:].decode(errors="replace"))
                time.sleep(0.02)
            yield url, process.pid
        finally:
            process.kill()
            process.wait()


def peak_mib(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def run_once(command: list[str], workload: Workload) -> tuple[dict[str, float], Counter[str]]:
    real_text = "messages" in workload.requests[0]
    warm_up = chat_request("Name some rivers, and the seas they reach.", 24) if real_text else token_request(32, 8, 99)
    started = time.perf_counter()
    with running(command) as (url, pid):
        start_up = time.perf_counter() - started
        time_request(url, warm_up)
        with ThreadPoolExecutor(workload.clients) as pool:
            replies = list(pool.map(lambda body: time_request(url, body), workload.requests))
        values = {**speeds(replies), START: start_up, MEMORY: peak_mib(pid)}
    return values, sum((reply.accepted for reply in replies), Counter())


def command_for(
    name: str, setting: str, workload: Workload, args: argparse.Namespace, files: dict[str, Path]
) -> list[str]:
    command = [args.programs[name], "-m", files["model"], "-c", workload.context, "-t", args.threads]
    if name != GALLOP:
        command += ["-np", workload.clients, "--jinja"]
    return [*map(str, command), *(word.format_map(files) for word in setting.split())]


def best_setting(records: dict[str, Record], metric: str) -> str:
    choose = min if metric in LOWER_IS_BETTER else max
    return choose(records, key=lambda setting: records[setting].median(metric))


def measure(workload: Workload, args: argparse.Namespace) -> Results:
    settings = {
        name: [s for s in workload.settings[name] if args.draft or "{draft}" not in s] for name in args.programs
    }
    results: Results = {name: defaultdict(Record) for name in args.programs}
    for _ in range(args.repeats):
        for name, records in results.items():
            for setting in settings[name]:
                command = command_for(name, setting, workload, args, {"model": args.model, "draft": args.draft})
                try:
                    values, accepted = run_once(command, workload)
                except (RuntimeError, OSError) as error:
                    sys.exit(f"{shlex.join(command)}: {error}")
                records[setting].add(values, accepted)
                shown = "; ".join(f"{m} {values[m]:.2f}" for m in dict.fromkeys([*workload.metrics, START, MEMORY]))
                print(f"{workload.label}: {name} {setting}: {shown}", file=sys.stderr)
            settings[name] = sorted({best_setting(records, metric) for metric in workload.metrics})
    return results


def best_value(records: dict[str, Record], metric: str) -> float:
    return records[best_setting(records, metric)].median(metric)


def ratio(results: Results, metric: str) -> float:
    """How many times better Gallop is than the best peer."""
    ours = best_value(results[GALLOP], metric)
    peers = [best_value(records, metric) for name, records in results.items() if name != GALLOP]
    return min(peers) / ours if metric in LOWER_IS_BETTER else ours / max(peers)


def cell(records: dict[str, Record], metric: str) -> str:
    setting = best_setting(records, metric)
    flags = f" `{setting.format(draft='DRAFT')}`" if setting else ""
    return f"{records[setting].median(metric):.{2 if metric == START else 1}f}{flags}"


def table_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def print_row(cells: list[str]) -> None:
    print(table_row(cells), flush=True)


def absolute(path: str) -> Path:
    return Path(path).absolute()


def parse_with_programs(parser: argparse.ArgumentParser) -> argparse.Namespace:
    parser.add_argument("--gallop", type=absolute, default=HERE.parent / "build/release/gallop")
    parser.add_argument("--ik", type=absolute, help="the llama-server of ik_llama.cpp")
    parser.add_argument("--llama-cpp", type=absolute, help="the llama-server of llama.cpp")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    programs = {GALLOP: args.gallop, IK: args.ik, LLAMA: args.llama_cpp}
    args.programs = {name: path for name, path in programs.items() if path}
    for path in args.programs.values():
        if not os.access(path, os.X_OK):
            parser.error(f"{path} is not a program")
    return args


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=absolute, help="a GGUF file")
    parser.add_argument("workloads", nargs="+", choices=workloads())
    parser.add_argument("--draft", type=absolute, help="a draft model, for prose, code and rewrite")
    parser.add_argument("--held-out", action="store_true", help="use the prompts that nothing was tuned on")
    parser.add_argument("--reply-tokens", type=int, default=200)
    parser.add_argument("--prompt-tokens", type=int, default=512, help="for prompt")
    parser.add_argument("--long-tokens", type=int, default=16384, help="for long")
    args = parse_with_programs(parser)
    if args.repeats < 1 or args.reply_tokens < 2:
        parser.error("a run needs at least one repeat and two reply tokens")
    return args


def main() -> None:
    args = parse_arguments()
    has_peers = len(args.programs) > 1
    header = ["Work", "Measure", *args.programs, "Against the best peer", "Gallop's accepted drafts"]
    print(f"{args.model.name}, {args.threads} threads, median of {args.repeats}\n")
    print_row(header)
    print_row(["---"] * len(header))
    ratios = {}
    known = workloads(args.reply_tokens, args.prompt_tokens, args.long_tokens, args.held_out, bool(args.draft))
    for name in args.workloads:
        workload = known[name]
        results = measure(workload, args)
        (ours,) = results[GALLOP].values()
        accepted = ", ".join(f"{source} {count}" for source, count in ours.accepted.items())
        for metric in workload.metrics:
            if has_peers:
                ratios[name] = ratio(results, metric)
            cells = [cell(records, metric) for records in results.values()]
            print_row([workload.label, metric, *cells, f"{ratios[name]:.2f}x" if has_peers else "", accepted])
    if all(name in ratios for name in REAL_TEXT):
        mean = statistics.geometric_mean(ratios[name] for name in REAL_TEXT)
        print(f"\nGeometric mean of {', '.join(REAL_TEXT)}: {mean:.2f}x")


if __name__ == "__main__":
    main()
