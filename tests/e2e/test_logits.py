"""Logits on both backends against `transformers`, from files made by our converter and by llama.cpp's."""

import functools
import subprocess

import checkpoints
import gguf
import numpy as np
import pytest
import torch
import transformers
from conftest import DEVICE_TOLERANCE

# More than one pass, and past the original context of the checkpoint with Llama 3's scaling.
IDS = np.random.default_rng(0).integers(checkpoints.VOCABULARY, size=80).tolist()
ROUNDING = 1e-4 + DEVICE_TOLERANCE  # What float32 arithmetic in another order may add.
FOLD_BLOCK = 256
TEXT = """A horse has four gaits. At the walk it always keeps two feet on the ground, while at the gallop, which can \
reach 50 kilometres an hour, all four leave it once in every stride.

def speed(stride_metres, strides_per_second):
    return stride_metres * strides_per_second * 3.6
"""

both_backends = pytest.mark.parametrize("backend", ["cpu", "ggml"])


def relative_error(found, wanted):
    """Of the worst row. On a GPU, of the middle one: there a near-tie can give a row another expert."""
    errors = np.linalg.norm(found - wanted, axis=1) / np.linalg.norm(wanted, axis=1)
    return np.median(errors) if DEVICE_TOLERANCE else errors.max()


def mean_divergence(found, wanted):
    found, wanted = (torch.tensor(logits).double().log_softmax(1) for logits in (found, wanted))
    return (wanted.exp() * (wanted - found)).sum(1).mean().item()


def reference_logits(folder, ids):
    with torch.inference_mode():
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        return model(torch.tensor([ids])).logits[0].numpy()


def rewrite(source, output, edit):
    """Copies an F32 file, letting `edit` change its keys (with their GGUF types) and its tensors."""
    reader = gguf.GGUFReader(source)
    keys = {
        key: (field.contents(), *field.types) for key, field in reader.fields.items() if not key.startswith("GGUF.")
    }
    tensors = {tensor.name: tensor.data for tensor in reader.tensors}
    edit(keys, tensors)
    writer = gguf.GGUFWriter(output, keys.pop("general.architecture")[0])
    for key, value in keys.items():
        writer.add_key_value(key, *value)
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return output


def typed(value):
    kind = gguf.GGUFValueType
    return (value, kind.UINT32 if type(value) is int else kind.get_type(value))


def as_ollama_exports(keys, tensors):
    layers = keys["qwen35.block_count"][0] - keys.pop("qwen35.nextn_predict_layers")[0]
    heads = keys["qwen35.attention.head_count_kv"][0]
    keys.pop("qwen35.attention.recurrent_layers", None)
    keys["qwen35.block_count"] = typed(layers)
    keys["qwen35.attention.head_count_kv"] = typed(
        [heads * (f"blk.{i}.attn_k.weight" in tensors) for i in range(layers)]
    )
    keys["qwen35.rope.dimension_sections"] = typed([11, 11, 10])
    keys["qwen35.ssm.v_head_reordered"] = typed(True)
    for name in list(tensors):
        tensors[name.replace("ssm_dt.bias", "ssm_dt").replace(f"blk.{layers}.", "mtp.")] = tensors.pop(name)
    tensors["v.post_ln.weight"] = np.ones(32, np.float32)


def as_folded(keys, tensors):
    """The same network, with every matrix that allows it made to read Hadamard-transformed inputs."""
    architecture = keys["general.architecture"][0]
    number = lambda key: keys.get(f"{architecture}.{key}", [0])[0]  # noqa: E731
    mtp_block = f"blk.{number('block_count') - number('nextn_predict_layers')}."
    plain = ("token_embd", "norm", "_inp", "ssm_a", "ssm_beta", "ssm_conv", "ssm_dt", mtp_block)
    names = [name for name in tensors if not any(part in name for part in plain)]
    widths = sorted({tensors[name].shape[-1] for name in names})
    signs = {width: np.random.default_rng(width).choice([-1, 1], width) for width in widths}
    hadamard = functools.reduce(np.kron, [[[1, 1], [1, -1]]] * (FOLD_BLOCK.bit_length() - 1)) / FOLD_BLOCK**0.5

    for name in [*names, "token_embd.weight"]:
        rows, shape = tensors[name], tensors[name].shape
        if "ssm_out" in name:
            rows = rows.reshape(len(rows), -1, number("ssm.group_count"), number("ssm.state_size")).swapaxes(1, 2)
        signed = rows.reshape(shape) * signs[shape[-1]]
        tensors[name] = (signed.reshape(-1, FOLD_BLOCK) @ hadamard).reshape(shape).astype(np.float32)
    fold = {
        "version": 1,
        "block_size": FOLD_BLOCK,
        "transform": "normalized-sylvester-walsh-hadamard",
        "axis": "input-last-dimension",
        "sign_mode": "explicit",
        "sign_widths": widths,
        "sign_values": np.concatenate(list(signs.values())).tolist(),
        "weight_names": names,
        "inverse_weight_names": ["token_embd.weight"],
        "gdn_v_grouped": number("ssm.group_count") > 0,
    }
    keys |= {f"prism.hadamard.{key}": typed(value) for key, value in fold.items()}


