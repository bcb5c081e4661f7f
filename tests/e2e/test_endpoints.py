"""Choices, log-probabilities, the native endpoints and the life of a connection, with a scripted model."""

import json
import math
import re
import urllib.request
from contextlib import ExitStack

import pytest
from conftest import LOCAL, PATIENCE, wait_until
from scripted import APIS, QWEN, Chat, Messages, Responses, ask, named_events, rule, thought

CUE = "Answer:"
ENDLESS = "<think>\n" + " ".join(map(str, range(5000)))
COIN = [rule(" heads up", CUE, math.log(3)), rule(" tails up", CUE, 0)]
FAIR = {"temperature": 1, "top_p": 1, "min_p": 0}


def open_stream(server, path, body, headers=None):
    data = json.dumps({**body, "stream": True}).encode()
    headers = {"Content-Type": "application/json", **(headers or {})}
    return LOCAL.open(urllib.request.Request(server.url + path, data, headers), None, PATIENCE)


def read_to(stream, wanted):
    """The first line that has `wanted`."""
    return next(line for line in map(bytes.decode, stream) if wanted in line)


def test_choices_differ_repeat_with_their_seed_and_share_the_prompt(scripted):
    scripted.says(*COIN)
    body = {"prompt": "Toss a coin. " * 40 + CUE, "n": 24, "seed": 7, **FAIR}
    whole = scripted.json("/v1/completions", body)
    texts = [choice["text"] for choice in whole["choices"]]
    assert set(texts) == {" heads up", " tails up"}
    assert [choice["index"] for choice in whole["choices"]] == list(range(24))
    prompt_tokens = len(scripted.json("/tokenize", {"content": body["prompt"]})["tokens"])
    assert (whole["usage"]["prompt_tokens"], whole["usage"]["completion_tokens"]) == (prompt_tokens, 24 * 3)
    assert scripted.json("/v1/completions", {**body, "n": 1})["choices"][0]["text"] == texts[0]

    reply = scripted.request("/v1/completions", {**body, "stream": True, "stream_options": {"include_usage": True}})
    streamed = [""] * 24
    for event in reply.events[:-1]:
        streamed[event["choices"][0]["index"]] += event["choices"][0]["text"]
    assert streamed == texts and reply.text.count("[DONE]") == 1
    assert reply.events[-1]["usage"]["total_tokens"] == whole["usage"]["total_tokens"]

    native = scripted.json("/completion", body)
    assert [reply["content"] for reply in native] == texts
    fresh = scripted.json("/completion", {**body, "prompt": "Now. " + body["prompt"]})
    assert sum(reply["timings"]["prompt_n"] for reply in fresh) < 2 * prompt_tokens
    tails = native[texts.index(" tails up")]["generation_settings"]["seed"]
    assert scripted.json("/completion", {**body, "n": 1, "seed": tails})["content"] == " tails up"


def test_each_chat_choice_is_parsed_on_its_own(scripted):
    scripted.says(*(rule(thought(word) + word + ".") for word in ("Left", "Right")))
    body = {**Chat.body("Go on."), "n": 12, "seed": 1, **FAIR}
    messages = [choice["message"] for choice in scripted.json(Chat.path, body)["choices"]]
    assert {(m["reasoning_content"], m["content"]) for m in messages} == {("Left", "Left."), ("Right", "Right.")}
    choices = [event["choices"][0] for event in scripted.request(Chat.path, {**body, "stream": True}).events]
    for index, message in enumerate(messages):
        first, *rest = (choice for choice in choices if choice["index"] == index)
        assert (first["delta"]["role"], rest[-1]["finish_reason"]) == ("assistant", "stop")
        assert "".join(choice["delta"].get("content", "") for choice in rest) == message["content"]


def test_several_prompts(scripted):
    scripted.says(rule(" 1", "one"), rule(" 2", "two"))
    reply = scripted.json("/v1/completions", {"prompt": ["one", "two"], "n": 2})
    assert [choice["text"] for choice in reply["choices"]] == [" 1", " 1", " 2", " 2"]
    assert reply["usage"]["prompt_tokens"] == 2


