"""The prefix cache, in memory and on disk, on the trained hybrid: what it saves, and that it changes nothing."""

import contextlib
import fcntl
import json
import random
import shutil
import signal
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from agent_session import new_tokens, session, tokens_of
from conftest import DEVICES, LOCAL, PATIENCE, ROOT, wait_until
from test_acceptance import DFLASH, FLAGS, MODEL, PROMPTS_AND_REPLIES

HYBRID = ["-m", MODEL, "-c", 8192, "-t", 1]
TEMPLATE = "{% for m in messages %}{{ m.role[0] }}{{ m.content }}<|im_end|>{% endfor %}a"
END = "<|im_end|>"


def letters(seed, length):
    return "".join(random.Random(seed).choices("abcdefghijklmnopqrstuvwxyz", k=length))


def complete(server, prompt, key=None, **more):
    """The chances tell states apart that give the same text."""
    body = {"prompt": prompt, "n_predict": 12, "temperature": 0, "ignore_eos": True, "n_probs": 3, **more}
    reply = server.request("/completion", body, {"X-Api-Key": key} if key else None)
    assert reply.status == 200, reply.text
    assert len(reply.json["completion_probabilities"]) == body["n_predict"]
    return reply.json


def cached(server, prompt, key=None, **more):
    """How much of the prompt came from the cache. The reply must be that of a fresh reading."""
    reply = complete(server, prompt, key, **more)
    fresh = complete(server, prompt, key, **{**more, "cache_prompt": False, "id_slot": -1})
    assert fresh["timings"]["cache_n"] == 0
    assert reply["completion_probabilities"] == fresh["completion_probabilities"]
    return reply["timings"]["cache_n"]


@pytest.mark.parametrize("flags", [[], ["-np", 1, "--cache-ram", 0], ["-np", 1, "--ctx-checkpoints", 24]])
def test_an_agents_session_computes_little_but_what_is_new(serve, flags):
    requests = [{"messages": each, "max_tokens": 8, "ignore_eos": True} for each in session(60)]
    with serve(*HYBRID, "--chat-template", TEMPLATE, *flags) as server:
        new = new_tokens([tokens_of(server.url, body) for body in requests])
        computed = sum(server.json("/v1/chat/completions", body)["timings"]["prompt_n"] for body in requests)
        assert new <= computed <= 1.05 * new
        assert "parts from the cache after" in server.log


@pytest.mark.parametrize("flags", [[], ["-md", DFLASH], ["-ctk", "q8_0", "-ctv", "q4_0"]])
def test_a_cached_reply_equals_a_fresh_one(serve, flags):
    system, first, second = (letters(seed, 150) + END for seed in range(3))
    with serve(*HYBRID, "-np", 1, *flags) as server:
        reply = complete(server, system + first, n_predict=60)
        assert cached(server, letters(9, 40)) == 0
        assert cached(server, system + first + reply["content"] + END + second) == 302 + 59
        assert cached(server, system + first) == 301
        assert cached(server, system + first[:100] + second) == 151
        assert cached(server, system + first[:100] + first) == 251


@pytest.mark.parametrize("checkpoints", [1, 2])
def test_very_few_checkpoints_serve_a_retry_and_the_next_turn(serve, checkpoints):
    prompt = letters(0, 150) + END + letters(1, 20) + END
    with serve(*HYBRID, "-np", 1, "--ctx-checkpoints", checkpoints) as server:
        replies = [complete(server, prompt, n_predict=60) for _ in range(3)]
        assert [reply["timings"]["cache_n"] for reply in replies] == [0, 171, 171]
        assert cached(server, prompt + replies[0]["content"] + END) == 172 + 59


def test_a_conversation_outlasts_a_long_task_elsewhere(serve):
    def converse(seed, turns, length):
        prompt = ""
        for turn in range(turns):
            complete(server, prompt := prompt + letters(f"{seed} {turn}", length) + END, n_predict=1)
        return prompt

    with serve(*HYBRID, "-np", 1, "--ctx-checkpoints", 32) as server:
        main = converse(1, 7, 700)
        converse(2, 50, 30)
        assert cached(server, main + "more") == 7 * 701 - 1


