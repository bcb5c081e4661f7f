"""Records what llama.cpp drafts from the files of drafter_files.RECORDED, and its logits on a folded target.

    scripts/env python tests/e2e/record_drafts.py build/release/gallop LLAMA_CPP

LLAMA_CPP is the folder vendor/llama.cpp of llama-cpp-python 0.3.38, with shared libraries built in its build/bin.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import checkpoints
import drafter_files as files
import numpy as np
from test_logits import as_folded

SCRATCH = Path(checkpoints.SCRATCH.name)
CHAIN_LENGTH = 3
FLAGS = "-c 256 -t 1 -ctk f32 -ctv f32 -fa off --spec-draft-p-min 0 --no-spec-draft-backend-sampling"


def compile_program(llama_cpp):
    libraries = llama_cpp / "build/bin"
    includes = [f"-I{llama_cpp / folder}" for folder in ("include", "common", "ggml/include", "vendor")]
    # By their paths, as the environment has an older llama.cpp.
    linking = [libraries / f"lib{name}.so" for name in ("llama-common", "llama", "ggml", "ggml-base", "ggml-cpu")]
    linking.append(f"-Wl,-rpath,{libraries}")
    source, program = files.RECORDINGS / "draft_once.cpp", SCRATCH / "draft_once"
    subprocess.run([os.environ.get("CXX", "c++"), "-std=c++20", *includes, source, "-o", program, *linking], check=True)
    return program


def record(program, gallop, name):
    kind = name.split("-")[0]
    target_name, drafter = files.RECORDED[name]
    target = files.target_file(gallop, target_name, files.as_seeded)
    command = [program, "-m", target, *FLAGS.split(), "--spec-type", f"draft-{kind}"]
    if drafter:
        command += ["-md", files.write_drafter(drafter, target, SCRATCH / f"{name}.gguf")]

    def draft(context, length, rows):
        given = " ".join(map(str, [rows, *context]))
        result = subprocess.run(
            [*command, "--spec-draft-n-max", str(length)], input=given, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        chain, logits, side = (np.array(line.split(), float) for line in result.stdout.split("\n")[:3])
        best = [files.best_of(row) for row in logits.reshape(rows, files.VOCABULARY)]
        return chain.astype(int).tolist(), best, side.round(3).tolist()

    def reference(context):
        if kind in ("mtp", "eagle3"):
            steps = [draft(context, length + 1, 1) for length in range(CHAIN_LENGTH)]
            return {"chain": steps[-1][0], "rows": [rows[0] for _, rows, _ in steps]}
        length = files.BLOCK - (0 if kind == "dspark" and drafter.keys.get("sample_from_anchor", True) else 1)
        # DFlash2's logits come before its selector, so only its choices are of use.
        chain, rows, side = draft(context, length, 0 if kind == "dflash2" else length)
        return {"chain": chain, "rows": rows} | ({"confidence": side} if kind == "dspark" else {})

    (files.RECORDINGS / f"{name}.json").write_text(json.dumps(files.rehearse(reference), separators=(",", ":")) + "\n")


def record_folded_target(program, gallop):
    """As its own draft model, the target gives its logits to the same program."""
    target = files.target_file(gallop, "qwen35", files.as_seeded, as_folded)
    command = [program, "-m", target, "-md", target, *FLAGS.split(), "--spec-type", "draft-simple"]
    context = np.random.RandomState(0).randint(500, size=70).tolist()
    given = " ".join(map(str, [1, *context]))
    output = subprocess.run([*command, "--spec-draft-n-max", "1"], input=given, capture_output=True, text=True).stdout
    best = files.best_of(np.array(output.split("\n")[1].split(), float), 20)
    (files.RECORDINGS / "folded-target.json").write_text(json.dumps({"context": context, "best": best}) + "\n")


if __name__ == "__main__":
    gallop, llama_cpp = (Path(argument).resolve() for argument in sys.argv[1:])
    program = compile_program(llama_cpp)
    for name in files.RECORDED:
        record(program, gallop, name)
    record_folded_target(program, gallop)
