"""Trains the tiny hybrid model and its MTP and DFlash drafters that tests/fixtures holds, on one thread.

    scripts/env python scripts/train_fixtures.py [--gallop PROGRAM] [--checkpoints FOLDER]

The language has 64 letters. Each is a permutation of the letter six places back, and the letter just before it chooses
between two permutations. So a drafter that is one position out is wrong, and no phrase recurs for a lookup to find.
"""

import argparse
import json
import string
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from dflash.model import DFlashDraftModel
from safetensors.torch import load_file, save_file
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers.models.qwen3_5 import modeling_qwen3_5 as qwen35
from transformers.models.qwen3_5.tokenization_qwen3_5 import PRETOKENIZE_REGEX

ROOT = Path(__file__).resolve().parents[1]
FIXTURES = ROOT / "tests/fixtures"

LETTERS = string.ascii_letters + string.digits + "+/"  # They are the first tokens.
LAG = 6
SWITCHING_LETTERS = 16  # These first few choose the second permutation.
LENGTH = 128
BATCH = 8
TARGET_STEPS, MTP_STEPS, DFLASH_STEPS = 400, 130, 400  # The drafters stop while they still err.

WIDTH = 64
VOCABULARY = 272
MASK = VOCABULARY - 1  # A row with no token, as in the published drafters.
BLOCK = 8
ANCHORS = 16  # Blocks trained in each text.
TAPS = [0, 2]
SHARED = {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": 128,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": 256,
    "initializer_range": WIDTH**-0.5,
}
ROPE = {"rope_type": "default", "rope_theta": 100.0}  # A low base tells near positions apart.


class Language:
    def __init__(self) -> None:
        self.permutations = torch.stack([torch.randperm(len(LETTERS)) for _ in range(2)])

    def texts(self, count: int) -> Tensor:
        columns = list(torch.randint(len(LETTERS), (LAG, count)))
        while len(columns) < LENGTH:
            columns.append(self.permutations[(columns[-1] < SWITCHING_LETTERS).long(), columns[-LAG]])
        return torch.stack(columns, dim=1)


def train(name: str, module: Any, steps: int, predict: Callable[[], tuple[Tensor, Tensor]]) -> None:
    """`predict` gives the logits of a fresh batch, and the right tokens."""
    optimiser = torch.optim.AdamW(module.parameters(), betas=(0.9, 0.95), weight_decay=0, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, steps, pct_start=0.1, cycle_momentum=False)
    for step in range(1, steps + 1):
        logits, truth = predict()
        loss = cross_entropy(logits.flatten(0, -2), truth.flatten())
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(module.parameters(), 1)
        optimiser.step()
        schedule.step()
        if step % 100 == 0:
            right = (logits.argmax(-1) == truth).float().mean()
            print(f"{name}, step {step}: loss {loss.item():.3f}, {right:.0%} right", flush=True)
    module.requires_grad_(False).eval()


def train_target(language: Language) -> Any:
    settings: dict[str, Any] = {
        "num_hidden_layers": 4,
        "linear_num_key_heads": 1,
        "linear_num_value_heads": 2,
        "linear_key_head_dim": 32,
        "linear_value_head_dim": 32,
        "mtp_num_hidden_layers": 1,
        "rope_parameters": {**ROPE, "partial_rotary_factor": 0.5, "mrope_section": [3, 3, 2]},
    }
    config = transformers.Qwen3_5TextConfig(**SHARED, **settings)
    target: Any = qwen35.Qwen3_5ForCausalLM(config)  # type: ignore[no-untyped-call]
    for index, layer in enumerate(target.model.layers[:-1]):
        layer.linear_attn.out_proj.weight.data *= 0.02  # Or its noise hides the letters, and nothing is learnt.
        layer.mlp.down_proj.weight.data *= 3**index / 2  # Each layer outweighs those before, so a wrong tap shows.
    target.model.layers[-1].self_attn.o_proj.weight.data *= 10

    def predict() -> tuple[Tensor, Tensor]:
        texts = language.texts(BATCH)
        return target(texts, use_cache=False).logits[:, LAG - 1 : -1], texts[:, LAG:]

    train("target", target, TARGET_STEPS, predict)
    return target


class Corpus:
    """Texts with the frozen target's states, which are computed once because they cost more than a drafter's step."""

    def __init__(self, language: Language, target: Any) -> None:
        self.texts = language.texts(128 * BATCH)
        parts = torch.split(self.texts, BATCH)
        passes = [target.model(part, use_cache=False, output_hidden_states=True) for part in parts]
        self.final = torch.cat([each.last_hidden_state for each in passes])
        self.taps = torch.cat([torch.cat([each.hidden_states[tap + 1] for tap in TAPS], dim=-1) for each in passes])

    def batch(self) -> tuple[Tensor, Tensor, Tensor]:
        chosen = torch.randint(len(self.texts), (BATCH,))
        return self.texts[chosen], self.final[chosen], self.taps[chosen]


