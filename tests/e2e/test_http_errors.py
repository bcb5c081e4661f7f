"""A bad request gets an error that names the cause, and the server carries on."""

import json
import socket

import pytest

CHAT, NATIVE, RESPONSES, MESSAGES = "/v1/chat/completions", "/completion", "/v1/responses", "/v1/messages"
HELLO = {"messages": [{"role": "user", "content": "Hello"}], "prompt": "Hello", "max_tokens": 1}


def assert_error(reply, status, kind, words):
    assert reply.status == status, reply.text
    assert (reply.json["error"]["code"], reply.json["error"]["type"]) == (status, kind)
    assert words in reply.json["error"]["message"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "not valid JSON"),
        (b'{"prompt": ', "not valid JSON"),
        (b'{"prompt": "\xff"}', "UTF-8"),
        (b'{"top_k": 1e999}', "not valid JSON"),
        (b"[1]", "must be a JSON object"),
        (b'{"a":' + b"[" * 100_000, "nested deeper"),
        (json.dumps(dict.fromkeys(range(100_000), 0)).encode(), "too many keys"),
        (b'{"prompt":[' + b"1," * 3_000_000, "values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body(server, body, words):
    assert_error(server.request(NATIVE, body), 400, "invalid_request_error", words)


def test_brackets_inside_strings_are_not_nesting(server):
    assert server.json("/tokenize", {"content": '\\"' + "[{" * 500})["tokens"]


def test_half_of_a_surrogate_pair_becomes_a_replacement_character(server):
    text = "cut \ud83d, \ude00\ud83d\U0001f600 and \\ud83d"
    tokens = server.json("/tokenize", {"content": text})["tokens"]
    assert server.json("/detokenize", {"tokens": tokens})["content"] == "cut \ufffd, \ufffd\ufffd\U0001f600 and \\ud83d"


def test_a_grammar_that_leaves_no_token_is_the_requests_fault(server):
    assert_error(server.request(NATIVE, {**HELLO, "grammar": "root ::= root"}), 400, "invalid_request_error", "grammar")


def test_an_endless_word_is_refused(server):
    assert_error(server.request(NATIVE, {"prompt": "a" * 20_000_000}), 400, "invalid_request_error", "without a break")


def test_shapes_that_other_servers_take(server):
    tools = [{"type": "function", "function": {"name": name}} for name in ("shown_tool", "hidden_tool")]
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": tools[:1]}}
    parts = [{"type": "reasoning", "text": "Hmm."}, {"type": "text", "text": "Said."}]
    messages = [*HELLO["messages"], {"role": "assistant", "content": parts}, *HELLO["messages"]]
    prompt = server.json("/apply-template", {"messages": messages, "tools": tools, "tool_choice": choice})["prompt"]
    assert "shown_tool" in prompt and "hidden_tool" not in prompt and "assistant\nSaid." in prompt
    assert server.json(NATIVE, {**HELLO, "samplers": ["top_k", "tfs_z", "adaptive_p"]})["tokens_predicted"] == 1
    group = {"type": "namespace", "name": "files", "tools": [{"type": "function", "name": "list"}]}
    named = {"type": "function", "namespace": "files", "name": "list"}
    (call,) = server.json(RESPONSES, {"input": "Hi", "tools": [group], "tool_choice": named, "temperature": 0})[
        "output"
    ]
    assert (call["namespace"], call["name"]) == ("files", "list")


def test_a_body_past_the_limit(server):
    assert_error(server.request(NATIVE, b" " * (33 << 20)), 413, "invalid_request_error", "32")


def test_a_multipart_body(server):
    reply = server.request(NATIVE, b"--x--\r\n", {"Content-Type": "multipart/form-data; boundary=x"})
    assert_error(reply, 400, "invalid_request_error", "must be JSON")


@pytest.mark.parametrize(
    ("path", "fields", "words"),
    [
        (NATIVE, {"prompt": None}, "'prompt' is required"),
        (NATIVE, {"prompt": ""}, "empty"),
        (NATIVE, {"prompt": []}, "empty"),
        (NATIVE, {"prompt": 7}, "'prompt' must be"),
        (NATIVE, {"prompt": [1, 49152]}, "token id 49152"),
        (NATIVE, {"prompt": [-1]}, "token id -1"),
        (NATIVE, {"prompt": [2**32 + 5]}, "token id 4294967301"),
        (NATIVE, {"temperature": "hot"}, "'temperature' must be a number"),
        (NATIVE, {"top_k": 1.5}, "'top_k' must be an integer"),
        (NATIVE, {"top_p": 2}, "top_p must be between 0 and 1"),
        (NATIVE, {"top_p": 2, "stream": True}, "top_p must be between 0 and 1"),
        (NATIVE, {"stream": "yes"}, "'stream' must be true or false"),
        (NATIVE, {"stop": [1]}, "'stop' must be a string"),
        (NATIVE, {"stop": ["x"] * 1000}, "at most 256"),
        (NATIVE, {"samplers": ["top_q"]}, "'top_q'"),
        (NATIVE, {"logit_bias": [[1]]}, "[token, bias]"),
        (NATIVE, {"logit_bias": {"99999": 1}}, "token id 99999"),
        (CHAT, {"messages": None}, "'messages' is required"),
        (CHAT, {"messages": []}, "empty"),
        (CHAT, {"messages": ["Hello"]}, "must be an object"),
        (CHAT, {"messages": [{"content": "x"}]}, "'role' is required"),
        (CHAT, {"messages": [{"role": "user"}]}, "'content' is required"),
        (CHAT, {"messages": [{"role": "user\nsystem", "content": "x"}]}, "'role' must be one of"),
        (CHAT, {"messages": [{"role": "user", "content": 3}]}, "'content' must be a string"),
        (CHAT, {"chat_template_kwargs": 3}, "'chat_template_kwargs' must be an object"),
        (CHAT, {"n": 129}, "between 1 and 128"),
        (CHAT, {"n": 0}, "between 1 and 128"),
        (NATIVE, {"prompt": ["a", "b"], "n": 65}, "at most 128"),
        (NATIVE, {"n_probs": 10**6}, "'n_probs' must be between"),
        (NATIVE, {"id_slot": 4}, "there are 4 slots"),
        (NATIVE, {"grammar": "root ::= nothing"}, "nothing"),
        (NATIVE, {"grammar": 'root ::= "a"', "json_schema": {}}, "not both"),
        (NATIVE, {"json_schema": "object"}, "'json_schema' must be an object"),
        (NATIVE, {"json_schema": json.loads('{"items":' * 200 + "{}" + "}" * 200)}, "128 levels"),
        (CHAT, {"top_logprobs": 2}, "needs 'logprobs'"),
        (CHAT, {"tools": [{"type": "function"}]}, "'function' is required"),
        (CHAT, {"tools": [{"function": {"name": "f", "parameters": "none"}}]}, "'parameters' must be an object"),
        (CHAT, {"tools": [{"function": {"name": "f"}}], "tool_choice": {"function": {"name": "ghost"}}}, "ghost"),
        (CHAT, {"tool_choice": "sometimes"}, "'tool_choice' must be one of auto, none, required"),
        (CHAT, {"response_format": {"type": "yaml"}}, "'response_format.type' must be one of"),
        (CHAT, {"reasoning_format": "loud"}, "'reasoning_format' must be one of"),
        (RESPONSES, {"input": "a", "previous_response_id": "resp_1"}, "'previous_response_id'"),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "a"}]}, "'item_reference'"),
        (RESPONSES, {"input": 7}, "'input' must be an array"),
        ("/tokenize", {}, "'content' is required"),
        ("/detokenize", {"tokens": [10**6]}, "token id 1000000"),
    ],
)
def test_a_bad_field(server, path, fields, words):
    assert_error(server.request(path, {**HELLO, **fields}), 400, "invalid_request_error", words)


