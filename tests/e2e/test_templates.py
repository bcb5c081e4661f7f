"""Chat templates against Python's Jinja2, set up as `transformers` sets it up."""

import json
import random
import subprocess
from pathlib import Path

import jinja2
import pytest
from tokenizers import Tokenizer
from transformers.utils.chat_template_utils import _compile_jinja_template

HERE = Path(__file__).resolve().parent
MODELS = HERE.parents[1] / ".cache/llama.cpp/models"
LLAMA_2_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}

TEXTS = [
    "Hello there.",
    "  padded \n\n",
    'It\'s a "quote" \\ <b>&</b> {{ 1 }}',
    "Ünïcödé 你好 👩‍👧\tand\r\nmore\u00a0",
    "<think>\nhmm\n</think>\n\nAn answer",
    "On 3 May 2021 I paid $12.50 for 2 apples!",
    "",
]
ARGUMENTS = [
    {},
    {"city": "Zürich", "days": 3},
    {"z": [1, 2.5, None, "it's"], "a": {"deep": True, "big": 2**64 - 1, "small": 1e-7}, "code": 'say("hi")\n'},
]
PROPERTIES = {
    "city": {"type": "string", "description": "Where <exactly>?", "enum": ["Zürich", "Oslo"]},
    "days": {"type": "integer", "description": "How many", "minimum": 1, "default": 3},
    "tags": {"type": "array", "description": "Labels", "items": {"type": "string"}},
    "area": {"type": "object", "description": "A box", "properties": {"km": {"type": "number"}}, "required": ["km"]},
    "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    "flag": {"type": ["boolean", "null"], "description": "On or off", "default": None},
}


def make_tool(rng, name):
    properties = {key: PROPERTIES[key] for key in rng.sample(list(PROPERTIES), rng.randrange(4))}
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"type": "function", "function": {"name": name, "description": rng.choice(TEXTS), "parameters": parameters}}


def make_message(rng, role):
    text = rng.choice(TEXTS)
    message = {"role": role, "content": [{"type": "text", "text": text}] if rng.random() < 0.08 else text}
    if role == "assistant" and rng.random() < 0.4:
        message["reasoning_content"] = rng.choice(TEXTS)
    return message


def make_tool_round(rng, tools):
    calls, results = [], []
    for tool in rng.choices(tools, k=rng.choice([1, 1, 2])):
        name, call_id = tool["function"]["name"], f"call{rng.randrange(10**5):05}"
        calls.append(
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": rng.choice(ARGUMENTS)}}
        )
        results.append({**make_message(rng, "tool"), "tool_call_id": call_id, "name": name})
    content = rng.choice(["", "Let me look.", None])
    return [{**make_message(rng, "assistant"), "content": content, "tool_calls": calls}, *results]


def make_conversation(rng):
    tools = [make_tool(rng, name) for name in ("get_weather", "search")[: rng.randrange(3)]]
    messages = [make_message(rng, role) for role in rng.choice([[], [], ["system"], ["system"], ["developer"]])]
    for _ in range(rng.randint(1, 3)):
        messages.append(make_message(rng, "user"))
        if tools and rng.random() < 0.6:
            messages += make_tool_round(rng, tools)
        messages.append(make_message(rng, "assistant"))
    prompting = rng.random() < 0.8
    options = {name: rng.random() < 0.5 for name in ("enable_thinking", "preserve_thinking") if rng.random() < 0.5}
    if tools:
        options["tools"] = tools
    return {"messages": messages[:-1] if prompting else messages, "add_generation_prompt": prompting, **options}


# Content as the template of TranslateGemma demands it.
TRANSLATION = [{"type": "text", "text": "Hallo", "source_lang_code": "de", "target_lang_code": "en"}]
CONVERSATIONS = [make_conversation(random.Random(seed)) for seed in range(60)] + [
    {"messages": [{"role": "user", "content": TRANSLATION}], "add_generation_prompt": True}
]


def ask_probe(build_dir, model, request):
    command = [build_dir / "tests/chat_probe", model]
    return json.loads(
        subprocess.run(command, input=json.dumps(request), text=True, stdout=subprocess.PIPE, check=True).stdout
    )


@pytest.fixture(scope="module")
def render(build_dir):
    model = MODELS / "ggml-vocab-llama-spm.gguf"
    return lambda source, variables: ask_probe(build_dir, model, {"template": source, "variables": variables})


