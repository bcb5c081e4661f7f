"""Tools, grammars and reasoning through each chat API, streamed and not, with a scripted model."""

import json

import pytest
from scripted import AFTER_THOUGHT, APIS, QWEN, TURN, Chat, Messages, ask, rule, template, thought, xml_call

each_api = pytest.mark.parametrize("api", APIS)
each_delivery = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])

WRITE = {
    "name": "write",
    "description": "Writes a file.",
    "parameters": {
        "type": "object",
        "properties": {
            "path": {"type": "string"},
            "content": {"type": "string", "maxLength": 65536},
            "mode": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
            "tags": {"type": "array", "items": {"type": "string", "pattern": "[a-z]+"}},
        },
        "required": ["path", "content"],
    },
}
NOW = {"name": "now", "parameters": {"type": "object", "properties": {}}}
TOOLS = [WRITE, NOW]

PAGE = '  <p class="a\\b">Grüße, 世界 🦊</p>\n\n\t</parameter> is text here\n'
ARGUMENTS = {"content": PAGE, "mode": 420, "path": "123", "tags": ["web"]}
CALLS = [("write", ARGUMENTS), ("now", {})]
XML_CALLS = "\n".join(xml_call(*call) for call in CALLS)
JSON_CALLS = "\n".join(
    f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments}, ensure_ascii=False)}\n</tool_call>"
    for name, arguments in CALLS
)
LLAMA_CALL = rule(json.dumps({"name": "write", "parameters": ARGUMENTS}), after="assistant<|end_header_id|>\n\n")

# The template's flags, what the model writes, and the reasoning, text and calls that this means.
FORMATS = {
    "qwen-xml": (QWEN, thought("Plan.") + "Writing.\n\n" + XML_CALLS, ("Plan.", "Writing.", CALLS)),
    "hermes": (template("Qwen-Qwen3-0.6B"), thought("Plan.") + "Writing.\n" + JSON_CALLS, ("Plan.", "Writing.", CALLS)),
    "llama": (template("meta-llama-Llama-3.1-8B-Instruct"), LLAMA_CALL, ("", "", CALLS[:1])),
    "generic": ((), JSON_CALLS, ("", "", CALLS)),
}

WORDS = (
    "First the parser reads each line, then it checks that every bracket closes, and when one does not it reports "
    "the place, skips ahead to the next statement, and carries on until nothing is left of the file."
)


def accepted(said):
    return said.timings["draft_n_accepted"]


@pytest.mark.parametrize("name", FORMATS)
def test_calls_arrive_intact_however_they_are_cut_and_drafted(serve_scripted, name):
    flags, output, expected = FORMATS[name]
    with serve_scripted(*flags) as model:
        for cut_seed, api in enumerate(APIS):
            model.says(output, cut_seed=cut_seed)
            replies = [ask(model, api, stream, tools=TOOLS) for stream in (True, False, True)]
            for said in replies:
                assert (said.reasoning, said.text, said.parsed_calls, said.finish) == (*expected, "tool_calls")
            assert accepted(replies[-1]) > replies[-1].timings["predicted_n"] // 2  # From the earlier replies.


def test_arguments_stream_as_they_are_written_and_parse_only_at_the_end(scripted):
    scripted.says(thought("Plan.") + xml_call("write", {"path": "a", "content": WORDS}), pass_ms=3)
    body = {**Chat.body("Go on.", TOOLS), "stream": True, "speculative.n_max": 0}
    deltas = [event["choices"][0]["delta"] for event in scripted.request(Chat.path, body).events]
    pieces = [call["function"]["arguments"] for delta in deltas for call in delta.get("tool_calls", [])]
    assert len(pieces) > 3
    assert json.loads("".join(pieces))["content"] == WORDS
    for count in range(len(pieces)):
        with pytest.raises(json.JSONDecodeError):
            json.loads("".join(pieces[:count]))


@each_api
@each_delivery
def test_a_call_that_is_cut_short_never_looks_whole(scripted, api, stream):
    scripted.says(thought("Plan.") + xml_call("write", {"path": "a", "content": WORDS}))
    said = ask(scripted, api, stream, tools=TOOLS, limit=40)
    assert (said.finish, said.timings["predicted_n"]) == ("length", 40)
    if api is Messages and not stream:
        assert said.calls == []
        return
    ((name, arguments),) = said.calls
    assert name == "write" and "First the parser" in arguments
    with pytest.raises(json.JSONDecodeError):
        json.loads(arguments)


