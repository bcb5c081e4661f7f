"""`gallop convert` against llama.cpp's converter and quantiser, and on checkpoints that it must refuse."""

import io
import json
import shutil
import subprocess
import time

import checkpoints
import gguf
import numpy as np
import pytest
import sentencepiece
import torch
from conftest import measures_memory
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, normalizers

RECIPES = ["F16", "BF16", "Q8_0", "Q6_K", "Q5_K_M", "Q5_K_S", "Q5_0", "Q4_K_M", "Q4_K_S", "Q4_0"]
# What llama.cpp's converter guesses from the folder's name and the model's size.
DESCRIPTIVE = ("GGUF.", "general.name", "general.basename", "general.finetune", "general.size_label")
TEXT = "The text wraps at 72 columns,  or   so: naïve 日本語\n\tend"


def keys_of(path):
    fields = gguf.GGUFReader(path).fields
    return {key: (field.types, field.contents()) for key, field in fields.items() if not key.startswith(DESCRIPTIVE)}


def tensors_of(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def values_of(path):
    """Splits the joined tensors that llama.cpp's converter writes for qwen35."""
    values = {name: np.squeeze(tensor.data) for name, tensor in tensors_of(path).items()}
    for name in list(values):
        if "attn_qkv_gate" in name:
            parts = np.split(values.pop(name), [len(values[name.replace("attn_qkv_gate", "ssm_conv1d")])])
            values[name.replace("_gate", "")], values[name.replace("_qkv", "")] = parts
        elif "ssm_beta_alpha" in name:
            values[name.replace("_alpha", "")], values[name.replace("_beta", "")] = np.split(values.pop(name), 2)
    return values


def assert_same_model(ours, theirs):
    our_keys, their_keys = keys_of(ours), keys_of(theirs)
    assert {key: our_keys.get(key) for key in their_keys} == their_keys
    our_values, their_values = values_of(ours), values_of(theirs)
    assert our_values.keys() == their_values.keys()
    for name, values in their_values.items():
        computed = name.endswith(("ssm_a", "rope_freqs.weight"))
        np.testing.assert_allclose(our_values[name], values, rtol=1e-5 if computed else 0, err_msg=name, strict=True)


def assert_quantised_alike(ours, unquantised, recipe, tmp_path):
    theirs = tmp_path / "theirs.gguf"
    subprocess.run(["llama-quantize", unquantised, theirs, recipe], check=True, capture_output=True)
    assert keys_of(ours)["general.file_type"] == keys_of(theirs)["general.file_type"]
    our_tensors, their_tensors = tensors_of(ours), tensors_of(theirs)
    assert {n: t.tensor_type for n, t in our_tensors.items()} == {n: t.tensor_type for n, t in their_tensors.items()}
    assert [name for name, t in their_tensors.items() if t.data.tobytes() != our_tensors[name].data.tobytes()] == []


def edit_json(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def edit_tensors(folder, change):
    tensors = load_file(folder / "model.safetensors")
    change(tensors)
    save_file(tensors, folder / "edited")
    (folder / "edited").replace(folder / "model.safetensors")


@pytest.fixture
def copy(tmp_path):
    return lambda name: shutil.copytree(checkpoints.folder(name), tmp_path / name)


@pytest.fixture
def convert(gallop, tmp_path):
    def run(source, recipe="F32"):
        output = tmp_path / f"{recipe}.gguf"
        subprocess.run([gallop, "convert", source, output, "--type", recipe], check=True)
        return output

    return run


@pytest.fixture
def refusal(gallop, tmp_path):
    """The message of a conversion that must fail and leave nothing behind."""

    def run(source, output="out.gguf", recipe="Q8_0"):
        command = [gallop, "convert", source, tmp_path / output, "--type", recipe]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        assert result.returncode == 1, result.stderr
        assert not list(tmp_path.glob("out.*"))
        return result.stderr

    return run


@pytest.mark.parametrize("name", checkpoints.NAMES)
def test_keys_and_tensors_are_those_of_llama_cpps_converter(gallop, name):
    assert_same_model(checkpoints.converted_by_gallop(gallop, name), checkpoints.converted_by_llama_cpp(name))


@pytest.mark.parametrize("name", checkpoints.NAMES)
def test_llama_cpp_gets_the_logits_of_transformers_from_our_file(gallop, name, tmp_path):
    model = checkpoints.converted_by_gallop(gallop, name)
    flags = ["-p", TEXT, "-t", "1", "-c", "256", "-fa", "off", "-ctk", "f32", "-ctv", "f32", "--no-warmup"]
    saving = ["--save-logits", "--logits-output-dir", tmp_path]
    subprocess.run(["llama-debug", "-m", model, *flags, *saving], check=True, capture_output=True)
    ids = np.fromfile(tmp_path / f"llamacpp-{model.stem}-tokens.bin", np.int32).tolist()
    assert ids == Tokenizer.from_file(str(checkpoints.folder(name) / "tokenizer.json")).encode(TEXT).ids
    logits = np.fromfile(tmp_path / f"llamacpp-{model.stem}.bin", np.float32)
    np.testing.assert_allclose(logits, checkpoints.reference_logits(name, ids)[-1], atol=2e-3)


@pytest.mark.parametrize(
    ("name", "recipe"),
    [("llama", recipe) for recipe in RECIPES] + [(name, "Q4_K_M") for name in ("qwen2", "qwen3moe", "qwen35moe")],
)
def test_a_recipe_gives_the_bytes_of_llama_quantize(gallop, name, recipe, tmp_path):
    ours = checkpoints.converted_by_gallop(gallop, name, recipe)
    assert_quantised_alike(ours, checkpoints.converted_by_gallop(gallop, name), recipe, tmp_path)


@pytest.mark.parametrize(("width", "recipe"), [(96, "Q4_K_M"), (96, "Q5_K_M"), (40, "Q4_K_M")])
def test_rows_that_blocks_do_not_divide_fall_back_as_in_llama_quantize(copy, convert, width, recipe, tmp_path):
    def narrow(tensors):
        for name in [name for name in tensors if ".mlp." in name]:
            tensors[name] = tensors[name].narrow(int("down_proj" in name), 0, width).contiguous()

    folder = copy("qwen2")
    edit_tensors(folder, narrow)
    edit_json(folder / "config.json", intermediate_size=width)
    assert_quantised_alike(convert(folder, recipe), convert(folder), recipe, tmp_path)


@measures_memory
def test_a_real_model_converts_in_less_memory_than_its_size_and_speaks_in_llama_cpp(gallop, checkpoint, tmp_path):
    output = tmp_path / "model.gguf"
    peak = 0
    with subprocess.Popen([gallop, "convert", checkpoint, output]) as process:
        # The kernel's own count for a child includes this process's memory at the time of the fork.
        while process.poll() is None:
            with open(f"/proc/{process.pid}/status") as status:
                peak = max([peak] + [int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM")])
            time.sleep(0.01)
    assert 0 < peak < (checkpoint / "model.safetensors").stat().st_size / 2
    flags = ["-p", "The capital of France is", "-n", "2", "--temp", "0", "-no-cnv", "-t", "1", "-c", "256"]
    reply = subprocess.run(["llama-completion", "-m", output, *flags], check=True, capture_output=True, text=True)
    assert "Paris" in reply.stdout


@pytest.fixture
def sentencepiece_folder(copy):
    folder = copy("llama3-scaling")
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(checkpoints.CORPUS),
        model_writer=model,
        vocab_size=checkpoints.VOCABULARY - 2,
        model_type="bpe",
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    (folder / "tokenizer.json").unlink()
    added = {checkpoints.VOCABULARY - 2: {"content": "<|im_end|>", "special": True}}
    (folder / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": added}))
    edit_json(folder / "config.json", bos_token_id=1, eos_token_id=2)
    return folder


def test_a_sentencepiece_model_converts_as_in_llama_cpp(sentencepiece_folder, convert, tmp_path):
    checkpoints.convert_with_llama_cpp([(sentencepiece_folder, tmp_path / "theirs.gguf", None)])
    assert_same_model(convert(sentencepiece_folder), tmp_path / "theirs.gguf")


def test_sentencepiece_merges_in_tokenizer_json_become_scores(sentencepiece_folder, convert):
    original = sentencepiece.SentencePieceProcessor(str(sentencepiece_folder / "tokenizer.model"))
    ids = {original.id_to_piece(i): i for i in range(original.vocab_size())}
    cuts = [(piece[:i], piece[i:]) for piece in ids for i in range(1, len(piece))]
    merges = [(left, right) for left, right in cuts if left in ids and right in ids]
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.save(str(sentencepiece_folder / "tokenizer.json"))
    (sentencepiece_folder / "tokenizer.model").unlink()

    text = TEXT + "".join(checkpoints.CORPUS[:60])
    command = ["llama-tokenize", "-m", convert(sentencepiece_folder), "--stdin", "--ids", "--no-escape"]
    printed = subprocess.run(command, input=text, check=True, capture_output=True, text=True).stdout
    assert json.loads(printed) == original.encode(text)


def test_settings_saved_on_windows_give_the_same_model(gallop, copy, convert):
    folder = copy("qwen2")
    for file in [*folder.glob("*.json"), folder / "chat_template.jinja"]:
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert convert(folder).read_bytes() == checkpoints.converted_by_gallop(gallop, "qwen2").read_bytes()


def test_rope_settings_in_the_older_spelling_give_the_same_model(gallop, copy, convert):
    folder = copy("qwen3-yarn")
    scaling = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024}
    edit_json(folder / "config.json", rope_parameters=None, rope_theta=1000000, rope_scaling=scaling)
    assert convert(folder).read_bytes() == checkpoints.converted_by_gallop(gallop, "qwen3-yarn").read_bytes()


def test_named_templates_and_sampling_defaults_are_kept(copy, convert):
    folder = copy("qwen2")
    (folder / "chat_template.jinja").unlink()
    templates = [{"name": "default", "template": "plain"}, {"name": "tool_use", "template": "tools"}]
    edit_json(folder / "tokenizer_config.json", chat_template=templates)
    edit_json(folder / "generation_config.json", temperature=0.5, top_k=20, repetition_penalty=1.25)
    keys = {key: value for key, (_, value) in keys_of(convert(folder)).items()}
    assert (keys["tokenizer.chat_template"], keys["tokenizer.chat_template.tool_use"]) == ("plain", "tools")
    assert (keys["general.sampling.temp"], keys["general.sampling.top_k"]) == (0.5, 20)
    assert keys["general.sampling.penalty_repeat"] == 1.25


def test_a_hybrid_that_lost_its_mtp_block_converts_without_one(copy, convert):
    folder = copy("qwen35")
    edit_tensors(folder, lambda tensors: [tensors.pop(name) for name in list(tensors) if name.startswith("mtp.")])
    keys = keys_of(convert(folder))
    assert keys["qwen35.block_count"][1] == 5
    assert "qwen35.nextn_predict_layers" not in keys


@pytest.mark.parametrize(
    ("file", "changes", "words"),
    [
        ("config.json", {"architectures": ["GemmaForCausalLM"]}, "GemmaForCausalLM is not supported; these are: Llama"),
        ("config.json", {"architectures": None}, "architectures is missing"),
        ("config.json", {"quantization_config": {"quant_method": "awq"}}, "already quantised (awq)"),
        ("config.json", {"hidden_size": "wide"}, "hidden_size should be a whole number"),
        ("config.json", {"num_attention_heads": 0}, "num_attention_heads is 0"),
        ("config.json", {"vocab_size": 2**27}, "config.json implies [256, 134217728]"),
        ("config.json", {"num_hidden_layers": 2**27}, "lacks the tensor layers.2."),
        ("config.json", {"num_hidden_layers": 1}, "model.layers.1.input_layernorm.weight has no place"),
        ("config.json", {"tie_word_embeddings": False}, "lacks the tensor lm_head.weight"),
        ("config.json", {"hidden_act": "gelu"}, "hidden_act should be silu"),
        ("config.json", {"rope_scaling": {"type": "longrope"}}, "rope_scaling.type is longrope"),
        ("config.json", {"rope_scaling": {"type": "yarn", "factor": -1}}, "factor should be a positive number"),
        ("tokenizer.json", {"pre_tokenizer": {"type": "Whitespace"}}, "(Whitespace) that is none of gpt-2"),
        ("tokenizer.json", {"normalizer": {"type": "Lowercase"}}, "normalizer should be NFC"),
        ("tokenizer.json", {"model": {"type": "Unigram"}}, "model.type should be BPE"),
        ("tokenizer.json", {"model": {"vocab": {"a": 512}}}, "has the id 512"),
    ],
)
def test_bad_settings_are_refused(copy, refusal, file, changes, words):
    folder = copy("qwen2")
    edit_json(folder / file, **changes)
    assert words in refusal(folder)


@pytest.mark.parametrize(
    ("file", "damage", "words"),
    [
        ("config.json", lambda data: data[:-9], "config.json is not valid JSON"),
        ("config.json", lambda data: b"[" * 10**6, "nested more than 64 deep"),
        ("model.safetensors", lambda data: data[:-1], "model.safetensors: the file is truncated"),
        ("model.safetensors", lambda data: data[:100], "truncated"),
        ("model.safetensors", lambda data: data.replace(b"[256]", b"[257]", 1), "do not match its shape"),
        ("model.safetensors", lambda data: data.replace(b'"F16"', b'"I16"', 1), "is I16, but only"),
        ("model.safetensors", lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("model.safetensors.index.json", lambda data: b'{"weight_map": {"a": "../x"}}', "outside the folder"),
        ("model.safetensors.index.json", lambda data: b'{"weight_map": {"a": "part-2"}}', "part-2: No such file"),
        ("config.json", None, "has no config.json"),
        ("tokenizer.json", None, "neither tokenizer.json nor tokenizer.model"),
    ],
)
def test_damaged_files_are_refused(copy, refusal, file, damage, words):
    path = copy("qwen2") / file
    if damage:
        path.write_bytes(damage(path.read_bytes() if path.exists() else b""))
    else:
        path.unlink()
    assert words in refusal(path.parent)


def test_a_weight_that_is_not_a_number_is_refused(copy, refusal):
    folder = copy("qwen2")
    edit_tensors(folder, lambda tensors: tensors["model.layers.1.mlp.up_proj.weight"][7].fill_(torch.nan))
    assert "blk.1.ffn_up.weight would hold a NaN" in refusal(folder)


def test_bad_arguments_are_refused(refusal):
    folder = checkpoints.folder("qwen2")
    assert "the types are F32, F16" in refusal(folder, recipe="Q9_K")
    assert "should end in .gguf" in refusal(folder, output="out.safetensors")
    assert "there is no folder" in refusal(folder, output="absent/out.gguf")
    assert "name the folder" in refusal(folder / "model.safetensors")
    assert "neither a folder nor a repository" in refusal(folder / "absent")
