"""Downloads and the caches, against a local server that answers as Hugging Face does."""

import hashlib
import json
import os
import random
import shutil
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import checkpoints
import gguf
import huggingface_hub
import pytest

REPO = "owner/model"
MODEL = "model-Q4_K_M.gguf"
DATA = random.Random(1).randbytes(100_000)
PAGE = 3


def file_hash(path, data):
    if path.endswith((".gguf", ".safetensors")):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, url = self.server, urlsplit(self.path)
        hub.tokens.append(self.headers["Authorization"])
        if hub.statuses:
            self.reply(hub.statuses.pop(0), headers=hub.error_headers)
        elif "/old/name" in url.path:
            self.reply(307, b"moved", {"Location": self.path.replace("old/name", REPO)})
        elif url.path == f"/api/models/{REPO}":
            self.reply(200, json.dumps({"sha": hub.commit}).encode())
        elif url.path == f"/api/models/{REPO}/tree/{hub.commit}":
            self.list_files(int(parse_qs(url.query).get("cursor", [0])[0]))
        elif url.path.startswith(f"/{REPO}/resolve/"):
            self.send_file(unquote(url.path.split("/", 5)[5]))
        else:
            self.reply(404)

    do_HEAD = do_GET

    def list_files(self, start):
        entries = [{"type": "directory", "path": "folder", "oid": "0" * 40, "size": 0}]
        for path, data in self.server.files.items():
            oid = self.server.listed_hash or file_hash(path, data)
            where = {"lfs": {"oid": oid}, "oid": "0" * 40} if len(oid) != 40 else {"oid": oid}
            entries.append({"type": "file", "path": path, "size": self.server.listed_size or len(data), **where})
        link = f'<{self.server.link_base}{urlsplit(self.path).path}?cursor={start + PAGE}>; rel="next"'
        headers = {"Link": link} if start + PAGE < len(entries) else {}
        self.reply(200, json.dumps(entries[start : start + PAGE]).encode(), headers)

    def send_file(self, path):
        hub = self.server
        if hub.redirect:
            return self.reply(302, b"moved", {"Location": hub.redirect + self.path})
        if hub.download_statuses:
            return self.reply(hub.download_statuses.pop(0), headers=hub.error_headers)
        hub.asked_ranges.append(self.headers["Range"])
        start = int(self.headers["Range"][6:].split("-")[0]) if self.headers["Range"] and hub.ranges else 0
        if self.command == "GET":
            hub.downloads.append((path, start))
        hub.before_download()
        data = hub.tamper(hub.files[path])
        headers = {"ETag": f'"{file_hash(path, data)}"', "X-Repo-Commit": hub.commit}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        self.reply(206 if start else 200, data[start:], headers, hub.cuts.pop(0) if hub.cuts else None)

    def reply(self, status, body=b"", headers=None, cut=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut])

    def log_message(self, *args):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = self.link_base = f"http://127.0.0.1:{self.server_port}"
        self.files = {MODEL: DATA}
        self.commit = "a" * 40
        self.downloads = []  # The path and the first byte of each.
        self.asked_ranges = []
        self.tokens = []
        # Ways to misbehave.
        self.statuses = []  # For the next requests.
        self.download_statuses = []  # For the next requests for files.
        self.error_headers = {}  # They go with both.
        self.cuts = []  # How many bytes each of the next downloads gets.
        self.ranges = True
        self.redirect = self.listed_hash = self.listed_size = None
        self.tamper = lambda data: data
        self.before_download = lambda: None


@contextmanager
def running(server):
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def hub():
    with running(Hub()) as server:
        yield server


class Client:
    """Runs the probe with nothing in its environment but the local server and a home folder of its own."""

    def __init__(self, probe, hub, home):
        self.probe = probe
        self.env = {"HF_ENDPOINT": hub.url, "HOME": str(home)}
        self.cache = home / ".cache/huggingface/hub"
        self.repo = self.cache / "models--owner--model"

    def start(self, *args):
        pipe = subprocess.PIPE
        return subprocess.Popen([self.probe, *args], env=self.env, stdout=pipe, stderr=pipe, text=True)

    def run(self, args, status):
        process = self.start(*args or ("fetch", REPO))
        output, log = process.communicate()
        assert process.returncode == status, log
        return output, log

    def path(self, *args):
        return Path(self.run(args, 0)[0])

    def error(self, *args):
        return self.run(args, 1)[1]

    def stored(self):
        return sorted(path.name for path in self.repo.glob("blobs/*"))


