"""The command line: llama-server's spellings, and one clear line for whatever is wrong."""

import itertools
import json
import re
import signal
import subprocess
from urllib.parse import urlsplit

import gguf
import pytest
from conftest import ROOT

FIXTURES = ROOT / "tests/fixtures"
HYBRID = FIXTURES / "hybrid.gguf"


@pytest.fixture(scope="module")
def model(converted):
    return converted("Q8_0")


@pytest.fixture
def run(gallop):
    return lambda *args: subprocess.run([gallop, *map(str, args)], capture_output=True, text=True, timeout=300)


def assert_fails(result, words):
    assert result.returncode == 1, result.stderr
    assert words in result.stderr.splitlines()[-1]


def settings(server):
    return server.json("/props")["default_generation_settings"]["params"]


def test_version_and_help(run):
    assert re.fullmatch(r"gallop \d+\.\d+\.\d+\n", run("--version").stdout)
    listing = run("--help")
    assert listing.returncode == 0
    assert listing.stdout == run("serve", "-h").stdout
    for words in ("-hf, -hfr, --hf-repo", "--spec-type", "-ngl", "LLAMA_ARG_CTX_SIZE", "gallop convert"):
        assert words in listing.stdout
    assert "--type" in run("convert", "--help").stdout


def test_the_manual_is_made_from_the_table_of_flags(run):
    manual = (ROOT / "docs/flags.md").read_text().split("-->\n")[1]
    assert manual == run("--help-markdown").stdout, "run `make docs`"
    accepted = re.findall(r"^\| `(.*?)`|[|,] `(-.*?)`", manual.split("## Refused")[0], re.MULTILINE)
    in_manual = {word for spans in accepted for word in " ".join(spans).split() if word[0] == "-"}
    usages = [line for line in run("--help").stdout.splitlines() if line.startswith("  -")]
    assert in_manual == {word.rstrip(",") for line in usages for word in line.split() if word[0] == "-"}
    assert in_manual == set(run("--completion-bash").stdout.split("'")[1].split())


def test_every_flag_of_llama_server_is_known_and_takes_as_many_values(run):
    """Flags are read from the left, so the error is about the last argument only if all before it made sense."""
    rows = [line.split(" | ") for line in (ROOT / "tests/e2e/llama_server_flags.txt").read_text().splitlines()[1:]]
    questions = {"-h", "--help", "--usage", "--version", "--list-devices", "--completion-bash"}
    uses = [[name, *["on"] * int(count)] for names, count, _ in rows for name in set(names.split()) - questions]
    assert len(uses) > 400
    assert_fails(run(*itertools.chain(*uses), "--bogus"), "unknown flag '--bogus'")

    listing = run("--help").stdout.split("Accepted, with no effect")[0]
    honoured = set(re.findall(r"--[\w-]+", "".join(re.findall(r"^  -.*\n", listing, re.MULTILINE))))
    for names, _, variable in rows:
        if honoured & set(names.split()) and variable not in ("-", "LLAMA_ARG_DRAFT_MAX"):
            assert variable in listing


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("", "no model"),
        ("srve", "unknown command 'srve'"),
        ("--bogus", "unknown flag '--bogus'"),
        ("-hx", "unknown flag '-hx'"),
        ("-m a b", "unknown argument 'b'"),
        ("-m", "-m needs a value"),
        ("--offline=1", "takes no value"),
        ("-m a -hf b/c", "not both"),
        ("-c many", "--ctx-size: 'many' is not an integer"),
        ("-c 4096k", "'4096k' is not an integer"),
        ("--port 70000", "--port: 70000 is not between 0 and 65535"),
        ("-np 0", "--parallel"),
        ("--top-p 3", "--top-p: top_p must be between 0 and 1"),
        ("--temp nan", "--temp"),
        ("--samplers top_k;top_q", "'top_q'"),
        ("--spec-type ngram-mod,draft-lilicorr", "'draft-lilicorr' is not supported"),
        ("-ctk turbo9", "'turbo9'"),
        ("--override-kv a=1", "is not KEY=TYPE:VALUE"),
        ("--override-kv a=long:1", "'long' is not one of int, float, bool, str"),
        ("--fit maybe", "neither on nor off"),
        ("--cors-origins example.com", "'example.com' is not * or an origin"),
        ("--reasoning-format fancy", "auto, deepseek"),
        ("--chat-template nameless", "nameless"),
        ("-j {", "--json-schema: the schema is not valid JSON"),
        ("--slot-save-path missing", "missing is not a folder"),
        ("--log-file /dev/null/log", "--log-file"),
        ("--grammar-file /", "cannot read /"),
        ("--grammar-file /dev/null", "is empty"),
        ("-m a --ssl-key-file a.pem", "needs both"),
        ("-m a --ssl-key-file a.pem --ssl-cert-file b.pem", "cannot read b.pem"),
        ("--models-dir models", "does not support router mode"),
        ("--control-vector-layer-range 1 2", "does not support adapters"),
        ("--rope-scaling cubic", "none, linear, yarn"),
        ("--api-key=", "no key"),
        ("--api-key-file missing.txt", "missing.txt"),
        ("--chat-template-kwargs [1]", "must be a JSON object"),
        ("--mirostat 3", "between 0 and 2"),
        ("--lora a.gguf", "--lora: Gallop does not support adapters"),
        ("--embeddings", "does not support embeddings"),
        ("-m missing.gguf --port 0", "missing.gguf"),
        ("convert only-a-source", "OUTPUT is required"),
        ("inspect missing.gguf", "missing.gguf"),
    ],
)
def test_a_bad_command_line(run, args, words):
    assert_fails(run(*args.split()), words)


