"""Images through the server: the three APIs, speculation, the cache, and where an image may come from."""

import base64
import functools
import http.server
import json
import shutil
import subprocess
import threading
from contextlib import contextmanager

import drafter_files
import numpy as np
import pytest
import vision_files
from conftest import LOCAL, PATIENCE, ROOT
from test_logits import rewrite
from vision_files import data_url, encoded, picture

CHAT = "/v1/chat/completions"
WIDE, TALL = picture(9 * 32, 4 * 32), picture(3 * 32, 7 * 32, seed=1)
GREEDY = {"temperature": 0, "ignore_eos": True, "max_tokens": 24}
ENCODED = "encoded an image"


@pytest.fixture(scope="module")
def serve_vision(serve):
    model, projector = vision_files.files()
    return functools.partial(serve, "-m", model, "--mmproj", projector, "-c", 2048)


@pytest.fixture(scope="module")
def sighted(serve_vision):
    with serve_vision() as running:
        yield running


def part(item):
    if isinstance(item, str):
        return {"type": "text", "text": item}
    return item if isinstance(item, dict) else at(data_url(item if isinstance(item, bytes) else encoded(item)))


def at(url):
    return {"type": "image_url", "image_url": {"url": url}}


def user(*items):
    return {"role": "user", "content": [part(item) for item in items]}


def chat(server, *messages, **fields):
    """The reply's tokens, each with its log-probability, and the whole answer."""
    answer = server.json(CHAT, {"messages": messages, "logprobs": True} | GREEDY | fields)
    return [(each["id"], each["logprob"]) for each in answer["choices"][0]["logprobs"]["content"]], answer


def refusal(server, *items):
    reply = server.request(CHAT, {"messages": [user(*items)]} | GREEDY)
    return reply.status, reply.json.get("error", {}).get("message")


@pytest.mark.parametrize("device", ["none", "CPU"])
def test_replies_have_the_chances_of_transformers(serve_vision, device):
    messages = [user("Compare", WIDE, " with ", TALL, TALL, "these."), {"role": "assistant", "content": "No."}]
    messages.append(user(large := picture(20 * 32, 15 * 32, seed=2), "And this?"))  # It takes more than one pass.
    with serve_vision("--device", device) as server:
        reply, answer = chat(server, *messages)
        assert "move to the CPU" not in server.log
    tokens, found = zip(*reply, strict=True)
    length, wanted = vision_files.reference_chances(messages, [WIDE, TALL, TALL, large], list(tokens))
    assert answer["usage"]["prompt_tokens"] == length
    error = np.abs(wanted[range(len(tokens)), tokens] - found).max()
    assert error < (1e-3 if device == "none" else 2e-2)  # A position that is off by one gives 0.05.


def test_every_api_reads_images_from_the_user_and_from_tools(sighted):
    wide, tall = (base64.b64encode(encoded(image)).decode() for image in (WIDE, TALL))
    url = "data:image/png;base64,{}".format
    calls = [{"id": name, "type": "function", "function": {"name": "look", "arguments": "{}"}} for name in "ab"]
    # The results come in the wrong order, and their images must move with them.
    results = {"b": wide, "a": tall}
    openai = [user(WIDE, "Look."), {"role": "assistant", "tool_calls": calls}]
    openai += [{"role": "tool", "tool_call_id": name, "content": [at(url(results[name]))]} for name in "ab"]

    def block(data):
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}

    uses = [{"type": "tool_use", "id": name, "name": "look", "input": {}} for name in "ab"]
    given = [{"type": "tool_result", "tool_use_id": name, "content": [block(data)]} for name, data in results.items()]
    anthropic = [user(block(wide), "Look."), {"role": "assistant", "content": uses}, user(*given)]

    def item(data):
        return {"type": "input_image", "image_url": url(data), "detail": "auto"}

    responses = [user(item(wide), "Look.")]
    responses += [{"type": "function_call", "call_id": name, "name": "look", "arguments": "{}"} for name in "ab"]
    responses += [{"type": "function_call_output", "call_id": n, "output": [item(d)]} for n, d in results.items()]

    reply, answer = chat(sighted, *openai)
    thought, length = answer["choices"][0]["message"]["reasoning_content"], answer["usage"]["prompt_tokens"]
    assert sighted.json("/v1/messages", {"messages": anthropic} | GREEDY)["content"][0]["thinking"] == thought
    assert sighted.json("/v1/responses", {"input": responses} | GREEDY)["output"][0]["content"][0]["text"] == thought
    assert sighted.json("/v1/messages/count_tokens", {"messages": anthropic})["input_tokens"] == length

    text = sighted.json("/apply-template", {"messages": openai})["prompt"]
    assert text.count(sighted.json("/props")["media_marker"]) == 3
    prompt = {"prompt_string": text, "multimodal_data": [wide, tall, wide]}
    native = sighted.json("/completion", {"prompt": prompt, "return_tokens": True} | GREEDY)
    assert native["tokens"] == [token for token, _ in reply]
    assert sighted.request("/completion", {"prompt": prompt | {"multimodal_data": [wide]}}).status == 400


