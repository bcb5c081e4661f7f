"""Small random checkpoints of every architecture, made by `transformers`, and their conversions.

Each function takes one of NAMES and does its work once in a test run. Treat what they return as read-only.
"""

import functools
import inspect
import json
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers.convert_slow_tokenizer import TikTokenConverter
from transformers.models.qwen2 import tokenization_qwen2
from transformers.models.qwen3_5 import tokenization_qwen3_5

LLAMA_CPP = Path(__file__).resolve().parents[2] / ".cache/llama.cpp"
SCRATCH = tempfile.TemporaryDirectory(prefix="gallop-checkpoints-")

VOCABULARY = 512  # The last few rows have no token, as in Qwen's models.
CORPUS = inspect.getsource(textwrap).splitlines(keepends=True)
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
PATTERNS = {
    "llama-bpe": inspect.signature(TikTokenConverter).parameters["pattern"].default,
    "qwen2": tokenization_qwen2.PRETOKENIZE_REGEX,
    "qwen35": tokenization_qwen3_5.PRETOKENIZE_REGEX,
}

COMMON = {
    "vocab_size": VOCABULARY,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "tie_word_embeddings": False,
    "bos_token_id": None,
    "eos_token_id": None,
}
# The original contexts are short, so that a short prompt shows the scaling.
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA3_ROPE = {**LLAMA3, "rope_theta": 5e5, "original_max_position_embeddings": 64}
YARN_ROPE = {"rope_type": "yarn", "rope_theta": 1e6, "factor": 4.0, "original_max_position_embeddings": 1024}
QWEN3 = {"head_dim": 128, "rope_parameters": {"rope_type": "default", "rope_theta": 1e6}}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 256}
HYBRID = {
    "num_hidden_layers": 5,
    "head_dim": 256,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "mtp_num_hidden_layers": 1,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e7,
        "partial_rotary_factor": 0.25,
        "mrope_section": [11, 11, 10],
        "mrope_interleaved": True,
    },
}
VISION = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 256}


@dataclass
class Variant:
    model_class: str
    pre_tokenizer: str
    config: dict = field(default_factory=dict)
    dtype: torch.dtype = torch.bfloat16
    saving: dict = field(default_factory=dict)


VARIANTS = {
    "llama": Variant("LlamaForCausalLM", "llama-bpe", {"num_hidden_layers": 8}),
    "llama3-scaling": Variant("LlamaForCausalLM", "llama-bpe", {"rope_parameters": LLAMA3_ROPE}, torch.float32),
    "qwen2": Variant("Qwen2ForCausalLM", "qwen2", {"tie_word_embeddings": True}, torch.float16),
    "qwen3": Variant("Qwen3ForCausalLM", "qwen2", QWEN3, saving={"max_shard_size": "1MB"}),
    "qwen3-yarn": Variant("Qwen3ForCausalLM", "qwen2", {**QWEN3, "rope_parameters": YARN_ROPE}),
    "qwen3moe": Variant("Qwen3MoeForCausalLM", "qwen2", {**QWEN3, **EXPERTS, "num_experts": 8, "norm_topk_prob": True}),
    "qwen35": Variant("Qwen3_5ForConditionalGeneration", "qwen35", HYBRID),
    "qwen35moe": Variant(
        "Qwen3_5MoeForCausalLM",
        "qwen35",
        {**HYBRID, **EXPERTS, "num_experts": 6, "shared_expert_intermediate_size": 512},
        saving={"save_original_format": False},  # Keeps the experts stacked, as the published checkpoints do.
    ),
}
NAMES = list(VARIANTS)


@functools.cache
def folder(name):
    """The checkpoint, in safetensors."""
    variant = VARIANTS[name]
    path = Path(SCRATCH.name) / name
    torch.manual_seed(NAMES.index(name))
    model = _build(variant)
    for tensor_name, tensor in model.named_parameters():
        tensor.data = random_tensor(tensor_name, tensor.shape, offset_norms=name.startswith("qwen35"))
    model.to(variant.dtype).save_pretrained(path, **variant.saving)
    if "mtp_num_hidden_layers" in variant.config:
        add_mtp_block(path / "model.safetensors")
    make_tokenizer(variant.pre_tokenizer).save_pretrained(path)
    return path