def test_log_probabilities_are_the_models_own(scripted):
    scripted.says(*COIN)
    body = {"prompt": CUE, "temperature": 0}
    first, second = scripted.json("/completion", {**body, "n_probs": 2})["completion_probabilities"]
    assert (first["token"], bytes(first["bytes"]), second["logprob"]) == (" heads", b" heads", 0)
    assert {each["token"]: math.exp(each["logprob"]) for each in first["top_logprobs"]} == pytest.approx(
        {" heads": 0.75, " tails": 0.25}, abs=1e-4
    )
    cooled = {**body, **FAIR, "temperature": 0.5, "n_probs": 2, "post_sampling_probs": True}
    top = scripted.json("/completion", cooled)["completion_probabilities"][0]["top_probs"]
    assert [each["prob"] for each in top] == pytest.approx([0.9, 0.1], abs=1e-4)

    columns = scripted.json("/v1/completions", {**body, "logprobs": 2})["choices"][0]["logprobs"]
    assert (columns["tokens"], columns["text_offset"]) == ([" heads", " up"], [0, 6])
    assert columns["token_logprobs"][0] == columns["top_logprobs"][0][" heads"] == first["logprob"]


def test_log_probabilities_in_a_chat_stream_join_to_the_whole(scripted):
    scripted.says(thought("Plan.") + "A fox: 🦊", cut_seed=2)
    body = {**Chat.body("Go on."), "logprobs": True, "top_logprobs": 3}
    whole = scripted.json(Chat.path, body)["choices"][0]["logprobs"]["content"]
    assert b"".join(bytes(each["bytes"]) for each in whole).decode() == "Plan.\n</think>\n\nA fox: 🦊"
    assert {len(each["top_logprobs"]) for each in whole} == {3}
    choices = [event["choices"][0] for event in scripted.request(Chat.path, {**body, "stream": True}).events]
    assert [each for choice in choices for each in choice.get("logprobs", {"content": []})["content"]] == whole


def test_a_stream_tells_which_source_drafted_each_token(scripted):
    text = "Every token of this sentence is in the question, so that most of them can be drafted from there."
    scripted.says(thought("Plan.") + text)
    events = scripted.request(Chat.path, {**Chat.body(text), "stream": True, "timings_per_token": True}).events
    tokens = [token for event in events for token in event.get("token_sources", [])]
    assert "".join(token["piece"] for token in tokens) == f"Plan.\n</think>\n\n{text}<|im_end|>"
    assert tokens[0]["source"] is None
    for name, counts in events[-1]["timings"]["speculation"]["sources"].items():
        assert sum(token["source"] == name for token in tokens) == counts["accepted"]
    assert any(token["source"] == "history" for token in tokens)


@pytest.mark.parametrize("path", [Chat.path, "/completion"])
def test_prompt_progress(scripted, path):
    scripted.says("Done.", pass_ms=10)
    text = f"{path} has a long prompt. " * 200
    body = {**Chat.body(text), "prompt": text, "stream": True, "return_progress": True, "max_tokens": 1}
    steps = [event["prompt_progress"] for event in scripted.request(path, body).events if "prompt_progress" in event]
    processed = [step["processed"] for step in steps]
    assert processed == sorted(processed) and steps[0]["cache"] <= processed[0] < processed[-1] == steps[0]["total"]


def test_a_completion_obeys_a_grammar_or_a_schema(scripted):
    scripted.says(*(rule(text, CUE, -50 * rank) for rank, text in enumerate(["Well", "no", "[1, 2]"])))
    assert scripted.json("/completion", {"prompt": CUE, "grammar": 'root ::= "yes" | "no"'})["content"] == "no"
    body = {"prompt": CUE, "json_schema": {"type": "array", "items": {"type": "integer"}}}
    assert json.loads(scripted.json("/v1/completions", body)["choices"][0]["text"]) == [1, 2]


