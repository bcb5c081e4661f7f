"""Who gets in, over what, and what one client can do to the others."""

import contextlib
import http.client
import json
import os
import re
import signal
import socket
import ssl
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from conftest import PATIENCE, ROOT, wait_until

HYBRID = ROOT / "tests/fixtures/hybrid.gguf"
TEXT = {"content": "a"}
BROWSER = {"User-Agent": "Mozilla/5.0", "Accept-Language": "en"}
LISTED = "https://chat.example.com"
ENDLESS = {"prompt": "a", "ignore_eos": True, "stream": True, "timings_per_token": True, "n_probs": 50}


@pytest.fixture(scope="module")
def guarded(serve):
    with serve("-m", HYBRID, "--cors-origins", "HTTPS://Chat.example.com:443/,http://gpu.example.com:8080") as server:
        yield server


@pytest.fixture(scope="module")
def keyed(serve):
    with serve("-m", HYBRID, "--api-key", "s3cret,50%41", "--api-prefix", "llm/", "-v") as server:
        yield server


def address(server):
    return urlsplit(server.url).hostname, urlsplit(server.url).port


def post_bytes(path, body):
    data = json.dumps(body).encode()
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data


def own_page(host):
    return {**BROWSER, "Host": host, "Origin": f"http://{host}"}


WELCOME = {
    "a program through a proxy": {"Host": "llm.example.com"},
    "node": {"Host": "llm.example.com", "Accept-Language": "*", "Sec-Fetch-Mode": "cors"},
    "the page": {**own_page("localhost:8080"), "Sec-Fetch-Site": "same-origin"},
    "the page through an HTTPS proxy": {"Origin": "https://llm.example.com", "Sec-Fetch-Site": "same-origin"},
    "the page through an HTTP proxy": {"Origin": "http://box:81", "X-Forwarded-Host": "box:81"},
    "the page by address": own_page("192.168.1.5:8080"),
    "the page by IPv6 address": own_page("[fd00::1]:8080"),
    "the page by a bare name": own_page("box:8080"),
    "the page by a local name": own_page("Box.local.:8080"),
    "the page by a listed name": {**BROWSER, "Host": "gpu.example.com:8080"},
    "an extension": {"Origin": "chrome-extension://abc", "Sec-Fetch-Site": "none"},
    "a listed page": {"Origin": LISTED, "Sec-Fetch-Site": "cross-site"},
}
UNWELCOME = {
    "a script": {"Origin": "https://other.example", "Sec-Fetch-Site": "cross-site"},
    "another local port": {"Origin": "http://localhost:3000", "Sec-Fetch-Site": "same-site"},
    "an image": {**BROWSER, "Sec-Fetch-Site": "cross-site"},
    "a form over plain HTTP": {"Origin": "http://other.example", "Content-Type": "text/plain"},
    "a sandboxed frame": {"Origin": "null"},
    "a lookalike of a listed page": {"Origin": LISTED + ".other.example"},
    "a rebound name": own_page("other.example:8080"),
    "a rebound name with no origin": {**BROWSER, "Host": "other.example:8080"},
    "a rebound name in disguise": {"Host": "other.example", "Accept-Language": "", "X-Forwarded-Host": "localhost"},
    "a rebound name that starts like an address": own_page("127.0.0.1.other.example"),
    "a rebound proxy": {"Origin": "http://other.example", "X-Forwarded-Host": "other.example"},
}


@pytest.mark.parametrize("client", WELCOME)
def test_who_gets_in(guarded, client):
    assert guarded.request("/props", headers=WELCOME[client]).status == 200
    assert guarded.request("/tokenize", TEXT, WELCOME[client]).status == 200


@pytest.mark.parametrize("client", UNWELCOME)
def test_who_does_not(guarded, client):
    for method, path, body in [("GET", "/v1/models", None), ("POST", "/tokenize", TEXT), ("OPTIONS", "/props", None)]:
        reply = guarded.request(path, body, UNWELCOME[client], method)
        assert (reply.status, reply.json["error"]["type"]) == (403, "permission_error")
        assert "--cors-origins" in reply.json["error"]["message"]
        assert "Access-Control-Allow-Origin" not in reply.headers
    assert 1 <= guarded.log.count("may not use this server") <= 10


def test_a_listed_page_may_read_replies_and_errors(guarded):
    asking = {"Origin": LISTED, "Access-Control-Request-Headers": "authorization"}
    preflight = guarded.request("/v1/chat/completions", headers=asking, method="OPTIONS")
    assert (preflight.status, preflight.headers["Access-Control-Allow-Headers"]) == (204, "authorization")
    assert "POST" in preflight.headers["Access-Control-Allow-Methods"]
    for body in ({}, {"prompt": "a", "n_predict": 1, "stream": True}):
        headers = guarded.request("/completion", body, {"Origin": LISTED}).headers
        assert (headers["Access-Control-Allow-Origin"], headers["Vary"]) == (LISTED, "Origin")