@pytest.fixture
def client(build_dir, hub, tmp_path):
    return Client(build_dir / "tests/weights_probe", hub, tmp_path / "home")


def publish_checkpoint(hub, name="qwen3"):
    hub.files = {path.name: path.read_bytes() for path in checkpoints.folder(name).iterdir()}
    hub.files |= {"README.md": b"words", "onnx/model.safetensors": b"unwanted"}


def file_type(path):
    return gguf.LlamaFileType(gguf.GGUFReader(path).fields["general.file_type"].contents()).name


def test_a_download_is_made_once_and_huggingface_hub_finds_it(hub, client):
    path = client.path()
    assert path.read_bytes() == DATA
    assert client.path() == path
    assert hub.downloads == [(MODEL, 0)]
    assert huggingface_hub.hf_hub_download(REPO, MODEL, cache_dir=client.cache, local_files_only=True) == str(path)
    scan = huggingface_hub.scan_cache_dir(client.cache)
    assert (scan.size_on_disk, scan.warnings) == (len(DATA), [])


def test_a_download_by_huggingface_hub_is_used(hub, client):
    theirs = huggingface_hub.hf_hub_download(REPO, MODEL, cache_dir=client.cache, endpoint=hub.url, token=False)
    assert client.path() == client.path("offline", REPO) == Path(theirs)
    assert len(hub.downloads) == 1


@pytest.mark.parametrize(
    ("variable", "below"),
    [("LLAMA_CACHE", ""), ("HF_HUB_CACHE", ""), ("HF_HOME", "hub"), ("XDG_CACHE_HOME", "huggingface/hub")],
)
def test_the_environment_moves_the_cache(client, variable, below, tmp_path):
    client.env[variable] = str(tmp_path / "moved")
    assert client.path().parents[3] == tmp_path / "moved" / below


@pytest.mark.parametrize(
    ("args", "chosen"),
    [
        ([REPO], "m-Q4_K_M.gguf"),
        ([REPO + ":f16"], "m.F16.gguf"),
        ([REPO + ":Q8_0"], "m-q8_0.gguf"),
        ([REPO + ":UD-Q2_K_XL"], "m-UD-Q2_K_XL.gguf"),
        ([REPO + ":IQ1_S"], "IQ1_S.gguf"),
        ([REPO, "odd name #1?.gguf"], "odd name #1?.gguf"),
    ],
)
def test_the_quant_or_the_name_chooses_the_file(hub, client, args, chosen):
    companions = ["a-mmproj-F16.gguf", "dflash-m-Q8_0.gguf", "imatrix-Q4_K_M.gguf"]
    models = ["m-BF16.gguf", "m.F16.gguf", "m-q8_0.gguf", "m-UD-Q2_K_XL.gguf", "m-Q4_K_M.gguf", "IQ1_S.gguf"]
    hub.files = {name: name.encode() for name in [*companions, *models, "odd name #1?.gguf"]}
    assert client.path("fetch", *args).read_text() == chosen
    assert hub.downloads == [(chosen, 0)]


DRAFTERS = [
    "dflash-m-BF16.gguf",
    "dflash-m-Q5_K_S.gguf",
    "dflash-m-Q8_0.gguf",
    "dspark-m-Q8_0.gguf",
    "eagle3-m.gguf",
    "mtp-m-Q4_0.gguf",
    "mtp-m-Q4_K_M.gguf",
    "small/mtp-m-F16.gguf",
]


@pytest.fixture
def fetched(gallop, hub, client):
    """What the server downloads before it finds that the model is no GGUF."""

    def run(*flags):
        hub.downloads.clear()
        command = [gallop, *flags, "--port", "0"]
        assert "not a GGUF" in subprocess.run(command, env=client.env, capture_output=True, text=True).stderr
        return [path for path, _ in hub.downloads]

    return run


