"""From a chat request to a prompt and from a reply to a message, with the real templates in Jinja2 as the reference."""

import json
import random
import re
import subprocess
import time

import pytest
from test_templates import MODELS, PUBLISHED, reference

TEMPLATES = {path.stem: path.read_text() for path in PUBLISHED}
FORMATS = {
    **dict.fromkeys(["qwen3.8", "qwen3.6", "qwen3.6-unsloth", "qwen3.5-unsloth", "qwen3.5-small-unsloth"], "Qwen XML"),
    **dict.fromkeys(["Qwen3.5-4B", "Qwen3-Coder"], "Qwen XML"),
    **dict.fromkeys(["Qwen-Qwen3-0.6B", "Qwen-Qwen2.5-7B-Instruct"], "Hermes JSON"),
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": "Hermes JSON",
    **dict.fromkeys(["meta-llama-Llama-3.1-8B-Instruct", "meta-llama-Llama-3.2-3B-Instruct"], "Llama 3 JSON"),
}

PROSE = [
    "Hello there.",
    'It\'s "a" \\ <b>&</b> {{ 1 }}',
    "Ünï 你好 👩‍👧\tand\r\n\nmore",
    "Use `<tool_call>` so:\n\n    1 < 2",
]
STRINGS = [
    *PROSE,
    "",
    "123",
    "true",
    " padded \n\n",
    "\n<html>\n</function>\n</parameter>\n.",
    '{"a": 1}',
    "\x01\u2028",
]
VALUES = {
    "text": ({"type": "string"}, STRINGS),
    "path": ({"$ref": "#/$defs/path"}, STRINGS),
    "count": ({"type": "integer"}, [0, -7, 2**63]),
    "ratio": ({"type": "number"}, [1.5, 1e-7, 3]),
    "flag": ({"oneOf": [{"type": "boolean"}, {"const": None}]}, [True, False, None]),
    "note": ({"anyOf": [{"type": "string"}, {"type": "null"}]}, ["12", "Nonesuch", None]),
    "edits": ({"type": "array"}, [[], [1, None, True], [{"old": text} for text in STRINGS]]),
    "options": ({"type": "object"}, [{}, {"z": {"é": [False]}, "a": "\n"}]),
}
SCHEMA = {
    "type": "object",
    "properties": {key: schema for key, (schema, _) in VALUES.items()},
    "$defs": {"path": {"type": "string"}},
}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Does it", "parameters": SCHEMA}}
    for name in ("write", "mcp__files.read")
]