@pytest.mark.devices
@pytest.mark.parametrize("flags", [FLAGS["mtp"], [*FLAGS["dflash"], "-ngl", 3, "-ctk", "q8_0", "-ctv", "q4_0"]])
def test_a_device_resumes_from_memory_and_from_disk(serve, tmp_path, flags):
    text = max(PROMPTS_AND_REPLIES, key=len)
    flags = [*HYBRID, "-np", 1, "--cache-dir", tmp_path, *flags, *([] if DEVICES else ["--device", "CPU"])]
    with serve(*flags) as server:
        complete(server, text[:-24])
        complete(server, letters(0, 100))
        again = complete(server, text[:-24])
        assert (again["content"], again["timings"]["prompt_n"]) == (text[-24:-12], 8)
    with serve(*flags) as server:
        later = complete(server, text[:-12])
        assert (later["content"], later["timings"]["prompt_n"]) == (text[-12:], 1)


def test_a_plain_model_shares_pages_between_requests_that_run_together(server):
    common = "".join(f"Line {number} of a long system prompt.\n" for number in range(30))
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda end: complete(server, common + end, n_predict=4), ["One", "Two", "Three"]))
    assert sum(reply["timings"]["prompt_n"] for reply in replies) < 1.1 * replies[0]["tokens_evaluated"]
    assert cached(server, common + "Four", n_predict=4) == replies[0]["tokens_evaluated"] - 1


def test_api_keys_share_no_cache_even_after_a_restart(serve, tmp_path):
    prompt = letters(0, 200)
    with serve(*HYBRID, "--api-key", "one,two", "--cache-dir", tmp_path) as server:
        assert [cached(server, prompt, key) for key in ("one", "two", "one")] == [0, 0, 192]
    with serve(*HYBRID, "--api-key", "three,one", "--cache-dir", tmp_path) as server:
        assert [cached(server, prompt, key) for key in ("three", "one")] == [0, 192]


def test_what_cannot_fit_is_refused_at_the_start(gallop):
    result = subprocess.run([gallop, "-m", MODEL, "--port", "0", "--cache-ram", "99999999"], capture_output=True)
    assert result.returncode == 1
    assert b"more memory than there is" in result.stderr and b"--cache-ram" in result.stderr


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file() and path.name != "lock"]


@contextlib.contextmanager
def stalled(paths):
    """Whoever opens one of the files has to wait. Gives a function that tells whether anyone does."""
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(path.open("rb")) for path in paths]
        for file in files:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # It is ignored, unlike SIGIO.
            try:
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            except OSError as error:
                pytest.skip(f"the file system has no leases: {error}")
        yield lambda: any(fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK for file in files)


