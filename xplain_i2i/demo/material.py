"""The images that the tour can run on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.data import downloads
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.sources import load_images
from xplain_i2i.data.splits import class_positions, hold_out
from xplain_i2i.data.synthetic import FEATURES, synthetic_lesions
from xplain_i2i.errors import XplainError
from xplain_i2i.storage import as_path

_SIZE = 64


@dataclass(frozen=True)
class Material:
    title: str
    about: str
    train: ImageSet
    test: ImageSet
    """Readable images that no model is fitted on."""
    preset: str = "fast"
    minutes: float = 12
    captions: Mapping[str, str] = field(default_factory=dict)


def material(data: str | None, **table: Any) -> Material:
    """`data` is nothing, "bloodmnist", or a path that `load_images` opens with the options in `table`."""
    if data not in (None, "bloodmnist"):
        return _own(str(data), table)
    if given := [name for name, value in table.items() if value is not None]:
        raise XplainError(f"--{given[0]} applies to your own --data only. Leave it out.")
    if data is None:
        about = (
            "These images are generated, so what defines each class is known. One artifact is planted, and the audit "
            "is not told of it: dark corners, in 80% of melanomas and 10% of the rest."
        )
        train, test = synthetic_lesions(1200, _SIZE, seed=0).images, synthetic_lesions(150, _SIZE, seed=1).images
        return Material("Synthetic skin lesions", about, train, test, "tiny", 3.2, FEATURES)
    train, test = downloads.bloodmnist("train"), downloads.bloodmnist("test").sample(400)
    return Material("Blood cells", downloads.BLOODMNIST_CREDIT, train, test)


def _own(source: str, table: dict[str, Any]) -> Material:
    path = as_path(source)
    if table.get("split") is None and (path / "train").is_dir():
        table = table | {"split": "train"}
    data = load_images(path, **table)
    labels = class_positions(data)
    held = hold_out(labels, data.groups, np.random.default_rng(1), share=0.2) & (np.bincount(labels)[labels] > 2)
    test = data[held]
    test = test[[isinstance(image, Tensor) for image in test.stream(lambda _: torch.empty(0), _SIZE)]]
    about = f"{len(data)} images of {len(data.classes)} classes, of which {held.sum()} were kept out of every fit."
    return Material(path.resolve().name, about, data[~held], test)