def test_a_refused_feature_is_refused_from_the_environment_too(run, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_EMBEDDINGS", "enabled")
    assert_fails(run("-m", "a.gguf"), "LLAMA_ARG_EMBEDDINGS: Gallop does not support embeddings")
    assert run("--help").returncode == 0
    monkeypatch.setenv("LLAMA_ARG_EMBEDDINGS", "0")
    assert_fails(run(), "no model")


def test_a_refused_feature_may_be_turned_off(run):
    result = run("--adaptive-target", -1, "--yarn-ext-factor", "-1.0", "--no-agent", "--sleep-idle-seconds", -1, "-e")
    assert_fails(result, "no model")
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    "args", ["--api-key one s3cret", "--api-keys=s3cret", "-hft one s3cret", "--api-key s3cret\u00e9"]
)
def test_no_error_quotes_a_key(run, args):
    result = run(*args.split())
    assert result.returncode == 1
    assert "no model" not in result.stderr
    assert "s3cret" not in result.stderr


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_a_file_in_another_encoding(run, tmp_path, encoding):
    (tmp_path / "grammar").write_text('root ::= "caf\u00e9"', encoding)
    assert_fails(run("--grammar-file", tmp_path / "grammar"), "is not text in UTF-8")


def test_the_logging_flags_govern_the_flags_before_them(run, tmp_path):
    assert re.fullmatch(r"[\d:.]+ I -ub.*\n[\d:.]+ E no model.*\n", run("-ub", 9).stderr)
    assert re.fullmatch(r"no model.*\n", run("-ub", 9, "-lv", 2, "--no-log-prefix", "--no-log-timestamps").stderr)
    assert re.fullmatch(r".*\x1b\[.*no model.*\n", run("-ub", 9, "--log-disable", "--log-colors").stderr)

    result = run("-ub", 9, "-c", '"\n', "--log-jsonl", "--log-file", tmp_path / "log")
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert ([line["level"] for line in lines], result.stderr) == (["info", "error"], "")
    assert lines[1]["msg"].startswith("--ctx-size: '\"")
    assert (tmp_path / "log").read_text() == result.stdout


USERS = {
    "mtp": "--spec-type draft-mtp --spec-draft-n-max 4",
    "history": """-c 49152 -np 1 -ngl 999 -fa on --jinja --spec-type ngram-mod --spec-ngram-mod-n-match 32
        --spec-ngram-mod-n-min 16 --spec-ngram-mod-n-max 64""",
    "dflash": """--no-mmproj-offload --spec-draft-model D --spec-type dflash --spec-dflash-cross-ctx 1024
        --spec-branch-budget 0 -np 1 --kv-unified -ngl all --spec-draft-ngl all -sm layer -mg 0 -b 2048 -ub 512
        --ctx-size 134000 --cache-type-k q5_0 --cache-type-v q4_1 --flash-attn on --cache-ram 0 --jinja --no-mmap
        --mlock --no-host --reasoning on --chat-template-kwargs {"preserve_thinking":true} --temp 0.4 --top-k 20
        --top-p 1.0 --min-p 0.0""",
}


@pytest.mark.parametrize("source", USERS)
def test_command_lines_that_users_run(serve, source):
    flags = [FIXTURES / "hybrid-dflash.gguf" if word == "D" else word for word in USERS[source].split()]
    with serve("-m", HYBRID, *flags) as server:
        reply = server.json("/v1/chat/completions", {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 8})
        assert reply["usage"]["completion_tokens"] > 0
        assert source in reply["timings"]["speculation"]["sources"]
        for flag in {"-b"} & set(flags):
            assert len(re.findall(f"[ /]{flag}(/\\S*)? has no effect", server.log)) == 1