class TestFolder:
    PROMPT = letters(0, 200) + END + letters(1, 200)

    @pytest.fixture
    def folder(self, serve, tmp_path):
        with serve(*HYBRID, "--cache-dir", tmp_path / "cache") as server:
            complete(server, self.PROMPT)
        return tmp_path / "cache"

    def test_a_restart_finds_every_checkpoint(self, serve, folder):
        with serve(*HYBRID, "--cache-dir", folder) as server:
            assert cached(server, self.PROMPT[:220] + letters(2, 50)) == 201
            assert cached(server, self.PROMPT) == 393

    def test_others_stream_on_while_it_is_read(self, serve, folder):
        def written():
            return server.json("/slots")[3]["next_token"][0]["n_decoded"]

        endless = json.dumps({"prompt": "a", "ignore_eos": True, "id_slot": 3, "stream": True}).encode()
        with serve(*HYBRID, "-c", 100_000, "--cache-dir", folder) as server, ThreadPoolExecutor(1) as pool:
            stream = LOCAL.open(server.url + "/completion", endless, PATIENCE)
            with stream, stalled(files_in(folder)) as is_reading:
                next(line for line in stream if line.startswith(b"data: "))
                reply = pool.submit(complete, server, self.PROMPT)
                wait_until(is_reading)
                before = written()
                wait_until(lambda: written() > before + 100)
                assert not reply.done()
            assert reply.result()["timings"]["cache_n"] == 393

    def test_it_serves_another_drafter_or_none(self, serve, folder):
        for flags in (FLAGS["dflash"], ["--spec-type", "none"]):
            with serve(*HYBRID, "--cache-dir", folder, *flags) as server:
                assert cached(server, self.PROMPT) == 393

    def test_its_files_are_private(self, folder):
        assert {stat.S_IMODE(path.stat().st_mode) for path in files_in(folder)} == {0o600}

    def test_another_cache_type_or_model_skips_it_and_leaves_it(self, serve, folder, tmp_path):
        tuned = bytearray(MODEL.read_bytes())
        for place in range(len(tuned) - 50000, len(tuned), 2):
            tuned[place] ^= 1
        (tmp_path / "tuned.gguf").write_bytes(tuned)
        for flags in (["-ctv", "q8_0"], ["-m", tmp_path / "tuned.gguf"], ["--rope-freq-base", 50]):
            with serve(*HYBRID, "--cache-dir", folder, *flags) as server:
                assert "of another model" in server.log
                assert cached(server, self.PROMPT) == 0
        with serve(*HYBRID, "--cache-dir", folder) as server:
            assert cached(server, self.PROMPT) == 393

    @pytest.mark.parametrize("harm", [lambda data: data[:-9] + b"\x7f" * 9, lambda data: data[:50], lambda data: None])
    def test_a_damaged_file_is_skipped_and_written_anew(self, serve, folder, tmp_path, harm):
        for index, victim in enumerate(random.Random(0).sample(files_in(folder), 4)):
            copy = shutil.copytree(folder, tmp_path / str(index))
            path = copy / victim.relative_to(folder)
            path.unlink() if (data := harm(path.read_bytes())) is None else path.write_bytes(data)
            with serve(*HYBRID, "--cache-dir", copy) as server:
                cached(server, self.PROMPT)
            with serve(*HYBRID, "--cache-dir", copy) as server:
                assert cached(server, self.PROMPT) == 393

    def test_damage_is_logged(self, serve, folder):
        for path in files_in(folder):
            if not path.suffix:
                path.write_bytes(bytes(path.stat().st_size))
        with serve(*HYBRID, "--cache-dir", folder) as server:
            assert cached(server, self.PROMPT) == 0
            assert "is damaged" in server.log

    def test_it_stays_within_its_size_and_keeps_the_newest(self, serve, folder):
        flags = [*HYBRID, "--cache-dir", folder, "--cache-dir-size", 1]
        with serve(*flags) as server:
            for seed in range(20):
                complete(server, letters(seed, 150))
        assert 1 << 19 < sum(path.stat().st_size for path in files_in(folder)) <= 1 << 20
        with serve(*flags) as server:
            assert (cached(server, letters(19, 150)), cached(server, letters(3, 150))) == (142, 0)

    def test_a_system_turn_that_memory_serves_stays_on_disk(self, serve, folder):
        flags = [*HYBRID, "--cache-dir", folder, "--cache-dir-size", 2]
        with serve(*flags) as server:
            for seed in range(40):
                complete(server, letters(5, 200) + END + letters(seed, 100))
        with serve(*flags) as server:
            assert cached(server, letters(5, 200) + END + letters(99, 100)) == 201

    def test_a_plain_model_reads_just_the_part_that_it_needs(self, serve, converted, tmp_path):
        flags = ["-m", converted("Q8_0"), "-c", 512, "--cache-dir", tmp_path]
        with serve(*flags) as server:
            complete(server, list(range(100, 250)), n_predict=1)
        with serve(*flags) as server:
            assert cached(server, [*range(100, 170), 9, 9], n_predict=2) == 70

    def test_a_second_server_is_refused(self, serve, gallop, folder):
        with serve(*HYBRID, "--cache-dir", folder):
            command = [gallop, "-m", MODEL, "--port", "0", "--cache-dir", folder]
            assert b"another process is using" in subprocess.run(command, capture_output=True, timeout=PATIENCE).stderr

    def test_a_kill_during_a_write_loses_nothing_saved_before(self, serve, folder):
        for seed in range(10, 14):
            with serve(*HYBRID, "--cache-dir", folder, status=-9) as server:
                assert cached(server, self.PROMPT) == 393
                with ThreadPoolExecutor(1) as pool:
                    reply = pool.submit(complete, server, END.join(letters(seed * 99 + i, 300) for i in range(20)))
                    while not any(folder.rglob("*.incomplete")) and not reply.done():
                        continue
                    server.process.kill()
        with serve(*HYBRID, "--cache-dir", folder) as server:
            assert not any(folder.rglob("*.incomplete"))
            assert cached(server, self.PROMPT) == 393
            cached(server, END.join(letters(13 * 99 + part, 300) for part in range(20)))
            assert "dropping" not in server.log


