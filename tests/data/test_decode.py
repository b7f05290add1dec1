import io
import struct
import zlib

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

import xplain_i2i as xi
from xplain_i2i.data.decode import decode, to_array
from xplain_i2i.data.pixels import with_channels


@pytest.mark.parametrize("side", [9000, 100_000])
def test_a_file_past_the_pixel_limit_is_refused_from_its_header(classifier, tmp_path, side):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    (tmp_path / "vast.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    with pytest.raises(xi.XplainError, match=r"vast\.png is past the limit of 80,000,000 pixels"):
        classifier.predict_proba(tmp_path / "vast.png")


RGB = np.random.default_rng(0).integers(0, 256, (10, 14, 3), dtype=np.uint8)


def read(image):
    return to_array(decode(image, "picture"))


@pytest.mark.parametrize(
    "form",
    [
        lambda a: a,
        lambda a: a / 255,
        lambda a: a.astype(np.int64),
        lambda a: a.astype(np.uint16) * 257,
        lambda a: a.transpose(2, 0, 1),
        lambda a: a[None],
        lambda a: a[::-1].copy()[::-1],
        lambda a: torch.tensor(a).permute(2, 0, 1),
        lambda a: (torch.tensor(a) / 255).requires_grad_(),
        Image.fromarray,
        lambda a: Image.fromarray(a).convert("RGBA"),
        lambda a: Image.fromarray(a).convert("CMYK"),
    ],
)
def test_every_form_gives_the_same_pixels(form):
    pixels = read(form(RGB))
    assert pixels.dtype == np.float32
    np.testing.assert_allclose(pixels, RGB / 255, atol=1e-6)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_16_bits_are_scaled(tmp_path, suffix):
    values = np.linspace(0, 65535, 140).astype(np.uint16).reshape(10, 14)
    Image.fromarray(values).save(tmp_path / f"a{suffix}")
    np.testing.assert_allclose(read(tmp_path / f"a{suffix}")[..., 0], values / 65535, atol=1e-6)


def test_palette_and_transparency_look_as_in_a_viewer(tmp_path):
    picture = Image.new("P", (2, 1))
    picture.putpalette([0, 0, 0, 255, 0, 0])
    picture.putpixel((1, 0), 1)
    picture.save(tmp_path / "a.png", transparency=0)
    assert read(tmp_path / "a.png").tolist() == [[[1, 1, 1], [1, 0, 0]]]


def test_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(RGB).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_allclose(read(tmp_path / "a.png"), np.rot90(RGB, -1) / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (RGB.astype(float), "Divide it by 255"),
        (RGB / 64 - 2, "before normalisation"),
        (RGB * np.nan, "NaN"),
        (np.zeros((5, 6, 7)), "shape"),
        (np.zeros((0, 6, 3)), "shape"),
        ({"a": 1}, "is a dict"),
        ("nowhere.png", "does not exist"),
        (np.broadcast_to(np.uint8(0), (9000, 9000)), "past the limit"),
    ],
)
def test_bad_images_are_named(image, message):
    with pytest.raises(xi.XplainError, match=f"picture.*{message}"):
        read(image)


def test_truncated_file(tmp_path):
    Image.fromarray(RGB).resize((200, 200)).save(path := tmp_path / "cut.jpg")
    path.write_bytes(path.read_bytes()[:-900])
    with pytest.raises(xi.XplainError, match=r"cut\.jpg cannot be read"):
        xi.load_images(path)[0]


def test_the_callers_array_is_left_alone():
    image = (RGB / 255).astype(np.float32).transpose(2, 0, 1).copy()
    decode(image, "picture").zero_()
    assert image.max() > 0.9


sides = st.integers(5, 12)
pixels = st.tuples(sides, sides, st.sampled_from([1, 3])).flatmap(lambda shape: arrays(np.uint8, shape))


@given(pixels, st.sampled_from(["png", "tiff", "bmp"]))
def test_every_form_of_any_image_gives_the_same_pixels(image, kind):
    Image.fromarray(image.squeeze()).save(buffer := io.BytesIO(), kind)
    first = image.transpose(2, 0, 1)
    forms = image, first, image / 255, image.astype(np.uint16) * 257, torch.tensor(first), Image.open(buffer)
    for form in forms:
        tensor = decode(form, "picture")
        np.testing.assert_allclose(to_array(tensor), image / 255, atol=1e-6)
        assert decode(to_array(tensor), "again").equal(tensor)


@given(pixels)
def test_grey_survives_a_trip_through_colour(image):
    grey = with_channels(decode(image, "picture"), 1)
    assert with_channels(with_channels(grey, 3), 1).equal(grey) and 0 <= grey.min() <= grey.max() <= 1