@functools.cache
def converted_by_gallop(gallop, name, tensor_type="F32"):
    output = Path(SCRATCH.name) / f"{name}-{tensor_type}.gguf"
    subprocess.run([gallop, "convert", folder(name), output, "--type", tensor_type], check=True)
    return output


def converted_by_llama_cpp(name):
    """An F32 file. Dense qwen35 has the joined tensors that this converter writes by default."""
    return _convert_all_with_llama_cpp()[name]


def reference_logits(name, ids):
    """What `transformers` computes in float32, with a row for each of `ids`."""
    with torch.inference_mode():
        return _reference_model(name)(torch.tensor([ids])).logits[0].numpy()


def convert_with_llama_cpp(jobs):
    """Takes many (folder, output, pre-tokenizer, *flags), since starting the converter costs more than running it.

    The converter knows tokenizers by a hash of their output, so ours must be named to it.
    """
    script = """
        import json, sys
        import convert_hf_to_gguf, conversion.base
        for folder, output, pre, *flags in json.loads(sys.argv[1]):
            if pre:
                conversion.base.TextModel.get_vocab_base_pre = lambda self, tokenizer: pre
            sys.argv = ["convert", folder, "--outfile", output, "--outtype", "f32", *flags]
            convert_hf_to_gguf.main()
    """
    command = [sys.executable, "-c", textwrap.dedent(script), json.dumps(jobs, default=str)]
    subprocess.run(command, cwd=LLAMA_CPP, check=True)


@functools.cache
def _convert_all_with_llama_cpp():
    outputs = {name: Path(SCRATCH.name) / f"{name}-llama-cpp.gguf" for name in NAMES}
    convert_with_llama_cpp([(folder(name), outputs[name], VARIANTS[name].pre_tokenizer) for name in NAMES])
    return outputs


@functools.cache
def _reference_model(name):
    return getattr(transformers, VARIANTS[name].model_class).from_pretrained(folder(name), dtype=torch.float32)


def _build(variant):
    model_class = getattr(transformers, variant.model_class)
    config = json.loads(json.dumps({**COMMON, **variant.config}))  # A copy: `transformers` edits what it is given.
    if variant.model_class.endswith("ForConditionalGeneration"):
        config = {"text_config": config, "vision_config": VISION}
    return model_class(model_class.config_class(**config))


def random_tensor(name, shape, offset_norms):
    """Values large enough that a mistake in any one tensor shows in the logits."""
    noise = torch.randn(shape)
    if "norm" in name:
        return 0.3 * noise + (0 if offset_norms and "linear_attn" not in name else 1)
    if name.endswith("A_log"):
        return noise - 2  # A slow decay, so that the state matters.
    return 0.5 * noise if len(shape) == 1 else noise / shape[-1] ** 0.5


def add_mtp_block(file):
    """`transformers` ignores the block, so it is modelled on the attention layer, under the publisher's names."""
    tensors = load_file(file)
    width = COMMON["hidden_size"]
    shapes = {"fc.weight": (width, 2 * width)}
    shapes |= {f"{norm}.weight": (width,) for norm in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden")}
    shapes |= {"layers.0." + name.split("layers.3.")[1]: t.shape for name, t in tensors.items() if "layers.3." in name}
    tensors |= {
        f"mtp.{name}": random_tensor(name, shape, offset_norms=True).bfloat16() for name, shape in shapes.items()
    }
    save_file(tensors, file, {"format": "pt"})


@functools.cache
def make_tokenizer(pre_tokenizer):
    is_llama = pre_tokenizer == "llama-bpe"
    split = pre_tokenizers.Split(Regex(PATTERNS[pre_tokenizer]), "isolated")
    tokenizer = Tokenizer(models.BPE(ignore_merges=is_llama))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=VOCABULARY - 12, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(CORPUS, trainer)
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens(["<think>", "</think>", "<|fim_pad|>"])
    special = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}
    if is_llama:
        special["bos_token"] = bos = "<|endoftext|>"
        framing = processors.TemplateProcessing(f"{bos} $A", special_tokens=[(bos, tokenizer.token_to_id(bos))])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), framing])
    else:
        tokenizer.normalizer = normalizers.NFC()
        tokenizer.post_processor = processors.ByteLevel()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, chat_template=TEMPLATE, **special)