@each_api
@pytest.mark.parametrize("thinks", [True, False])
def test_a_choice_of_tool_binds_a_model_that_would_rather_talk(scripted, api, thinks):
    wishes = ["No tools today.", xml_call("now", {}), xml_call("write", {"path": "a", "content": "b"})]
    scripted.says(
        rule(thought("Plan.")[:-2], logit=0),
        *(rule("\n\n" + wish, after="</think>", logit=10 * -rank + 100) for rank, wish in enumerate(wishes)),
        *(rule(wish, after="</think>", logit=10 * -rank + 50) for rank, wish in enumerate(wishes)),
    )
    fields = {"chat_template_kwargs": {"enable_thinking": thinks}, "temperature": 0}
    free, required, named = (
        ask(scripted, api, tools=TOOLS, choice=c, fields=fields, limit=80) for c in (None, "required", "write")
    )
    assert (free.text, free.calls) == ("No tools today.", [])
    assert (required.parsed_calls, required.finish) == ([("now", {})], "tool_calls")
    assert named.parsed_calls == [("write", {"path": "a", "content": "b"})]
    assert named.reasoning == ("Plan." if thinks else "")


@each_api
def test_no_call_is_made_when_tools_are_forbidden(scripted, api):
    scripted.says(thought("Plan.") + xml_call("now", {}), thought("Plan.") + "It is noon.")
    assert ask(scripted, api, tools=TOOLS).calls
    said = ask(scripted, api, tools=TOOLS, choice="none")
    assert (said.calls, said.finish) == ([], "stop")


@pytest.mark.parametrize(
    ("api", "fields"),
    [(Chat, {"parallel_tool_calls": False}), (Messages, {"tool_choice": {"disable_parallel_tool_use": True}})],
)
def test_one_call_at_a_time(scripted, api, fields):
    scripted.says(thought("Plan.") + XML_CALLS)
    assert ask(scripted, api, tools=TOOLS, fields=fields).parsed_calls == CALLS[:1]


@pytest.mark.parametrize("ending", ["</parameter>\n", "\n", "\n</parameter>\n\n"], ids=repr)
def test_a_slip_in_the_closing_tags_does_not_hold_the_turn_open(scripted, ending):
    call = xml_call("write", {"path": "a", "content": "b"}).replace("b\n</parameter>\n", "b" + ending)
    scripted.says(thought("Plan.") + call)
    said = ask(scripted, tools=TOOLS, limit=80)
    assert (said.parsed_calls, said.finish) == ([("write", {"path": "a", "content": "b"})], "tool_calls")


def test_an_answer_follows_a_turn_that_would_end_in_its_thought(scripted):
    scripted.says("<think>\nPlan.", rule("\n\nDone.", after="</think>"))
    assert [ask(scripted, tools=tools).text for tools in ((), TOOLS)] == ["Done.", "Done."]
    scripted.says("<think>\nPlan.\n" + xml_call("now", {}), rule("\n\nDone.", after="</think>"))
    said = ask(scripted, tools=TOOLS)
    assert (said.text, said.parsed_calls) == ("", [("now", {})])


@pytest.mark.parametrize("closed", ["", "\n</think>\n\n"], ids=repr)
def test_a_call_in_the_thought_counts_only_if_it_fits_its_schema(scripted, closed):
    draft, whole = xml_call("write", {"path": "a"}), xml_call("write", {"path": "a", "content": "b"})
    scripted.says("<think>\n" + draft + closed, rule("\n\n" + whole, after="</think>", logit=-50))
    said = ask(scripted, tools=TOOLS, limit=120)
    assert (said.reasoning, said.parsed_calls) == (draft, [("write", {"path": "a", "content": "b"})])


def test_a_call_with_no_wrapper_must_fit_its_schema(scripted):
    calls = [xml_call("write", {"path": "a", "content": "b", "mode": mode}) for mode in ("all", 7)]
    scripted.says(*(thought("Plan.") + call.removeprefix("<tool_call>\n") for call in calls))
    assert ask(scripted, tools=TOOLS, limit=80).parsed_calls == [("write", {"path": "a", "content": "b", "mode": 7})]


