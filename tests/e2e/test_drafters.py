"""Trained drafters against the `dflash` package and recordings of llama.cpp, and what Gallop says of the wrong file."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import checkpoints
import drafter_files as files
import numpy as np
import pytest
import torch
import transformers
from conftest import DEVICE_TOLERANCE
from dflash.model import DFlash2DraftModel, DFlashDraftModel, extract_context_feature
from drafter_files import DFLASH, DFLASH2, DSPARK, EAGLE3, SLIDING, as_seeded, as_separate_mtp, as_without_mtp
from test_acceptance import decode
from test_logits import as_folded, rewrite, typed

TOLERANCE = 0.02 + 2 * DEVICE_TOLERANCE  # A drafter's cache is F16. The logits have a spread of 1 or more.
CONFIDENCE_CLASSES = 8
PUBLISHERS_NAMES = {
    r"^blk": "layers",
    r"attn_(q|k)_norm": r"self_attn.\1_norm",
    r"attn_(q|k|v|o)(utput)?\.": r"self_attn.\1_proj.",
    r"ffn_(gate|up|down)": r"mlp.\1_proj",
    r"\.attn_norm": ".input_layernorm",
    r"ffn_norm": "post_attention_layernorm",
    r"^enc.output_norm": "hidden_norm",
    r"^output_norm": "norm",
    r"attn_conv": "attention_conv",
    r"ffn_conv": "mlp_conv",
    r"conv_base": "conv.base_kernel",
    r"conv_proj": "conv.kernel_projection",
    r"selector_(\w+cessor)": r"candidate_selector.\1_codebook",
    r"selector_hidden": "candidate_selector.hidden_projection",
}


@pytest.fixture
def check(build_dir):
    """Plays a script, and compares the drafter's logits with those in it."""

    def run(script, target, drafter=None, up_to_a_constant=False):
        command = [build_dir / "tests/engine_probe", target, *([drafter] if drafter else [])]
        output = subprocess.run(command, input=json.dumps(script), text=True, stdout=subprocess.PIPE, check=True).stdout
        same = []
        for wanted, answers in zip(sum(script, []), sum(json.loads(output), []), strict=True):
            assert len(answers) >= len(wanted["chain"]) > 0
            if not wanted["rows"]:
                same += [answer["tokens"][0] == token for answer, token in zip(answers, wanted["chain"], strict=True)]
            for row, answer in zip(wanted["rows"], answers, strict=False):
                found = dict(zip(answer["tokens"], answer["logits"], strict=True))
                errors = np.array([found.get(token, np.nan) - logit for token, logit in row])
                assert np.abs(errors - (errors.mean() if up_to_a_constant else 0)).max() < TOLERANCE
                assert answer["logits"][0] < found[row[0][0]] + TOLERANCE
            for confidence, answer in zip(wanted.get("confidence", []), answers, strict=False):
                assert abs(answer["kind"] + 0.5 - confidence * CONFIDENCE_CLASSES) < 0.5 + TOLERANCE
        # On a GPU, a near-tie may fall otherwise.
        assert same.count(False) <= (len(same) // 15 if DEVICE_TOLERANCE else 0)

    return run


def recording(name):
    return json.loads((files.RECORDINGS / f"{name}.json").read_text())


@pytest.fixture
def write(gallop, tmp_path):
    def run(drafter, dialect=None):
        return files.write_drafter(drafter, files.target_file(gallop, "qwen35"), tmp_path / "drafter.gguf", dialect)

    return run


@pytest.mark.devices
@pytest.mark.parametrize("name", files.RECORDED)
def test_against_llama_cpp(check, gallop, write, name):
    target, drafter = files.RECORDED[name]
    check(recording(name), files.target_file(gallop, target, as_seeded), drafter and write(drafter))


@pytest.mark.parametrize("name", ["mtp", "mtp-moe"])
def test_mtp_in_a_separate_file(check, gallop, name):
    whole = (gallop, files.RECORDED[name][0], as_seeded)
    check(recording(name), files.target_file(*whole, as_without_mtp), files.target_file(*whole, as_separate_mtp))


@pytest.mark.parametrize("name", ["mtp", "mtp-moe", "dflash", "eagle3"])
def test_tables_borrowed_from_a_folded_target(check, gallop, write, name):
    target, drafter = files.RECORDED[name]
    check(recording(name), files.target_file(gallop, target, as_seeded, as_folded), drafter and write(drafter))


@pytest.mark.parametrize("name", ["dflash", "dflash2", "dspark", "eagle3"])
def test_one_wrong_tap_shows(check, gallop, write, name):
    drafter = files.RECORDED[name][1]
    *others, last = drafter.keys["target_layers"]
    shifted = write(drafter.plus({"target_layers": [*others, last - 1]}))
    with pytest.raises(AssertionError):
        check(recording(name), files.target_file(gallop, "qwen35", as_seeded), shifted)


def test_more_blocks_than_fit_in_a_pass(check, gallop, write):
    check(recording("dspark")[1:] * 50, files.target_file(gallop, "qwen35", as_seeded), write(DSPARK))


def test_dspark_in_prismmls_dialect(check, gallop, write):
    check(recording("dspark"), files.target_file(gallop, "qwen35", as_seeded), write(DSPARK, "dspark"))


@pytest.fixture(scope="module")
def torch_target():
    return transformers.Qwen3_5ForConditionalGeneration.from_pretrained(
        checkpoints.folder("qwen35"), dtype=torch.float32
    )


def publishers_model(drafter, settings):
    is_second = "selector_rank" in drafter.keys
    config = transformers.Qwen3Config(
        **{"vocab_size": files.VOCABULARY, "hidden_size": files.WIDTH, "intermediate_size": files.HIDDEN},
        **{"num_attention_heads": files.HEADS, "num_key_value_heads": files.KV_HEADS, "head_dim": files.HEAD_SIZE},
        num_hidden_layers=files.LAYERS,
        num_target_layers=checkpoints.HYBRID["num_hidden_layers"],
        rope_parameters={"rope_type": "default", "rope_theta": files.THETA},
        dflash_config=drafter.keys | ({"target_layer_ids": files.TAPS} if drafter.keys["target_layers"] else {}),
        **settings,
    )
    model = (DFlash2DraftModel if is_second else DFlashDraftModel)(config).eval()
    state = {}
    for name, values in drafter.tensors.items():
        for rule in PUBLISHERS_NAMES.items():
            name = re.sub(*rule, name)
        state[name] = torch.tensor(values)
    assert not model.load_state_dict(state, strict=False).missing_keys
    return model


def noise_levels(tensors):
    """What PrismML's drafters add to the block. The `dflash` package lacks it."""
    angles = np.outer([1000] + [0] * (files.BLOCK - 1), 10000 ** -(np.arange(64) / 64))
    hidden = np.hstack([np.sin(angles), np.cos(angles)]) @ tensors["log_snr_fc1.weight"].T + tensors["log_snr_fc1.bias"]
    return hidden / (1 + np.exp(-hidden)) @ tensors["log_snr_fc2.weight"].T + tensors["log_snr_fc2.bias"]


def publishers_reference(target, drafter, settings):
    model, tensors = publishers_model(drafter, settings), drafter.tensors
    table = torch.tensor(tensors.get("token_embd.weight", target.get_input_embeddings().weight.detach().numpy()))
    head = torch.tensor(tensors.get("output.weight", target.lm_head.weight.detach().numpy()))
    added = torch.tensor(noise_levels(tensors)).float() if "log_snr_fc1.weight" in tensors else 0
    torch.manual_seed(0)

    @torch.inference_mode()
    def reference(context):
        layers = target(torch.tensor([context[:-1]]), output_hidden_states=True, use_cache=False).hidden_states
        hidden = model(
            target_hidden=extract_context_feature(layers, model.target_layer_ids),
            noise_embedding=(table[[context[-1]] + [files.MASK] * (files.BLOCK - 1)] + added)[None],
            position_ids=torch.arange(len(context) - 1 + files.BLOCK)[None],
        )[:, 1:]
        if not isinstance(model, DFlash2DraftModel):
            logits = (hidden[0] @ head.T).numpy()
            return {"chain": logits.argmax(1).tolist(), "rows": [files.best_of(row) for row in logits]}
        chain, tokens, chances = model.propose(hidden, torch.tensor(context[-1:]), lambda y: y @ head.T, temperature=1)
        scores = torch.full((files.BLOCK - 1, files.VOCABULARY), -np.inf).scatter(1, tokens[0], chances[0].log())
        return {"chain": chain[0].tolist(), "rows": [files.best_of(row) for row in scores.numpy()]}

    return reference


WINDOWED = {
    "layer_types": ["sliding_attention", "full_attention"],
    "use_sliding_window": True,
    "sliding_window": files.WINDOW,
}
BOTH_WAYS = WINDOWED | {"is_causal": False}
PUBLISHED = {
    "full": (DFLASH, None, {}),
    "sliding": (DFLASH.plus(SLIDING), None, WINDOWED),
    "sliding-both-ways": (DFLASH.plus(SLIDING | {"attention.causal": False}), None, BOTH_WAYS),
    "beellama": (DFLASH.plus(SLIDING | {"attention.causal": False}), "dflash-draft", WINDOWED),
    "lucebox": (DFLASH.plus(SLIDING), "qwen35-dflash-draft", WINDOWED),
    "lucebox-without-taps": (
        DFLASH.plus({"target_layers": None, "context_length": None}, {"fc.weight": (files.WIDTH, 2 * files.WIDTH)}),
        "qwen35-dflash-draft",
        {},
    ),
    "prismml": (DFLASH.plus(shapes=files.OWN_TABLES | files.NOISE_LEVELS), "dspark", {}),
    "dflash2": (
        DFLASH2.plus(SLIDING | {"logit_scale": 2.0, "final_logit_softcapping": 5.0}),
        None,
        BOTH_WAYS | {"output_multiplier": 2.0},
    ),
    "dflash2-lucebox": (DFLASH2.plus(SLIDING), "qwen35-dflash-draft", BOTH_WAYS),
}


@pytest.mark.parametrize("name", PUBLISHED)
@pytest.mark.devices
def test_against_the_dflash_package(check, gallop, write, torch_target, name):
    drafter, dialect, settings = PUBLISHED[name]
    # The longer prompt's blocks lie across two segments of attention.
    lengths = (510, 5) if name == "sliding-both-ways" else (70, 3)
    script = files.rehearse(publishers_reference(torch_target, drafter, settings), lengths)
    check(script, files.target_file(gallop, "qwen35"), write(drafter, dialect), up_to_a_constant="dflash2" in name)


def replies(server):
    requests = [
        {"prompt": prompt, "n_predict": 24, "ignore_eos": True, "return_tokens": True, **sampling}
        for prompt in ("def fill(text, width):", "Wrap a single paragraph of text. " * 8)
        for sampling in ({"temperature": 0}, {"temperature": 0.8, "seed": 7})
    ]
    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(lambda request: server.json("/completion", request), requests * 2))


