"""/metrics adds up what the replies say of themselves."""

import json
import re
from contextlib import ExitStack

import pytest
from conftest import LOCAL, ROOT, wait_until

MODEL = ROOT / "tests/fixtures/hybrid.gguf"
SAMPLE = re.compile(r'(([a-z_:]+)(?:\{[a-z]+="[\w-]+"\})?) (\S+)')


def scrape(server):
    """The samples by name and label. Each must follow the type of its family."""
    reply = server.request("/metrics")
    assert (reply.status, reply.headers["Content-Type"]) == (200, "text/plain; version=0.0.4")
    samples, family = {}, None
    for line in reply.text.splitlines(keepends=True):
        if declared := re.fullmatch(r"# TYPE (\S+) (?:counter|gauge)\n", line):
            family = declared[1]
        elif not line.startswith("# HELP "):
            key, name, value = SAMPLE.fullmatch(line[:-1]).groups()
            assert name == family
            assert key not in samples
            samples[key] = float(value)
    return samples


def by_position(samples, name):
    return [samples[f'{name}{{position="{i}"}}'] for i in range(sum(key.startswith(name + "{") for key in samples))]


def test_totals_are_those_of_the_replies(serve_steady, converted):
    request = {"prompt": "one two three four five six seven. " * 4, "n_predict": 20, "temperature": 0}
    with serve_steady("-m", converted("Q8_0"), "-c", 256, "--metrics", "--spec-draft-n-max", 3) as server:
        at_start = {key.partition("{")[0] for key, value in scrape(server).items() if value}
        assert at_start == {"gallop:speedup", "gallop:tokens_per_step", "gallop:pass_seconds"}
        streamed = server.request("/completion", {**request, "stream": True}).events[-1]
        replies = [streamed["timings"], server.json("/completion", request)["timings"]]
        samples = scrape(server)

    def total(field):
        return sum(reply[field] for reply in replies)

    speculation = [reply["speculation"] for reply in replies]
    steps, seconds = sum(each["steps"] for each in speculation), total("predicted_ms") / 1000
    plain_seconds = sum(reply["speculation"]["speedup"] * reply["predicted_ms"] for reply in replies) / 1000
    wanted = {
        "llamacpp:prompt_tokens_total": total("prompt_n"),
        "llamacpp:prompt_tokens_cached_total": total("cache_n"),
        "llamacpp:prompt_seconds_total": total("prompt_ms") / 1000,
        "llamacpp:prompt_tokens_seconds": 1000 * total("prompt_n") / total("prompt_ms"),
        "llamacpp:tokens_predicted_total": 40,
        "llamacpp:tokens_predicted_seconds_total": seconds,
        "llamacpp:predicted_tokens_seconds": 38 / seconds,
        "llamacpp:n_tokens_max": replies[0]["prompt_n"] + 20,
        "llamacpp:n_decode_total": steps + 2,
        "llamacpp:n_busy_slots_per_decode": 1,
        "llamacpp:spec_decode_num_draft_tokens_total": total("draft_n"),
        "llamacpp:spec_decode_num_accepted_tokens_total": total("draft_n_accepted"),
        "gallop:steps_total": steps,
        "gallop:tokens_per_step": 38 / steps,
        "gallop:plain_seconds_total": plain_seconds,
        "gallop:speedup": plain_seconds / seconds,
    }
    for source in ("history", "recycle"):
        for name, field in (("draft", "drafted"), ("accepted", "accepted")):
            count = sum(each["sources"][source][field] for each in speculation)
            wanted[f'gallop:{name}_tokens_total{{source="{source}"}}'] = count
    assert {key: samples[key] for key in wanted} == pytest.approx(wanted, rel=0.005)

    accepted = by_position(samples, "llamacpp:spec_decode_num_accepted_tokens_per_pos_total")
    drafted = by_position(samples, "gallop:drafted_steps_per_pos_total")
    assert sum(accepted) == total("draft_n_accepted") > 0
    assert drafted[0] == samples["llamacpp:spec_decode_num_drafts_total"] <= steps
    assert (accepted, drafted) == (sorted(accepted, reverse=True), sorted(drafted, reverse=True))
    assert len(drafted) <= 3
    assert all(kept <= checked for kept, checked in zip(accepted, drafted, strict=True))


def test_running_waiting_and_abandoned_requests_are_counted(serve):
    def load():
        samples = scrape(server)
        return samples["llamacpp:requests_processing"], samples["llamacpp:requests_deferred"]

    endless = json.dumps({"prompt": "abcdef", "ignore_eos": True, "stream": True}).encode()
    with serve("-m", MODEL, "-c", 500_000, "-np", 1, "-t", 1, "--metrics") as server:
        with ExitStack() as stack:
            streams = [stack.enter_context(LOCAL.open(server.url + "/completion", endless)) for _ in range(3)]
            streams[0].readline()
            wait_until(lambda: load() == (1, 2))
        wait_until(lambda: load() == (0, 0) and scrape(server)["llamacpp:tokens_predicted_total"] > 0)


def test_the_page_needs_its_flag_and_a_key(serve, server):
    refusal = server.request("/metrics")
    assert (refusal.status, "--metrics" in refusal.text) == (501, True)
    with serve("-m", MODEL, "--api-key", "key", env={"LLAMA_ARG_ENDPOINT_METRICS": "1"}) as guarded:
        assert guarded.request("/metrics").status == 401
        assert guarded.request("/metrics", headers={"X-Api-Key": "key"}).status == 200
