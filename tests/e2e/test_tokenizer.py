"""The tokenizer against the `tokenizers` and `sentencepiece` libraries, and on damaged vocabularies."""

import json
import random
import subprocess
import unicodedata
from pathlib import Path

import gguf
import pytest
import sentencepiece
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

VOCABULARIES = Path(__file__).resolve().parents[2] / ".cache/llama.cpp/models"
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)

# As the publishers' tokenizer.json files have them.
CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
PATTERNS = {
    "llama-bpe": rf"{CONTRACTIONS}|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{{1,3}}"
    rf"| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{SPACES}",
    "qwen2": rf"{CONTRACTIONS}|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{SPACES}",
    "qwen35": rf"{CONTRACTIONS}|[^\r\n\p{{L}}\p{{N}}]?[\p{{L}}\p{{M}}]+|\p{{N}}"
    rf"| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{SPACES}",
}

FRAGMENTS = [
    *["the", " quick", "Hello", " World", "camelCase", "snake_case", "'s", "'T", "'LL", "'re", "'ſ", "’d", "don't"],
    *[" ", "  ", "    ", "\t", "\n", "\n\n", "\r\n", "\r", "\x0b", "\x0c", "\x1c", "\x85", "\xa0", "\u180e", "\u2028"],
    *["\u200b", "\u3000", "\ufeff", "\x00", "\x04", "\x7f", "1", "23", "4567890", "3.14", "²", "½", "Ⅷ", "٣٤", "１２"],
    *[
        "...",
        "!?",
        "://",
        "();",
        "{}",
        "</s>",
        "e\u0301",
        "é",
        "\u0301\u0323",
        "\u212b",
        "한국어",
        "\u1112\u1161\u11ab",
    ],
    *["नमस्ते", "สวัสดี", "مرحبا", "שָׁלוֹם", "Привет", "你好，世界", "こんにちは", "👩‍👩‍👧", "🇫🇷", "❤️", "\ufffd"],
    *["<|im_start|>", "<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|im_", "<think>", "</think>", "<tool_call>"],
]
# Characters old enough for every library's Unicode tables to agree on.
CHARACTERS = [chr(code) for code in range(0x20000) if unicodedata.ucd_3_2_0.category(chr(code)) not in ("Cn", "Cs")]


def varied_texts(count, fragments=FRAGMENTS):
    rng = random.Random(1)

    def fragment():
        if rng.random() < 0.8:
            return rng.choice(fragments) * rng.choice([1, 1, 1, 1, 2, 9])
        start = rng.randrange(rng.choice([0x100, 0x3000, len(CHARACTERS)]))
        return "".join(rng.choices(CHARACTERS[start : start + 64], k=rng.randint(1, 6)))

    return ["".join(fragment() for _ in range(rng.randrange(30))) for _ in range(count)]


def write_vocabulary(path, **fields):
    """Each field is a key under `tokenizer.ggml.`, where `__` stands for a dot. None leaves it out."""
    writer = gguf.GGUFWriter(path, "llama")
    for name, value in fields.items():
        if value is not None:
            writer.add_key_value("tokenizer.ggml." + name.replace("__", "."), value, gguf.GGUFValueType.get_type(value))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def read_vocabulary(name):
    fields = gguf.GGUFReader(VOCABULARIES / f"ggml-vocab-{name}.gguf").fields
    return {key: fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "token_type", "merges")}


def reference_bpe(pre, tokens, token_type, merges):
    ids = {token: index for index, token in enumerate(tokens)}
    pairs = [tuple(merge.split(" ")) for merge in merges]
    reference = Tokenizer(models.BPE(ids, pairs, ignore_merges=pre == "llama-bpe"))
    splits = [pre_tokenizers.Split(Regex(PATTERNS[pre]), "isolated")] if pre in PATTERNS else []
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not splits)
    reference.pre_tokenizer = pre_tokenizers.Sequence([*splits, to_bytes])
    reference.decoder = decoders.ByteLevel()
    added = [token for token, kind in zip(tokens, token_type, strict=True) if kind in (CONTROL, USER_DEFINED)]
    reference.add_tokens([AddedToken(token, normalized=False) for token in added])
    return reference


@pytest.fixture(scope="module")
def probe(build_dir):
    def run(*files, texts=()):
        lines = "".join(json.dumps(text) + "\n" for text in texts)
        return subprocess.run(
            [build_dir / "tests/tokenizer_probe", *files], input=lines, capture_output=True, text=True
        )

    return run


@pytest.fixture(scope="module")
def encode(probe):
    def run(file, texts):
        done = probe(file, texts=texts)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def assert_agrees(encode, file, reference):
    texts = varied_texts(2000)
    for text, ours in zip(texts, encode(file, texts), strict=True):
        ids = reference.encode(text, add_special_tokens=False).ids
        assert ours == {"ids": ids, "text": reference.decode(ids, skip_special_tokens=False)}, ascii(text)


