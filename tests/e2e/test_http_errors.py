"""A bad request gets an error that names the cause, and the server carries on."""

import json
import socket

import pytest

CHAT, NATIVE = "/v1/chat/completions", "/completion"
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
        ("/tokenize", {}, "'content' is required"),
        ("/detokenize", {"tokens": [10**6]}, "token id 1000000"),
    ],
)
def test_a_bad_field(server, path, fields, words):
    assert_error(server.request(path, {**HELLO, **fields}), 400, "invalid_request_error", words)


@pytest.mark.parametrize(
    ("path", "fields", "words"),
    [
        (CHAT, {"tools": [{"type": "function", "function": {"name": "f"}}]}, "'tools'"),
        (CHAT, {"response_format": {"type": "json_object"}}, "'response_format'"),
        (CHAT, {"n": 2}, "'n'"),
        (CHAT, {"logprobs": True}, "'logprobs'"),
        (CHAT, {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "'image_url'"),
        (CHAT, {"messages": [{"role": "assistant", "tool_calls": [{}]}]}, "'tool_calls'"),
        (NATIVE, {"grammar": 'root ::= "a"'}, "'grammar'"),
        (NATIVE, {"json_schema": {}}, "'json_schema'"),
        (NATIVE, {"mirostat": 2}, "'mirostat'"),
        (NATIVE, {"prompt": ["a", "b"]}, "several prompts"),
    ],
)
def test_a_feature_that_we_lack_is_refused_by_name(server, path, fields, words):
    assert_error(server.request(path, {**HELLO, **fields}), 501, "not_supported_error", words)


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


def test_keys_share_neither_cached_prompts_nor_drafts(serve, converted):
    request = {"prompt": "The password is", "n_predict": 30, "temperature": 2, "seed": 3, "ignore_eos": True}
    with serve("-m", converted("Q8_0"), "-c", 256, "--api-key", "first,second") as server:
        first, other, again = (
            server.request("/completion", request, {"x-api-key": key}).json["timings"]
            for key in ("first", "second", "first")
        )
    assert first["cache_n"] == other["cache_n"] == 0 < again["cache_n"]
    assert max(first["draft_n_accepted"], other["draft_n_accepted"]) < 8 < again["draft_n_accepted"]


def test_the_port_answers_while_the_model_loads(serve, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        env = {"MODEL_ENDPOINT": f"http://127.0.0.1:{silent_hub.getsockname()[1]}", "LLAMA_CACHE": str(tmp_path)}
        with serve("-hf", "owner/repo", env={**env, "no_proxy": "*"}, ready=False) as server:
            assert_error(server.request("/health"), 503, "unavailable_error", "Loading model")
            assert_error(server.request(CHAT, HELLO), 503, "unavailable_error", "Loading model")
