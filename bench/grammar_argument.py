#!/usr/bin/env python3
"""Times tokens 2,000 to 2,500 of a tool call's argument under its grammar, against the same text with no tools.

The first 2,000 tokens are an assistant message that the model continues. The other side is the same prompt, sent to
/completion. The two take turns on one server, and the table has the medians.
"""

import argparse
import json
import statistics
import urllib.request

import compare

TEMPLATE = compare.HERE.parent / "tests/fixtures/templates/qwen3.6.jinja"
PARAMETERS = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "content": {"type": "string"}},
    "required": ["path", "content"],
}
CALL = "<tool_call>\n<function=write>\n<parameter=path>\nindex.html\n</parameter>\n<parameter=content>\n<ul>"
SAMPLING: dict[str, compare.Body] = {
    "Greedy": {"temperature": 0},
    "Temperature 0.6, top-k 20": {"temperature": 0.6, "top_k": 20},
}


def post(url: str, body: compare.Body) -> compare.Body:
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with compare.LOCAL.open(request) as response:
        reply: compare.Body = json.load(response)
    return reply


def begun_call(url: str, tokens: int) -> str:
    text, item = CALL, 0
    while len(post(f"{url}/tokenize", {"content": text})["tokens"]) < tokens:
        item += 1
        text += f'\n  <li class="item"><a href="/pages/{item}.html">Page {item}</a></li>'
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=compare.absolute, help="a GGUF file")
    parser.add_argument("flags", nargs="*", help="for the server, after --")
    parser.add_argument("--gallop", type=compare.absolute, default=compare.HERE.parent / "build/release/gallop")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()

    command = [args.gallop, "-m", args.model, "-c", 4096, "-np", 1, "--chat-template-file", TEMPLATE, *args.flags]
    with compare.running([str(word) for word in command]) as (url, _):
        chat = {
            "messages": [
                {"role": "user", "content": "Write index.html, with a link to each of 500 pages."},
                {"role": "assistant", "content": begun_call(url, 2000)},
            ],
            "tools": [{"type": "function", "function": {"name": "write", "parameters": PARAMETERS}}],
        }
        sides = {"/v1/chat/completions": chat, "/completion": post(f"{url}/apply-template", chat)}
        compare.print_row(["Sampling", "Tokens/s in the call", "With no tools", "Ratio"])
        compare.print_row(["---"] * 4)
        for label, sampling in SAMPLING.items():
            speeds: dict[str, list[float]] = {path: [] for path in sides}
            endings = set()
            # The first round fills the prompt cache, and teaches the drafters the text.
            for _ in range(1 + args.repeats):
                for path, body in sides.items():
                    reply = post(url + path, {**body, **sampling, "seed": 1, "max_tokens": 500, "ignore_eos": True})
                    speeds[path].append(reply["timings"]["predicted_per_second"])
                    text = reply["content"] if "content" in reply else reply["choices"][0]["message"]["content"]
                    endings.add(text.rstrip()[-500:])
            if len(endings) > 1:
                raise SystemExit("the grammar changed the text, so the two sides cannot be compared")
            in_call, free = (statistics.median(runs[1:]) for runs in speeds.values())
            compare.print_row([label, f"{in_call:.0f}", f"{free:.0f}", f"{in_call / free:.2f}x"])


if __name__ == "__main__":
    main()