def test_opening_up_without_a_key_is_warned_of(serve, guarded):
    # The address is 127.0.0.1, in a spelling that the warning does not know, so the test opens nothing to the network.
    flags = ["--cors-origins", "*", "--cors-methods", "GET", "--cors-headers", "a", "--no-cors-credentials"]
    with serve("-m", HYBRID, "--host", "2130706433", *flags) as server:
        assert "anyone who can reach 2130706433" in server.log
        assert "any web page" in server.log
        headers = server.request("/props", headers={"Origin": LISTED}, method="OPTIONS").headers
        assert (headers["Access-Control-Allow-Methods"], headers["Access-Control-Allow-Headers"]) == ("GET", "a")
        assert "Access-Control-Allow-Credentials" not in headers
    assert "anyone who can reach" not in guarded.log


def test_a_key_works_under_any_name_and_is_never_logged(keyed):
    page = own_page("gpu.example.com")
    assert keyed.request("/llm/tokenize", TEXT, {**page, "Authorization": "bearer s3cret"}).status == 200
    assert keyed.request("/llm/tokenize", TEXT, {"X-Api-Key": "50%41"}).status == 200
    assert keyed.request("/llm/v1/models", headers=page).status == 403
    assert keyed.request("/llm/tokenize", TEXT, {"X-Api-Key": "s3cret2"}).status == 401
    assert "s3cret" not in keyed.log


def test_a_missing_key_in_anthropics_shape(keyed):
    reply = keyed.request("/llm/v1/messages?beta=true", {})
    error = {"type": "authentication_error", "message": "Invalid API Key"}
    assert (reply.status, reply.json["type"], reply.json["error"]) == (401, "error", error)


@pytest.mark.parametrize("path", ["/v1/messages", "/llm/messages/" + "a" * 2000], ids=["no prefix", "too long"])
def test_other_early_refusals_have_anthropics_shape_too(keyed, path):
    assert keyed.request(path, {}).json["type"] == "error"


def test_a_template_that_recurses_is_refused_on_a_stack_as_small_as_macos_gives(serve, gallop, tmp_path):
    (small := tmp_path / "small").write_text(f'#!/bin/sh\nulimit -s 512\nexec "{gallop}" "$@"\n')
    small.chmod(0o700)
    template = "{% macro f() %}{{ f() }}{% endmacro %}{% if messages[0].content == 'deep' %}{{ f() }}{% endif %}"
    with serve("-m", HYBRID, "--chat-template", template, program=small) as server:
        reply = server.request("/apply-template", {"messages": [{"role": "user", "content": "deep"}]})
        assert "levels deep" in reply.text


def test_a_prefix(keyed):
    assert [keyed.request(path).status for path in ("/llm/health", "/health", "/llmx/health")] == [200, 404, 404]
    assert f"curl -N {keyed.url}/llm/v1/chat/completions" in keyed.log


def test_the_page_needs_no_key_and_can_be_turned_off(keyed, serve):
    page = keyed.request("/llm", headers={"Sec-Fetch-Site": "cross-site"})
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert keyed.request("/llm/", method="HEAD").status == 200
    for file in (ROOT / "src/server/page").glob("*.js"):
        assert keyed.request(f"/llm/page/{file.name}").text == file.read_text()
    with serve("-m", HYBRID, "--no-webui") as server:
        assert server.request("/").status == 404


def test_a_long_path_and_a_huge_body_are_refused_unread(guarded):
    assert guarded.request("/" + "a" * 8000, TEXT).status == 414
    with socket.create_connection(address(guarded)) as client:
        client.sendall(b"POST /completion HTTP/1.1\r\nContent-Length: 9000000000\r\n\r\n")
        assert client.recv(12) == b"HTTP/1.1 413"


def test_several_addresses_and_a_socket(serve, gallop):
    def status_over(path):
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(path))
            client.sendall(post_bytes("/tokenize", TEXT))
            return client.recv(12)

    with tempfile.TemporaryDirectory() as folder:  # pytest's own has too long a path for a socket.
        path = Path(folder) / "gallop.sock"
        with socket.socket(socket.AF_UNIX) as abandoned:
            abandoned.bind(str(path))
        with serve("-m", HYBRID, "--host", f"127.0.0.1,127.0.0.2,{path}") as server:
            server.url = server.url.replace("127.0.0.1", "127.0.0.2")
            assert server.request("/health").status == 200
            rival = subprocess.run([gallop, "-m", HYBRID, "--host", path], capture_output=True, timeout=PATIENCE)
            assert b"already in use" in rival.stderr
            assert status_over(path) == b"HTTP/1.1 200"
        assert not path.exists()


