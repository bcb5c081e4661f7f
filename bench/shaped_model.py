#!/usr/bin/env python3
"""Writes a Qwen3.5 GGUF with a real model's shapes and tensor types, for timing any server side by side.

The weights are random, but the model is not noise: it walks one long cycle of tokens, and its MTP head guesses each
next token right with about the probability --acceptance. Text never repeats, so history lookups gain nothing. As in
real text, 96% of the tokens have ids below 32768. End the prompt on an id from 257 to 32767.

Each token picks its experts afresh, so a wide pass touches more of them than it would in a trained model.
"""

import argparse
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Value = str | float | int | np.int32 | list[str] | list[int]

VOCAB, FIRST_SPECIAL, COMMON = 248320, 248044, 32768
HEAD_SIZE, KEY_HEADS, STATE_SIZE, ALIGNMENT = 256, 16, 128, 32
rng = np.random.default_rng(7)


@dataclass(frozen=True)
class Shape:
    width: int
    layers: int
    heads: int
    kv_heads: int
    value_heads: int
    hidden: int  # Of the feed-forward block, or of each expert.
    experts: int = 0
    experts_used: int = 0


SHAPES = {
    "tiny": Shape(512, 4, 4, 2, 48, 1024),
    "0.8b": Shape(1024, 24, 8, 2, 16, 3584),
    "4b": Shape(2560, 32, 16, 4, 32, 9216),
    "27b": Shape(5120, 64, 24, 4, 48, 17408),
    "tiny-moe": Shape(512, 4, 4, 2, 48, 256, 16, 4),
    "8b-a1b": Shape(2048, 8, 16, 2, 32, 512, 256, 8),  # A fifth of the next one's layers.
    "35b-a3b": Shape(2048, 40, 16, 2, 32, 512, 256, 8),
}


def f16(value: float) -> Bytes:
    return np.frombuffer(np.float16(value).tobytes(), np.uint8)


def half_at(offset: int, minimum: float = 0) -> Callable[[Bytes, float], None]:
    """The usual scale: an f16. Some types have a second after it, which is `minimum` times the first."""

    def write(blocks: Bytes, scale: float) -> None:
        scale = max(scale, 7e-5)  # Not subnormal.
        blocks[:, offset : offset + 2] = f16(scale)
        if minimum:
            blocks[:, offset + 2 : offset + 4] = f16(scale * minimum)

    return write


def iq1_m_scale(blocks: Bytes, scale: float) -> None:
    nibbles = (int(np.float16(scale).view(np.uint16)) >> np.arange(0, 16, 4) & 15).astype(np.uint8)
    blocks[:, 49::2] = blocks[:, 49::2] & 15 | nibbles << 4


def mxfp4_scale(blocks: Bytes, scale: float) -> None:
    blocks[:, 0] = 127 + round(math.log2(scale))


