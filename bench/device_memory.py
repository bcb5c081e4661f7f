#!/usr/bin/env python3
"""Compares the most device memory that Gallop and llama-server hold with the same flags, through one long request.

Each gets a fresh RPC worker, whose log of buffers is the measure. Both programs need a ggml with RPC.
"""

import argparse
import os
import re
import socket
import subprocess
import tempfile
import time

import compare

WORKER = compare.HERE.parent / ".cache/ggml/bin/ggml-rpc-server"
MIB_IN = {"B": 2**-20, "KiB": 2**-10, "MiB": 1, "GiB": 2**10}
BUFFER = re.compile(r"\[(alloc|free)_buffer\] .*remote_ptr: (\w+)(?:, remote_size: ([\d.]+) (\w+))?")


def peak_mib(log: str) -> float:
    held: dict[str, float] = {}
    peak = 0.0
    for action, address, size, unit in BUFFER.findall(log):
        held[address] = float(size) * MIB_IN[unit] if action == "alloc" else 0
        peak = max(peak, sum(held.values()))
    return peak


def measure(command: list[str], prompt_tokens: int) -> float:
    port = compare.free_port()
    with tempfile.TemporaryFile() as log:
        environment = os.environ | {"GGML_RPC_DEBUG": "2"}
        worker = subprocess.Popen([WORKER, "--port", str(port)], stdout=log, stderr=log, env=environment)
        try:
            while worker.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)) != 0:
                time.sleep(0.05)
            flags = ["--rpc", f"127.0.0.1:{port}", "--device", "RPC0", "-ngl", "all", "--fit", "off"]
            with compare.running([*command, *flags]) as (url, _):
                compare.time_request(url, compare.token_request(prompt_tokens, 16, 0))
        finally:
            worker.terminate()
            worker.wait()
        log.seek(0)
        return peak_mib(log.read().decode(errors="replace"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=compare.absolute, help="a GGUF file")
    parser.add_argument("settings", nargs="+", help="flags for both servers, as one argument each, after --")
    parser.add_argument("--gallop", type=compare.absolute, default=compare.HERE.parent / "build/own-ggml/gallop")
    parser.add_argument("--llama-cpp", type=compare.absolute, required=True, help="the llama-server of llama.cpp")
    parser.add_argument("--prompt-tokens", type=int, default=300)
    args = parser.parse_args()
    compare.print_row(["Flags", "Gallop, MiB", "llama.cpp, MiB"])
    compare.print_row(["---"] * 3)
    for setting in args.settings:
        commands = (
            [str(program), "-m", str(args.model), *setting.split()] for program in (args.gallop, args.llama_cpp)
        )
        compare.print_row([f"`{setting}`", *(f"{measure(each, args.prompt_tokens):,.0f}" for each in commands)])


if __name__ == "__main__":
    main()
