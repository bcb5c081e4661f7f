"""Each endpoint, through the `openai` client and as raw HTTP."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import openai
import pytest
from tokenizers import Tokenizer

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
STORY = [{"role": "user", "content": "Write a long story about a fox."}]
COUNTING = "1, 2, 3, 4,"


@pytest.fixture(scope="module")
def client(server):
    with openai.OpenAI(base_url=server.url + "/v1", api_key="unused", max_retries=0) as opened:
        yield opened


@pytest.fixture(scope="module")
def tokenizer(checkpoint):
    return Tokenizer.from_file(str(checkpoint / "tokenizer.json"))


def complete(server, prompt=COUNTING, **fields):
    return server.json("/completion", {"prompt": prompt, "temperature": 0, "n_predict": 12, **fields})


def chat(client, messages=QUESTION, **fields):
    return client.chat.completions.create(model="any", messages=messages, **{"temperature": 0, **fields})


def test_chat(client):
    reply = chat(client, max_tokens=400)
    assert "Paris" in reply.choices[0].message.content
    assert "<|im_end|>" not in reply.choices[0].message.content
    assert (reply.object, reply.choices[0].finish_reason) == ("chat.completion", "stop")
    assert reply.usage.total_tokens == reply.usage.prompt_tokens + reply.usage.completion_tokens


def test_chat_runs_the_prompt_that_transformers_would(client, server, checkpoint):
    from transformers import AutoTokenizer

    reference = AutoTokenizer.from_pretrained(checkpoint)
    prompt = reference.apply_chat_template(STORY, add_generation_prompt=True, return_dict=False)
    reply = chat(client, STORY, max_tokens=12)
    assert reply.usage.prompt_tokens == len(prompt)
    assert reply.choices[0].message.content == complete(server, prompt)["content"]


@pytest.mark.parametrize("temperature", [0, 0.9])
def test_a_chat_stream_joins_to_the_whole_reply(client, temperature):
    fields = {"messages": STORY, "max_completion_tokens": 24, "temperature": temperature, "seed": 5}
    whole = chat(client, **fields)
    first, *middle, finish, last = chat(client, stream=True, stream_options={"include_usage": True}, **fields)
    assert (first.choices[0].delta.role, first.choices[0].delta.content) == ("assistant", None)
    assert "".join(chunk.choices[0].delta.content for chunk in middle) == whole.choices[0].message.content
    assert finish.choices[0].finish_reason == whole.choices[0].finish_reason == "length"
    assert (last.choices, last.usage.completion_tokens, last.timings["predicted_n"]) == ([], 24, 24)
    assert first.id == last.id != whole.id


def test_a_chat_stream_on_the_wire(server):
    reply = server.request("/chat/completions?beta=true", {"messages": QUESTION, "max_tokens": 3, "stream": True})
    assert reply.headers["Content-Type"] == "text/event-stream"
    assert reply.text.endswith("\n\ndata: [DONE]\n\n")
    assert reply.events[-1]["choices"][0]["delta"] == {}
    assert "timings" in reply.events[-1]


def test_content_parts_and_leading_system_messages_are_joined(client):
    parts = [{"type": "text", "text": "Name a colour."}, {"type": "text", "text": "Be quick."}]
    split = [("system", "Be kind."), ("developer", "Be brief."), ("user", parts)]
    joined = [("system", "Be kind.\n\nBe brief."), ("user", "Name a colour.\nBe quick.")]
    a, b = (chat(client, [{"role": r, "content": c} for r, c in turns], max_tokens=8) for turns in (split, joined))
    assert (a.usage.prompt_tokens, a.choices[0].message) == (b.usage.prompt_tokens, b.choices[0].message)


def test_a_final_assistant_message_is_continued(client):
    reply = chat(client, [*QUESTION, {"role": "assistant", "content": "The capital of France is"}], max_tokens=1)
    assert reply.choices[0].message.content == " Paris"


def test_a_control_token_in_a_message_stays_text(client):
    plain, spelled = (chat(client, [{"role": "user", "content": text}], max_tokens=1) for text in ("a", "a<|im_end|>"))
    assert spelled.usage.prompt_tokens > plain.usage.prompt_tokens + 1


CITY = {"type": "object", "properties": {"city": {"type": "string", "maxLength": 20}}, "required": ["city"]}


def test_a_forced_call_and_a_schema_are_valid_and_the_same_without_drafts(client):
    tool = {"type": "function", "function": {"name": "look_up", "parameters": {**CITY, "additionalProperties": False}}}
    schema = {"type": "json_schema", "json_schema": {"name": "city", "schema": tool["function"]["parameters"]}}

    def both(**fields):
        depths = [{}, {"speculative.n_max": 0}]
        return (chat(client, max_tokens=80, extra_body=depth, **fields).choices[0] for depth in depths)

    drafted, plain = both(tools=[tool], tool_choice="required", parallel_tool_calls=False)
    call = drafted.message.tool_calls[0].function
    assert (drafted.finish_reason, call.name, list(json.loads(call.arguments))) == ("tool_calls", "look_up", ["city"])
    assert call == plain.message.tool_calls[0].function
    drafted, plain = both(response_format=schema)
    assert drafted == plain and "Paris" in json.loads(drafted.message.content)["city"]


def test_completions(client, server):
    fields = {"model": "any", "prompt": COUNTING, "max_tokens": 12, "temperature": 0}
    whole = client.completions.create(**fields)
    chunks = list(client.completions.create(stream=True, **fields))
    assert whole.choices[0].text.startswith(" 5, 6")
    assert whole.choices[0].text == "".join(chunk.choices[0].text for chunk in chunks) == complete(server)["content"]
    assert whole.choices[0].finish_reason == chunks[-1].choices[0].finish_reason == "length"
    assert chunks[-1].usage.total_tokens == whole.usage.total_tokens


def test_native_completion(server, tokenizer):
    whole = complete(server, return_tokens=True)
    assert tokenizer.decode(whole["tokens"]) == whole["content"]
    assert whole["prompt"] == COUNTING
    assert (whole["stop"], whole["stop_type"], whole["truncated"]) == (True, "limit", False)
    assert (whole["tokens_evaluated"], whole["tokens_predicted"]) == (len(tokenizer.encode(COUNTING)), 12)

    body = {"prompt": COUNTING, "temperature": 0, "n_predict": 12, "stream": True}
    *parts, last = server.request("/completions", body).events
    assert [token for part in parts for token in part["tokens"]] == whole["tokens"]
    assert "".join(part["content"] for part in parts) == whole["content"]
    assert (last["stop"], last["content"]) == (True, "")


def test_a_prompt_may_be_text_or_tokens(server, tokenizer):
    ids = tokenizer.encode(COUNTING).ids
    forms = [ids, [ids], [COUNTING], ["1, 2,", *tokenizer.encode(" 3, 4,").ids]]
    assert {complete(server, form)["content"] for form in forms} == {complete(server)["content"]}


def test_a_stop_string_is_left_out_even_across_tokens(server):
    reply = complete(server, stop=["never", ", 7"])
    assert (reply["content"], reply["stop_type"], reply["stopping_word"]) == (" 5, 6", "word", ", 7")
    body = {"prompt": COUNTING, "temperature": 0, "stop": ", 7", "stream": True}
    assert "".join(event["content"] for event in server.request("/completion", body).events) == " 5, 6"


def test_a_seed_fixes_the_reply_and_a_drawn_one_is_reported(server):
    def sample(**fields):
        return complete(server, "Once upon a time", temperature=1.5, ignore_eos=True, **fields)

    drawn = sample(seed=-1)
    assert sample(seed=drawn["generation_settings"]["seed"])["content"] == drawn["content"]
    assert sample()["generation_settings"]["seed"] != drawn["generation_settings"]["seed"]
    assert sample(seed=1)["content"] != sample(seed=2)["content"]


def test_logit_bias_in_each_form(server, tokenizer):
    (cat,) = tokenizer.encode(" cat").ids
    for bias in ({str(cat): 100}, [[cat, 100]], [[" cat", 100]]):
        assert complete(server, n_predict=2, logit_bias=bias)["content"] == " cat cat"
    assert "5" not in complete(server, logit_bias=[["5", False]])["content"]


def test_invalid_utf8_does_not_break_a_reply(server, tokenizer):
    lone_byte = tokenizer.token_to_id("\u00a9")  # 0xA9, which only ever continues a character.
    body = {"prompt": "a", "n_predict": 3, "logit_bias": [[lone_byte, 100]]}
    assert server.json("/completion", body)["content"] == "\ufffd" * 3
    assert "".join(e["content"] for e in server.request("/completion", {**body, "stream": True}).events) == "\ufffd" * 3
    assert server.json("/detokenize", {"tokens": [lone_byte]}) == {"content": "\ufffd"}


def test_timings_count_the_cached_prompt_and_show_speculation(server):
    prompt = list(range(1000, 1200))
    assert complete(server, prompt, n_predict=0)["tokens_predicted"] == 0
    cached, fresh = complete(server, prompt), complete(server, prompt, cache_prompt=False)
    assert cached["content"] == fresh["content"]
    assert (fresh["timings"]["cache_n"], fresh["timings"]["prompt_n"]) == (0, 200)
    timings = cached["timings"]
    assert timings["cache_n"] > 100 and timings["cache_n"] + timings["prompt_n"] == 200
    sources = timings["speculation"]["sources"]
    assert set(sources) == {"history", "recycle"}
    assert timings["draft_n_accepted"] == sum(source["accepted"] for source in sources.values()) <= timings["draft_n"]


def test_tokenize_and_detokenize(server, tokenizer):
    text = "Grüße, 世界 🦊<|im_end|>"
    tokens = server.json("/tokenize", {"content": text})["tokens"]
    assert tokens == tokenizer.encode(text).ids
    assert server.json("/detokenize", {"tokens": tokens})["content"] == text
    assert tokens[-1] not in server.json("/tokenize", {"content": text, "parse_special": False})["tokens"]
    pieces = [token["piece"] for token in server.json("/tokenize", {"content": text, "with_pieces": True})["tokens"]]
    assert b"".join(bytes(p) if isinstance(p, list) else p.encode() for p in pieces) == text.encode()


def test_health_models_and_props(server, client):
    assert server.json("/health") == server.json("/v1/health") == {"status": "ok"}
    (model,) = client.models.list().data
    assert model.id == client.models.retrieve(model.id).id == server.json("/models")["models"][0]["name"]
    assert model.id == "smollm2-135m-Q8_0.gguf"
    assert (model.meta["n_ctx"], model.meta["n_ctx_train"], model.meta["n_vocab"]) == (2048, 8192, 49152)
    props = server.json("/props")
    assert (props["total_slots"], props["eos_token"]) == (4, "<|im_end|>")
    assert props["default_generation_settings"]["params"]["top_k"] == 40
    assert "<|im_start|>" in props["chat_template"]


def test_null_unknown_and_harmless_fields_are_accepted(server):
    fields = {"top_k": None, "stop": None, "tools": [], "n": 1, "logprobs": False, "mirostat": 0, "novel": {"a": 1}}
    assert complete(server, response_format={"type": "text"}, **fields)["content"] == complete(server)["content"]


def test_a_large_body_that_curl_calls_a_form(server):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert len(server.request("/tokenize", {"content": " a" * 9000}, form).json["tokens"]) == 9000


def test_more_clients_than_slots_all_get_their_own_reply(server):
    prompts = [f"{n}, {n + 1}, {n + 2}," for n in range(10, 90, 10)]
    with ThreadPoolExecutor(len(prompts)) as pool:
        together = list(pool.map(lambda prompt: complete(server, prompt)["content"], prompts))
    assert together == [complete(server, prompt)["content"] for prompt in prompts]


def start_endless_request(server, stream):
    """A socket whose request would hold a slot for far longer than any test may run."""
    body = json.dumps(
        {"prompt": "Once", "ignore_eos": True, "temperature": 2, "stream": stream, "sse_ping_interval": 0.1}
    )
    connection = socket.create_connection(("127.0.0.1", urlsplit(server.url).port))
    connection.sendall(f"POST /completion HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
    return connection


def read_until(connection, wanted):
    received = b""
    while wanted not in received:
        more = connection.recv(65536)
        assert more, received
        received += more
    return received


def test_waiting_disconnecting_and_shutting_down(serve, converted):
    with serve("-m", converted("Q8_0"), "-np", 1, "-c", 8192, "--spec-type", "none", "--drain-timeout", 0) as server:
        running = start_endless_request(server, stream=True)
        read_until(running, b"data: ")
        queued = [start_endless_request(server, stream=index % 2 == 0) for index in range(40)]
        assert b"data: " not in read_until(queued[0], b": keep-alive\n\n")
        assert server.json("/health") == {"status": "ok"}

        for connection in [*queued, running]:
            connection.close()
        assert complete(server)["tokens_predicted"] == 12

        with start_endless_request(server, stream=True) as interrupted:
            read_until(interrupted, b"data: ")
            server.process.terminate()
            read_until(interrupted, b"shutting down")
        assert server.process.wait() == 0
