"""Two sets that need no download: grey textures with no object, and small grey digits. Each gives train and test."""

import numpy as np
import skimage.data
import torch
from sklearn.datasets import load_digits

import xplain_i2i as xi
from xplain_i2i.data.pixels import resize

SIDE = 64


def textures():
    """Crops of scikit-image's three photographs. The test crops come from the right quarter, and no others do."""
    rng = np.random.default_rng(0)

    def crops(count, first_column, last_column):
        images, labels = [], []
        for name in ("brick", "grass", "gravel"):
            photograph = getattr(skimage.data, name)()
            for _ in range(count):
                top, left = rng.integers(len(photograph) - SIDE), rng.integers(first_column, last_column - SIDE)
                images.append(photograph[top : top + SIDE, left : left + SIDE])
                labels.append(name)
        return xi.load_images(images, labels)

    return crops(400, 0, 384), crops(60, 384, 512)


def digits():
    """scikit-learn's digits, enlarged from 8 px to 28. Every fifth is a test image."""
    found = load_digits()
    pixels = resize(torch.from_numpy(found.images / 16).float()[:, None], 28, "bicubic").clamp(0, 1)
    images = xi.load_images(pixels, found.target)
    is_test = np.arange(len(images)) % 5 == 0
    return images[~is_test], images[is_test]
