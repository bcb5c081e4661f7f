"""Many clients at once, on too small a context and cache, some of them leaving midway. `make soak` runs it in full."""

import json
import os
import random
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from conftest import PATIENCE, SANITISED
from test_acceptance import DFLASH, MODEL
from test_cache import END, TEMPLATE, letters

REQUESTS = int(os.environ.get("GALLOP_SOAK_REQUESTS", "160"))
CLIENTS = 16


def make_request(seed):
    """Few parts to choose from, so that prompts share their beginnings in every way."""
    chance = random.Random(seed)
    parts = [letters(f"{place} {chance.randrange(3)}", 40 + 30 * place) for place in range(chance.randint(1, 6))]
    parts[-1] += letters(seed, chance.choice([0, 0, 5, 200]))
    body = {
        "seed": seed,
        "temperature": chance.choice([0, 0.8, 1.5]),
        "presence_penalty": chance.choice([0, 0, 1.5]),
        "max_tokens": chance.choice([1, 20, 60, 250]),
        "stop": chance.choice([[], ["ab", "Q"]]),
        "grammar": chance.choice([None, None, None, 'root ::= ([a-m]{1,9} "and then")+']),
        "stream": chance.random() < 0.5,
    }
    if chance.random() < 0.5:
        return "/v1/completions", {**body, "prompt": END.join(parts), "logprobs": 2}
    messages = [{"role": "assistant" if place % 2 else "user", "content": part} for place, part in enumerate(parts)]
    if messages[-1]["role"] == "assistant":
        body["grammar"] = None  # The reply continues that message, which would not fit it.
    return "/v1/chat/completions", {**body, "messages": messages, "logprobs": True, "n": chance.choice([1, 1, 2])}


def tokens_and_chances(server, path, body):
    reply = server.request(path, body)
    assert reply.status == 200, reply.text
    choices = {}
    for event in reply.events if body["stream"] else [reply.json]:
        for choice in event["choices"]:
            chances = (choice.get("logprobs") or {}).get("content") or []
            choices.setdefault(choice["index"], []).extend((each["token"], each["logprob"]) for each in chances)
    assert all(choices.values())
    return choices


def leave_midway(server, path, body, seed):
    data = json.dumps({**body, "max_tokens": 900, "ignore_eos": True, "grammar": None, "stream": True}).encode()
    host, port = server.url.removeprefix("http://").split(":")
    with socket.create_connection((host, port), PATIENCE) as client:
        client.sendall(f"POST {path} HTTP/1.1\r\nHost: {host}\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data)
        for _ in range(seed % 4):
            client.recv(500)


def resident_mib(server):
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024


def test_every_reply_is_its_solo_run_and_memory_stays_flat(serve, tmp_path):
    common = ["-m", MODEL, "--chat-template", TEMPLATE, "-c", 2048]
    crowded = ["-md", DFLASH, "-np", 6, "-t", 2, "--cache-ram", 4, "--cache-dir", tmp_path, "--cache-dir-size", 8]
    with serve(*common, *crowded) as server, ThreadPoolExecutor(CLIENTS) as pool:

        def send(seed):
            request = make_request(seed)
            return leave_midway(server, *request, seed) if seed % 5 == 0 else tokens_and_chances(server, *request)

        replies, memory = [], []
        for first in range(0, REQUESTS, REQUESTS // 4):
            replies += pool.map(send, range(first, first + REQUESTS // 4))
            memory.append(resident_mib(server))
        assert "the client went away" in server.log
    print("MiB after each quarter:", [round(each, 1) for each in memory])

    with serve(*common, "-np", 1, "-t", 1, "--spec-type", "none", "--no-cache-prompt") as alone:
        for seed, reply in enumerate(replies):
            assert reply is None or reply == tokens_and_chances(alone, *make_request(seed)), seed
    # A short run is still filling the drafters' tables.
    if REQUESTS >= 2000 and not SANITISED:
        assert memory[3] < 1.05 * memory[1]
