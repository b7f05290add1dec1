import numpy as np
import pytest
import torch
from PIL import Image

import xplain_i2i as xi
from xplain_i2i.data.decode import decode, to_array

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


def test_synthetic_ground_truth():
    lesions = xi.synthetic_lesions(300, 32)
    facts = lesions.images.metadata.assign(label=lesions.images.labels, corner=[i[0, 0].mean() for i in lesions.images])
    rates = facts.groupby("label").vignette.mean()
    assert rates.melanoma > 0.65 > 0.25 > max(rates.nevus, rates.keratosis)
    assert facts.corner[facts.vignette].max() < facts.corner[~facts.vignette].min()
    assert facts.groupby("label").area.mean().idxmax() == "melanoma"
    assert lesions.masks[:, 16, 16].all() and not lesions.masks[:, 0, 0].any()