def test_the_server_says_that_it_sees(sighted):
    assert sighted.json("/props")["modalities"]["vision"]
    assert sighted.json("/v1/models")["data"][0]["architecture"]["input_modalities"] == ["text", "image"]


def test_text_that_spells_an_image_stays_text(sighted):
    _, plain = chat(sighted, user(WIDE), max_tokens=1)
    _, spelled = chat(sighted, user(WIDE, "".join(vision_files.TAGS) + "<__media__>ÿ0ÿ"), max_tokens=1)
    assert spelled["usage"]["prompt_tokens"] > plain["usage"]["prompt_tokens"] + 30


@pytest.mark.parametrize("source", ["draft-mtp", "draft-dflash", "history,recycle"])
def test_drafts_change_nothing(sighted, serve_vision, tmp_path, source):
    flags = ["--spec-type", source]
    if source == "draft-dflash":
        flags += ["-md", drafter_files.write_drafter(drafter_files.DFLASH, vision_files.files()[0], tmp_path / "d")]
    messages = [user("One", WIDE, "two", TALL)]
    # Random drafters are seldom right, but a grammar's own text always is.
    forced = {"grammar": f'root ::= "{"the text of a line " * 9}"', "reasoning_effort": "none"}
    with serve_vision(*flags) as server:
        for fields in ({}, forced):
            assert (
                chat(server, *messages, **fields)[0] == chat(sighted, *messages, speculative={"n_max": 0}, **fields)[0]
            )
        assert "switched off" not in server.log


def test_the_cache_knows_an_image_by_its_content(serve_vision, tmp_path):
    twin = WIDE.copy()
    twin.putpixel((200, 100), (0, 0, 0))
    flags = ["--cache-dir", tmp_path / "cache", "--slot-save-path", tmp_path]
    with serve_vision(*flags) as server:
        first, answer = chat(server, user(WIDE, "What is in this picture, if anything?"))
        other, asked = chat(server, user(WIDE, "Who drew it?"))
        assert asked["timings"]["cache_n"] > 36
        assert chat(server, user(WIDE, "Who drew it?"), cache_prompt=False)[0] == other
        assert server.log.count(ENCODED) == 1

        changed, seen = chat(server, user(twin, "What is in this picture, if anything?"), id_slot=0)
        assert seen["timings"]["cache_n"] <= asked["timings"]["cache_n"] - 36
        assert (changed != first, server.log.count(ENCODED)) == (True, 2)
        server.json("/slots/0?action=save", {"filename": "twin"})

    with serve_vision(*flags) as server:
        again, answer = chat(server, user(WIDE, "What is in this picture, if anything?"))
        assert (again, ENCODED in server.log) == (first, False)
    with serve_vision("--slot-save-path", tmp_path) as server:
        server.json("/slots/0?action=restore", {"filename": "twin"})
        again, answer = chat(server, user(twin, "What is in this picture, if anything?"))
        assert (again, ENCODED in server.log) == (changed, False)

    def brighten(_keys, tensors):
        tensors["mm.2.bias"] = tensors["mm.2.bias"] + 1

    with serve_vision(*flags, "--mmproj", rewrite(vision_files.files()[1], tmp_path / "p", brighten)) as server:
        assert chat(server, user(WIDE, "What is in this picture, if anything?"))[0] != first


