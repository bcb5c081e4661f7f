"""`gallop inspect` and the GGUF reader, on files that other programs wrote."""

import re
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch

VOCABULARIES = Path(__file__).parents[2] / ".cache/llama.cpp/models"
Type = gguf.GGMLQuantizationType
BLOCK_TYPES = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K TQ1_0 TQ2_0"
CODEBOOK_TYPES = "IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S IQ4_NL IQ4_XS"


def write(path, fill, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    fill(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def three_tensors(writer):
    writer.add_tensor("norm", np.ones(64, np.float32))
    writer.add_tensor("up", np.ones((8, 64), np.float16))
    writer.add_tensor("down", gguf.quantize(np.ones((8, 64), np.float32), Type.Q8_0), raw_dtype=Type.Q8_0)


@pytest.fixture
def run(gallop):
    return lambda *args: subprocess.run([gallop, "inspect", *args], capture_output=True, text=True)


@pytest.fixture
def rows(run):
    """The lines of a report that must succeed, as lists of cells."""

    def report(*args):
        result = run(*args)
        assert result.returncode == 0, result.stderr
        return [re.split(r"  +", line) for line in result.stdout.splitlines()]

    return report


def test_keys_of_every_kind(rows, tmp_path):
    def fill(writer):
        writer.add_int8("small", -3)
        writer.add_uint64("large", 2**64 - 1)
        writer.add_float32("epsilon", 1e-5)
        writer.add_bool("flag", True)
        writer.add_array("list", list(range(7)))
        writer.add_string("long", "x" * 100)

    report = rows(write(tmp_path / "keys.gguf", fill))
    assert ["general.architecture", "string", '"llama"'] in report
    assert ["small", "i8", "-3"] in report
    assert ["large", "u64", "18446744073709551615"] in report
    assert ["epsilon", "f32", "1e-05"] in report
    assert ["flag", "bool", "true"] in report
    assert ["list", "i32 array", "[0, 1, 2, 3, 4, ... 7 in all]"] in report
    assert ["long", "string", f'"{"x" * 60}"... (100 bytes)'] in report


def test_tensors_are_summed_by_type_and_listed_on_request(rows, tmp_path):
    path = write(tmp_path / "model.gguf", three_tensors)
    assert ["Q8_0", "1", "512", "544 B", "8.50"] in rows(path)
    assert ["all", "3", "1088", "1.8 KiB", "13.41"] in rows(path)
    listed = ["up", "F16", "[64, 8]", "1.0 KiB"]
    assert listed not in rows(path)
    assert listed in rows(path, "--tensors")


def test_text_in_the_file_cannot_drive_the_terminal(run, tmp_path):
    def fill(writer):
        writer.add_string("key\x1b[2J", "value\x1b[2J\nforged")
        writer.add_tensor("name\x1b[2J", np.ones(4, np.float32))

    printed = run(write(tmp_path / "hostile.gguf", fill), "--tensors").stdout
    assert printed.count("[2J") == 3
    assert "\x1b" not in printed
    assert "\nforged" not in printed


def test_a_real_vocabulary(rows):
    assert ["tokenizer.ggml.pre", "string", '"qwen35"'] in rows(VOCABULARIES / "ggml-vocab-qwen35.gguf")


def test_a_file_with_its_own_alignment(rows, tmp_path):
    def fill(writer):
        writer.add_custom_alignment(256)
        three_tensors(writer)

    assert ["all", "3", "1088", "1.8 KiB", "13.41"] in rows(write(tmp_path / "aligned.gguf", fill))


def test_a_big_endian_file_is_refused(run, tmp_path):
    assert "big-endian" in run(write(tmp_path / "big.gguf", three_tensors, endianess=gguf.GGUFEndian.BIG)).stderr


def test_a_model_split_by_llama_cpp(rows, run, tmp_path):
    whole = write(tmp_path / "whole.gguf", three_tensors)
    flags = ["--split-max-tensors", "2", "--no-tensor-first-split"]
    subprocess.run(["llama-gguf-split", *flags, whole, tmp_path / "part"], check=True, capture_output=True)
    first, second, third = sorted(tmp_path.glob("part-*"))
    assert rows(first, "--tensors")[-9:] == rows(whole, "--tensors")[-9:]
    assert f"name the first part of this split model, {first}" in run(second).stderr
    third.replace(second)
    assert f"{second}: this is not part 2 of 3" in run(first).stderr
    second.unlink()
    assert f"{second}: No such file" in run(first).stderr
    assert "its name must end like -00001-of-00003.gguf" in run(first.rename(tmp_path / "renamed.gguf")).stderr


@pytest.mark.parametrize("name", ["F16", "BF16", *BLOCK_TYPES.split(), *CODEBOOK_TYPES.split()])
def test_random_blocks_decode_as_in_the_gguf_package(build_dir, name, tmp_path):
    blocks = np.random.default_rng(1).integers(0, 256, (4, 8 * gguf.GGML_QUANT_SIZES[Type[name]][1]), np.uint8)
    path = write(tmp_path / "blocks.gguf", lambda writer: writer.add_tensor("t", blocks, raw_dtype=Type[name]))
    decoded = subprocess.check_output([build_dir / "tests/weights_probe", "dequantize", path, "t"])
    with np.errstate(invalid="ignore"):
        expected = gguf.dequantize(blocks, Type[name]).ravel()
    np.testing.assert_allclose(np.frombuffer(decoded, np.float32), expected, rtol=1e-6)


def test_every_f8_code_decodes_as_in_pytorch(build_dir, tmp_path):
    codes = np.arange(256, dtype=np.uint8)
    path = write(tmp_path / "f8.gguf", lambda writer: writer.add_tensor("t", codes.view(np.int8), raw_dtype=43))
    decoded = subprocess.check_output([build_dir / "tests/weights_probe", "dequantize", path, "t"])
    expected = torch.from_numpy(codes).view(torch.float8_e4m3fn).float().numpy()
    np.testing.assert_array_equal(np.frombuffer(decoded, np.float32), expected)