@pytest.mark.parametrize(
    ("model", "types", "drafters"),
    [
        ("m-Q4_K_M.gguf", "auto", []),
        ("m-Q4_K_M.gguf", "ngram-mod", []),
        ("m-Q4_K_M.gguf", "draft-mtp", ["mtp-m-Q4_K_M.gguf"]),
        ("m-Q4_K_M.gguf", "draft-dflash", ["dflash-m-Q5_K_S.gguf"]),
        ("m-Q4_K_M.gguf", "draft-eagle3,draft-dspark", ["dspark-m-Q8_0.gguf"]),
        ("m-Q4_K_M.gguf", "draft-eagle3", ["eagle3-m.gguf"]),
        ("m-F16.gguf", "draft-mtp", ["mtp-m-Q4_0.gguf"]),
        ("m-F16.gguf", "draft-dflash2", ["dflash-m-BF16.gguf"]),
        ("small/m-IQ4_XS.gguf", "draft-mtp", ["small/mtp-m-F16.gguf"]),
        ("smaller/m-UD-Q8_K_XL.gguf", "dflash", ["dflash-m-Q8_0.gguf"]),
    ],
)
def test_the_type_asks_for_the_nearest_companion(hub, fetched, model, types, drafters):
    hub.files = {name: name.encode() * 9 for name in [model, *DRAFTERS]}
    assert fetched("-hf", REPO, "--spec-type", types) == [model, *drafters]


def test_capitals_hide_no_drafter_but_mark_a_model_with_mtp(hub, fetched):
    model, drafter = "m-MTP-PQ2_0.gguf", "m-DFlash2-Q8_0.gguf"
    hub.files = {name: name.encode() * 9 for name in [model, drafter]}
    assert fetched("-hf", REPO, "--spec-type", "draft-dflash") == [model, drafter]


@pytest.mark.parametrize(
    ("flags", "projectors"), [([], ["mmproj-m-Q8_0.gguf"]), (["--no-mmproj"], []), (["--mmproj", "mine.gguf"], [])]
)
def test_the_nearest_projector_comes_with_the_model(hub, fetched, flags, projectors):
    hub.files |= {name: name.encode() for name in ["mmproj-F32.gguf", "mmproj-m-Q8_0.gguf", "b/mmproj-Q4_K_M.gguf"]}
    assert fetched("-hf", REPO, *flags) == [MODEL, *projectors]


def test_a_named_drafter_replaces_the_companion(hub, fetched):
    hub.files |= {"mtp-m.gguf": b"other"}
    assert fetched("-hf", REPO, "--spec-type", "draft-mtp", "-md", "mine.gguf") == [MODEL]
    assert fetched("-hf", REPO, "-hff", MODEL, "--spec-type", "draft-mtp") == ["mtp-m.gguf"]


def test_a_drafters_repository_gives_its_best_kind_and_at_last_its_model(hub, fetched):
    hub.files |= {name: name.encode() for name in DRAFTERS}
    flags = ["-m", __file__, "-hfd"]
    assert fetched(*flags, REPO + ":bf16", "--spec-type", "draft-dflash") == ["dflash-m-BF16.gguf"]
    for best in ["mtp-m-Q4_K_M.gguf", "dspark-m-Q8_0.gguf", "dflash-m-Q5_K_S.gguf", "eagle3-m.gguf", MODEL]:
        assert fetched(*flags, REPO) == [best]
        hub.files = {name: data for name, data in hub.files.items() if best.split("-")[0] not in name}


def test_a_companion_drafts_and_is_found_offline(serve, hub, client):
    fixtures = Path(__file__).parents[1] / "fixtures"
    hub.files = {MODEL: (fixtures / "hybrid.gguf").read_bytes()}
    env = {"MODEL_ENDPOINT": hub.url, "LLAMA_CACHE": client.cache, "HF_TOKEN": "unused", **client.env}
    with serve("-hf", REPO, "--spec-type", "draft-dflash", env=env) as server:
        assert "dflash cannot run" in server.log
    hub.files["dflash-model-F16.gguf"] = (fixtures / "hybrid-dflash.gguf").read_bytes()
    for flags in ([], ["--offline"]):
        with serve("-hf", REPO, "--spec-type", "draft-dflash", *flags, env=env) as server:
            assert "speculative decoding enabled: dflash" in server.log


