"""With real weights, guided replies are valid, and the same with and without speculation."""

import json
import re
from pathlib import Path

import jsonschema
import pytest

THINKING_TEMPLATE = Path(__file__).parents[1] / "fixtures/templates/qwen3.6.jinja"
SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "maxLength": 20},
        "days": {"type": "integer", "minimum": 1, "maximum": 7},
        "units": {"enum": ["celsius", "fahrenheit"]},
    },
    "required": ["city", "days", "units"],
    "additionalProperties": False,
}
ASKED = {"messages": [{"role": "user", "content": "What is the weather in Paris for 3 days?"}], "max_tokens": 120}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in ("get_weather", "other")]
NAMED = {"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "get_weather"}}}
STRUCTURED = {"response_format": {"type": "json_schema", "json_schema": {"name": "weather", "schema": SCHEMA}}}
SAMPLING = pytest.mark.parametrize("sampling", [{"temperature": 0}, {"temperature": 0.8, "seed": 7}], ids=str)


@pytest.fixture(scope="module")
def server(serve_steady, converted):
    with serve_steady("-m", converted("Q8_0"), "-c", 2048) as running:
        yield running


def choice(server, request):
    """The one choice of a reply, which speculation must leave alone."""
    plain, drafted = (
        server.json("/v1/chat/completions", {**ASKED, **request, **limit}) for limit in ({"speculative.n_max": 0}, {})
    )
    assert plain["timings"].get("draft_n", 0) == 0
    assert drafted["timings"]["draft_n_accepted"] > 0
    for reply in (plain, drafted):
        for call in reply["choices"][0]["message"].get("tool_calls", []):
            del call["id"]
    assert drafted["choices"] == plain["choices"]
    return drafted["choices"][0]


@SAMPLING
def test_a_forced_call(server, sampling):
    reply = choice(server, {**NAMED, **sampling})
    assert reply["finish_reason"] == "tool_calls"
    (call,) = reply["message"]["tool_calls"]
    assert call["function"]["name"] == "get_weather"
    jsonschema.validate(json.loads(call["function"]["arguments"]), SCHEMA)


@SAMPLING
def test_a_json_schema(server, sampling):
    reply = choice(server, {**STRUCTURED, **sampling})
    assert reply["finish_reason"] == "stop"
    jsonschema.validate(json.loads(reply["message"]["content"]), SCHEMA)


def test_a_gbnf_grammar_whose_forced_text_is_drafted(server):
    grammar = 'root ::= " The weather in the city of Paris will be " ("sunny" | "rainy") " for " [1-9] " days."'
    reply = server.json("/completion", {"prompt": "Forecast:", "grammar": grammar, "temperature": 0})
    assert re.fullmatch(r" The weather in the city of Paris will be (sunny|rainy) for \d days\.", reply["content"])
    assert reply["timings"]["speculation"]["sources"]["forced"]["accepted"] > 0


def test_a_grammar_that_leaves_no_token_fails_only_its_request(server):
    reply = server.request("/completion", {"prompt": "a", "grammar": "root ::= root"})
    assert reply.status >= 400
    assert "leaves no token" in reply.json["error"]["message"]
    assert server.json("/completion", {"prompt": "a", "grammar": 'root ::= "b"', "ignore_eos": True})["content"] == "b"


def test_an_answer_follows_a_spent_budget_or_a_loop(serve_steady, converted):
    guard = ["--reasoning-loop-min-tokens", 32, "--reasoning-loop-min-coverage", 16]
    template = ["--chat-template-file", THINKING_TEMPLATE]
    with serve_steady("-m", converted("Q8_0"), "-c", 1024, *template, *guard) as server:
        budget = {"reasoning_budget_tokens": 5, "reasoning_budget_message": " Time is up."}
        message = choice(server, {**STRUCTURED, **budget, "temperature": 0})["message"]
        assert message["reasoning_content"].endswith(" Time is up.")
        jsonschema.validate(json.loads(message["content"]), SCHEMA)

        looping = {"grammar": 'root ::= "Sunny."', "logit_bias": [[" again", 100]], "temperature": 0}
        message = choice(server, looping)["message"]
        assert message["reasoning_content"].split() == ["again"] * 32
        assert message["content"] == "Sunny."