@pytest.fixture(scope="module")
def plain_tokens(serve, gallop):
    with serve("-m", files.target_file(gallop, "qwen35", as_seeded), "--spec-type", "none") as server:
        return [reply["tokens"] for reply in replies(server)]


@pytest.mark.parametrize(
    ("name", "spec_type"),
    [
        ("mtp", "draft-mtp"),
        ("dflash", "dflash"),
        ("dflash2", "draft-dflash"),
        ("dspark", "draft-dspark"),
        ("eagle3", "draft-eagle3"),
    ],
)
def test_a_drafter_gives_the_tokens_of_plain_decoding(serve, gallop, build_dir, write, plain_tokens, name, spec_type):
    drafter = files.RECORDED[name][1]
    flags = ["--spec-type", spec_type, *(["-md", write(drafter)] if drafter else [])]
    with serve("-m", files.target_file(gallop, "qwen35", as_seeded), *flags) as server:
        drafted = replies(server)
    assert [reply["tokens"] for reply in drafted] == plain_tokens
    assert f"speculative decoding enabled: {name}\n" in server.log
    assert "switched off" not in server.log

    # A server may find these drafts not worth checking. The probe checks them all.
    task = {"model": files.target_file(gallop, "qwen35", as_seeded), "source": name, "shape": "chain"}
    task["drafter"] = write(drafter) if drafter else ""
    plain, checked = (decode(build_dir, {**task, "depth": depth}, ["def fill(text, width):"])[0] for depth in (0, 3))
    assert checked["tokens"] == plain["tokens"]
    assert checked["drafted"] > plain["drafted"] == 0


