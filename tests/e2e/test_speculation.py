"""Speculation changes nothing: a seed fixes the tokens, with any drafter or none, alone or in a batch."""

from concurrent.futures import ThreadPoolExecutor

import pytest

CODE = "def area(width, height):\n    return width * height\n\n\ndef perimeter(width, height):\n    return 2 * ("
PROMPTS = [
    "The quick brown fox jumps over the lazy dog. " * 4,
    f"{CODE}width + height)\n\n\n# The same again:\n{CODE}",
    "Once upon a time, in a small village by the sea,",
]
SAMPLING = [{"temperature": 0}, {"temperature": 0.8, "seed": 42}]
REQUESTS = [{"prompt": prompt, **sampling} for prompt in PROMPTS for sampling in SAMPLING] + [
    # Samplers with state, which must advance on accepted tokens only.
    {"prompt": PROMPTS[0], "temperature": 0.8, "seed": 1, "presence_penalty": 0.5, "dry_multiplier": 0.1},
]
SOURCES = {
    "ngram-mod": {"history"},
    "recycle": {"recycle"},
    "draft-simple": {"draft-model"},
    "auto": {"history", "recycle", "draft-model"},
}


def complete(server, request):
    return server.json("/completion", {"n_predict": 40, "ignore_eos": True, "return_tokens": True, **request})


def tokens(replies):
    return [reply["tokens"] for reply in replies]


def alone_and_together(server):
    alone = [complete(server, request) for request in REQUESTS]
    with ThreadPoolExecutor(len(REQUESTS)) as pool:
        return alone, list(pool.map(lambda request: complete(server, request), REQUESTS))


@pytest.fixture(scope="module")
def plain(serve, converted):
    with serve("-m", converted("F16"), "-c", 2048, "--spec-type", "none") as server:
        return alone_and_together(server)


def test_plain_decoding_is_the_same_in_a_batch(plain):
    alone, together = plain
    assert tokens(together) == tokens(alone)
    assert tokens(alone)[4] != tokens(alone)[5], "the temperature made no difference"
    assert not any("draft_n" in reply["timings"] for reply in alone)


@pytest.mark.parametrize("spec_type", SOURCES)
def test_a_drafter_gives_the_tokens_of_plain_decoding(serve_steady, converted, plain, spec_type):
    # The same model at 4 bits is a drafter that is cheap, and right often but not always.
    draft = ["-md", converted("Q4_0")] if "draft-model" in SOURCES[spec_type] else []
    with serve_steady("-m", converted("F16"), "-c", 2048, "--spec-type", spec_type, *draft) as server:
        alone, together = alone_and_together(server)
        undrafted = complete(server, {**REQUESTS[0], "speculative.n_max": 0})
    assert tokens(alone) == tokens(together) == tokens(plain[0])
    assert (undrafted["tokens"], undrafted["timings"]["draft_n"]) == (alone[0]["tokens"], 0)

    assert set(alone[0]["timings"]["speculation"]["sources"]) == SOURCES[spec_type]
    for greedy in (True, False):
        replies = [reply for reply in alone + together if (reply["generation_settings"]["temperature"] == 0) == greedy]
        assert sum(reply["timings"]["draft_n_accepted"] for reply in replies) > 0