def train_mtp(corpus: Corpus, target: Any) -> Any:
    """`transformers` has no MTP block, so this is one of its attention layers, under the publisher's names."""
    mtp: Any = nn.ModuleDict({"fc": nn.Linear(2 * WIDTH, WIDTH, bias=False)})
    mtp.layers = nn.ModuleList([qwen35.Qwen3_5DecoderLayer(target.config, layer_idx=3)])
    for name in ("pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm"):
        mtp[name] = qwen35.Qwen3_5RMSNorm(WIDTH)
    rotation = target.model.rotary_emb(corpus.final, torch.arange(LENGTH - 2).expand(3, 1, -1))

    def predict() -> tuple[Tensor, Tensor]:
        texts, final, _ = corpus.batch()
        tokens = mtp.pre_fc_norm_embedding(target.model.embed_tokens(texts[:, 1:-1]))
        joined = mtp.fc(torch.cat([tokens, mtp.pre_fc_norm_hidden(final[:, :-2])], dim=-1))
        return target.lm_head(mtp.norm(mtp.layers[0](joined, rotation)))[:, LAG:], texts[:, LAG + 2 :]

    train("MTP", mtp, MTP_STEPS, predict)
    return mtp


def train_dflash(corpus: Corpus, target: Any) -> Any:
    settings: dict[str, Any] = {
        "num_hidden_layers": 2,
        "num_target_layers": target.config.num_hidden_layers,
        "rope_parameters": dict(ROPE),
        "dflash_config": {"block_size": BLOCK, "mask_token_id": MASK, "target_layer_ids": TAPS},
    }
    drafter = DFlashDraftModel(transformers.Qwen3Config(**SHARED, **settings))
    context = torch.arange(LENGTH)
    block_of_row = torch.arange(ANCHORS).repeat_interleave(BLOCK)

    def predict() -> tuple[Tensor, Tensor]:
        texts, _, taps = corpus.batch()
        anchors = torch.randint(LAG, LENGTH - BLOCK, (ANCHORS,))
        positions = anchors[:, None] + torch.arange(BLOCK)
        blocks = texts[:, positions]
        sees = torch.cat([context < anchors[block_of_row, None], block_of_row == block_of_row[:, None]], dim=1)
        rows = drafter(
            position_ids=torch.cat([context, positions.flatten()])[None],
            attention_mask=sees[None, None],
            noise_embedding=target.model.embed_tokens(blocks.where(torch.arange(BLOCK) == 0, MASK).flatten(1)),
            target_hidden=taps,
        )
        return target.lm_head(rows.unflatten(1, positions.shape)[:, :, 1:]), blocks[:, :, 1:]

    train("DFlash", drafter, DFLASH_STEPS, predict)
    return drafter


def save_target(target: Any, mtp: Any, folder: Path) -> None:
    target.save_pretrained(folder)
    tensors = load_file(folder / "model.safetensors") | mtp.state_dict(prefix="mtp.")
    save_file({name: tensor.clone() for name, tensor in tensors.items()}, folder / "model.safetensors")

    others = sorted(set(pre_tokenizers.ByteLevel.alphabet()) - set(LETTERS))
    # llama.cpp refuses a vocabulary with no merges.
    ids = {piece: index for index, piece in enumerate([*LETTERS, *others, "--"])}
    tokenizer = Tokenizer(models.BPE(ids, [("-", "-")]))
    split = pre_tokenizers.Split(Regex(PRETOKENIZE_REGEX), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|im_end|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<|im_end|>"}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gallop", default=ROOT / "build/release/gallop", help="the program, for its converter")
    parser.add_argument("--checkpoints", type=Path, help="a folder to keep the safetensors in")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(1)

    language = Language()
    unseen = ["".join(LETTERS[token] for token in text) + "\n" for text in language.texts(16)]
    target = train_target(language)
    corpus = Corpus(language, target)
    with tempfile.TemporaryDirectory() as scratch:
        hybrid, dflash = ((options.checkpoints or Path(scratch)) / name for name in ("hybrid", "hybrid-dflash"))
        save_target(target, train_mtp(corpus, target), hybrid)
        train_dflash(corpus, target).save_pretrained(dflash)
        FIXTURES.mkdir(exist_ok=True)
        (FIXTURES / "hybrid-texts.txt").write_text("".join(unseen))
        for folder, flags in ((hybrid, []), (dflash, ["--target", hybrid])):
            output = FIXTURES / f"{folder.name}.gguf"
            subprocess.run([options.gallop, "convert", folder, output, "--type", "F16", *flags], check=True)


if __name__ == "__main__":
    main()