def test_smollm_agrees_with_its_published_tokenizer(encode, converted, checkpoint):
    assert_agrees(encode, converted("Q8_0"), Tokenizer.from_file(str(checkpoint / "tokenizer.json")))


@pytest.mark.parametrize(("pre", "nfc"), [("gpt-2", False), ("llama-bpe", False), ("qwen2", False), ("qwen35", True)])
def test_byte_level_bpe_agrees_with_tokenizers(encode, tmp_path, pre, nfc):
    vocabulary = read_vocabulary(pre)
    reference = reference_bpe(pre, **vocabulary)
    if nfc:
        reference.normalizer = normalizers.NFC()
    file = write_vocabulary(tmp_path / "v.gguf", model="gpt2", pre=pre, normalizer__nfc=nfc, **vocabulary)
    assert_agrees(encode, file, reference)


def test_sentencepiece_agrees_with_its_library(encode, tmp_path):
    texts = varied_texts(2000, [fragment for fragment in FRAGMENTS if "<" not in fragment])
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts[:500]),
        model_prefix=tmp_path / "trained",
        model_type="bpe",
        vocab_size=4000,
        character_coverage=0.98,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        minloglevel=2,
    )
    reference = sentencepiece.SentencePieceProcessor(model_file=str(tmp_path / "trained.model"))
    ids = range(reference.get_piece_size())
    file = write_vocabulary(
        tmp_path / "v.gguf",
        model="llama",
        tokens=[reference.id_to_piece(i) for i in ids],
        scores=[reference.get_score(i) for i in ids],
        token_type=[UNKNOWN, CONTROL, CONTROL, *[BYTE if reference.is_byte(i) else NORMAL for i in ids[3:]]],
    )
    for text, ours in zip(texts, encode(file, texts), strict=True):
        assert ours["ids"] == reference.encode(text), ascii(text)


TINY_BPE = {"model": "gpt2", "pre": "gpt-2", "tokens": ["a", "b", "ab"], "merges": ["a b"]}
TINY_SPM = {"model": "llama", "tokens": ["<unk>", "▁", "a"], "token_type": [UNKNOWN, NORMAL, NORMAL]}


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({**TINY_BPE, "model": None}, "tokenizer.ggml.model"),
        ({**TINY_BPE, "pre": None}, "tokenizer.ggml.pre"),
        ({**TINY_BPE, "pre": "tekken"}, "'tekken' is not supported"),
        ({**TINY_BPE, "tokens": [1, 2]}, "tokenizer.ggml.tokens"),
        ({**TINY_BPE, "tokens": ["a" * 5000]}, "token 0 has 5000 bytes"),
        ({**TINY_BPE, "token_type": [NORMAL]}, "3 tokens but 1 token types"),
        ({**TINY_BPE, "token_type": [NORMAL, 9, NORMAL]}, "token 1 has the unknown type 9"),
        ({**TINY_BPE, "merges": None}, "tokenizer.ggml.merges"),
        ({**TINY_BPE, "merges": ["ab"]}, "the merge 'ab' is not two tokens"),
        ({**TINY_BPE, "merges": ["b a"]}, "the merge 'b a' needs a token"),
        ({**TINY_BPE, "eos_token_id": 3}, "eos_token_id is 3"),
        ({**TINY_BPE, "bos_token_id": -1}, "bos_token_id is -1"),
        ({**TINY_SPM, "scores": [0.0]}, "3 tokens but 1 scores"),
        ({**TINY_SPM, "scores": [0.0, float("nan"), 0.0]}, "token 1 is not a number"),
        ({**TINY_SPM, "token_type": [UNKNOWN, NORMAL, BYTE]}, "the byte token 'a'"),
    ],
)
def test_a_damaged_vocabulary_is_refused(probe, tmp_path, fields, complaint):
    done = probe(write_vocabulary(tmp_path / "v.gguf", **fields))
    assert done.returncode == 1
    assert complaint in done.stderr


def test_sentencepiece_without_byte_tokens_gives_unknown(encode, tmp_path):
    file = write_vocabulary(tmp_path / "v.gguf", **TINY_SPM, scores=[0.0] * 3)
    assert encode(file, ["aéa"])[0]["ids"] == [1, 2, 0, 2]


@pytest.mark.parametrize(
    ("extra", "kind", "difference"),
    [
        ("<pad>", UNUSED, ""),
        ("[PAD3]", USER_DEFINED, ""),
        ("<think>", USER_DEFINED, 'token 3 is unused in one vocabulary and "<think>" in the other'),
    ],
)
def test_vocabularies_may_differ_by_padding_only(probe, tmp_path, extra, kind, difference):
    longer = {**TINY_BPE, "tokens": [*TINY_BPE["tokens"], extra], "token_type": [NORMAL] * 3 + [kind]}
    done = probe(write_vocabulary(tmp_path / "a.gguf", **TINY_BPE), write_vocabulary(tmp_path / "b.gguf", **longer))
    assert (done.returncode, done.stdout) == (0, difference)