def test_others_are_served_during_an_encoding_and_a_disconnect_ends_it(serve_vision):
    vast = {"messages": [user(picture(64, 64))], "stream": True}  # Enlarged, it takes many seconds.
    with serve_vision("--image-min-tokens", 10000, "-c", 12000, "-t", 1) as server:
        with LOCAL.open(server.url + CHAT, json.dumps(vast).encode(), PATIENCE):
            while not server.json("/slots")[0]["is_processing"]:
                pass
            assert len(chat(server, user("Hello"))[0]) == GREEDY["max_tokens"]
            assert server.json("/health") == {"status": "ok"}
        server.wait_for_log("the client went away")
        assert ENCODED not in server.log


def test_the_limits_set_an_images_tokens(serve_vision):
    with serve_vision("--image-min-tokens", 25, "--image-max-tokens", 100) as server:
        count = lambda item: server.json(CHAT + "/input_tokens", {"messages": [user(item)]})["input_tokens"]  # noqa: E731
        assert [count(picture(side, side)) - count("") - 2 for side in (10, 200, 900)] == [25, 36, 100]


def test_a_bad_image_is_refused_but_only_noted_in_a_tools_result(sighted):
    gif = encoded(WIDE, "GIF")
    for item, cause in [
        (gif, "not a JPEG, PNG or WebP"),
        (encoded(WIDE)[:-2000], "PNG image cannot be read"),
        (picture(2010, 10), "at most 200 times"),
        (at("data:image/png;base64,!!!!"), "not valid base64"),
        ({"type": "input_image", "file_id": "a"}, "stores no files"),
        (picture(1600, 1600), "exceeds the available context size"),
    ]:
        status, message = refusal(sighted, item)
        assert (status, cause in message) == (400, True), message
    assert sighted.request(CHAT, {"messages": [user(WIDE) | {"role": "system"}, user("Hi")]}).status == 400
    messages = [user("Look."), {"role": "tool", "content": [part(gif)]}]
    assert (
        "[An image was left out: the image is not" in sighted.json("/apply-template", {"messages": messages})["prompt"]
    )
    assert refusal(sighted, WIDE)[0] == 200


@contextmanager
def image_site():
    class Site(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.visits += 1
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + encoded(WIDE))

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site) as site:
        site.visits = 0
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        yield site
        site.shutdown()


def test_files_and_addresses_need_their_flags(sighted, serve_vision, tmp_path):
    folder = tmp_path / "media"
    folder.mkdir()
    WIDE.save(folder / "inside.png")
    outside = shutil.copy(folder / "inside.png", tmp_path / "outside.png")
    (folder / "link.png").symlink_to(outside)
    with image_site() as site:
        address = at(f"http://127.0.0.1:{site.server_port}/a.png")
        assert "--media-allow-private-urls" in refusal(sighted, address)[1]
        assert "--media-path" in refusal(sighted, at(f"file://{outside}"))[1]
        assert site.visits == 0
        with serve_vision("--media-path", folder, "--media-allow-private-urls", env={"no_proxy": "*"}) as server:
            wanted, _ = chat(server, user(WIDE))
            assert [chat(server, user(item))[0] for item in (address, at("file://inside.png"))] == [wanted, wanted]
            for name in ("../outside.png", outside, "link.png", "absent.png", "", "."):
                assert refusal(server, at(f"file://{name}")) == (400, f"there is no file '{name}' inside --media-path")


def test_no_mmproj_leaves_the_projector_unopened(serve_vision):
    with serve_vision("--mmproj", "absent.gguf", "--no-mmproj") as server:
        status, message = refusal(server, WIDE)
        assert (status, "--mmproj" in message, server.json("/props")["modalities"]["vision"]) == (501, True, False)


def test_a_projector_that_does_not_fit_stops_the_start(gallop, tmp_path):
    model, projector = vision_files.files()
    cut = rewrite(projector, tmp_path / "cut.gguf", lambda _keys, tensors: tensors.pop("v.blk.1.ln2.bias"))
    for target, given, cause in [
        (model, model, "not a projector"),
        (model, cut, "v.blk.1.ln2.bias is missing"),
        (ROOT / "tests/fixtures/hybrid.gguf", projector, "cannot read images"),
    ]:
        result = subprocess.run(
            [gallop, "-m", target, "--mmproj", given, "--port", "0"], capture_output=True, text=True, timeout=PATIENCE
        )
        assert (result.returncode, cause in result.stderr) == (1, True), result.stderr