def test_what_is_not_there_is_named(hub, client):
    assert f"no GGUF is named after Q4_K; there are {MODEL}" in client.error("fetch", REPO + ":Q4_K")
    assert "there is no file other.gguf" in client.error("fetch", REPO, "other.gguf")
    assert "status 404: check the name" in client.error("fetch", "owner/absent")
    assert "not in the cache" in client.error("offline", REPO)
    hub.files = {"README.md": b""}
    assert "neither a GGUF model nor a safetensors checkpoint" in client.error()


@pytest.mark.parametrize("name", ["model", "a/b/c", "../model", "owner/", "owner/mo del", "owner/model?x"])
def test_a_malformed_name_is_refused_without_a_request(hub, client, name):
    assert "is not a repository" in client.error("fetch", name)
    assert hub.tokens == []


def test_all_parts_of_a_split_model_are_fetched(hub, client):
    hub.files = {f"Q8_0/m-Q8_0-0000{n}-of-00003.gguf": bytes([n]) for n in (3, 2, 1)}
    first = client.path()
    assert first.name == "m-Q8_0-00001-of-00003.gguf"
    parts = sorted(first.parent.iterdir())
    assert [part.read_bytes() for part in parts] == [b"\1", b"\2", b"\3"]
    parts[2].resolve().unlink()
    assert "not in the cache" in client.error("offline", REPO)
    client.path()
    assert parts[2].read_bytes() == b"\3"


@pytest.mark.parametrize(("ranges", "starts"), [(True, [0, 30_000, 70_000]), (False, [0, 0, 0])])
def test_a_broken_connection_is_resumed(hub, client, ranges, starts):
    hub.cuts, hub.ranges = [30_000, 40_000], ranges
    assert client.path().read_bytes() == DATA
    assert [start for _, start in hub.downloads] == starts


def test_a_later_run_resumes_and_nothing_half_written_has_a_name(hub, client):
    hub.cuts = [30_000]
    hub.before_download = lambda: hub.download_statuses.append(400)
    assert "status 400" in client.error()
    hub.before_download = lambda: None
    assert client.stored() == [file_hash(MODEL, DATA) + ".incomplete"]
    assert not list(client.repo.glob("snapshots/*/*"))
    assert client.path().read_bytes() == DATA
    assert hub.downloads[-1] == (MODEL, 30_000)


@pytest.mark.parametrize("length", [10, len(DATA), len(DATA) + 1])
def test_a_damaged_leftover_is_replaced(client, length):
    (client.repo / "blobs").mkdir(parents=True)
    (client.repo / "blobs" / f"{file_hash(MODEL, DATA)}.incomplete").write_bytes(b"x" * length)
    assert client.path().read_bytes() == DATA


@pytest.mark.parametrize(
    ("tamper", "words"), [(lambda data: data[::-1], "its hash is not"), (lambda data: data * 2, "sent more than")]
)
def test_wrong_content_is_not_kept(hub, client, tamper, words):
    hub.tamper = tamper
    assert words in client.error()
    assert client.stored() == []


def test_a_busy_server_is_asked_again(hub, client):
    hub.statuses = [503, 429]
    assert client.path().read_bytes() == DATA


def test_a_download_outlasts_a_few_failures_but_not_many(hub, client):
    hub.download_statuses, hub.error_headers = [503] * 12, {"Retry-After": 0}
    assert client.error().count("trying again in 0.0 s") == 6
    assert client.path().read_bytes() == DATA


@pytest.mark.parametrize(
    ("headers", "words"),
    [
        ({"RateLimit": '"api";r=0;t=55', "Retry-After": 7}, "trying again in 55.0 s"),
        ({"RateLimit": '"api";r=10;t=55', "Retry-After": 7}, "trying again in 7.0 s"),
        ({"Retry-After": "Fri, 31 Dec 1999 23:59:59 GMT"}, "trying again in 0.3 s"),
        ({"Retry-After": 3600}, "it asks for a pause of 3600s"),
    ],
)
def test_a_rate_limit_sets_the_pause(hub, client, headers, words):
    hub.statuses, hub.error_headers = [429], headers
    with client.start("fetch", REPO) as process:
        line = process.stderr.readline()
        process.kill()
    assert words in line


