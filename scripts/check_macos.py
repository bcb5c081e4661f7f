"""Repeats a Linux build's compile commands as checks for macOS. scripts/check-macos runs it."""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def commands(tools: Path, build: Path) -> list[list[str]]:
    compiler = [
        *("clang++-22", "--target=arm64-apple-macos14", "-std=c++23", "-fsyntax-only", "-Werror", "-nostdlibinc"),
        f"-isystem{tools}/include/c++/v1",
        f"-idirafter{tools}/lib/zig/libc/include/any-macos-any",
        f"-idirafter{ROOT}/.env/include",
        "-D_LIBCPP_DISABLE_AVAILABILITY",  # As in scripts/env.
        "-DCPPHTTPLIB_DISABLE_MACOSX_AUTOMATIC_ROOT_CERTIFICATES",  # Zig has no headers of Apple's frameworks.
        "-UCPPHTTPLIB_USE_NON_BLOCKING_GETADDRINFO",
    ]
    found = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if "/src/CMakeFiles/" not in f"/{entry['output']}":
            continue
        flags = [word for word in shlex.split(entry["command"]) if word.startswith(("-D", "-I", "-W"))]
        files = (ROOT / "src/base/macos").glob("*.cc") if "unity_linux" in entry["file"] else [entry["file"]]
        found += [[compiler[0], *flags, *compiler[1:], str(file)] for file in files]
    return found


def main(tools: str, build: str, *patterns: str) -> int:
    chosen = [each for each in commands(Path(tools), Path(build)) if any(p in each[-1] for p in patterns or [""])]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failed = sum(status != 0 for status in pool.map(subprocess.call, chosen))
    print(f"{len(chosen) - failed} passed, {failed} failed")
    return int(failed > 0 or not chosen)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
