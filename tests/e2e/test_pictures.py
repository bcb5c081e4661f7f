"""Decoding and resizing against Pillow, and the vision tower against `transformers`."""

import io
import random
import struct
import subprocess
import zlib

import numpy as np
import pytest
import vision_files
from conftest import DEVICE_TOLERANCE
from PIL import ExifTags, Image, ImageOps
from test_logits import relative_error
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize
from vision_files import DEVICE, TOKEN_PIXELS, encoded, picture

RGB = picture(53, 37)
RGBA = Image.merge("RGBA", [*RGB.split(), picture(53, 37, seed=1).getchannel(0)])


@pytest.fixture
def probe(build_dir, tmp_path):
    """A `bytes` argument is passed as a file."""

    def run(*args, **options):
        file = tmp_path / "image"
        for arg in args:
            if isinstance(arg, bytes):
                file.write_bytes(arg)
        command = [build_dir / "tests/models_vision_probe", *(file if isinstance(a, bytes) else str(a) for a in args)]
        return subprocess.run(command, capture_output=True, **options)

    return run


def difference(result, wanted):
    assert result.returncode == 0, result.stderr
    found = Image.open(io.BytesIO(result.stdout))
    assert found.size == wanted.size
    return np.abs(np.asarray(found, int) - np.asarray(wanted, int))


def as_pillow_shows(file):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def png(width, height, depth, colour_type, rows=b"", interlaced=False):
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlaced)
    chunks = [b"IHDR" + header, b"gAMA" + struct.pack(">I", 100_000), b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def deep_interlaced_png():
    """Pillow reads such a file, but cannot write one."""
    pixels = (np.asarray(RGBA, np.uint16) * 256 + 77).astype(">u2")
    passes = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
    rows = b"".join(b"\0" + row.tobytes() for x, y, dx, dy in passes for row in pixels[y::dy, x::dx])
    return png(*RGBA.size, 16, 6, rows, interlaced=True)


def turned(kind, orientation, endian):
    exif = Image.Exif()
    exif.endian = endian
    exif.update({ExifTags.Base.Make: "a camera", ExifTags.Base.Orientation: orientation})
    return encoded(RGB, kind, exif=exif)


FILES = {
    "jpeg": encoded(RGB, "JPEG"),
    "jpeg progressive": encoded(RGB, "JPEG", progressive=True, subsampling=0),
    "jpeg grey": encoded(RGB.convert("L"), "JPEG"),
    "jpeg cmyk": encoded(Image.merge("CMYK", RGBA.split()), "JPEG"),
    **{f"jpeg turned {turn}": turned("JPEG", turn, "<>"[turn % 2]) for turn in range(1, 10)},
    **{f"png {mode}": encoded(RGBA.convert(mode)) for mode in ("RGB", "RGBA", "L", "LA", "1")},
    "png palette": encoded(RGB.quantize(13), transparency=3),
    "png 16 bits": deep_interlaced_png(),
    "png turned": turned("PNG", 6, ">"),
    "webp": encoded(RGB, "WEBP"),
    "webp alpha": encoded(RGBA, "WEBP", lossless=True),
    "webp turned": turned("WEBP", 8, "<"),
    "webp animated": encoded(RGB, "WEBP", save_all=True, append_images=[RGB.rotate(90)]),
}


@pytest.mark.parametrize("name", FILES)
def test_files_decode_as_in_pillow(probe, name):
    assert difference(probe("picture", FILES[name]), as_pillow_shows(FILES[name])).max() <= 1


@pytest.mark.parametrize("size", [(53, 37), (64, 32), (160, 96), (7, 90), (1, 1)])
def test_resizing_is_pillows(probe, size):
    errors = difference(probe("picture", FILES["png RGB"], *size), RGB.resize(size, Image.Resampling.BICUBIC))
    assert errors.max() <= 1 and errors.mean() < 0.01


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (b"", "not a JPEG, PNG or WebP"),
        (encoded(RGB, "GIF"), "not a JPEG, PNG or WebP"),
        (FILES["jpeg"][:-300], "JPEG image cannot be read"),
        (FILES["png RGB"][:-300], "PNG image cannot be read"),
        (FILES["webp"][:-300], "WebP image cannot be read"),
        (png(60_000, 60_000, 8, 2), "60000 by 60000 pixels, and the limit"),
        (FILES["jpeg"].replace(struct.pack(">HH", 37, 53), struct.pack(">HH", 9000, 9000)), "9000 by 9000 pixels"),
    ],
    ids=range(7),
)
def test_a_bad_or_huge_file_is_refused(probe, file, cause):
    result = probe("picture", file)
    assert (result.returncode, cause in result.stderr.decode()) == (1, True), result.stderr


@pytest.mark.parametrize("name", ["jpeg turned 6", "png turned", "webp turned", "webp animated"])
def test_a_damaged_header_is_read_or_refused(probe, name):
    chance = random.Random(name)
    for _ in range(10):
        file = bytearray(FILES[name])
        file[chance.randrange(4, 100)] = chance.randrange(256)
        assert probe("picture", bytes(file)).returncode in (0, 1)


def test_the_grid_is_that_of_the_models_preprocessor(probe):
    chance = random.Random(0)
    limits = [(8, 4096), (64, 16384), (1024, 1024), (4, 16)]
    side = lambda: chance.choice([16 * chance.randint(2, 200), chance.randint(30, 6000)])  # noqa: E731
    cases = [(side(), side(), *chance.choice(limits)) for _ in range(2000)] + [(1, 1, 8, 4096), (15, 2999, 8, 4096)]
    listed = " ".join(str(number) for case in cases for number in case)
    found = probe("grid", vision_files.files()[1], input=listed, text=True).stdout.splitlines()
    sizes = [smart_resize(h, w, 32, least * TOKEN_PIXELS, most * TOKEN_PIXELS) for w, h, least, most in cases]
    assert found == [f"{width // 32} {height // 32}" for height, width in sizes]


# Several slices, and more than one segment of keys.
LARGE = picture(13 * 32, 11 * 32)


@pytest.mark.parametrize("device", ["none", DEVICE])
@pytest.mark.parametrize("image", [LARGE, picture(70, 150)], ids=["large", "resized"])
def test_the_tower_gives_the_embeddings_of_transformers(probe, device, image):
    wanted = vision_files.reference_embeddings(image)
    found = np.frombuffer(probe("encode", vision_files.files()[1], device, 2, encoded(image)).stdout, np.float32)
    error = relative_error(found.reshape(wanted.shape), wanted)
    assert error < (2e-4 if device == "none" else 1e-2 + DEVICE_TOLERANCE)  # ggml sums values in half precision.


def test_our_tower_has_the_same_bits_on_any_number_of_threads(probe):
    one, five = (probe("encode", vision_files.files()[1], "none", n, encoded(LARGE)).stdout for n in (1, 5))
    assert one == five != b""
