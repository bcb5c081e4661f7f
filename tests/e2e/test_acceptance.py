"""Acceptance on the trained models of tests/fixtures. A miswired drafter leaves the text right, and shows only here.

scripts/train_fixtures.py makes the models. After that, this prints llama.cpp's figures afresh:

    scripts/env python tests/e2e/test_acceptance.py LLAMA_SERVER
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from conftest import ROOT, Server
from test_logits import rewrite, typed

FIXTURES = ROOT / "tests/fixtures"
MODEL, DFLASH = FIXTURES / "hybrid.gguf", FIXTURES / "hybrid-dflash.gguf"
REPLY = 48
# A letter is a token. Some prompts are longer than a drafter lets its unread rows grow.
PROMPTS_AND_REPLIES = [
    text[: 12 + 4 * index + REPLY] for index, text in enumerate((FIXTURES / "hybrid-texts.txt").read_text().split())
]
PROMPTS = [text[:-REPLY] for text in PROMPTS_AND_REPLIES]
FLAGS = {"mtp": ["--spec-type", "draft-mtp"], "dflash": ["--spec-type", "draft-dflash", "-md", DFLASH]}

# The steps that all the replies take, by drafter and depth, in the llama.cpp of llama-cpp-python 0.3.38.
LLAMA_CPP_STEPS = {("mtp", 1): 439, ("mtp", 3): 297, ("mtp", 7): 243, ("dflash", 7): 131}
NEAR_TIES = 2  # Steps that another processor's rounding may add.


def tokens_a_step(steps):
    return len(PROMPTS) * (REPLY - 1) / steps


def decode(build_dir, task, prompts, **environment):
    """The replies of engine_acceptance_probe."""
    task = json.dumps({**task, "prompts": prompts, "tokens": REPLY}, default=str)
    probe = build_dir / "tests/engine_acceptance_probe"
    return json.loads(subprocess.check_output([probe], input=task, text=True, env=os.environ | environment))


@pytest.fixture(scope="module")
def steps(build_dir):
    @functools.cache
    def run(source, depth=7, shape="chain", drafter=DFLASH, **more):
        task = {"model": MODEL, "drafter": drafter, "source": source, "depth": depth, "shape": shape, **more}
        replies = decode(build_dir, task, PROMPTS)
        assert [reply["text"] for reply in replies] == PROMPTS_AND_REPLIES
        return sum(reply["steps"] for reply in replies)

    return run


def test_a_lookup_cannot_draft_this_text(steps):
    assert tokens_a_step(steps("history")) < 1.1


@pytest.mark.devices
@pytest.mark.parametrize(("source", "depth"), LLAMA_CPP_STEPS)
def test_chains_are_accepted_as_often_as_in_llama_cpp(steps, source, depth):
    assert steps(source, depth) <= LLAMA_CPP_STEPS[source, depth] + NEAR_TIES


@pytest.mark.parametrize("source", FLAGS)
def test_chains_give_several_tokens_a_step_and_the_engines_trees_more(steps, source):
    chains, trees = (tokens_a_step(steps(source, shape=shape)) for shape in ("chain", "tree"))
    assert chains > 3
    assert trees > 1.2 * chains


@pytest.mark.parametrize(
    ("shifts", "loss"), [((1, 1), 3), ((-1, -1), 3), ((0, 1), 3), ((0, -1), 3), ((1, 0), 1.3), ((-1, 0), 1.05)]
)
def test_a_tap_that_is_one_layer_out_shows(steps, shifts, loss, tmp_path):
    def shift(keys, tensors):
        taps = keys["dflash.target_layers"][0]
        keys["dflash.target_layers"] = typed([tap + by for tap, by in zip(taps, shifts, strict=True)])

    shifted = rewrite(DFLASH, tmp_path / "shifted.gguf", shift)
    assert steps("dflash", drafter=shifted) > loss * LLAMA_CPP_STEPS["dflash", 7]


@pytest.mark.parametrize("source", FLAGS)
def test_a_drafter_keeps_the_newest_of_a_context_that_outgrows_its_window(steps, source):
    """A letter follows from the six before it: half of 24 tokens holds those, and half of 6 does not."""
    assert steps(source, window=24) < 1.05 * steps(source)
    assert steps(source, window=6) > 1.2 * steps(source)


def complete_all(server):
    """Each reply's timings, once its text has been checked."""
    request = {"n_predict": REPLY, "temperature": 0, "cache_prompt": False}
    replies = [server.json("/completion", {"prompt": prompt, **request}) for prompt in PROMPTS]
    assert [reply["content"] for reply in replies] == [text[-REPLY:] for text in PROMPTS_AND_REPLIES]
    return [reply["timings"] for reply in replies]


@pytest.mark.parametrize("source", FLAGS)
def test_the_server_gives_the_same_text_with_a_compact_drafter_cache(serve, source):
    with serve("-m", MODEL, *FLAGS[source], "-t", 1, "-ctkd", "q8_0", "-ctvd", "q8_0", "-cd", 32) as server:
        assert set(complete_all(server)[0]["speculation"]["sources"]) == {source}
        assert "switched off" not in server.log


def steps_in_llama_cpp(program, source, depth):
    flags = [*FLAGS[source], "--spec-draft-n-max", depth, "--spec-draft-p-min", 0, "-c", 256, "-np", 1, "-t", 1]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen([program, "-m", MODEL, *map(str, flags), "--port", "0"], stdout=log, stderr=log)
        try:
            server = Server(process, Path(log.name))
            server.url = server.wait_for_log(r"listening on (http://\S+)\s")[1]
            return sum(REPLY - 1 - timings["draft_n_accepted"] for timings in complete_all(server))
        finally:
            process.terminate()
            process.wait()


if __name__ == "__main__":
    print({case: steps_in_llama_cpp(sys.argv[1], *case) for case in LLAMA_CPP_STEPS})