def test_a_refusal_gives_the_servers_reason_and_what_to_do(hub, client):
    hub.download_statuses, hub.error_headers = [403], {"X-Error-Code": "GatedRepo", "X-Error-Message": "Restricted."}
    assert "403 (Restricted.): for a gated repository, accept the terms" in client.error()
    hub.statuses, hub.error_headers = [401], {"X-Error-Message": "Invalid credentials"}
    client.env["HF_TOKEN"] = "expired"
    assert "(Invalid credentials): check the name, and that your token is valid" in client.error()


def test_a_huge_file_is_asked_for_in_pieces(hub, client):
    hub.listed_size = 2**30 + 10
    hub.before_download = lambda: hub.download_statuses.append(400)
    client.error()
    assert hub.asked_ranges == [f"bytes=0-{2**30 - 1}"]


def test_a_file_that_the_disk_cannot_hold_is_refused_at_once(hub, client):
    hub.listed_size = 2**60
    assert "free: make room" in client.error()
    assert hub.downloads == []


def test_a_renamed_repository_is_followed_with_the_token(hub, client):
    client.env["HF_TOKEN"] = "secret"
    assert client.path("fetch", "old/name").read_bytes() == DATA
    assert set(hub.tokens) == {"Bearer secret"}


def test_two_processes_share_one_download(hub, client):
    started, release = threading.Event(), threading.Event()
    hub.before_download = lambda: (started.set(), release.wait())
    first = client.start("fetch", REPO)
    try:
        assert started.wait(300)
        second = client.start("fetch", REPO)
        assert "waiting for another process" in second.stderr.readline()
    finally:
        release.set()
    assert [Path(process.communicate()[0]).read_bytes() for process in (first, second)] == [DATA, DATA]
    assert len(hub.downloads) == 1


@pytest.mark.parametrize("path", ["../../../x.gguf", "{tmp}/x.gguf", "a/../../x.gguf", "a\\..\\x.gguf", "x\n.gguf"])
def test_a_listing_cannot_reach_outside_the_cache(hub, client, path, tmp_path):
    hub.files = {path.format(tmp=tmp_path): DATA}
    assert "unsafe path" in client.error()
    assert list(tmp_path.rglob("*")) == []


def test_a_hash_or_a_commit_cannot_be_a_path(hub, client, tmp_path):
    hub.listed_hash = "../" * 3 + "a" * 55
    assert "no hash" in client.error()
    hub.commit = "../" * 3 + "a" * 31
    assert "sha should be the hash of a commit" in client.error()
    assert list(tmp_path.rglob("*")) == []


def test_the_token_goes_to_the_named_server_alone(hub, client):
    hub.files |= {f"{n}.txt": b"" for n in range(PAGE)}
    client.env["HF_TOKEN"] = "secret"
    with running(Hub()) as other:
        hub.redirect = hub.link_base = other.url
        assert client.path().read_bytes() == DATA
    assert set(hub.tokens) == {"Bearer secret"}
    assert other.tokens == [None]


def test_the_stored_token_is_used_and_cannot_add_a_header(hub, client):
    client.cache.mkdir(parents=True)
    (client.cache.parent / "token").write_bytes(b"stored\r\n")
    client.path()
    assert set(hub.tokens) == {"Bearer stored"}
    client.env["HF_TOKEN"] = "a\r\nX-Forged: b"
    assert "control character" in client.error("fetch", "owner/absent")


@pytest.mark.parametrize(
    ("variables", "sent"),
    [
        ({"HUGGING_FACE_HUB_TOKEN": " older\n"}, "Bearer older"),
        ({"HF_TOKEN_PATH": "~/elsewhere"}, "Bearer filed"),
        ({"HF_TOKEN": "secret", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}, None),
    ],
)
def test_the_token_is_found_as_huggingface_hub_finds_it(hub, client, tmp_path, variables, sent):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/elsewhere").write_bytes(b"\xef\xbb\xbffiled\r\n")
    client.env |= variables
    client.path()
    assert set(hub.tokens) == {sent}


def test_a_gated_repositorys_cached_copy_outlives_a_new_commit(hub, client):
    path = client.path()
    hub.commit, hub.listed_hash = "b" * 40, "*" * 64
    assert client.path() == path


