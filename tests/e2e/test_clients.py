"""The official Python clients, and requests with the quirks of the coding agents."""

import json

import anthropic
import openai
import pytest
from scripted import AFTER_RESULTS, APIS, Chat, Messages, Responses, ask, named_events, rule, thought, xml_call

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "weather", "description": "Tells the weather.", "parameters": SCHEMA}
QUESTION = {"role": "user", "content": "How warm is Oslo?"}
RESULT = "Four degrees."

each_delivery = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture
def forecaster(scripted):
    """It calls a tool, and answers only if it finds its own whole turn and the result in the next prompt."""
    turn = thought("I must look.") + "Let me see.\n\n" + xml_call("weather", {"city": "Oslo"})
    history = f"{turn}<|im_end|>\n<|im_start|>user\n<tool_response>\n{RESULT}\n{AFTER_RESULTS}"
    scripted.says(rule(thought("Now I know.") + "It is cold.", after=history), turn)
    return scripted


@pytest.fixture
def openai_client(forecaster):
    with openai.OpenAI(base_url=forecaster.url + "/v1", api_key="unused", max_retries=0) as client:
        yield client


@each_delivery
def test_a_tool_loop_with_openai_chat(openai_client, stream):
    def turn(messages):
        fields = {"model": "any", "messages": messages, "tools": [{"type": "function", "function": WEATHER}]}
        if not stream:
            return openai_client.chat.completions.create(**fields)
        with openai_client.chat.completions.stream(**fields, stream_options={"include_usage": True}) as events:
            return events.get_final_completion()

    first = turn([QUESTION])
    (call,) = first.choices[0].message.tool_calls
    assert (first.choices[0].finish_reason, json.loads(call.function.arguments)) == ("tool_calls", {"city": "Oslo"})
    result = {"role": "tool", "tool_call_id": call.id, "content": RESULT}
    second = turn([QUESTION, first.choices[0].message.model_dump(), result])
    assert (second.choices[0].message.content, second.choices[0].finish_reason) == ("It is cold.", "stop")
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens


@each_delivery
def test_a_tool_loop_with_openai_responses(openai_client, stream):
    def turn(items):
        fields = {"model": "any", "input": items, "tools": [{"type": "function", **WEATHER}]}
        if not stream:
            return openai_client.responses.create(**fields)
        with openai_client.responses.stream(**fields) as events:
            return events.get_final_response()

    first = turn([QUESTION])
    assert [item.type for item in first.output] == ["reasoning", "message", "function_call"]
    result = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": RESULT}
    second = turn([QUESTION, *(item.model_dump() for item in first.output), result])
    assert (second.output_text, second.status) == ("It is cold.", "completed")
    assert second.usage.output_tokens_details.reasoning_tokens == 4
    assert second.usage.total_tokens == second.usage.input_tokens + second.usage.output_tokens
    assert (
        openai_client.responses.input_tokens.count(
            input=[QUESTION], tools=[{"type": "function", **WEATHER}]
        ).input_tokens
        == first.usage.input_tokens
    )


def test_responses_and_their_events_fit_openais_own_types(forecaster):
    from openai.types.responses import Response, ResponseStreamEvent
    from pydantic import TypeAdapter

    body = Responses.body(QUESTION["content"], [WEATHER])
    Response.model_validate(forecaster.json(Responses.path, body))
    events = TypeAdapter(list[ResponseStreamEvent])
    assert len(events.validate_python(forecaster.request(Responses.path, {**body, "stream": True}).events)) > 10