def test_a_final_assistant_message_must_fit_a_schema_but_not_the_tools(scripted):
    scripted.says(rule("Done.", after="odd "))
    messages = [{"role": "user", "content": "Go on."}, {"role": "assistant", "content": "<tool_call>\nodd "}]
    assert ask(scripted, tools=TOOLS, fields={"messages": messages}, limit=9).calls == []
    reply = scripted.request(Chat.path, {"messages": messages, "json_schema": {"type": "object"}})
    assert reply.status == 400 and "does not fit" in reply.text


@each_api
def test_a_schema_binds_the_answer_and_not_the_thought(scripted, api):
    scripted.says(*(thought("Plan.") + answer for answer in ("Seven.", '{"n": "seven"}', '{"n": 7}')))
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    said = ask(scripted, api, schema=schema, limit=60)
    assert (said.reasoning, json.loads(said.text), said.finish) == ("Plan.", {"n": 7}, "stop")


def test_json_object_and_gbnf(scripted):
    scripted.says(*(thought("Plan.") + answer for answer in ("Seven.", '{"n": "seven"}', "7")))
    assert json.loads(ask(scripted, fields={"response_format": {"type": "json_object"}}).text) == {"n": "seven"}
    assert ask(scripted, fields={"grammar": "root ::= [0-9]"}).text == "7"


def test_a_hundred_kilobytes_of_tools(scripted):
    properties = {f"field_{n}": {"type": "string", "description": "Something or other. " * 4} for n in range(10)}
    tools = [{"name": f"tool_{n}", "parameters": {"type": "object", "properties": properties}} for n in range(80)]
    assert len(json.dumps(tools)) > 100_000
    scripted.says(thought("Plan.") + xml_call("tool_79", {"field_9": "x"}))
    assert ask(scripted, tools=tools).parsed_calls == [("tool_79", {"field_9": "x"})]


def test_xml_that_is_meant_for_the_client_passes_untouched(scripted):
    """Cline sends no tools, and reads its own tags from the text."""
    text = "<write_to_file>\n<path>a</path>\n</write_to_file>\n" + xml_call("now", {})
    scripted.says(thought("Plan.") + text)
    assert [ask(scripted, stream=stream).text for stream in (False, True)] == [text, text]


def drafts_run_past(model, tokens, **what):
    """Teaches the history drafter the whole reply, so that the next one is drafted in long runs."""
    ask(model, **what)
    said = ask(model, **what)
    assert said.timings["predicted_n"] > tokens and accepted(said) > said.timings["predicted_n"] // 2


@each_api
@each_delivery
def test_a_budget_ends_the_thought_in_the_middle_of_a_draft(scripted, api, stream):
    scripted.says(thought(WORDS) + "Done.", rule("\n\nDone.", after="</think>"))
    drafts_run_past(scripted, 30, api=api)
    budget = (
        {"thinking": {"type": "enabled", "budget_tokens": 20}} if api is Messages else {"thinking_budget_tokens": 20}
    )
    fields = {**budget, "reasoning_budget_message": " Enough."}
    drafted = ask(scripted, api, stream, fields=fields)
    plain = ask(scripted, api, stream, fields={**fields, "speculative.n_max": 0})
    assert drafted == plain and accepted(drafted) > 5 and accepted(plain) == 0
    kept = "".join(
        scripted.json("/detokenize", {"tokens": scripted.json("/tokenize", {"content": WORDS})["tokens"][:20]})[
            "content"
        ]
    )
    assert (drafted.reasoning, drafted.text, drafted.finish) == (kept + " Enough.", "Done.", "stop")


@each_api
@each_delivery
def test_a_stop_string_and_a_limit_hold_in_the_middle_of_a_draft(scripted, api, stream):
    scripted.says(thought("Plan.") + WORDS)
    drafts_run_past(scripted, 30, api=api)
    stopped = ask(scripted, api, stream, fields={"stop_sequences" if api is Messages else "stop": ["ket clo"]})
    assert (stopped.text, stopped.finish) == (WORDS[: WORDS.index("ket clo")], "stop") and accepted(stopped) > 5
    limited = ask(scripted, api, stream, limit=23)
    assert limited == ask(scripted, api, stream, limit=23, fields={"speculative.n_max": 0})
    assert (limited.timings["predicted_n"], limited.finish) == (23, "length") and accepted(limited) > 5


