"""Tiny random targets and drafters as GGUF files, and the rounds of drafting that they are taken through.

A tensor's values follow from its name, by a generator that NumPy has frozen, so recorded results stay true.
"""

import functools
import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import checkpoints
import numpy as np
from test_logits import rewrite, typed

WIDTH, VOCABULARY = checkpoints.COMMON["hidden_size"], checkpoints.VOCABULARY
HEADS, KV_HEADS, HEAD_SIZE, HIDDEN = 4, 2, 32, 192
LAYERS, BLOCK, MASK, TAPS, WINDOW, THETA = 2, 6, 509, [0, 2, 3], 4, 1e4
RANK, KERNEL, GROUP, CANDIDATES = 32, 2, 16, 12
SHORT_VOCABULARY = np.random.RandomState(0).permutation(VOCABULARY)[:320].astype(np.int64)


def seeded(name, shape):
    noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    if "norm" in name or name.endswith("base"):
        noise = 1 + 0.3 * noise
    elif name.endswith("ssm_a"):
        noise = -np.exp(noise - 2)
    elif len(shape) > 1 and not re.search("token_embd|markov_w1|cessor", name):
        noise /= shape[-1] ** 0.5
    return noise.astype(np.float32)


@dataclass(frozen=True)
class Drafter:
    """Keys, without the architecture's name, and shapes, in llama.cpp's dialect."""

    architecture: str
    keys: dict = field(default_factory=dict)
    shapes: dict = field(default_factory=dict)

    def plus(self, keys=(), shapes=()):
        return Drafter(self.architecture, self.keys | dict(keys), self.shapes | dict(shapes))

    @property
    def tensors(self):
        return {name: SHORT_VOCABULARY if name == "d2t" else seeded(name, shape) for name, shape in self.shapes.items()}


def _layers(count, attention_inputs, more):
    shapes = {
        "attn_norm": (WIDTH,),
        "attn_q": (HEADS * HEAD_SIZE, attention_inputs),
        "attn_k": (KV_HEADS * HEAD_SIZE, attention_inputs),
        "attn_v": (KV_HEADS * HEAD_SIZE, attention_inputs),
        "attn_output": (WIDTH, HEADS * HEAD_SIZE),
        "ffn_norm": (WIDTH,),
        "ffn_gate": (HIDDEN, WIDTH),
        "ffn_up": (HIDDEN, WIDTH),
        "ffn_down": (WIDTH, HIDDEN),
    }
    layers = {f"blk.{i}.{stem}.weight": shape for i in range(count) for stem, shape in (shapes | more).items()}
    return layers | {"fc.weight": (WIDTH, len(TAPS) * WIDTH), "output_norm.weight": (WIDTH,)}


_COMMON_KEYS = {
    "context_length": 4096,
    "embedding_length": WIDTH,
    "feed_forward_length": HIDDEN,
    "attention.head_count": HEADS,
    "attention.head_count_kv": KV_HEADS,
    "attention.key_length": HEAD_SIZE,
    "attention.value_length": HEAD_SIZE,
    "attention.layer_norm_rms_epsilon": 1e-6,
    "rope.freq_base": THETA,
}
SLIDING = {"attention.sliding_window": WINDOW, "attention.sliding_window_pattern": [True, False]}
SCALES = {"embedding_scale": 0.5, "attention.scale": 0.3, "attention.value_scale": 1.5}
OWN_TABLES = {"token_embd.weight": (VOCABULARY, WIDTH), "output.weight": (VOCABULARY, WIDTH)}
SHORT_HEAD = {"d2t": SHORT_VOCABULARY.shape, "output.weight": (len(SHORT_VOCABULARY), WIDTH)}
NOISE_LEVELS = {
    "log_snr_fc1.weight": (WIDTH, 128),
    "log_snr_fc1.bias": (WIDTH,),
    "log_snr_fc2.weight": (WIDTH, WIDTH),
    "log_snr_fc2.bias": (WIDTH,),
}