@each_delivery
def test_a_tool_loop_with_anthropic(forecaster, stream):
    client = anthropic.Anthropic(base_url=forecaster.url, api_key="unused", max_retries=0)
    fields = {"model": "claude-any", "tools": [{"name": "weather", "input_schema": SCHEMA}]}

    def turn(messages):
        if not stream:
            return client.messages.create(messages=messages, max_tokens=200, **fields)
        with client.messages.stream(messages=messages, max_tokens=200, **fields) as events:
            return events.get_final_message()

    with client:
        first = turn([QUESTION])
        assert [block.type for block in first.content] == ["thinking", "text", "tool_use"]
        assert (first.stop_reason, first.content[-1].input) == ("tool_use", {"city": "Oslo"})
        result = {"type": "tool_result", "tool_use_id": first.content[-1].id, "content": RESULT}
        messages = [QUESTION, {"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
        second = turn(messages)
        assert (second.content[-1].text, second.stop_reason) == ("It is cold.", "end_turn")
        counted = client.messages.count_tokens(messages=messages, **fields).input_tokens
    assert second.usage.cache_read_input_tokens > 0
    assert second.usage.input_tokens + second.usage.cache_read_input_tokens == counted


def sees(model, api, body, *texts):
    """Asserts that the prompt for `body` ends with these texts, joined: the model answers only then."""
    model.says(rule("\n</think>\n\nSeen.", after="".join(texts) + "<|im_end|>\n<|im_start|>assistant\n<think>\n"))
    reply = model.request(api.path, body)
    assert reply.status == 200, reply.text
    assert api.whole(reply).text == "Seen."
    return reply.json


def test_claude_codes_request(scripted):
    def body(nonce):
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
        return {
            "model": "claude-opus-4-6",
            "max_tokens": 32000,
            "system": [
                {"type": "text", "text": f"x-anthropic-billing-header: cc_version=2.1; cch={nonce};"},
                {"type": "text", "text": "Be brief. " * 50, "cache_control": {"type": "ephemeral"}},
            ],
            "thinking": {"type": "adaptive"},
            "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
            "output_config": {"effort": "high"},
            "metadata": {"user_id": "someone"},
            "tools": [
                {"name": "weather", "input_schema": SCHEMA, "strict": True, "defer_loading": True},
                {"type": "web_search_20250305", "name": "web_search"},
            ],
            "messages": [
                QUESTION,
                {"role": "system", "content": "Use Celsius."},
                {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "weather", "input": {}}]},
                {
                    "role": "user",
                    "content": [
                        {"type": "tool_result", "tool_use_id": "a", "content": [image]},
                        {"type": "text", "text": "And Bergen?"},
                    ],
                },
            ],
        }

    class Beta(Messages):
        path = "/v1/messages?beta=true"

    ending = "this model reads only text.]\n</tool_response><|im_end|>\n<|im_start|>user\nAnd Bergen?"
    sees(scripted, Beta, body("1a2b"), ending)
    assert sees(scripted, Beta, body("3c4d"), ending)["usage"]["input_tokens"] <= 2
    assert scripted.request("/", method="HEAD").status == 200


def test_anthropic_names_the_stop_sequence(scripted):
    scripted.says(thought("Plan.") + "One. Two.")
    reply = scripted.json(Messages.path, {**Messages.body("Go on."), "stop_sequences": [" Two"]})
    assert (reply["content"][-1]["text"], reply["stop_reason"], reply["stop_sequence"]) == (
        "One.",
        "stop_sequence",
        " Two",
    )


PATCH = '*** Begin Patch\n+print("é\\n 🦊")\n\t\x01*** End Patch'
CODEX_TOOLS = [
    {
        "type": "custom",
        "name": "apply_patch",
        "format": {"type": "grammar", "syntax": "lark", "definition": "start: x"},
    },
    {"type": "namespace", "name": "mcp__maps", "description": "Maps.", "tools": [{"type": "function", **WEATHER}]},
    {"type": "web_search"},
]
CODEX_CALLS = xml_call("apply_patch", {"input": PATCH}) + "\n" + xml_call("mcp__maps__weather", {"city": "Oslo"})


def test_codexs_custom_and_grouped_tools_go_out_and_come_back(scripted):
    scripted.says(thought("Plan.") + CODEX_CALLS, cut_seed=1)
    developer = {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "No network."}]}
    body = {"instructions": "Be brief.", "input": [developer, QUESTION], "tools": CODEX_TOOLS, "store": False}
    reply = scripted.request(Responses.path, {**body, "stream": True, "prompt_cache_key": "k", "include": ["x"]})
    Responses.streamed(reply)
    items = reply.events[-1]["response"]["output"]
    _, patch, weather = items
    assert (patch["type"], patch["name"], patch["input"]) == ("custom_tool_call", "apply_patch", PATCH)
    assert (weather["type"], weather["namespace"], weather["name"]) == ("function_call", "mcp__maps", "weather")

    results = [
        {"type": "function_call_output", "call_id": weather["call_id"], "output": [{"type": "input_image"}]},
        {"type": "custom_tool_call_output", "call_id": patch["call_id"], "output": "Patched."},
    ]
    note = "[Content of type 'input_image' was left out: this model reads only text.]"
    responses = "".join(f"\n<tool_response>\n{text}\n</tool_response>" for text in ("Patched.", note))
    body["input"] += items + results
    sees(scripted, Responses, body, thought("Plan."), CODEX_CALLS, "<|im_end|>\n<|im_start|>user", responses)


def test_a_custom_tools_input_is_unescaped_as_it_streams(serve_scripted):
    call = json.dumps({"name": "apply_patch", "arguments": {"input": PATCH}})  # With \u escapes, and a pair of them.
    body = {"input": "Go on.", "tools": CODEX_TOOLS, "stream": True, "speculative.n_max": 0}
    with serve_scripted() as model:
        model.says(f"<tool_call>\n{call}\n</tool_call>", cut_seed=1, pass_ms=2)
        reply = model.request(Responses.path, body)
    Responses.streamed(reply)
    deltas = [event["delta"] for event in reply.events if event["type"] == "response.custom_tool_call_input.delta"]
    assert "".join(deltas) == PATCH and len(deltas) > 3