def test_infill_as_llama_vim_asks_for_it(scripted):
    prompt = (
        "<|repo_name|>myproject\n<|file_sep|>lib.py\nimport os<|file_sep|>filename\n"
        "<|fim_prefix|>def f():\n    ret<|fim_suffix|>\nf()<|fim_middle|>"
    )
    scripted.says(rule("urn 1", after=prompt))
    body = {
        "input_prefix": "def f():\n",
        "prompt": "    ret",
        "input_suffix": "\nf()",
        "input_extra": [{"filename": "lib.py", "text": "import os"}],
        "samplers": ["top_k", "top_p", "infill"],
        "n_indent": 4,
        "t_max_predict_ms": 500,
        "response_fields": ["content", "timings/predicted_n", "no/such"],
    }
    assert scripted.json("/infill", body) == {"content": "urn 1", "timings/predicted_n": 4}


def test_a_thought_can_be_ended_from_outside(scripted):
    scripted.says(ENDLESS, rule("\n\nDone.", after="</think>"), pass_ms=5)
    for allowed in (False, True):
        with open_stream(scripted, Chat.path, {**Chat.body("Go on."), "reasoning_control": allowed}) as stream:
            reply_id = json.loads(read_to(stream, "reasoning_content").removeprefix("data: "))["id"]
            control = {"id": reply_id, "action": "reasoning_end"}
            assert scripted.json(Chat.path + "/control", control)["success"] == allowed
            if allowed:
                assert '"content":"Done' in stream.read().decode()


def test_slots_are_saved_restored_and_erased_for_their_owner_alone(serve_scripted, tmp_path):
    folder, mine, theirs = tmp_path / "slots", {"x-api-key": "mine"}, {"x-api-key": "theirs"}
    folder.mkdir()
    flags = ["--slot-save-path", folder, "-np", 2, "--cache-ram", 0, "--api-key", "mine,theirs", "--metrics", "-v"]
    with serve_scripted(*flags) as model:

        def act(slot, action, name="a.bin", key=mine):
            return model.request(f"/slots/{slot}?action={action}", {"filename": name}, key)

        model.says(rule(" hush", CUE))
        body = {"prompt": "Swordfish is secret. " * 50 + CUE, "id_slot": 1, "top_k": 7}
        first = model.request("/completion", body, mine).json
        assert first["id_slot"] == 1
        idle, used = model.request("/slots", headers=mine).json
        assert (idle["is_processing"], used["params"]["top_k"]) == (False, 7)
        assert used["next_token"][0]["n_decoded"] <= first["tokens_predicted"] and used["n_prompt_tokens"] > 200
        assert "params" not in model.request("/slots", headers=theirs).json[1]

        saved = act(1, "save").json
        assert saved["n_saved"] > 200 and saved["n_written"] == (folder / "a.bin").stat().st_size
        assert model.request("/slots/1?action=erase", b"", mine).json == {"id_slot": 1, "n_erased": saved["n_saved"]}
        assert model.request("/completion", {**body, "n_predict": 0}, mine).json["timings"]["cache_n"] == 0
        act(1, "erase")
        assert act(0, "restore", key=theirs).status == act(0, "restore", "absent").status == 400
        assert act(0, "restore").json["n_restored"] == saved["n_saved"]
        resumed = model.request("/completion", {**body, "id_slot": 0}, mine).json
        assert resumed["content"] == " hush" and resumed["timings"]["cache_n"] > 200

        for name in ("../out", str(tmp_path / "out"), "..", ".", "", "a/b", "a\\b", "a\0b", "a" * 300):
            assert "'filename' must have" in act(0, "save", name).json["error"]["message"]
        assert [act(*bad).status for bad in [(2, "save"), ("-1", "save"), ("x", "save"), (0, "burn")]] == [400] * 4
        assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.bin", "slots"]

        assert model.request("/completion", b'{"prompt": "Swordfish', mine).status == 400
        shown = model.log + "".join(model.request(path, headers=mine).text for path in ("/slots", "/metrics"))
        assert not re.search("Swordfish|hush", shown)


@pytest.fixture(scope="module")
def one_slot(serve_scripted):
    with serve_scripted(*QWEN, "-np", 1, "-c", 4096) as model:
        yield model


