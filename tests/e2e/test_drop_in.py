"""Details of llama-server's replies that its clients read, with a scripted model. See docs/compatibility.md."""

import time

import pytest
from scripted import Chat, Messages, Responses, ask, named_events, rule, template, thought

CUE = "Answer:"
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(scope="module")
def flagged(serve_scripted):
    flags = ["-a", "zebra,ant", "--metrics", "--verbose", "--cors-origins", "localhost", "--chat-template", "command-r"]
    with serve_scripted(*flags) as model:
        model.says(rule(" one two", CUE))
        yield model


def test_the_model_has_its_first_alias_and_announces_its_status(flagged):
    (event,) = flagged.request("/models/sse").events
    assert (event["model"], event["event"], event["data"]["status"]) == ("ant", "status_change", "loaded")
    assert event["data"]["info"] == flagged.json("/models")["data"][0]


def test_a_slot_is_idle_as_soon_as_its_reply_has_come(flagged):
    for _ in range(20):
        flagged.json("/completion", {"prompt": "word " * 100 + CUE, "id_slot": 0})
        slot = flagged.json("/slots")[0]
        assert not slot["is_processing"]
        assert slot["next_token"] == [{"has_next_token": False, "n_remain": -1, "n_decoded": 0}]
    metrics = flagged.request("/metrics")
    assert "llamacpp:requests_processing 0\n" in metrics.text and "n_tokens_max counter\n" in metrics.text
    assert int(metrics.headers["Process-Start-Time-Unix"]) <= time.time()


def test_cors_origins_localhost_refuses_public_names_to_programs_too(flagged, scripted):
    hosts = ["localhost:1", "127.0.0.2:1", "localhost.other.example"]
    assert [flagged.request("/props", headers={"Host": host}).status for host in hosts] == [200, 200, 403]
    assert scripted.request("/props", headers={"Host": hosts[-1]}).status == 200


def test_a_verbose_reply_shows_its_prompt(flagged, scripted):
    body = {"messages": HELLO, "max_tokens": 1}
    turn = "<|START_OF_TURN_TOKEN|>"
    prompt = f"{turn}<|USER_TOKEN|>Hello<|END_OF_TURN_TOKEN|>{turn}<|CHATBOT_TOKEN|>"
    assert flagged.json(Chat.path, body)["__verbose"]["prompt"] == prompt
    scripted.says("Hi")
    assert "__verbose" not in scripted.json(Chat.path, body)
    assert "Hello" in scripted.json(Chat.path, {**body, "verbose": True})["__verbose"]["prompt"]


def test_a_completion_reports_its_lines_biases_and_rates(scripted):
    scripted.says(rule(" one two\nthree", CUE))
    short = scripted.json("/completion", {"prompt": CUE, "n_predict": 2, "logit_bias": [[5, 1.5]], "ignore_eos": True})
    whole = scripted.request("/completion", {"prompt": CUE, "stream": True}).events[-1]
    assert (short["has_new_line"], whole["has_new_line"]) == (False, True)
    first, *bans = short["generation_settings"]["logit_bias"]
    assert first == {"bias": 1.5, "token": 5} and {ban["bias"] for ban in bans} == {None}
    assert whole["generation_settings"]["logit_bias"] == []
    timings = whole["timings"]
    assert timings["predicted_per_second"] == 1000 * (timings["predicted_n"] - 1) / timings["predicted_ms"]


def test_a_prompt_may_be_an_object(scripted):
    scripted.says(rule(" one", CUE))
    replies = scripted.json("/completion", {"prompt": [CUE, {"prompt_string": CUE}]})
    assert [reply["content"] for reply in replies] == [" one", " one"]


def test_probabilities_stream_one_token_at_a_time(scripted):
    text = " one two three 🦊🦜 four" * 4
    scripted.says(rule(text, CUE), pass_ms=0)
    for _ in range(2):  # The second is drafted from the first.
        *events, _ = scripted.request("/completion", {"prompt": CUE, "n_probs": 2, "stream": True}).events
        assert "".join(event["content"] for event in events) == text
        assert all(len(event["tokens"]) == 1 for event in events)
        assert [event["completion_probabilities"][0]["token"] for event in events[:3]] == [" one", " two", " three"]
        assert [event["content"] for event in events[:3]] == [" one", " two", " three"]


def test_progress_and_timings_come_together_and_in_responses_too(scripted):
    scripted.says(thought("Plan.") + "Done.", pass_ms=10)
    fields = {"stream": True, "return_progress": True, "timings_per_token": True, "cache_prompt": False}
    events = named_events(scripted.request(Responses.path, {"input": "word " * 50, **fields}))
    progress = [event for event in events if "prompt_progress" in event]
    assert {event["type"] for event in progress} == {"response.in_progress"}
    assert all(event["timings"]["prompt_n"] == event["prompt_progress"]["processed"] for event in progress)
    assert any("timings" in event for event in events if event["type"].endswith(".delta"))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"add_generation_prompt": True, "continue_final_message": True}, "cannot both"),
        ({"json_schema": {"type": "objet"}}, "'objet' is not one of object"),
        ({"response_format": {"type": "json_object", "schema": {"type": 7}}}, "'json_schema.type'"),
    ],
)
def test_a_request_that_cannot_be_meant_is_refused(scripted, fields, words):
    reply = scripted.request(Chat.path, {"messages": [*HELLO, {"role": "assistant", "content": "So"}], **fields})
    assert reply.status == 400 and words in reply.text


def test_a_failure_that_a_retry_cannot_mend_says_so_in_responses(scripted):
    scripted.says("Hi")
    body = {"input": "Hello", "stream": True, "grammar": "root ::= root", "reasoning": {"effort": "none"}}
    assert named_events(scripted.request(Responses.path, body))[-1]["response"]["error"]["code"] == "invalid_prompt"


def test_requests_that_llama_server_tolerates(scripted):
    scripted.says(thought("Plan.") + "Hi")
    assert ask(scripted, Messages, fields={"messages": []}).text == "Hi"
    found = {"role": "tool", "content": [{"type": "tool_reference", "name": "seek"}]}
    assert "The tool seek is" in scripted.json("/apply-template", {"messages": [*HELLO, found]})["prompt"]


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        (template("Qwen-QwQ-32B"), "<think>\n$"),
        (template("meta-llama-Llama-3.3-70B-Instruct"), "Today Date: %d %b %Y"),
        (template("fireworks-ai-llama-3-firefunction-v2"), "Today is %b %d %Y"),
    ],
)
def test_templates_get_llama_servers_variables(serve_scripted, flags, wanted):
    with serve_scripted(*flags) as model:
        before = time.strftime(wanted)
        prompt = model.json("/apply-template", {"messages": HELLO})["prompt"] + "$"
        assert before in prompt or time.strftime(wanted) in prompt
