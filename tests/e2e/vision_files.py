"""A small random Qwen3.5 that reads images: the checkpoint, its GGUF files, and what `transformers` makes of it."""

import base64
import copy
import functools
import io
import json
from pathlib import Path

import checkpoints
import numpy as np
import torch
import transformers
from conftest import DEVICES
from PIL import Image
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

FOLDER = Path(checkpoints.SCRATCH.name) / "qwen35-vision"
DEVICE = DEVICES[-1] if DEVICES else "CPU"  # One of ggml's.
TAGS = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>"]
TOKEN_PIXELS = 32 * 32
# Heads of 72 and a hidden size that 32 does not divide, as in the largest real tower.
TOWER = {"depth": 2, "hidden_size": 144, "num_heads": 2, "intermediate_size": 208, "num_position_embeddings": 49}
PROCESSOR = {"patch_size": 16, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
TEMPLATE = Path(__file__).parents[1] / "fixtures/templates/qwen3.8.jinja"


@functools.cache
def tokenizer():
    made = copy.deepcopy(checkpoints.make_tokenizer("qwen35"))
    made.add_tokens(TAGS, special_tokens=True)
    made.chat_template = TEMPLATE.read_text()
    return made


@functools.cache
def reference():
    torch.manual_seed(0)
    text = json.loads(json.dumps(checkpoints.COMMON | checkpoints.HYBRID))
    text["rope_parameters"]["rope_theta"] = 100.0  # So that a wrong position shows in every pair.
    ids = tokenizer().convert_tokens_to_ids(TAGS)
    config = transformers.Qwen3_5Config(
        text_config=text,
        vision_config=checkpoints.VISION | TOWER,
        **dict(zip(["vision_start_token_id", "image_token_id", "vision_end_token_id"], ids, strict=True)),
    )
    model = transformers.Qwen3_5ForConditionalGeneration(config).eval()
    for name, tensor in model.named_parameters():
        values = checkpoints.random_tensor(
            name, tensor.flatten(1).shape if "patch_embed.proj.w" in name else tensor.shape, "visual" not in name
        )
        tensor.data = values.reshape(tensor.shape).bfloat16().float()
    return model


@functools.cache
def files():
    """The model, with its MTP block, and the projector, both from llama.cpp's converter."""
    reference().save_pretrained(FOLDER)
    checkpoints.add_mtp_block(FOLDER / "model.safetensors")
    tokenizer().save_pretrained(FOLDER)
    (FOLDER / "preprocessor_config.json").write_text(json.dumps(PROCESSOR))
    model, projector = FOLDER / "model.gguf", FOLDER / "mmproj.gguf"
    checkpoints.convert_with_llama_cpp([(FOLDER, model, "qwen35"), (FOLDER, projector, "", "--mmproj")])
    return model, projector


def picture(width, height, seed=0):
    """Smooth, so that resamplers agree on it, but different everywhere."""
    noise = np.random.default_rng(seed).integers(256, size=(height // 6 + 2, width // 6 + 2, 3), dtype=np.uint8)
    return Image.fromarray(noise).resize((width, height), Image.Resampling.BILINEAR)


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def data_url(file):
    return "data:image/png;base64," + base64.b64encode(file).decode()


def preprocess(images, least=8, most=4096):
    size = {"shortest_edge": least * TOKEN_PIXELS, "longest_edge": most * TOKEN_PIXELS}
    return Qwen2VLImageProcessorPil(size=size, **PROCESSOR)(images, return_tensors="pt")


@torch.inference_mode()
def reference_embeddings(image):
    inputs = preprocess([image])
    return reference().model.visual(inputs.pixel_values, inputs.image_grid_thw).pooler_output.numpy()


@torch.inference_mode()
def reference_chances(messages, images, reply):
    """The prompt's length, and the log-probabilities at each token of `reply`."""
    inputs = preprocess(images)
    first, *rest = tokenizer().apply_chat_template(messages, tokenize=False, add_generation_prompt=True).split(TAGS[1])
    pads = [TAGS[1] * (int(grid.prod()) // 4) for grid in inputs.image_grid_thw]
    prompt = tokenizer().encode(first + "".join(map(str.__add__, pads, rest)))
    ids = torch.tensor([prompt + reply[:-1]])
    kinds = (ids == reference().config.image_token_id).int()
    logits = reference()(ids, mm_token_type_ids=kinds, **inputs).logits[0, len(prompt) - 1 :]
    return len(prompt), logits.log_softmax(1).numpy()