@pytest.mark.parametrize("cut_seed", [0, 1])
def test_stop_strings_leave_the_thought_alone_unless_the_client_reads_it_as_text(scripted, cut_seed):
    scripted.says(thought("One.\nTwo.") + "Three.\nFour.", cut_seed=cut_seed)
    said = ask(scripted, fields={"stop": ["\n", "think"]})
    assert (said.reasoning, said.text, said.finish) == ("One.\nTwo.", "Three.", "stop")
    said = ask(scripted, fields={"stop": "</think>"})
    assert (said.reasoning, said.text) == ("One.\nTwo.", "")
    assert ask(scripted, fields={"stop": "\n", "reasoning_format": "none"}).text == "<think>\nOne."


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        (Chat, {"reasoning_budget_tokens": 0, "thinking_budget_tokens": 100}),
        (Chat, {"reasoning_effort": "none"}),
        (Chat, {"chat_template_kwargs": {"enable_thinking": False}}),
        (APIS[1], {"reasoning": {"effort": "none"}}),
        (Messages, {"thinking": {"type": "disabled"}}),
        (Messages, {"extra_params": {"reasoning_budget_tokens": 0}}),
    ],
)
def test_thinking_can_be_turned_off(scripted, api, fields):
    scripted.says(thought(WORDS) + "Thought through.", rule("\n\nAt once.", after="</think>", logit=-50))
    said = ask(scripted, api, fields=fields)
    assert (said.reasoning, said.text) == ("", "At once.")


def test_the_loop_guard_is_on_by_default(scripted):
    scripted.says("<think>\n" + "Wait, let me check again. " * 600, rule("\n\nDone.", after="</think>"))
    said = ask(scripted, fields={"temperature": 0})
    assert (said.text, said.finish) == ("Done.", "stop")
    assert 1024 <= said.timings["predicted_n"] < 1200 and accepted(said) > 500


def test_a_model_that_thinks_on_after_the_loop_guard_leaks_no_tag(scripted):
    scripted.says("<think>\n" + "Wait\n" * 900, rule("So.\n" + AFTER_THOUGHT + "Done.", after="Wait\n</think>"))
    assert ask(scripted, fields={"temperature": 0}).text == "So.\nDone."


@each_delivery
def test_reasoning_formats(scripted, stream):
    scripted.says(thought("Plan.") + "Done.")
    inline, both = (
        ask(scripted, stream=stream, fields={"reasoning_format": name}) for name in ("none", "deepseek-legacy")
    )
    assert inline.text == both.text and "".join(inline.text.split()) == "<think>Plan.</think>Done."
    assert (inline.reasoning, both.reasoning) == ("", "Plan.")


def test_a_final_assistant_message_is_continued_in_its_text_or_its_thought(scripted):
    scripted.says(thought("Plan it well.") + "Done.", rule("The answer is 7.", after=AFTER_THOUGHT, logit=-50))
    question = {"role": "user", "content": "Go on."}
    said = ask(scripted, fields={"messages": [question, {"role": "assistant", "content": "The answer"}]})
    assert (said.reasoning, said.text) == ("", " is 7.")
    fields = {"continue_final_message": "reasoning_content", "add_generation_prompt": False}
    said = ask(
        scripted, fields={**fields, "messages": [question, {"role": "assistant", "reasoning_content": "Plan it"}]}
    )
    assert (said.reasoning, said.text) == (" well.", "Done.")


def test_flags_set_the_defaults_and_fields_override_them(serve_scripted):
    flags = ["--reasoning-budget", 2, "--reasoning-budget-message", "!", "--grammar", 'root ::= "Yes" | "No"']
    with serve_scripted(*QWEN, *flags, "--no-prefill-assistant") as model:
        model.says(
            thought("One two three") + "Maybe",
            *(rule(f"\n\n{word}", "</think>", logit) for word, logit in (("Maybe", -50), ("No", -100))),
        )
        said = ask(model)
        assert (said.reasoning, said.text) == ("One two!", "No")
        said = ask(model, fields={"thinking_budget_tokens": 50, "grammar": ""})
        assert (said.reasoning, said.text) == ("One two three", "Maybe")
        messages = [{"role": "user", "content": "Go on."}, {"role": "assistant", "content": "So"}]
        assert model.json("/apply-template", {"messages": messages})["prompt"].endswith(
            f"So<|im_end|>\n{TURN}<think>\n"
        )