def e4m3(values: NDArray[Any]) -> Bytes:
    codes = np.arange(127)
    magnitudes = np.where(codes < 8, codes / 512, (1 + codes % 8 / 8) * 2.0 ** (codes // 8 - 7))
    return (np.abs(np.abs(values)[:, None] - magnitudes).argmin(1) + 128 * (values < 0)).astype(np.uint8)


def nvfp4_scale(blocks: Bytes, scale: float) -> None:
    blocks[:, :4] = e4m3(np.array([scale]))


@dataclass(frozen=True)
class BlockType:
    id: int
    weights: int
    size: int
    spread: float  # The root mean square of a random block whose scale is 1.
    write_scale: Callable[[Bytes, float], None] = half_at(0)
    # Where not every byte will do: a start, an end, and the bytes that are allowed between them.
    limits: tuple[tuple[int, int, list[int]], ...] = ()

    def random(self, weights: int, std: float) -> Bytes:
        blocks = random_bytes(weights // self.weights * self.size).reshape(-1, self.size)
        for start, end, allowed in self.limits:
            blocks[:, start:end] = np.resize(np.array(allowed, np.uint8), 256)[blocks[:, start:end]]
        self.write_scale(blocks, std / self.spread)
        return blocks


@dataclass(frozen=True)
class FloatType:
    id: int
    size: int
    encode: Callable[[NDArray[np.float32]], NDArray[Any]]
    weights: int = 1

    def random(self, weights: int, std: float) -> Bytes:
        levels = self.encode(np.linspace(-std * 3**0.5, std * 3**0.5, 256, dtype=np.float32))
        return levels[random_bytes(weights)].view(np.uint8)


def random_bytes(count: int) -> Bytes:
    return np.frombuffer(bytearray(rng.bytes(count)), np.uint8)


FOUR_TRITS = [byte for byte in range(256) if all((byte >> shift) & 3 != 3 for shift in (0, 2, 4, 6))]
BASE_3 = [(256 * value + 242) // 243 for value in range(243)]
ALL_FIFTEEN = ((4, 12, [15]), (12, 16, [255]))  # The scales and minimums of Q4_K and Q5_K.
TYPES: dict[str, BlockType | FloatType] = {
    "f32": FloatType(0, 4, lambda values: values),
    "f16": FloatType(1, 2, lambda values: values.astype(np.float16)),
    "bf16": FloatType(30, 2, lambda values: (values.view(np.uint32) >> 16).astype(np.uint16)),
    "f8_e4m3": FloatType(43, 1, e4m3),
    "q4_0": BlockType(2, 32, 18, 4.6),
    "q4_1": BlockType(3, 32, 20, 4.6, half_at(0, -7.5)),
    "q5_0": BlockType(6, 32, 22, 9.2),
    "q5_1": BlockType(7, 32, 24, 9.2, half_at(0, -15.5)),
    "q8_0": BlockType(8, 32, 34, 74, limits=((2, 34, [0 if byte == 128 else byte for byte in range(256)]),)),
    "q2_k": BlockType(10, 256, 84, 15 * 1.12, half_at(80, 1.5), ((0, 16, [255]),)),
    "q3_k": BlockType(11, 256, 110, 43, half_at(108)),
    "q4_k": BlockType(12, 256, 144, 15 * 4.6, half_at(0, 7.5), ALL_FIFTEEN),
    "q5_k": BlockType(13, 256, 176, 15 * 9.2, half_at(0, 15.5), ALL_FIFTEEN),
    "q6_k": BlockType(14, 256, 210, 8 * 18.5, half_at(208), ((192, 208, [248, 8]),)),
    "iq1_s": BlockType(19, 256, 50, 7.2),
    "iq1_m": BlockType(29, 256, 56, 7.2, iq1_m_scale),
    "iq2_xxs": BlockType(16, 256, 66, 52),
    "iq2_xs": BlockType(17, 256, 74, 55),
    "iq2_s": BlockType(22, 256, 82, 57),
    "iq3_xxs": BlockType(18, 256, 98, 150),
    "iq3_s": BlockType(21, 256, 110, 145),
    "iq4_nl": BlockType(20, 32, 18, 68),
    "iq4_xs": BlockType(23, 256, 136, 68, limits=((2, 4, [0xAA]), (4, 8, [0x11]))),
    "mxfp4": BlockType(39, 32, 17, 2.9, mxfp4_scale),
    "nvfp4": BlockType(40, 64, 36, 2.9, nvfp4_scale),
    "tq1_0": BlockType(34, 256, 54, 0.82, half_at(52), ((0, 48, BASE_3), (48, 52, BASE_3[::3]))),
    "tq2_0": BlockType(35, 256, 66, 0.82, half_at(64), ((0, 64, FOUR_TRITS),)),
    "q1_0": BlockType(41, 128, 18, 1),
    "q2_0": BlockType(42, 64, 18, 0.82, limits=((2, 18, FOUR_TRITS),)),
    "pq2_0": BlockType(142, 128, 34, 0.82, limits=((2, 34, FOUR_TRITS),)),
    "ptq1_0": BlockType(143, 128, 28, 0.82, half_at(26), ((0, 24, BASE_3), (24, 26, BASE_3[::3]))),
}
TERNARY = ("q2_0", "pq2_0", "ptq1_0")


@dataclass(frozen=True)
class Recipe:
    low: str
    mid: str
    high: str
    table: str  # The embedding and the head.


RECIPES = {"q4_k_m": Recipe("q4_k", "q5_k", "q6_k", "q6_k")} | {
    kind: Recipe(kind, kind, kind, kind if kind in TERNARY else "q6_k") for kind in TYPES
}


@dataclass(frozen=True)
class Tensor:
    name: str
    kind: str
    shape: tuple[int, ...]
    make: Callable[[], NDArray[Any]]  # Called as the file is written, so that one tensor at a time is in memory.


def matrix(stem: str, kind: str, *shape: int) -> Tensor:
    return Tensor(f"{stem}.weight", kind, shape, lambda: TYPES[kind].random(math.prod(shape), shape[0] ** -0.5))


def floats(name: str, shape: tuple[int, ...], mean: float, std: float = 0) -> Tensor:
    return Tensor(name, "f32", shape, lambda: rng.normal(mean, std, math.prod(shape)).astype(np.float32))


def ends(width: int, kind: str) -> list[Tensor]:
    """The embedding outweighs all that the layers add, and the head maps each token's row to the next token."""
    embedding = TYPES[kind].random(width * VOCAB, 20.0).reshape(VOCAB, -1)
    rare = rng.permutation(np.arange(COMMON, FIRST_SPECIAL))[:1350]
    cycle = rng.permutation(np.concatenate([np.arange(257, COMMON), rare]))
    head = TYPES[kind].random(width * VOCAB, 1.0).reshape(VOCAB, -1)
    head[np.roll(cycle, -1)] = embedding[cycle]
    return [
        Tensor("token_embd.weight", kind, (width, VOCAB), lambda: embedding),
        Tensor("output.weight", kind, (width, VOCAB), lambda: head),
        floats("output_norm.weight", (width,), 0.002),
    ]


def attention(block: str, shape: Shape, low: str, rich: str) -> list[Tensor]:
    return [
        matrix(block + "attn_q", low, shape.width, 2 * shape.heads * HEAD_SIZE),
        matrix(block + "attn_k", low, shape.width, shape.kv_heads * HEAD_SIZE),
        matrix(block + "attn_v", rich, shape.width, shape.kv_heads * HEAD_SIZE),
        matrix(block + "attn_output", low, shape.heads * HEAD_SIZE, shape.width),
        floats(block + "attn_q_norm.weight", (HEAD_SIZE,), 1),
        floats(block + "attn_k_norm.weight", (HEAD_SIZE,), 1),
    ]


def delta_net(block: str, shape: Shape, recipe: Recipe, rich: str) -> list[Tensor]:
    width, heads = shape.width, shape.value_heads
    channels = (2 * KEY_HEADS + heads) * STATE_SIZE
    return [
        matrix(block + "attn_qkv", rich, width, channels),
        matrix(block + "attn_gate", recipe.low, width, heads * STATE_SIZE),
        matrix(block + "ssm_out", recipe.mid, heads * STATE_SIZE, width),
        floats(block + "ssm_alpha.weight", (width, heads), 0, width**-0.5),
        floats(block + "ssm_beta.weight", (width, heads), 0, width**-0.5),
        floats(block + "ssm_a", (heads,), -0.1),
        floats(block + "ssm_dt.bias", (heads,), 0),
        floats(block + "ssm_conv1d.weight", (4, channels), 0, 0.5),
        floats(block + "ssm_norm.weight", (STATE_SIZE,), 1),
    ]


def feed_forward(block: str, shape: Shape, low: str, rich: str) -> list[Tensor]:
    def swiglu(suffix: str, *stack: int) -> list[Tensor]:
        return [
            matrix(f"{block}ffn_gate{suffix}", low, shape.width, shape.hidden, *stack),
            matrix(f"{block}ffn_up{suffix}", low, shape.width, shape.hidden, *stack),
            matrix(f"{block}ffn_down{suffix}", rich, shape.hidden, shape.width, *stack),
        ]

    if not shape.experts:
        return swiglu("")
    return [
        floats(block + "ffn_gate_inp.weight", (shape.width, shape.experts), 0, shape.width**-0.5),
        *swiglu("_exps", shape.experts),
        floats(block + "ffn_gate_inp_shexp.weight", (shape.width,), 0, shape.width**-0.5),
        *swiglu("_shexp"),
    ]


def layer(index: int, shape: Shape, recipe: Recipe) -> list[Tensor]:
    block, rich = f"blk.{index}.", recipe.high if index % 2 else recipe.low
    attends = index % 4 == 3 or index == shape.layers
    return [
        floats(block + "attn_norm.weight", (shape.width,), 1),
        floats(block + "post_attention_norm.weight", (shape.width,), 1),
        *(attention(block, shape, recipe.low, rich) if attends else delta_net(block, shape, recipe, rich)),
        *feed_forward(block, shape, recipe.low, rich),
    ]


def visible_width(acceptance: float, ternary: bool) -> int:
    """How many of an embedding's values the MTP head must see to name the token with about this probability."""
    exact = rng.integers(-1, 2, (COMMON, 64)) if ternary else rng.uniform(-1, 1, (COMMON, 64))
    values = (exact + rng.normal(0, 1e-3, exact.shape)).astype(np.float32)  # The noise breaks ties.

    def hit_rate(count: int) -> float:
        return float(np.mean((values[:1000, :count] @ values[:, :count].T).argmax(1) == np.arange(1000)))

    return min(range(10, 48), key=lambda count: abs(hit_rate(count) - acceptance))


def embedding_selector(width: int, count: int) -> Bytes:
    """A Q8_0 [2 * width, width] matrix that passes on its first `count` inputs, enlarged."""
    blocks = np.zeros((width, 2 * width // 32, 34), np.uint8)
    blocks[:, :, 0:2] = f16(10)
    rows = np.arange(count)
    blocks[rows, rows // 32, 2 + rows % 32] = 100
    return blocks


def mtp_block(shape: Shape, recipe: Recipe, acceptance: float) -> list[Tensor]:
    block, width = f"blk.{shape.layers}.nextn.", shape.width
    selector = embedding_selector(width, visible_width(acceptance, recipe.table in TERNARY))
    return [
        *layer(shape.layers, shape, recipe),
        Tensor(block + "eh_proj.weight", "q8_0", (2 * width, width), lambda: selector),
        floats(block + "enorm.weight", (width,), 1),
        floats(block + "hnorm.weight", (width,), 1),
        floats(block + "shared_head_norm.weight", (width,), 0.25 * width**-0.5),
    ]


def model_keys(shape: Shape, mtp: bool) -> dict[str, Value]:
    dense: dict[str, Value] = {"feed_forward_length": shape.hidden}
    sparse: dict[str, Value] = {
        "expert_count": shape.experts,
        "expert_used_count": shape.experts_used,
        "expert_feed_forward_length": shape.hidden,
        "expert_shared_feed_forward_length": shape.hidden,
    }
    return {
        "block_count": shape.layers + mtp,
        "context_length": 262144,
        "embedding_length": shape.width,
        **(sparse if shape.experts else dense),
        "attention.head_count": shape.heads,
        "attention.head_count_kv": shape.kv_heads,
        "attention.key_length": HEAD_SIZE,
        "attention.value_length": HEAD_SIZE,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.freq_base": 1e7,
        "rope.dimension_count": 64,
        "rope.dimension_sections": [11, 11, 10, 0],
        "ssm.conv_kernel": 4,
        "ssm.state_size": STATE_SIZE,
        "ssm.group_count": KEY_HEADS,
        "ssm.time_step_rank": shape.value_heads,
        "ssm.inner_size": shape.value_heads * STATE_SIZE,
        "full_attention_interval": 4,
        **({"nextn_predict_layers": 1} if mtp else {}),
    }


def tokenizer_keys() -> dict[str, Value]:
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = [chr(byte) for byte in visible] + [chr(256 + i) for i in range(256 - len(visible))] + ["\u0120w"]
    tokens += [f"\u0120w{i}" for i in range(len(tokens), FIRST_SPECIAL)]
    kinds = [1] * len(tokens) + [3, 3, 3]
    tokens += ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    kinds += [5] * (VOCAB - len(tokens))
    tokens += [f"[PAD{i}]" for i in range(len(tokens), VOCAB)]
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "qwen35",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": kinds,
        "tokenizer.ggml.merges": ["\u0120 w"],
        "tokenizer.ggml.bos_token_id": FIRST_SPECIAL,
        "tokenizer.ggml.eos_token_id": FIRST_SPECIAL + 2,
        "tokenizer.chat_template": "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
        "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}",
    }


def encode(value: Value) -> tuple[int, bytes]:
    """Returns the GGUF type id and bytes of a metadata value."""
    if isinstance(value, str):
        raw = value.encode()
        return 8, struct.pack("<Q", len(raw)) + raw
    if isinstance(value, list):
        parts = [encode(np.int32(item) if isinstance(item, int) else item) for item in value]
        return 9, struct.pack("<IQ", parts[0][0], len(parts)) + b"".join(raw for _, raw in parts)
    if isinstance(value, np.int32):
        return 5, value.tobytes()
    return (6, struct.pack("<f", value)) if isinstance(value, float) else (4, struct.pack("<I", value))


def write(path: Path, metadata: dict[str, Value], tensors: list[Tensor]) -> None:
    """The `gguf` package lacks the ternary types."""
    with path.open("wb") as out:
        out.write(b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata)))
        for key, value in metadata.items():
            value_type, raw = encode(value)
            out.write(encode(key)[1] + struct.pack("<I", value_type) + raw)
        offset = 0
        for tensor in tensors:
            kind, axes = TYPES[tensor.kind], len(tensor.shape)
            out.write(encode(tensor.name)[1] + struct.pack(f"<I{axes}QIQ", axes, *tensor.shape, kind.id, offset))
            offset += math.prod(tensor.shape) // kind.weights * kind.size
            offset += -offset % ALIGNMENT
        for tensor in tensors:
            out.write(bytes(-out.tell() % ALIGNMENT))
            tensor.make().tofile(out)
        out.write(bytes(-out.tell() % ALIGNMENT))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument(
        "recipe",
        choices=RECIPES,
        metavar="recipe",
        help=f"q4_k_m, or one type for all the layers' matrices: {', '.join(TYPES)}. "
        f"The embedding and the head are q6_k, except with {', '.join(TERNARY)}",
    )
    parser.add_argument("output", type=Path)
    parser.add_argument("--acceptance", type=float, default=0.8, help="how often the MTP head is right")
    parser.add_argument("--no-mtp", action="store_true", help="leave the MTP head out")
    args = parser.parse_args()
    shape, recipe = SHAPES[args.shape], RECIPES[args.recipe]

    tensors = ends(shape.width, recipe.table)
    for index in range(shape.layers):
        tensors += layer(index, shape, recipe)
    if not args.no_mtp:
        tensors += mtp_block(shape, recipe, args.acceptance)
    architecture = "qwen35moe" if shape.experts else "qwen35"
    metadata: dict[str, Value] = {
        "general.architecture": architecture,
        "general.name": f"shaped-{args.shape}",
        "general.quantization_version": 2,
        **{f"{architecture}.{key}": value for key, value in model_keys(shape, not args.no_mtp).items()},
        **tokenizer_keys(),
    }
    write(args.output, metadata, tensors)


if __name__ == "__main__":
    main()
