"""Writes a projector with the shapes of one of Qwen3.5's and random weights, for timing.

Usage: shaped_tower.py 0.8B|4B|27B OUTPUT
"""

import sys

import gguf
import numpy as np

# The tower's width, hidden size, blocks and heads, and the width of its model.
SHAPES = {"0.8B": (768, 3072, 12, 12, 1024), "4B": (1024, 4096, 24, 16, 2560), "27B": (1152, 4304, 27, 16, 5120)}
PATCH, PLACES = 16, 48


def main(size: str, output: str) -> None:
    width, hidden, blocks, heads, model_width = SHAPES[size]
    writer = gguf.GGUFWriter(output, "clip")
    writer.add_string("clip.projector_type", "qwen3vl_merger")
    counts = {"embedding_length": width, "feed_forward_length": hidden, "block_count": blocks}
    counts |= {"attention.head_count": heads, "projection_dim": model_width}
    for key, count in (counts | {"patch_size": PATCH, "image_size": PATCH * PLACES}).items():
        writer.add_uint32(f"clip.vision.{key}", count)
    writer.add_float32("clip.vision.attention.layer_norm_epsilon", 1e-6)
    for key in ("image_mean", "image_std"):
        writer.add_array(f"clip.vision.{key}", [0.5] * 3)

    layers: dict[str, tuple[int, ...]] = {"v.patch_embd": (width, 3, PATCH, PATCH), "v.post_ln": (width,)}
    layers |= {"mm.0": (4 * width, 4 * width), "mm.2": (model_width, 4 * width)}
    block = {"ln1": (width,), "ln2": (width,), "attn_qkv": (3 * width, width), "attn_out": (width, width)}
    block |= {"ffn_up": (hidden, width), "ffn_down": (width, hidden)}
    layers |= {f"v.blk.{index}.{name}": shape for index in range(blocks) for name, shape in block.items()}
    shapes = {"v.patch_embd.weight.1": layers["v.patch_embd"], "v.position_embd.weight": (PLACES**2, width)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}

    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        noise = random.standard_normal(shape, np.float32)
        writer.add_tensor(name, noise if len(shape) == 1 else (noise / noise[0].size ** 0.5).astype(np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