class TestSlotFiles:
    PROMPT = letters(0, 200) + END + letters(1, 200)

    @staticmethod
    def act(server, action, slot=0, key=None):
        return server.request(f"/slots/{slot}?action={action}", {"filename": "a.bin"}, key and {"X-Api-Key": key})

    def test_a_restart_restores_the_slot_with_its_checkpoints(self, serve, tmp_path):
        with serve(*HYBRID, "--slot-save-path", tmp_path) as server:
            reply = complete(server, self.PROMPT, id_slot=1)
            assert self.act(server, "save", 1).json["n_saved"] == 401 + 11
            assert self.act(server, "erase", 1).json["n_erased"] == 401 + 11
            assert cached(server, self.PROMPT) == 0
        assert stat.S_IMODE((tmp_path / "a.bin").stat().st_mode) == 0o600
        with serve(*HYBRID, "--slot-save-path", tmp_path) as server:
            assert self.act(server, "restore", 2).json["n_restored"] == 401 + 11
            assert cached(server, self.PROMPT + reply["content"] + "abc") == 401 + 11
            assert cached(server, self.PROMPT[:220] + letters(2, 50)) == 201

    def test_a_damaged_or_foreign_file_is_refused_and_the_slot_kept(self, serve, tmp_path):
        with serve(*HYBRID, "--slot-save-path", tmp_path, "--api-key", "one,two") as server:
            complete(server, self.PROMPT, "one", id_slot=0)
            assert self.act(server, "save", key="two").json["n_saved"] == 0
            assert self.act(server, "save", key="one").status == 200
            assert "another API key" in self.act(server, "restore", key="two").text
            complete(server, "abc", "two", id_slot=1)
            assert "another API key" in self.act(server, "save", 1, key="two").text
            assert "slot is empty" in self.act(server, "save", 2, key="one").text
            whole = (tmp_path / "a.bin").read_bytes()
            for data, cause in [
                (whole[:-100], "truncated"),
                (whole[:-100] + b"x" * 100, "damaged"),
                (whole[:200] + b"xxxx" + whole[204:], "damaged"),
                (whole[:8] + b"\x02" + whole[9:], "format 2"),
                (json.dumps({}).encode(), "not one of"),
            ]:
                (tmp_path / "a.bin").write_bytes(data)
                refusal = self.act(server, "restore", key="one")
                assert (refusal.status, cause in refusal.text) == (400, True), refusal.text
            assert cached(server, self.PROMPT, "one") == 393

    def test_a_file_of_format_1_still_opens(self, serve, tmp_path):
        """Its state is that of ggml's backend, which is laid out alike on every processor."""
        shutil.copy(ROOT / "tests/fixtures/hybrid-slot-v1.bin", tmp_path / "a.bin")
        text = PROMPTS_AND_REPLIES[0]
        with serve(*HYBRID, "--slot-save-path", tmp_path, "--device", "CPU", "--spec-type", "none") as server:
            assert self.act(server, "restore").json["n_restored"] == 23
            reply = complete(server, text[:24])
            assert (reply["content"], reply["timings"]["cache_n"]) == (text[24:36], 23)
