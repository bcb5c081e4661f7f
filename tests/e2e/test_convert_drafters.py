"""`gallop convert` on DFlash checkpoints that the publisher's classes made, against llama.cpp's converter."""

import json
import shutil
import subprocess

import checkpoints
import pytest
import torch
import transformers
from dflash.model import DFlash2DraftModel, DFlashDraftModel
from test_convert import assert_same_model, edit_json, edit_tensors, tensors_of

DRAFTING = {"block_size": 8, "mask_token_id": 510, "target_layer_ids": [0, 1]}
SELECTING = {"conv_kernel_size": 2, "conv_group_size": 16, "selector_rank": 32, "selector_top_k": 8}
SCALES = {"output_multiplier": 0.5, "final_logit_softcapping": 20.0, "input_embedding_scale": 2.0}
SLIDING = {"use_sliding_window": True, "sliding_window": 64, "layer_types": ["sliding_attention", "full_attention"]}
# The class, the target and the settings.
VARIANTS = {
    "plain": (DFlashDraftModel, "qwen3", {"dflash_config": DRAFTING}),
    "sliding": (
        DFlashDraftModel,
        "qwen35",
        {"dflash_config": DRAFTING, "rope_parameters": checkpoints.YARN_ROPE, **SLIDING},
    ),
    "dflash2": (
        DFlash2DraftModel,
        "qwen35",
        {"dflash_config": DRAFTING | SELECTING | SCALES, "is_causal": False, **SLIDING},
    ),
}


def as_published(tensors):
    for name in [name for name in tensors if name.endswith("codebook.weight")]:
        tensors[name.removesuffix(".weight")] = tensors.pop(name)


def target_of(name):
    return checkpoints.folder(VARIANTS[name][1])


@pytest.fixture(scope="module")
def drafters(tmp_path_factory):
    """The folder that has a checkpoint for each variant."""
    folder = tmp_path_factory.mktemp("drafters")
    torch.manual_seed(0)
    for name, (model_class, _, settings) in VARIANTS.items():
        config = json.loads(json.dumps({**checkpoints.COMMON, "head_dim": 32, "num_target_layers": 5, **settings}))
        model = model_class(transformers.Qwen3Config(**config))
        for tensor in model.parameters():
            tensor.data = torch.randn(tensor.shape) / 16
        model.bfloat16().save_pretrained(folder / name)
        edit_tensors(folder / name, as_published)
    return folder


@pytest.fixture(scope="module")
def theirs(drafters):
    outputs = {name: drafters / f"{name}.gguf" for name in VARIANTS}
    splitting = {name: checkpoints.VARIANTS[VARIANTS[name][1]].pre_tokenizer for name in VARIANTS}
    checkpoints.convert_with_llama_cpp(
        [(drafters / name, outputs[name], splitting[name], "--target-model-dir", target_of(name)) for name in VARIANTS]
    )
    return outputs


@pytest.fixture
def convert(gallop, tmp_path):
    def run(source, *flags, status=0):
        output = tmp_path / "out.gguf"
        result = subprocess.run([gallop, "convert", source, output, *flags], capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return result.stderr if status else output

    return run


@pytest.fixture
def edited(drafters, tmp_path):
    def edit(name, **changes):
        folder = shutil.copytree(drafters / name, tmp_path / name)
        edit_json(folder / "config.json", **changes)
        return folder

    return edit


@pytest.mark.parametrize("name", VARIANTS)
def test_keys_and_tensors_are_those_of_llama_cpps_converter(drafters, theirs, convert, name):
    assert_same_model(convert(drafters / name, "--target", target_of(name), "--type", "F32"), theirs[name])


def test_convolutions_are_not_quantised(drafters, convert):
    tensors = tensors_of(convert(drafters / "dflash2", "--type", "Q4_0"))
    assert [tensors[f"blk.0.ffn_conv_{part}"].tensor_type.name for part in ("base", "proj.weight")] == ["F32", "Q4_0"]


@pytest.mark.parametrize(("name", "source"), [("sliding", "dflash"), ("dflash2", "dflash2")])
def test_a_checkpoint_drafts_without_being_told_its_target(serve, drafters, name, source, tmp_path):
    with serve("-m", target_of(name), "-md", drafters / name, "-c", 256, env={"GALLOP_CACHE": tmp_path}) as server:
        timings = server.json("/completion", {"prompt": "text", "n_predict": 8})["timings"]
    assert source in timings["speculation"]["sources"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"dflash_config": DRAFTING | {"mask_token_id": None}}, "mask_token_id"),
        ({"dflash_config": DRAFTING | {"mask_token_id": 512}}, "mask_token_id is 512, but should be from 0 to 511"),
        ({"dflash_config": DRAFTING | {"target_layer_ids": [0, 5]}}, "is 5, but should be from 0 to 4"),
        ({"dflash_config": DRAFTING | {"target_layer_ids": [0]}}, "fc.weight has the shape [512, 256]"),
        ({"dflash_config": DRAFTING | SELECTING | {"conv_group_size": 48}}, "should divide hidden_size"),
        ({"dflash_config": DRAFTING | {"target_layer_ids": None}}, "target_layer_ids is missing"),
        ({"dflash_config": DRAFTING}, "has no place in a dflash model"),
        ({"layer_types": ["sliding_attention"]}, "layer_types should have an entry for each layer"),
        ({"rope_is_neox_style": False}, "rope_is_neox_style should be true"),
        ({"hidden_size": 128}, "is 256 in the target, but 128 in the drafter"),
    ],
)
def test_bad_settings_are_refused(edited, convert, changes, words):
    assert words in convert(edited("dflash2", **changes), "--target", target_of("dflash2"), status=1)


def test_only_a_drafter_has_a_target(convert):
    assert "is not a drafter" in convert(target_of("plain"), "--target", target_of("plain"), status=1)