def test_a_waiting_stream_is_kept_alive_in_its_own_apis_way_and_a_full_queue_says_so(one_slot):
    one_slot.says(ENDLESS, pass_ms=100)
    with ExitStack() as streams:

        def start(api, **fields):
            return streams.enter_context(open_stream(one_slot, api.path, {**api.body("Go on."), **fields}))

        read_to(start(Chat), "reasoning_content")
        assert one_slot.request("/slots?fail_on_no_slot=1").status == 503
        for api, sign in zip(APIS, (": keep-alive", "event: response.in_progress", "event: ping"), strict=True):
            waiting = start(api, sse_ping_interval=0.01)
            assert read_to(waiting, sign) == read_to(waiting, sign) == sign + "\n"

        start(Chat, n=128)
        start(Chat, n=60)
        for api, kind in ((Chat, "unavailable_error"), (Messages, "overloaded_error")):
            full = one_slot.request(api.path, api.body("Go on."))
            assert (full.status, full.headers["Retry-After"], full.json["error"]["type"]) == (503, "1", kind)
        assert one_slot.json("/health") == {"status": "ok"}
    wait_until(lambda: one_slot.request("/slots?fail_on_no_slot=1").status == 200)


@pytest.mark.parametrize("stream", [False, True])
def test_each_api_words_an_overflow_as_its_clients_expect(one_slot, stream):
    chat, responses, messages = (
        one_slot.request(api.path, {**api.body(" a" * 5000), "stream": stream}) for api in APIS
    )
    tokens = chat.json["error"]["n_prompt_tokens"]
    assert chat.status == messages.status == 400 and tokens > 5000
    error = {"type": "invalid_request_error", "message": f"prompt is too long: {tokens} tokens > 4096 maximum"}
    assert messages.json == {"type": "error", "error": error}
    if stream:
        failed = named_events(responses)[-1]
        assert (failed["type"], failed["response"]["error"]["code"]) == ("response.failed", "context_length_exceeded")
    else:
        assert (responses.status, responses.json["error"]["type"]) == (400, "exceed_context_size_error")


@pytest.mark.parametrize("api", APIS)
def test_filling_the_context_ends_in_length(one_slot, api):
    one_slot.says(ENDLESS)
    said = ask(one_slot, api, stream=True, question=" a" * 4060, limit=32000)
    assert said.finish == "length" and said.reasoning.startswith("0 1 2")


def test_a_failure_ends_each_stream_with_its_own_apis_error(scripted):
    scripted.says(thought("Plan.") + "Fine.", rule("!", after="Plan", logit=None))
    chat, responses, messages = (scripted.request(api.path, {**api.body("Go on."), "stream": True}) for api in APIS)
    assert (chat.events[-1]["error"]["code"], chat.events[-1]["error"]["type"]) == (500, "server_error")
    assert named_events(responses)[-1]["response"]["error"]["code"] == "server_error"
    assert named_events(messages)[-1]["error"]["type"] == "api_error"
    assert [scripted.request(api.path, api.body("Go on.")).status for api in APIS] == [500] * 3
    scripted.says(thought("Plan.") + "Fine.")
    assert ask(scripted, Responses).text == "Fine."


def test_a_shutdown_lets_running_requests_finish_and_admits_no_more(serve_scripted):
    with serve_scripted(*QWEN) as model:
        finish = rule("\n\nDone.", after="</think>")
        model.says(ENDLESS, finish, pass_ms=20)
        with open_stream(model, Chat.path, Chat.body("Go on.")) as stream:
            read_to(stream, "reasoning_content")
            model.process.terminate()
            wait_until(lambda: model.request("/health").status == 503)
            assert "shutting down" in model.request(Chat.path, Chat.body("Too late.")).json["error"]["message"]
            model.says(rule("</think>", after=" ", logit=50), ENDLESS, {**finish, "logit": 100})
            assert stream.read().decode().endswith("data: [DONE]\n\n")
        assert model.process.wait(PATIENCE) == 0