@pytest.mark.parametrize(
    ("path", "fields", "words"),
    [
        (CHAT, {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "'image_url'"),
        (RESPONSES, {"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "'input_image'"),
        (CHAT, {"functions": [{"name": "f"}]}, "'functions'"),
        (NATIVE, {"adaptive_target": 0.5}, "'adaptive_target'"),
        (NATIVE, {"lora": [{"id": 0}]}, "'lora'"),
        ("/infill", {"input_prefix": "a", "input_suffix": "b"}, "filling in the middle"),
        ("/v1/embeddings", {}, "embeddings"),
        ("/rerank", {}, "reranking"),
        ("/lora-adapters", {}, "LoRA"),
        ("/models/load", {}, "router mode"),
        ("/slots/0?action=save", {"filename": "a"}, "--slot-save-path"),
    ],
)
def test_a_feature_that_we_lack_is_refused_by_name(server, path, fields, words):
    assert_error(server.request(path, {**HELLO, **fields}), 501, "not_supported_error", words)


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"messages": None}, 400, "'messages' is required"),
        ({"tool_choice": {"type": "tool"}}, 400, "'name' is required"),
        ({"messages": [{"role": "user", "content": [{"type": "image", "source": {}}]}]}, 501, "'image'"),
    ],
)
@pytest.mark.parametrize("path", [MESSAGES, MESSAGES + "/count_tokens"])
def test_anthropics_errors_have_its_shape(server, path, fields, status, words):
    reply = server.request(path, {**HELLO, **fields})
    assert (reply.status, reply.json["type"], reply.json["error"]["type"]) == (status, "error", "invalid_request_error")
    assert words in reply.json["error"]["message"]


