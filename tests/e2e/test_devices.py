"""What the device flags do, on ggml's CPU device, or on those that scripts/test-devices names."""

import re
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import drafter_files as files
import pytest
from conftest import DEVICES, PATIENCE, ROOT, WORKERS
from test_acceptance import DFLASH, FLAGS, MODEL, NEAR_TIES, PROMPTS, PROMPTS_AND_REPLIES, REPLY, decode

pytestmark = pytest.mark.devices
NAMES = [name for name in DEVICES if name != "none"] or ["CPU"]
ON_ONE = ["-t", 1, "-np", 2, "--device", NAMES[0]]
needs_two = pytest.mark.skipif(len(NAMES) < 2, reason="it needs two devices")


def expect_the_trained_text(server):
    def complete(prompt):
        return server.json("/completion", {"prompt": prompt, "n_predict": REPLY, "temperature": 0})["content"]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(complete, PROMPTS[-3:])) == [text[-REPLY:] for text in PROMPTS_AND_REPLIES[-3:]]
    assert "switched off" not in server.log


def refusal(gallop, *flags):
    command = [gallop, "-m", MODEL, "--port", "0", *map(str, flags)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 1
    return result.stderr


@pytest.mark.parametrize(
    ("flags", "on_device", "on_host"),
    [
        (["-ngl", 99], "layers 0-3 and the head", None),
        (["-ngl", 3, *FLAGS["dflash"]], "layers 2-3 and the head", "layers 0-1"),
        (["-ngl", "all", "-nkvo"], "parts of layers 0-3 and the head", "parts of layers 0-3"),
        (
            ["-ngl", "all", "-ncffn", 1, "-ot", "^(output|token_embd)=CPU"],
            "layers 1-3 and parts of layers 0",
            "parts of layers 0 and the head",
        ),
    ],
)
def test_the_log_says_what_sits_where(serve, flags, on_device, on_host):
    with serve("-m", MODEL, *ON_ONE, *flags) as server:
        expect_the_trained_text(server)
        assert re.search(f" {NAMES[0]}, through ggml [^:]*: {on_device};", server.log)
        assert re.findall(r" CPU, \w+ kernels.*: (.*)", server.log) == ([on_host] if on_host else [])
        assert re.search(f"(mtp|dflash): {NAMES[0]}, through ggml [^:]*: all of it", server.log)


@pytest.mark.parametrize(
    ("flags", "target_is_there"), [(["-ngl", 99, "-ngld", 0], True), (["-ngl", 0, "-devd", NAMES[0]], False)]
)
def test_a_drafter_can_sit_apart_from_the_model(serve, flags, target_is_there):
    with serve("-m", MODEL, *ON_ONE, *FLAGS["dflash"], *flags) as server:
        expect_the_trained_text(server)
        assert re.findall(r"(dflash: )?\w+, through ggml", server.log) == ["" if target_is_there else "dflash: "]


def test_a_hybrid_drafts_in_chains_on_a_device(serve):
    with serve("-m", MODEL, *ON_ONE, "-ngl", 99, "--spec-type", "draft-simple,recycle", "-md", MODEL) as server:
        expect_the_trained_text(server)


def test_experts_stay_on_the_cpu(serve, gallop):
    with serve("-m", files.target_file(gallop, "qwen35moe", files.as_seeded), *ON_ONE, "-ngl", 99, "-cmoe") as server:
        assert re.search(r" CPU, \w+ kernels.*: parts of layers 0-\d+\n", server.log)
        assert server.json("/completion", {"prompt": "a", "n_predict": 8, "ignore_eos": True})["tokens_predicted"] == 8


def test_what_cannot_be_is_refused_by_name(gallop):
    assert re.search('no device "Abacus0"; it has .*CPU', refusal(gallop, "--device", "Abacus0"))
    assert f"free on {NAMES[0]}. Lower -c" in refusal(gallop, *ON_ONE, "-ngl", 99, "-c", 1 << 26)
    assert "'worker' is not HOST:PORT" in refusal(gallop, "--rpc", "worker")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        endpoint = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert re.search(
            f"answers at {endpoint}|needs a ggml with the RPC", refusal(gallop, *ON_ONE, "--rpc", endpoint)
        )


def test_a_software_rasteriser_is_not_used_unless_named(serve, gallop, monkeypatch):
    if "llvmpipe" not in subprocess.check_output([gallop, "--list-devices"], text=True):
        pytest.skip("it needs lavapipe")
    monkeypatch.delenv("LLAMA_ARG_DEVICE")
    with serve("-m", MODEL, "-ngl", 99) as server:
        assert "llvmpipe" not in server.log


@needs_two
@pytest.mark.parametrize("source", FLAGS)
def test_two_devices_give_one_devices_tokens_and_acceptance(build_dir, source):
    """The probe cuts the model in the middle, which leaves a tap of DFlash on each side."""
    task = {"model": MODEL, "drafter": DFLASH, "source": source, "depth": 7, "shape": "chain", "cache": "q4_0"}
    one, two = (decode(build_dir, task, PROMPTS, GALLOP_TEST_DEVICES=",".join(NAMES[:count])) for count in (1, 2))
    assert [reply["tokens"] for reply in two] == [reply["tokens"] for reply in one]
    steps = [sum(reply["steps"] for reply in replies) for replies in (one, two)]
    assert abs(steps[0] - steps[1]) <= NEAR_TIES and steps[1] < len(PROMPTS) * REPLY / 2.5


@needs_two
def test_the_server_splits_by_layer_and_refuses_other_ways(serve, gallop):
    with serve("-m", MODEL, *FLAGS["dflash"], "-ts", "2,3", "-ctk", "q4_0", "-ctv", "q4_0") as server:
        expect_the_trained_text(server)
        assert re.search(
            f"{NAMES[0]}, through .*: layers 0-1;.*\n.*{NAMES[1]}, .*: layers 2-3 and the head", server.log
        )
    assert "--split-mode row is not supported" in refusal(gallop, "-sm", "row")


@pytest.mark.skipif(not WORKERS, reason="it needs a ggml with RPC")
def test_a_lost_worker_fails_the_running_request(serve):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    worker = subprocess.Popen([ROOT / ".cache/ggml/bin/ggml-rpc-server", "--port", str(port), "--threads", "1"])
    try:
        while socket.socket().connect_ex(("127.0.0.1", port)) != 0:
            assert worker.poll() is None
            time.sleep(0.05)
        flags = ["--rpc", f"127.0.0.1:{port}", "--device", "RPC0", "-c", 100_000]
        with serve("-m", MODEL, *flags, status=1) as server, ThreadPoolExecutor(1) as pool:
            reply = pool.submit(server.request, "/completion", {"prompt": "abc", "ignore_eos": True})
            while not any(slot["is_processing"] for slot in server.json("/slots")):
                time.sleep(0.05)
            worker.kill()
            assert reply.result().status == 500
            assert "the connection to an RPC worker was lost" in reply.result().json["error"]["message"]
            server.process.wait(PATIENCE)
    finally:
        worker.kill()
        worker.wait()
