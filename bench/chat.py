"""Times templating, tokenising and parsing on a Qwen vocabulary, and the `tokenizers` library on the same text.

The text is this repository's docs and C++ sources. Build the target bench_chat first.
"""

import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TEXT_BYTES = 1_000_000
sys.path.append(str(ROOT / "tests/e2e"))

from test_tokenizer import VOCABULARIES, read_vocabulary, reference_bpe  # noqa: E402


def main() -> None:
    files = [*sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("src/**/*.h")), *sorted(ROOT.glob("src/**/*.cc"))]
    text = b"".join(path.read_bytes() for path in files)[:TEXT_BYTES].decode(errors="ignore")
    reference = reference_bpe("qwen35", **read_vocabulary("qwen35"))

    with tempfile.NamedTemporaryFile("w") as file:
        file.write(text)
        file.flush()
        inputs = [VOCABULARIES / "ggml-vocab-qwen35.gguf", ROOT / "tests/fixtures/templates/qwen3.6.jinja", file.name]
        subprocess.run([ROOT / "build/release/bench/bench_chat", *inputs], check=True)

    # This form computes no offsets, so it is the library's quickest.
    seconds = min(
        timeit.repeat(lambda: reference.encode_batch_fast([text]), timer=time.process_time, number=1, repeat=3)
    )
    print(f"tokenise, by the tokenizers library: {seconds * 1000:.0f} ms of CPU for {len(text.encode())} bytes")


if __name__ == "__main__":
    main()
