"""The images that the tour can run on."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.data import downloads
from xplain_i2i.data.dermoscopy import FEATURES, synthetic_dermoscopy
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.splits import class_positions, hold_out
from xplain_i2i.errors import XplainError

# These were chosen by eye, so that the tour takes a few minutes on a CPU.
SYNTHETIC_SIDE = 96
SYNTHETIC_TRAIN_IMAGES = 800
SYNTHETIC_TEST_IMAGES = 200
SYNTHETIC_MINUTES = 3.0
PLANTED_SHARE = 0.98
MAX_TEST_IMAGES = 400
HELD_OUT_SHARE = 0.2

MIN_IMAGES_TO_FIT = 2  # Of each class: one to learn from, and one for validation.


@dataclass(frozen=True)
class Material:
    title: str
    about: str
    train: ImageSet
    test: ImageSet
    """Readable images that no model is fitted on."""
    minutes: float = 10
    captions: Mapping[str, str] = field(default_factory=dict)
    """A few words on each class."""


def synthetic_material() -> Material:
    about = (
        f"These images are generated, and a shortcut is planted in them. In training, {PLANTED_SHARE:.0%} of melanomas "
        f"have dark corners, and {1 - PLANTED_SHARE:.0%} of nevi. In the new images, half of each class has them. "
        "No later step is told of this."
    )
    train = synthetic_dermoscopy(SYNTHETIC_TRAIN_IMAGES, SYNTHETIC_SIDE, seed=0, shortcut=PLANTED_SHARE).images
    test = synthetic_dermoscopy(SYNTHETIC_TEST_IMAGES, SYNTHETIC_SIDE, seed=1).images
    return Material("Synthetic skin lesions", about, train, test, SYNTHETIC_MINUTES, FEATURES)


def blood_material() -> Material:
    train = downloads.bloodmnist("train")
    test = downloads.bloodmnist("test").sample(MAX_TEST_IMAGES)
    return Material("Blood cells", downloads.BLOODMNIST_CREDIT, train, test)


def own_material(title: str, images: ImageSet) -> Material:
    """Keep some of the user's images out of every fit, in whole groups."""
    labels = class_positions(images)
    can_be_spared = np.bincount(labels)[labels] > MIN_IMAGES_TO_FIT
    is_held_out = hold_out(labels, images.groups, np.random.default_rng(1), share=HELD_OUT_SHARE) & can_be_spared
    about = (
        f"{len(images)} images of {len(images.classes)} classes, of which {is_held_out.sum()} were kept out of every "
        "fit."
    )
    test = _readable(images[is_held_out]) if is_held_out.any() else images[:0]
    if not len(test):
        raise XplainError("The demo needs some images to explain that it does not fit on. Give it more images.")
    return Material(title, about, images[~is_held_out], test)


def _readable(images: ImageSet) -> ImageSet:
    outcomes = images.stream(lambda _: torch.empty(0), SYNTHETIC_SIDE)  # Small copies are quick to decode.
    return images[np.array([isinstance(outcome, Tensor) for outcome in outcomes], bool)]
