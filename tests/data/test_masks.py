import io

import numpy as np
import pytest
from PIL import Image, ImageFilter

import xplain_i2i as xi
from xplain_i2i.data.masks import read_mask

OBJECT = np.zeros((48, 48), bool)
OBJECT[11:35, 13:37] = True
BORDER = np.zeros_like(OBJECT)
BORDER[9:37, 11:39] = ~OBJECT[9:37, 11:39]
ROWS = np.arange(48)[:, None]


def painted(inside, outside):
    return np.where(OBJECT[..., None], inside, outside).astype(np.uint8)


def with_palette(indices, colours):
    picture = Image.fromarray(indices.astype(np.uint8)).convert("P")
    picture.putpalette(colours)
    return picture


def as_jpeg(quality):
    buffer = io.BytesIO()
    Image.fromarray(OBJECT).convert("L").save(buffer, "jpeg", quality=quality)
    return Image.open(buffer)


MASKS = {
    "booleans": OBJECT,
    "probabilities": 0.1 + 0.7 * OBJECT,
    "three labels": OBJECT * (1 + ROWS % 3),
    "labels as floats": OBJECT * (1.0 + ROWS % 3),
    "two greys": OBJECT * np.where(ROWS < 20, 128, 255),
    "many instances": (OBJECT * (1 + ROWS * 7 % 24) * 300).astype(np.uint16),
    "a border of 255": OBJECT * 7 + BORDER * 255,
    "a border of -1": OBJECT * 2 - BORDER,
    "a palette with a border": with_palette(OBJECT * 15 + BORDER * 255, [0] * 3 + [128] * 765),
    "a palette that starts with white": with_palette(~OBJECT, [255] * 3 + [0] * 3),
    "dark colours": painted([0, 0, 40], 0) + painted([200, 0, 0], 0) * (ROWS < 20)[..., None],
    "black on a transparent layer": painted([0, 0, 0, 90], [255, 255, 255, 0]),
    "an opaque layer": painted(255, [0, 0, 0, 255]),
    "a coarse JPEG": as_jpeg(60),
    "a fine JPEG": as_jpeg(100),
    "blurred": Image.fromarray(OBJECT).convert("L").filter(ImageFilter.GaussianBlur(0.6)),
}


@pytest.mark.parametrize("kind", MASKS)
def test_every_kind_of_mask_gives_the_object(kind):
    np.testing.assert_array_equal(read_mask(MASKS[kind], kind)[0], OBJECT)


@pytest.mark.parametrize("mask", [painted([255, 0, 0], 255), 1 + OBJECT + 2 * BORDER])
def test_a_mask_with_no_background_is_refused(mask):
    with pytest.raises(xi.XplainError, match=r"mask leaf\.png .* background is unclear"):
        read_mask(mask, "leaf.png")
