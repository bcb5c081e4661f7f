#!/usr/bin/env python3
"""Replays a coding agent's session against Gallop and its peers, and prints the tokens computed and the time taken.

The client resends the whole conversation in each of 30 turns. It asks for a title now and then, retries once, and
edits two earlier messages. The assistant's past messages are not what the model wrote, as when a template drops the
reasoning. A token is new unless an earlier prompt began with the same tokens up to and including it.
"""

import argparse
import json
import os
import random
import string
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from compare import GALLOP, HERE, IK, LLAMA, LOCAL, Body, absolute, print_row, running, stream_events

TURNS = 30
SIDE_REQUEST_EVERY, RETRY_TURN = 5, 9
EDITS = {14: 2, 24: 6}  # In these turns, the client rewrites the user's message of that many turns ago.

# One slot keeps a peer's checkpoints together, and a second takes the side requests off it.
SETTINGS = {GALLOP: [""], IK: ["-np 1", "-np 2"], LLAMA: ["-np 1", "-np 2"]}

Message = dict[str, str]


def session(scale: int) -> Iterator[list[Message]]:
    """The messages of each request. `scale` is the usual length of a message, in characters."""
    chance = random.Random(1)

    def message(role: str, length: float) -> Message:
        return {"role": role, "content": "".join(chance.choices(string.ascii_letters, k=round(length)))}

    messages = [message("system", 10 * scale)]
    for turn in range(TURNS):
        if turn in EDITS:
            messages[-2 * EDITS[turn]] = message("user", scale)
        messages.append(message("user", chance.uniform(0.3, 2) * scale))
        yield list(messages)
        if turn == RETRY_TURN:
            yield list(messages)
        if turn % SIDE_REQUEST_EVERY == 0:
            yield [message("system", scale / 2), messages[-1]]
        messages.append(message("assistant", chance.uniform(0.2, 0.8) * scale))


def new_tokens(prompts: list[list[int]]) -> int:
    def known(index: int) -> int:
        return max((len(os.path.commonprefix([prompts[index], each])) for each in prompts[:index]), default=0)

    return sum(len(prompt) - known(index) for index, prompt in enumerate(prompts))


def replay(url: str, requests: list[Body]) -> tuple[int, float]:
    """The prompt tokens that the server computed, and the seconds that it took."""
    start = time.perf_counter()
    computed = sum(list(stream_events(url, body))[-1]["timings"]["prompt_n"] for body in requests)
    return computed, time.perf_counter() - start


def tokens_of(url: str, body: Body) -> list[int]:
    tokens: list[int] = post(url + "/tokenize", {"content": post(url + "/apply-template", body)["prompt"]})["tokens"]
    return tokens


def post(url: str, body: Body) -> Body:
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with LOCAL.open(request) as response:
        return dict(json.load(response))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=absolute, help="a GGUF file")
    parser.add_argument("--gallop", type=absolute, default=HERE.parent / "build/release/gallop")
    parser.add_argument("--ik", type=absolute, help="the llama-server of ik_llama.cpp")
    parser.add_argument("--llama-cpp", type=absolute, help="the llama-server of llama.cpp")
    parser.add_argument("--peer-flags", action="append", help="a setting to try, in place of the usual ones")
    parser.add_argument("--scale", type=int, default=60, help="the usual length of a message, in characters")
    parser.add_argument("--reply-tokens", type=int, default=16)
    args = parser.parse_args()

    requests = [{"messages": each, "max_tokens": args.reply_tokens, "ignore_eos": True} for each in session(args.scale)]
    programs: dict[str, Path | None] = {GALLOP: args.gallop, IK: args.ik, LLAMA: args.llama_cpp}
    common = ["-m", str(args.model), "-c", str(400 * args.scale), "-t", str(len(os.sched_getaffinity(0))), "--jinja"]
    print_row(["Server", "Tokens computed", "Against the new tokens", "Seconds"])
    print_row(["---"] * 4)
    new = 0
    for name, program in programs.items():
        for setting in (name != GALLOP and args.peer_flags or SETTINGS[name]) if program else []:
            with running([str(program), *common, *setting.split()]) as (url, _):
                new = new or new_tokens([tokens_of(url, body) for body in requests])
                computed, seconds = replay(url, requests)
            print_row([f"{name} {setting}".strip(), str(computed), f"{computed / new:.3f}", f"{seconds:.1f}"])


if __name__ == "__main__":
    main()