def reference(source, variables):
    """The text, or else the exception."""
    try:
        return _compile_jinja_template(source).render(**variables, **LLAMA_2_TOKENS)
    except Exception as error:
        return error


def assert_same(ours, expected, variables):
    if isinstance(expected, str):
        assert ours == {"text": expected}, variables
    elif type(expected) is jinja2.TemplateError:
        assert ours == {"error": f"the chat template refused the conversation: {expected}"}, variables
    else:
        assert "error" in ours, (expected, variables)


def assert_renders_conversations(render, source, **overrides):
    conversations = [variables | overrides for variables in CONVERSATIONS]
    expected = [reference(source, variables) for variables in conversations]
    assert any(isinstance(text, str) for text in expected), expected[0]
    for ours, text, variables in zip(render(source, conversations), expected, conversations, strict=True):
        assert_same(ours, text, variables)


# Those for speech are not chat templates: they call functions that only llama.cpp has.
PUBLISHED = sorted(path for path in MODELS.glob("templates/*.jinja") if not path.stem.endswith("-tts"))
PUBLISHED += sorted(HERE.parent.glob("fixtures/templates/*.jinja"))
OVERRIDES = {
    "fireworks-ai-llama-3-firefunction-v2": {"functions": "[]", "datetime": "today"},
    # Given tools, it writes a generator as JSON, which we allow and Python does not.
    "llama-cpp-deepseek-r1": {"tools": None},
}


def test_the_collection_is_there():
    assert len(PUBLISHED) > 70


@pytest.mark.parametrize("path", PUBLISHED, ids=lambda path: path.stem)
def test_published_template(render, path):
    assert_renders_conversations(render, path.read_text(), **OVERRIDES.get(path.stem, {}))


@pytest.fixture(scope="module")
def smollm_template(checkpoint):
    return json.loads((checkpoint / "tokenizer_config.json").read_text())["chat_template"]


def test_smollm_template(render, smollm_template):
    assert_renders_conversations(render, smollm_template)


def test_smollm_prompt_has_the_reference_ids(build_dir, converted, checkpoint, smollm_template):
    tokenizer = Tokenizer.from_file(str(checkpoint / "tokenizer.json"))
    request = {"template": smollm_template, "variables": CONVERSATIONS, "ids": True}
    prompts = [result for result in ask_probe(build_dir, converted("Q8_0"), request) if "text" in result]
    assert len(prompts) > 20
    for prompt in prompts:
        assert prompt["ids"] == tokenizer.encode(prompt["text"]).ids


SNIPPET_VARIABLES = {
    "s": ' Héllo, wörld! It\'s "ß"\n',
    "odd": "\x00\x08\x1f\x7f\xa0\u2028\U0001f600\U000e0001\\",
    "xs": [3, 1, 2],
    "d": {"b": 1, "A": [True, None], "items": "key"},
    "rows": [{"n": "b", "v": 2, "o": {"k": 1}}, {"n": "A", "v": 0}, {"n": "a", "v": 2, "o": {"k": 0}}],
    "nil": None,
}
SNIPPETS = [line for line in (HERE / "jinja_snippets.txt").read_text().split("\n") if line and line[:2] != "# "]


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("snippet", SNIPPETS)
def test_language_feature(render, snippet):
    source = snippet.removeprefix("FAILS ").replace("⏎", "\n").replace("␍", "\r")
    expected = reference(source, SNIPPET_VARIABLES)
    assert isinstance(expected, Exception) == snippet.startswith("FAILS "), expected
    assert_same(render(source, [SNIPPET_VARIABLES])[0], expected, source)


def test_white_space_around_tags(render):
    rng = random.Random(1)

    def gap():
        return "".join(rng.choices([" ", "\t", "\n", "\r\n", "\xa0", "x"], k=rng.randrange(4)))

    def tag(opening, inside, closing):
        before, after = rng.choice(["", "", "-", "+"]), rng.choice(["", "", "-", "" if opening == "{{" else "+"])
        return f"{gap()}{opening}{before} {inside} {after}{closing}{gap()}"

    kinds = [("{{", "1", "}}"), ("{%", "set a = 1", "%}"), ("{#", "note", "#}")]
    source = "".join(tag(*rng.choice(kinds)) for _ in range(3000))
    assert render(source, [{}]) == [{"text": reference(source, {})}]