def test_tls_and_a_client_that_says_goodbye_over_it(serve, gallop, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    swapped = [gallop, "-m", HYBRID, "--ssl-key-file", certificate, "--ssl-cert-file", key]
    assert b"are not a certificate and its key" in subprocess.run(swapped, capture_output=True).stderr

    flags = ["--ssl-key-file", key, "--ssl-cert-file", certificate, "-c", 100_000, "-np", 1]
    with serve("-m", HYBRID, *flags) as server:
        trust = ssl.create_default_context(cafile=certificate)
        with trust.wrap_socket(socket.create_connection(address(server)), server_hostname="127.0.0.1") as leaving:
            leaving.sendall(post_bytes("/completion", {"prompt": "a", "ignore_eos": True}))
            with contextlib.suppress(ssl.SSLError):
                leaving.unwrap()
        with contextlib.closing(http.client.HTTPSConnection(*address(server), context=trust, timeout=60)) as client:
            client.request("POST", "/completion", json.dumps({"prompt": "a", "n_predict": 2, "ignore_eos": True}))
            assert json.load(client.getresponse())["tokens_predicted"] == 2


def test_connections_past_the_limit_are_refused_and_health_answers(serve):
    with serve("-m", HYBRID) as server:
        assert len(list(Path(f"/proc/{server.process.pid}/task").iterdir())) < 8 + len(os.sched_getaffinity(0))
        with contextlib.ExitStack() as stack:
            crowd = [stack.enter_context(socket.create_connection(address(server))) for _ in range(512)]
            for client in crowd:
                client.sendall(b"GET /props HTTP/1.1\r\n")
            refused = server.request("/props")
            assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
            assert server.request("/health").status == 200
            crowd[-1].sendall(b"\r\n")
            assert crowd[-1].recv(12) == b"HTTP/1.1 200"
        wait_until(lambda: server.request("/props").status == 200)


def test_health_answers_however_many_connections_are_held(serve):
    with serve("-m", HYBRID, "--timeout", 0) as server, contextlib.ExitStack() as stack:
        for _ in range(800):
            (held := stack.enter_context(socket.create_connection(address(server)))).sendall(b"GET /props HTTP/1.1\r\n")
        assert server.request("/health").status == 200
        held.sendall(b"\r\n")
        assert held.recv(12) == b"HTTP/1.1 429"


def test_a_body_in_chunks_or_compressed(guarded):
    def post(body, **headers):
        with contextlib.closing(http.client.HTTPConnection(*address(guarded), timeout=PATIENCE)) as client:
            client.request("POST", "/tokenize", body, headers)
            return (response := client.getresponse()).status, response.read().decode()

    def packed(data):
        return subprocess.run(["zstd"], input=data, capture_output=True, check=True).stdout

    text, zstd = json.dumps(TEXT).encode(), {"Content-Encoding": "zstd"}
    plain = post(text)
    assert plain[0] == 200
    assert post(iter([text[:5], text[5:]])) == post(packed(text), **zstd) == plain
    assert post(iter([b" " * (1 << 20)] * 33))[0] == post(packed(b" " * (33 << 20)), **zstd)[0] == 413
    assert post(text, **zstd)[0] == 400
    status, error = post(text, **{"Content-Encoding": "compress"})
    assert (status, "Content-Encoding 'compress'" in error) == (415, True)


@contextlib.contextmanager
def deaf_client(server):
    """Starts a long stream, and reads no more than its first bytes."""
    with socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        client.connect(address(server))
        client.sendall(post_bytes("/completion", ENDLESS))
        assert client.recv(12) == b"HTTP/1.1 200"
        yield


def test_a_client_that_stops_reading_stalls_nobody_and_is_dropped(serve):
    with serve("-m", HYBRID, "-c", 100_000, "-t", 1, "--timeout", 1, "--metrics") as server, deaf_client(server):
        reply = server.json("/completion", {"prompt": "b", "n_predict": 50, "ignore_eos": True})
        assert reply["tokens_predicted"] == 50
        wait_until(lambda: "llamacpp:requests_processing 0" in server.request("/metrics").text)
        written = re.search(r"^llamacpp:tokens_predicted_total (\S+)", server.request("/metrics").text, re.MULTILINE)
        assert float(written[1]) < 90_000


def test_a_client_that_stops_sending_does_not_hold_up_the_exit(serve):
    with serve("-m", HYBRID, "--timeout", 0) as server, socket.create_connection(address(server)) as client:
        client.sendall(post_bytes("/completion", ENDLESS)[:-1])
        assert server.request("/health").status == 200
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0


def test_a_second_signal_does_not_wait(serve):
    with serve("-m", HYBRID, "-c", 100_000, "-t", 1, "--drain-timeout", 9999) as server, deaf_client(server):
        server.process.terminate()
        server.wait_for_log("shutting down")
        assert server.process.poll() is None
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(PATIENCE) == 0
        assert "leaving clients" not in server.log