def test_the_cache_serves_when_the_server_does_not(hub, client):
    path = client.path()
    hub.statuses = [503]
    assert client.path() == path
    hub.tokens.clear()
    client.env["HF_HUB_OFFLINE"] = "1"
    assert client.path() == path
    assert hub.tokens == []


def test_a_new_commit_is_followed_and_older_files_stay_usable(hub, client):
    old = client.path()
    hub.commit, hub.files = "b" * 40, {MODEL: b"new", "model-Q8_0.gguf": b"wide"}
    assert client.path("fetch", REPO + ":Q8_0").read_bytes() == b"wide"
    assert client.path("offline", REPO + ":Q4_K_M") == old
    assert client.path().read_bytes() == client.path("offline", REPO).read_bytes() == b"new"


def test_a_certificate_is_trusted_only_through_ssl_cert_file(client, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    secure = Hub()
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    with running(secure):
        client.env["HF_ENDPOINT"] = secure.url.replace("http", "https")
        assert "certificate" in client.error()
        client.env["SSL_CERT_FILE"] = str(certificate)
        assert client.path().read_bytes() == DATA
        client.env["HF_ENDPOINT"] = secure.url.removeprefix("http://")
        assert client.path("fetch", "old/name").read_bytes() == DATA


def test_a_checkpoint_is_converted_once_for_each_type(hub, client):
    publish_checkpoint(hub)
    path = client.path()
    made = path.stat().st_mtime_ns
    assert file_type(path) == "MOSTLY_Q8_0"
    assert not {"README.md", "onnx/model.safetensors"} & {name for name, _ in hub.downloads}
    assert file_type(client.path("fetch", REPO + ":q4_0")) == "MOSTLY_Q4_0"
    hub.commit, hub.files["README.md"] = "b" * 40, b"other words"
    assert client.path() == client.path("offline", REPO) == path
    assert path.stat().st_mtime_ns == made

    hub.commit, hub.files["chat_template.jinja"] = "c" * 40, b"changed"
    assert gguf.GGUFReader(client.path()).fields["tokenizer.chat_template"].contents() == "changed"
    assert not path.exists()


def test_what_cannot_be_converted_is_refused_before_its_weights_are_fetched(hub, client):
    publish_checkpoint(hub)
    assert "cannot convert to 'IQ1_S'" in client.error("fetch", REPO + ":IQ1_S")
    hub.files["config.json"] = b'{"architectures": ["GemmaForCausalLM"]}'
    assert "GemmaForCausalLM is not supported" in client.error()
    assert not [name for name, _ in hub.downloads if name.endswith(".safetensors")]


def test_convert_takes_a_repository(gallop, hub, client, tmp_path):
    publish_checkpoint(hub)
    subprocess.run([gallop, "convert", REPO, tmp_path / "out.gguf"], env=client.env, check=True)
    assert (tmp_path / "out.gguf").read_bytes() == client.path().read_bytes()


def test_a_drafters_target_is_fetched_without_its_weights(gallop, hub, client, tmp_path):
    publish_checkpoint(hub)
    command = [gallop, "convert", checkpoints.folder("qwen2"), tmp_path / "out.gguf", "--target", REPO]
    assert "is not a drafter" in subprocess.run(command, env=client.env, capture_output=True, text=True).stderr
    assert "tokenizer.json" in dict(hub.downloads)
    assert not [name for name, _ in hub.downloads if name.endswith(".safetensors")]


def test_a_folder_is_converted_once_until_it_changes(client, tmp_path):
    folder = shutil.copytree(checkpoints.folder("qwen2"), tmp_path / "tuned")
    client.env["GALLOP_CACHE"] = str(tmp_path / "conversions")
    results = [process.communicate() for process in [client.start("local", folder) for _ in range(3)]]
    assert sum("converting" in log for _, log in results) == 1
    (path,) = {Path(output) for output, _ in results}
    assert client.path("local", path) == path

    os.utime(folder / "model.safetensors", (0, 0))
    again = client.path("local", folder)
    assert again != path
    assert list((tmp_path / "conversions").rglob("*.gguf")) == [again]