def test_codex_is_not_handed_a_patch_that_was_cut_short(scripted):
    scripted.says(thought("Plan.") + CODEX_CALLS)
    body = {"input": "Go on.", "tools": CODEX_TOOLS, "stream": True, "max_output_tokens": 24}
    events = named_events(scripted.request(Responses.path, body))
    assert "response.custom_tool_call_input.delta" in [event["type"] for event in events]
    assert [event["item"]["type"] for event in events if event["type"] == "response.output_item.done"] == ["reasoning"]
    assert events[-1]["type"] == "response.completed"
    assert events[-1]["response"]["incomplete_details"] == {"reason": "max_output_tokens"}


@pytest.mark.parametrize("nothing", [[], "", None])
def test_codexs_probe_with_no_input(scripted, nothing):
    scripted.says(thought("Plan.") + "Hello.")
    assert ask(scripted, Responses, fields={"input": nothing}).text == "Hello."


def said(role, content=None, **fields):
    return {"role": role, "content": content, **fields}


def past_call(arguments):
    return {"id": "a", "type": "function", "function": {"name": "weather", "arguments": arguments}}


@pytest.mark.parametrize(
    ("messages", "kept"),
    [
        ([said("system", "Alpha"), said("developer", "Beta"), QUESTION], ["Alpha", "Beta", "Oslo"]),
        (
            [QUESTION, said("assistant", "Alpha"), said("system", "Beta"), said("user", "Gamma")],
            ["Alpha", "Beta", "Gamma"],
        ),
        ([said("system", "Alpha")], ["Alpha"]),
        (
            [QUESTION, said("assistant", tool_calls=[past_call('{"city": "Os')]), said("tool", "Alpha")],
            ["weather", "Alpha"],
        ),
        ([QUESTION, said("assistant", tool_calls=[past_call({"city": "Alpha"})]), said("tool")], ["Alpha"]),
        (
            [QUESTION, said("assistant", "", reasoning="Alpha", tool_calls=[past_call("")]), said("tool", "Beta")],
            ["Alpha", "Beta"],
        ),
    ],
    ids=["developer", "late system", "no user", "broken call", "object arguments", "reasoning"],
)
def test_any_conversation_renders_with_nothing_lost_or_moved(scripted, messages, kept):
    prompt = scripted.json("/apply-template", {"messages": messages})["prompt"]
    places = [prompt.index(text) for text in kept]
    assert places == sorted(places)
    scripted.says(thought("Plan.") + "Fine.")
    reply = scripted.json(Chat.path, {"messages": messages, "max_tokens": 32000})  # Kilo asks for this much.
    assert reply["choices"][0]["message"]["content"] == "Fine."
    counted = scripted.json(Chat.path + "/input_tokens", {"messages": messages})
    assert counted == {"object": "response.input_tokens", "input_tokens": reply["usage"]["prompt_tokens"]}


def test_open_webuis_replayed_thought_is_a_thought(scripted):
    inline, separate = said("assistant", "<think>Hm.</think>Cold."), said("assistant", "Cold.", reasoning_content="Hm.")
    a, b = (scripted.json("/apply-template", {"messages": [QUESTION, turn, QUESTION]}) for turn in (inline, separate))
    assert a == b


def test_aider_warms_the_cache_with_one_token(scripted):
    scripted.says(thought("Plan.") + "Fine.")
    warmed, real = (ask(scripted, question="Aider's files. " * 100, limit=limit) for limit in (1, None))
    assert (warmed.finish, real.text) == ("length", "Fine.")
    assert warmed.timings["prompt_n"] > 300 and real.timings["prompt_n"] <= 2


def with_one_value_replaced(value, replacement):
    yield replacement
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for changed in with_one_value_replaced(value[key], replacement):
                copy = value.copy()
                copy[key] = changed
                yield copy


@pytest.mark.parametrize("api", APIS)
def test_a_wrong_value_anywhere_in_a_request_is_never_a_server_error(scripted, api):
    scripted.says(pass_ms=0)
    call = {"name": "weather", "arguments": "{}", "call_id": "a"}
    thinking = {"type": "thinking", "thinking": "Hm."}
    history = {
        Chat: [said("assistant", [{"type": "text", "text": "So."}], tool_calls=[past_call("{}")])],
        Responses: [
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
            {"type": "function_call", **call},
            {"type": "function_call_output", "call_id": "a", "output": RESULT},
        ],
        Messages: [
            said("assistant", [thinking, {"type": "tool_use", "id": "a", "name": "weather", "input": {}}]),
            said("user", [{"type": "tool_result", "tool_use_id": "a", "content": RESULT}]),
        ],
    }[api]
    body = api.body("", [WEATHER], choice="weather", limit=0)
    body["input" if api is Responses else "messages"] = [QUESTION, *history]
    statuses = set()
    for replacement in (None, "", [[]], {"a": 0}):
        for wrong in with_one_value_replaced(body, replacement):
            limited = {**wrong, "n_predict": 0} if isinstance(wrong, dict) else wrong
            reply = scripted.request(api.path, json.dumps(limited).encode())
            assert reply.status in (200, 400, 501), (wrong, reply.text)
            statuses.add(reply.status)
    assert {200, 400} <= statuses