@pytest.fixture
def logits(build_dir, tmp_path):
    def run(model, backend, ids=IDS, cache="f32"):
        command = [build_dir / "tests/models_probe", model, backend, cache, tmp_path / "logits"]
        subprocess.run(command, input=" ".join(map(str, ids)), text=True, check=True)
        return np.fromfile(tmp_path / "logits", np.float32).reshape(len(ids), -1)

    return run


@pytest.fixture(scope="module")
def smollm(checkpoint):
    """Token ids of some prose and code, and the true logits after each."""
    ids = transformers.AutoTokenizer.from_pretrained(checkpoint).encode(TEXT)
    return ids, reference_logits(checkpoint, ids)


@pytest.fixture(scope="module")
def mixtral(tmp_path_factory):
    """A checkpoint with experts under the architecture `llama`, and with linear RoPE scaling."""
    folder = tmp_path_factory.mktemp("mixtral")
    rope = {"rope_type": "linear", "rope_theta": 1e4, "factor": 3.0}
    config = transformers.MixtralConfig(**checkpoints.COMMON, rope_parameters=rope, initializer_range=0.06)
    torch.manual_seed(0)
    transformers.MixtralForCausalLM(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(checkpoints.folder("llama")).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def by_llama_cpp(checkpoint, mixtral, tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama-cpp")
    files = {name: folder / f"{name}.gguf" for name in ("F32", "Q8_0", "Q4_K_M", "mixtral")}
    checkpoints.convert_with_llama_cpp([(checkpoint, files["F32"], None), (mixtral, files["mixtral"], "llama-bpe")])
    for recipe in ("Q8_0", "Q4_K_M"):
        subprocess.run(["llama-quantize", files["F32"], files[recipe], recipe], check=True, capture_output=True)
    return files


@pytest.fixture(params=["gallop", "llama.cpp"])
def converter(request):
    return request.param


@pytest.fixture
def smollm_file(converter, converted, by_llama_cpp):
    return converted if converter == "gallop" else by_llama_cpp.get


@both_backends
def test_real_model_unquantised(logits, smollm, smollm_file, backend):
    ids, wanted = smollm
    assert relative_error(logits(smollm_file("F32"), backend, ids), wanted) < ROUNDING


@both_backends
@pytest.mark.parametrize(("recipe", "limit"), [("Q8_0", 0.007), ("Q4_K_M", 0.1)])
def test_real_model_quantised(logits, smollm, smollm_file, backend, recipe, limit):
    """On this text, llama.cpp itself diverges by 0.005 and 0.076."""
    ids, wanted = smollm
    assert mean_divergence(logits(smollm_file(recipe), backend, ids, "f16"), wanted) < limit


@pytest.mark.parametrize("backend", ["cpu", pytest.param("ggml", marks=pytest.mark.devices)])
@pytest.mark.parametrize("name", checkpoints.NAMES)
def test_each_architecture(logits, gallop, name, converter, backend):
    ours = converter == "gallop"
    model = checkpoints.converted_by_gallop(gallop, name) if ours else checkpoints.converted_by_llama_cpp(name)
    assert relative_error(logits(model, backend), checkpoints.reference_logits(name, IDS)) < ROUNDING


@both_backends
def test_mixtral_with_linear_scaling(logits, mixtral, by_llama_cpp, backend):
    assert relative_error(logits(by_llama_cpp["mixtral"], backend), reference_logits(mixtral, IDS)) < ROUNDING


@both_backends
@pytest.mark.parametrize(
    ("name", "edit"),
    [("qwen35", as_ollama_exports), ("qwen35", as_folded), ("qwen35moe", as_folded), ("qwen3", as_folded)],
)
def test_other_form_of_the_same_model(logits, gallop, name, edit, backend, tmp_path):
    plain = checkpoints.converted_by_gallop(gallop, name)
    twin = rewrite(plain, tmp_path / "twin.gguf", edit)
    assert relative_error(logits(twin, backend), logits(plain, backend)) < ROUNDING