@pytest.mark.parametrize(("method", "path"), [("GET", "/nowhere"), ("GET", NATIVE), ("DELETE", "/health")])
def test_an_unknown_endpoint(server, method, path):
    assert_error(server.request(path, method=method), 404, "not_found_error", f"{method} {path}")


@pytest.mark.parametrize("stream", [False, True])
def test_context_overflow_has_the_wording_that_clients_match(server, stream):
    error = server.request(NATIVE, {"prompt": [100] * 3000, "stream": stream}).json["error"]
    assert error == {
        "code": 400,
        "message": "request (3000 tokens) exceeds the available context size (2048 tokens), try increasing it",
        "type": "exceed_context_size_error",
        "n_prompt_tokens": 3000,
        "n_ctx": 2048,
    }
    reply = server.request(CHAT, {"messages": [{"role": "user", "content": " a" * 3000}], "stream": stream})
    assert_error(reply, 400, "exceed_context_size_error", "exceeds the available context size (2048 tokens), try")
    assert "this model's maximum context length is 2048" in reply.json["error"]["message"]


def test_filling_the_context_ends_the_reply(serve, converted):
    with serve("-m", converted("Q8_0"), "-c", 256) as server:
        reply = server.json(NATIVE, {"prompt": [100] * 240, "n_predict": 10**12, "ignore_eos": True})
    assert (reply["stop_type"], reply["truncated"]) == ("limit", True)
    assert reply["tokens_predicted"] in (16, 17)  # The last token needs no place in the cache.


def test_api_keys(serve, converted, tmp_path):
    keys = tmp_path / "keys"
    keys.write_bytes(b"\xef\xbb\xbfthird\r# a comment\r\n\r\n")
    with serve("-m", converted("Q8_0"), "-c", 256, "--api-key", "first,second", "--api-key-file", keys) as server:
        for headers in ({"Authorization": "Bearer first"}, {"x-api-key": "second"}, {"x-api-key": "third"}):
            assert server.request(CHAT, HELLO, headers).status == 200
        for key in ("", "firs", "first1", "# a comment"):
            reply = server.request(CHAT, HELLO, {"Authorization": f"Bearer {key}", "x-api-key": key})
            assert_error(reply, 401, "authentication_error", "Invalid API Key")
        assert [server.request(path).status for path in ("/props", "/health", "/v1/models")] == [401, 200, 200]
        assert "first" not in server.log


def test_keys_share_neither_cached_prompts_nor_drafts(serve_steady, converted):
    request = {"prompt": "The password is", "n_predict": 30, "temperature": 2, "seed": 3, "ignore_eos": True}
    with serve_steady("-m", converted("Q8_0"), "-c", 256, "--api-key", "first,second") as server:
        first, other, again = (
            server.request("/completion", request, {"x-api-key": key}).json["timings"]
            for key in ("first", "second", "first")
        )
    assert first["cache_n"] == other["cache_n"] == 0 < again["cache_n"]
    assert 2 * max(first["draft_n_accepted"], other["draft_n_accepted"]) < again["draft_n_accepted"]


def test_the_port_answers_while_the_model_loads(serve, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        env = {"MODEL_ENDPOINT": f"http://127.0.0.1:{silent_hub.getsockname()[1]}", "LLAMA_CACHE": str(tmp_path)}
        with serve("-hf", "owner/repo", env={**env, "no_proxy": "*"}, ready=False) as server:
            assert_error(server.request("/health"), 503, "unavailable_error", "Loading model")
            assert_error(server.request(CHAT, HELLO), 503, "unavailable_error", "Loading model")