DFLASH = Drafter(
    "dflash",
    _COMMON_KEYS | {"block_count": LAYERS, "block_size": BLOCK, "target_layers": [tap + 1 for tap in TAPS]},
    _layers(LAYERS, WIDTH, {"attn_q_norm": (HEAD_SIZE,), "attn_k_norm": (HEAD_SIZE,)})
    | {"enc.output_norm.weight": (WIDTH,)},
)
DFLASH2 = DFLASH.plus(
    {"conv_kernel_size": KERNEL, "conv_group_size": GROUP, "selector_rank": RANK, "selector_top_k": CANDIDATES},
    {
        f"blk.{i}.{sublayer}_conv_{part}": shape
        for i in range(LAYERS)
        for sublayer in ("attn", "ffn")
        for part, shape in (("base", (2, KERNEL, WIDTH)), ("proj.weight", (2 * KERNEL * WIDTH // GROUP, WIDTH)))
    }
    | {f"selector_{table}.weight": (VOCABULARY, RANK) for table in ("predecessor", "successor")}
    | {"selector_hidden.weight": (RANK, WIDTH)},
)
DSPARK = DFLASH.plus(
    shapes={f"markov_w{i}.weight": (VOCABULARY, RANK) for i in (1, 2)}
    | {"conf_proj.weight": (1, WIDTH + RANK), "conf_proj.bias": (1,)}
)
EAGLE3 = Drafter(
    "eagle3",
    _COMMON_KEYS | {"block_count": 1, "target_layers": [1, 2, 4], "target_hidden_size": WIDTH},
    _layers(1, 2 * WIDTH, {"attn_norm_2": (WIDTH,)}),
)

# How each dialect respells llama.cpp's keys and tensors.
_FORKS_KEYS = {"^block_size": "dflash.block_size", "^target_layers": "dflash.target_layer_ids", "^mask": "dflash.mask"}
DIALECTS = {
    "dflash-draft": _FORKS_KEYS
    | {r"^fc\.": "dflash_fc.", "^enc.output_norm": "dflash_hidden_norm", "ffn_norm": "post_attention_norm"},
    "qwen35-dflash-draft": _FORKS_KEYS
    | {r"^fc\.": "dflash.fc.", "^enc.output_norm": "dflash.hidden_norm", "_conv_": "_conv."}
    | {"^selector_hidden": "dflash.selector.hproj", r"^selector_(pred|succ).*": r"dflash.selector.\1_cb"}
    | {"^(conv|selector)_": r"dflash.dflash2.\1_"},
    "dspark": {r"^(block_size|target_layers|mask|fc\.|log_snr)": r"dspark.\1", "^enc.output_norm": "dspark.hidden_norm"}
    | {"markov_w1": "dspark.markov_head_a", "markov_w2": "dspark.markov_head_b", "conf_proj": "dspark.confidence_head"},
}


def write_drafter(drafter, target, output, dialect=None):
    """In llama.cpp's and BeeLlama's dialects, the file gets the tokenizer of `target`."""
    architecture = dialect or drafter.architecture

    def respell(name):
        return functools.reduce(lambda text, rule: re.sub(*rule, text), DIALECTS.get(dialect, {}).items(), name)

    def edit(keys, tensors):
        for key in list(keys):
            if not key.startswith("tokenizer.") or dialect not in (None, "dflash-draft"):
                del keys[key]
        own = {key: value for key, value in drafter.keys.items() if value is not None}
        if dialect:
            own = {"mask_token_id": MASK} | own
            if "target_layers" in own:
                own["target_layers"] = [layer - 1 for layer in own["target_layers"]]
        else:
            keys["tokenizer.ggml.mask_token_id"] = typed(MASK)
        keys["general.architecture"] = typed(architecture)
        keys |= {f"{architecture}.{respell(key)}": typed(value) for key, value in own.items()}
        tensors.clear()
        tensors |= {respell(name): values for name, values in drafter.tensors.items()}

    return rewrite(target, output, edit)


def as_seeded(_keys, tensors):
    tensors |= {name: seeded(f"target.{name}", values.shape) for name, values in tensors.items()}


def _mtp_block(keys):
    return f"blk.{keys[keys['general.architecture'][0] + '.block_count'][0] - 1}."


def as_separate_mtp(keys, tensors):
    for name in [name for name in tensors if name.startswith("blk.") and not name.startswith(_mtp_block(keys))]:
        del tensors[name]


def as_without_mtp(keys, tensors):
    for name in [name for name in tensors if name.startswith(_mtp_block(keys))]:
        del tensors[name]


@functools.cache
def target_file(gallop, name, *edits):
    """One of the checkpoints, after each of `edits`."""
    if not edits:
        return checkpoints.converted_by_gallop(gallop, name)
    output = Path(checkpoints.SCRATCH.name) / "-".join([name, *(edit.__name__ for edit in edits)])
    return rewrite(target_file(gallop, name, *edits[:-1]), output.with_suffix(".gguf"), edits[-1])


def rehearse(reference, prompt_lengths=(90, 5)):
    """Three rounds for each prompt: after the prompt, after two accepted drafts, and after none.

    `reference(context)` gives {"chain": its drafts, "rows": a list of (token, logit) for each draft}. The result is
    engine_probe's script, in which each round also holds what the reference gave.
    """
    script = []
    for length in prompt_lengths:
        random = np.random.RandomState(length)
        context, known, rounds = [], random.randint(500, size=length).tolist(), []
        for accepted in (2, 0, 0):
            context = context + known
            rounds.append({"known": known, "accepted": accepted, **reference(context)})
            context = context + rounds[-1]["chain"][:accepted]
            known = [int(random.randint(500))]
        script.append(rounds)
    return script


def best_of(logits, count=6):
    return [(int(token), round(float(logits[token]), 3)) for token in np.argsort(-logits)[:count]]


# What llama.cpp's results are recorded for: a seeded target, and a drafter or else the target's own MTP block.
RECORDED = {
    "mtp": ("qwen35", None),
    "mtp-moe": ("qwen35moe", None),
    "dflash": ("qwen35", DFLASH),
    "dflash-options": (
        "qwen35",
        DFLASH.plus(SLIDING | SCALES | {"attention.causal": True}, SHORT_HEAD),
    ),
    # llama.cpp's windows reach forwards without limit, so this one is longer than a block, as real ones are.
    "dflash2": ("qwen35", DFLASH2.plus(SLIDING | {"attention.sliding_window": BLOCK + 2})),
    "dspark": ("qwen35", DSPARK),
    "dspark-options": (
        "qwen35",
        DSPARK.plus({"sample_from_anchor": False}, SHORT_HEAD | {"markov_w2.weight": (len(SHORT_VOCABULARY), RANK)}),
    ),
    "eagle3": ("qwen35", EAGLE3),
    "eagle3-options": (
        "qwen35",
        EAGLE3.plus(
            {"norm_before_fc": True, "norm_before_residual": True, "target_layers": [0, 3, 5]},
            OWN_TABLES | SHORT_HEAD | {"enc.output_norm.weight": (len(TAPS) * WIDTH,)},
        ),
    ),
}
RECORDINGS = Path(__file__).parent / "recorded_drafts"