@pytest.mark.parametrize(
    ("name", "tensor"),
    [("dflash", "fc"), ("dflash2", "selector_successor"), ("dspark", "markov_w1"), ("dspark", "conf_proj")],
)
def test_a_drafter_that_gives_nan_is_switched_off(serve_steady, gallop, write, plain_tokens, tmp_path, name, tensor):
    def edit(_keys, tensors):
        tensors[f"{tensor}.weight"] = tensors[f"{tensor}.weight"] * np.float32("nan")

    damaged = rewrite(write(files.RECORDED[name][1]), tmp_path / "damaged.gguf", edit)
    target = files.target_file(gallop, "qwen35", as_seeded)
    with serve_steady("-m", target, "--spec-type", "dflash", "-md", damaged) as server:
        assert [reply["tokens"] for reply in replies(server)] == plain_tokens
    assert f"{name} is switched off: its logits are not finite" in server.log


def test_the_log_says_why_a_type_cannot_run(serve, gallop, write):
    target = files.target_file(gallop, "qwen35", as_seeded, as_without_mtp)
    with serve("-m", target, "--spec-type", "draft-mtp,draft-eagle3") as server:
        assert re.search("mtp cannot run: .* has no MTP block", server.log)
        assert "eagle3 cannot run: it needs a drafter's file" in server.log
    with serve("-m", target, "--spec-type", "draft-dflash2", "-md", write(DSPARK)) as server:
        assert re.search("dflash2 cannot run: the kind of .* is dspark", server.log)
        assert "speculative decoding is off" in server.log