def test_a_model_recommends_sampling_beneath_flags_and_requests(serve, tmp_path):
    model = tmp_path / "recommends.gguf"
    reader = gguf.GGUFReader(HYBRID)
    writer = gguf.GGUFWriter(model, reader.fields["general.architecture"].contents())
    for name, field in reader.fields.items():
        if not name.startswith(("GGUF.", "general.architecture")):
            writer.add_key_value(name, field.contents(), field.types[0], *field.types[1:])
    for name, value in {"temp": 0.5, "min_p": 0.25, "top_p": 7}.items():
        writer.add_float32(f"general.sampling.{name}", value)
    writer.add_int32("general.sampling.top_k", 20)
    writer.add_string("general.sampling.sequence", "top_k;temperature")
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    with serve("-m", model, "--top-k", 40, "-ctk", "turbo3", env={"LLAMA_ARG_MIN_P": "0"}) as server:
        params = settings(server)
        assert [params[name] for name in ("temperature", "top_k", "min_p")] == [0.5, 40, 0]
        assert (params["top_p"], params["samplers"]) == (pytest.approx(0.95), ["top_k", "temperature"])
        reply = server.json("/completion", {"prompt": "a", "n_predict": 1, "temperature": 1})
        assert reply["generation_settings"]["temperature"] == 1
        assert re.search("as the model recommends.*: temp 0.5, sequence top_k;temperature\n", server.log)
        assert "general.sampling.top_p is left aside" in server.log
        assert "there is no turbo3 cache; q4_0 is the nearest" in server.log


def test_overriding_metadata(serve):
    changes = "qwen35.context_length=int:768,general.sampling.temp=float:0.25,general.name=str:a:b=c"
    with serve("-m", HYBRID, "--override-kv", changes) as server:
        assert server.json("/v1/models")["data"][0]["meta"]["n_ctx_train"] == 768
        assert settings(server)["temperature"] == 0.25
        assert "model a:b=c: " in server.log


def test_the_list_of_devices(run):
    assert re.match(r"Available devices:\n(  .*\n)*  CPU: .*MiB free", run("--list-devices").stdout)