@pytest.fixture(scope="module")
def ask(build_dir):
    command = [build_dir / "tests/chat_probe", MODELS / "ggml-vocab-llama-spm.gguf"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as probe:

        def ask(name, chats):
            print(json.dumps({"template": TEMPLATES[name], "chats": chats}), file=probe.stdin, flush=True)
            return json.loads(probe.stdout.readline())

        yield ask


def make_call(rng, call_id):
    arguments = {key: rng.choice(VALUES[key][1]) for key in rng.sample(list(VALUES), rng.randrange(5))}
    function = {"name": rng.choice(TOOLS)["function"]["name"], "arguments": arguments}
    return {"id": call_id, "type": "function", "function": function}


def make_answer(rng, name):
    calls = [make_call(rng, f"call{i}") for i in range(rng.randrange(2 if "Llama 3" in FORMATS[name] else 3))]
    answer = {"role": "assistant", "content": rng.choice(PROSE + [""] * 3 * len(calls))}
    return answer | {"reasoning_content": rng.choice(PROSE)} | ({"tool_calls": calls} if calls else {})


def make_chat(rng, name):
    """One that the template takes as it is."""
    messages = [{"role": "system", "content": rng.choice(PROSE)}] * rng.randrange(2)
    for _ in range(rng.randrange(3)):
        answer = make_answer(rng, name)
        messages += [{"role": "user", "content": rng.choice(STRINGS)}, answer]
        for call in answer.get("tool_calls", []):
            messages.append({"role": "tool", "content": rng.choice(STRINGS), "tool_call_id": call["id"]})
    messages.append({"role": "user", "content": rng.choice(STRINGS)})
    variables = {key: rng.random() < 0.7 for key in ("enable_thinking", "preserve_thinking") if rng.random() < 0.5}
    return {"messages": messages, "tools": TOOLS, "variables": variables}


def jinja(name, chat, *more, prompting=True):
    variables = {"messages": [*chat["messages"], *more], "tools": chat["tools"], "add_generation_prompt": prompting}
    variables["date_string"] = time.strftime("%d %b %Y")
    return reference(TEMPLATES[name], variables | chat["variables"])


@pytest.mark.parametrize("name", FORMATS)
def test_a_regular_conversation_renders_as_in_jinja(ask, name):
    chats = [make_chat(random.Random(seed), name) for seed in range(40)]
    for chat, ours in zip(chats, ask(name, chats), strict=True):
        assert ours["text"] == jinja(name, chat)
        assert FORMATS[name] in ours["description"]


@pytest.mark.parametrize("name", FORMATS)
def test_a_printed_turn_parses_back_and_prints_the_same_again(ask, name):
    rng = random.Random(1)
    chats, answers = [], []
    for _ in range(60):
        chat, answer = make_chat(rng, name), make_answer(rng, name)
        prompt = jinja(name, chat)
        if prompt.endswith("</think>\n\n") or "<think>" not in TEMPLATES[name]:
            answer["reasoning_content"] = ""
        whole = jinja(name, chat, answer, prompting=False)
        assert whole.startswith(prompt)
        chats.append(chat | {"reply": re.sub(r"(<\|im_end\|>\n|<\|eot_id\|>)$", "", whole.removeprefix(prompt))})
        answers.append(answer)

    replays = []
    for chat, answer, ours in zip(chats, answers, ask(name, chats), strict=True):
        parsed, calls = ours["parsed"], answer.get("tool_calls", [])
        prints_content = not calls or "Llama" not in name
        assert parsed["content"] == (answer["content"] if prints_content else ""), chat["reply"]
        assert parsed["reasoning"] == answer["reasoning_content"]
        read = [call | {"arguments": json.loads(call["arguments"])} for call in parsed["calls"]]
        assert json.dumps(read) == json.dumps([call["function"] for call in calls]), chat["reply"]

        turn = {"role": "assistant", "content": parsed["content"], "reasoning_content": parsed["reasoning"]}
        turn["tool_calls"] = [{"id": "", "function": call} for call in parsed["calls"]]
        replay = {key: chat[key] for key in ("tools", "variables")}
        replays.append(replay | {"messages": [*chat["messages"], turn], "add_generation_prompt": False})

    for chat, ours in zip(chats, ask(name, replays), strict=True):
        assert ours["text"].startswith(jinja(name, chat) + chat["reply"])


# Hermes's template fails on this one.
NULLABLE = {"type": "object", "properties": {"text": {"type": ["string", "null"]}}}
NULLABLE_TOOL = {"function": {"name": "write", "description": "", "parameters": NULLABLE}}


def make_wild_chat(rng):
    """Roles in any order, with broken calls. Every text is unique, and the markers are those that must be printed."""
    messages, markers = [], []
    for i in range(rng.randint(1, 7)):
        role = rng.choice(["system", "user", "assistant", "tool", "caller"])
        if role == "caller":
            texts = rng.choices(['{"text": "a"}', '{"text": "cut', "", "[1]", "oops"], k=rng.randint(1, 3))
            calls = [
                {"id": f"{i}{j}", "function": {"name": "write", "arguments": text}} for j, text in enumerate(texts)
            ]
            results = [
                {"role": "tool", "content": f"(result{call['id']})", "tool_call_id": call["id"]} for call in calls
            ]
            markers += [result["content"] for result in results]
            messages += [{"role": "assistant", "content": "", "tool_calls": calls}, *rng.sample(results, len(results))]
            messages.append({"role": rng.choice(["user", "assistant"]), "content": f"(after{i})"})
        else:
            messages.append({"role": role, "content": f"({role}{i})"})
        markers.append(messages[-1]["content"])
    return {"messages": messages, "tools": [NULLABLE_TOOL] * rng.randrange(2)}, markers


WILD_CHATS = [make_wild_chat(random.Random(seed)) for seed in range(100)]

PARTICULAR = {
    "fireworks-ai-llama-3-firefunction-v2",  # Needs variables of its own.
    "google-translategemma-4b-it",  # Needs fields of its own in each message.
    "IFM-K2-Horizon",  # Refuses an answer that has no reasoning.
    "mistralai-Mistral-Nemo-Instruct-2407",  # Prints the system message only if the user speaks last.
}


@pytest.mark.parametrize("name", sorted(TEMPLATES.keys() - PARTICULAR))
def test_any_conversation_renders_with_every_text_in_place(ask, name):
    for (chat, markers), ours in zip(WILD_CHATS, ask(name, [chat for chat, _ in WILD_CHATS]), strict=True):
        assert "text" in ours, (ours, chat["messages"])
        assert re.findall(r"\([a-z]+\d+\)", ours["text"]) == markers, chat["messages"]