@pytest.fixture
def refusal(gallop):
    def run(drafter, target=None):
        command = [gallop, "-m", target or files.target_file(gallop, "qwen35"), "-md", drafter, "--port", "0"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert result.returncode == 1
        return result.stderr

    return run


LUCEBOX = "qwen35-dflash-draft"
REFUSED = {
    "width 128, not 256": (DFLASH.plus({"embedding_length": 128}), None),
    "width 512, not 256": (EAGLE3.plus({"target_hidden_size": 512}), None),
    "the first 6 layers, but the model has 5": (DFLASH.plus({"target_layers": [1, 2, 6]}), LUCEBOX),
    "the first 9 layers, but the model has 5": (EAGLE3.plus({"target_layers": [1, 2, 9]}), None),
    "fc.weight has rows of 768, which does not fit 2 layers": (DFLASH.plus({"target_layers": [1, 2]}), None),
    "its mask is token 600, and the model has 512": (DFLASH.plus({"mask_token_id": 600}), LUCEBOX),
    "vocab_size has 1000 tokens, and the model 512": (DFLASH.plus({"vocab_size": 1000}), LUCEBOX),
    "token_embd.weight has 520 tokens": (DFLASH.plus(shapes={"token_embd.weight": (520, 256)}), "dspark"),
    "markov_head_a.weight has 500 tokens": (DSPARK.plus(shapes={"markov_w1.weight": (500, 32)}), "dspark"),
    "succ_cb has 500 tokens": (DFLASH2.plus(shapes={"selector_successor.weight": (500, 32)}), LUCEBOX),
    "d2t lists 320 tokens, but output.weight has 512": (EAGLE3.plus(shapes={"d2t": ()}), None),
    "dflash.hyper_connection.count is not supported": (DFLASH.plus({"hyper_connection.count": 4}), None),
    'dflash.hidden_activation is "gelu"': (DFLASH.plus({"hidden_activation": "gelu"}), None),
    "blk.1.attn_sinks.weight has no place": (DFLASH.plus(shapes={"blk.1.attn_sinks.weight": (4,)}), None),
    "post_attention_norm.weight has no": (DFLASH.plus(shapes={"blk.0.post_attention_norm.weight": (256,)}), None),
    'the architecture "medusa" is not supported': (files.Drafter("medusa", DFLASH.keys, DFLASH.shapes), None),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_drafter_that_does_not_fit_is_refused(refusal, write, message):
    assert message in refusal(write(*REFUSED[message]))


def test_lilicorr_is_refused(refusal, write, tmp_path):
    def edit(keys, _tensors):
        keys["lilicorr.hidden_size"] = typed(64)

    assert "LiliCorr drafters are not supported" in refusal(rewrite(write(DFLASH), tmp_path / "lilicorr.gguf", edit))


def test_another_tokenizer_is_refused(refusal, write, tmp_path):
    def edit(keys, _tensors):
        keys["tokenizer.ggml.tokens"][0][504] = "</thought>"

    assert "vocabularies differ: token 504" in refusal(rewrite(write(DFLASH), tmp_path / "other.gguf", edit))


def test_mtp_of_a_model_of_another_depth_is_refused(refusal, gallop, tmp_path):
    def edit(keys, tensors):
        keys["qwen35.block_count"] = typed(9)
        for name in list(tensors):
            tensors[name.replace("blk.5.", "blk.8.")] = tensors.pop(name)

    deeper = rewrite(files.target_file(gallop, "qwen35", as_seeded, as_separate_mtp), tmp_path / "mtp.gguf", edit)
    assert "a model of 8 layers, not 5" in refusal(deeper)


def test_a_drafter_is_refused_as_a_model(refusal, write):
    assert "this is a drafter, not a model" in refusal(write(DFLASH), target=write(DFLASH))


def test_a_folded_target_gives_the_logits_of_llama_cpp(gallop, build_dir, tmp_path):
    wanted = recording("folded-target")
    target = files.target_file(gallop, "qwen35", as_seeded, as_folded)
    command = [build_dir / "tests/models_probe", target, "cpu", "f32", tmp_path / "logits"]
    subprocess.run(command, input=" ".join(map(str, wanted["context"])), text=True, check=True)
    found = np.fromfile(tmp_path / "logits", np.float32)[-files.VOCABULARY :]
    assert max(abs(found[token] - logit) for token, logit in wanted["best"]) < 0.002