DAMAGE = {
    "empty": lambda data: b"",
    "text": lambda data: b"not a model\n" * 100,
    "cut_in_the_header": lambda data: data[:5000],
    "cut_in_the_weights": lambda data: data[: len(data) // 8],
    "huge_counts": lambda data: data[:8] + b"\xff" * 16 + data[24:5000],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_model(run, model, tmp_path, damage):
    path = tmp_path / "damaged.gguf"
    path.write_bytes(DAMAGE[damage](model.read_bytes()))
    assert_fails(run("-m", path, "--port", 0), "damaged.gguf")
    assert_fails(run("-m", model, "-md", path, "-c", 256, "--port", 0), "damaged.gguf")


def test_an_architecture_that_we_lack(run, model, tmp_path):
    path = tmp_path / "other.gguf"
    path.write_bytes(model.read_bytes().replace(b"\5\0\0\0\0\0\0\0llama", b"\5\0\0\0\0\0\0\0zebra", 1))
    assert_fails(run("-m", path, "--port", 0), "zebra")


def test_flags_that_do_not_suit_the_model(run, model):
    assert_fails(run("-m", model, "-c", 256, "-l", "99999+1", "--port", 0), "token 99999")
    assert_fails(run("-m", model, "--spec-type", "draft-simple", "--port", 0), "draft model")


def test_a_busy_port_is_never_shared(run, model, server):
    assert urlsplit(server.url).hostname == "127.0.0.1"
    assert_fails(run("-m", model, "--port", urlsplit(server.url).port), "already in use")


def test_a_llama_server_command_line(serve, model):
    flags = """--ctx_size=1024 -c 512 -np 2 -t 1 -n 5 -s 9 -a first,second --temp 0.5 --temperature 0.25 --top_k 7
        -ngl 99 -fa --no-mmap -fa on --jinja --mirostat 0 --no-context-shift --samplers top_k;temp -l 2-inf
        --spec-type ngram-mod --spec-ngram-mod-n-max 64 --spec-type recycle --dry-sequence-breaker -"""
    with serve("-m", model, *flags.split()) as server:
        props, params = server.json("/props"), settings(server)
        assert (props["total_slots"], props["model_alias"]) == (2, "first")
        assert props["default_generation_settings"]["n_ctx"] == 512
        assert (params["temperature"], params["top_k"], params["seed"]) == (0.25, 7, 9)
        assert (params["samplers"], params["dry_sequence_breakers"]) == (["top_k", "temperature"], ["-"])

        reply = server.json("/completion", {"prompt": "Once", "top_k": 3})
        assert (reply["model"], reply["tokens_predicted"]) == ("first", 5)
        assert (reply["generation_settings"]["top_k"], reply["generation_settings"]["temperature"]) == (3, 0.25)
        assert set(reply["timings"]["speculation"]["sources"]) == {"history", "recycle"}

        for flag in ("-ngl", "-fa", "--no-mmap", "--spec-ngram-mod-n-max"):
            assert len(re.findall(f"{flag}\\b\\S* has no effect", server.log)) == 1
        assert "the planner decides" in server.log


def test_speculation_flags_of_llama_server_and_beellama(run):
    """With no model, the program stops after it has read its flags."""
    logged = """--spec-draft-n-min 1 --draft-p-min 0.5 --spec-draft-sampling greedy --spec-dflash-cross-ctx 1024
        --spec-branch-budget 0 --spec-draft-temp auto --no-spec-dm-adaptive --spec-dm-profit-min 0.1 -td 2 -Crd 0-3
        --spec-dm-fringe-max 0.5 --spec-default"""
    lines = run(*logged.split(), "-td", 3).stderr.splitlines()
    for flag, line in zip([word for word in logged.split() if word[0] == "-"], lines[:-1], strict=True):
        assert re.search(f"{flag}\\b\\S* has no effect", line)
    honoured = run("-ngld", 0, "-devd", "none", "-ctkd", "q8_0", "-ctvd", "q4_0", "-cd", 256, "--draft-max", 8)
    assert "no model" in honoured.stderr.splitlines()[0]


@pytest.mark.parametrize("flag", ["-ctkd", "-ctvd"])
@pytest.mark.parametrize("drafter", [["mtp"], ["dflash", "hybrid-dflash.gguf"], ["draft-simple", "hybrid.gguf"]])
def test_a_cache_type_reaches_each_drafter(run, flag, drafter):
    flags = ["--spec-type", drafter[0], *(["-md", FIXTURES / drafter[1]] if drafter[1:] else []), flag, "q6_k"]
    assert_fails(run("-m", HYBRID, *flags, "--port", 0), "the cache cannot be of type Q6_K")


def test_variables_yield_to_flags(serve, model):
    env = {"LLAMA_ARG_MODEL": str(model), "LLAMA_ARG_CTX_SIZE": "256", "LLAMA_ARG_TOP_K": "3"}
    env |= {"LLAMA_ARG_SPEC_TYPE": "recycle", "LLAMA_ARG_NO_CACHE_PROMPT": "1", "LLAMA_ARG_CONTEXT_SHIFT": "false"}
    with serve("serve", "--top-k", 4, "--spec-type", "history", env=env) as server:
        assert server.json("/props")["default_generation_settings"]["n_ctx"] == 256
        assert settings(server)["top_k"] == 4
        _, again = (server.json("/completion", {"prompt": [100] * 100, "n_predict": 1})["timings"] for _ in range(2))
        assert (set(again["speculation"]["sources"]), again["cache_n"]) == ({"history"}, 0)


def test_a_chat_template_from_a_file(serve, model, tmp_path):
    template = tmp_path / "template.jinja"
    template.write_bytes(b"\xef\xbb\xbf{% if true %}\r\n{{ raise_exception(a ~ b ~ enable_thinking) }}{% endif %}")
    flags = ["--chat-template-file", template, "-rea", "off", "--chat-template-kwargs", '{"a": "flag", "b": "flag"}']
    with serve("-m", model, "-c", 256, *flags) as server:
        body = {"messages": [{"role": "user", "content": "x"}], "chat_template_kwargs": {"b": "-request-"}}
        reply = server.request("/v1/chat/completions", body)
        assert reply.status == 400
        assert "flag-request-False" in reply.json["error"]["message"]
        assert server.json("/props")["chat_template"].startswith("{% if true %}\n")


def test_the_printed_request_works_and_sigint_exits_cleanly(serve, model):
    with serve("-m", model, "-c", 256, "-n", 4) as server:
        found = server.wait_for_log(r"curl -N (\S+) -d '(.*)'\n")
        assert server.request(found[1].removeprefix(server.url), found[2].encode()).text.endswith("[DONE]\n\n")
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait() == 0
