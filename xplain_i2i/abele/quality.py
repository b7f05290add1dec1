"""How well an autoencoder does on the validation part."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from xplain_i2i.data.pixels import resize
from xplain_i2i.training.fitted import Quality
from xplain_i2i.training.pool import Pool

_IMAGES = 96
_SAMPLES = 32
_LEAST_DIVERSITY = 0.15
_MOST_MISS = 0.9
_MOST_VARIANCE_LOST = 0.5


class Coding(Protocol):
    def codes_of(self, images: Tensor) -> Tensor: ...
    def decoder(self, image: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]: ...


@dataclass(frozen=True)
class AutoencoderQuality(Quality):
    SUBJECT = "The autoencoder"
    SKILL = "a usable latent space"

    rmse: dict[str, float]
    """For each class, between an image and its decoded code. It is 0 where the decoder edits that image."""
    miss: dict[str, float]
    """For each class, the share of the way left when one of its codes is decoded like another image and encoded."""
    dimensions: float
    """The number of directions in which the codes really vary: their participation ratio."""
    diversity: float
    """How much decoded draws from the prior differ from each other, relative to real images."""

    def __str__(self) -> str:
        table = pd.DataFrame({"reconstruction RMSE": self.rmse, "share of the way to a code missed": self.miss})
        return (
            f"On {self.images} validation images:\n{table.to_string(float_format='{:.3f}'.format)}\n"
            f"Mode collapse would show as few dimensions or little diversity. The codes vary in {self.dimensions:.1f} "
            f"dimensions, and samples are {self.diversity:.0%} as diverse as real images.\n{self.verdict}"
        )


def assess(model: Coding, pool: Pool) -> AutoencoderQuality:
    images, labels = pool.take(pool.validation[: max(_IMAGES, 2 * len(pool.classes))])
    codes = torch.cat([model.codes_of(part) for part in images.split(16)])
    goals = codes.roll(-1, 0)
    pairs = [
        model.decoder(image)[1](torch.stack([code, goal]))
        for image, code, goal in zip(images, codes, goals, strict=True)
    ]
    rebuilt, moved = torch.stack(pairs).unbind(1)
    reached = torch.cat([model.codes_of(part) for part in moved.split(16)])

    def class_means(values: Tensor, owners: Tensor) -> dict[str, float]:
        return {pool.classes[label]: float(values[owners == label].mean()) for label in owners.unique().tolist()}

    errors = class_means((rebuilt - images).square().mean((1, 2, 3)), labels)
    left = class_means((reached - goals).norm(dim=1), labels.roll(-1))
    whole = class_means((codes - goals).norm(dim=1), labels.roll(-1))
    miss = {name: left[name] / max(whole[name], 1e-6) for name in left}

    variances = torch.linalg.svdvals(codes - codes.mean(0)).square()
    dimensions = float(variances.sum() ** 2 / variances.square().sum().clamp_min(1e-12))
    samples = model.decoder(images[0])[1](torch.randn(_SAMPLES, codes.shape[1]))
    diversity = _spread(samples) / max(_spread(images), 1e-6)

    problems = []
    if diversity < _LEAST_DIVERSITY:
        problems.append("it shows signs of mode collapse")
    if (mean_miss := np.mean(list(miss.values()))) > _MOST_MISS:
        problems.append(f"decoded images miss their codes by {mean_miss:.0%} of the way")
    if (lost := float((rebuilt - images).square().mean() / images.var(0, correction=0).mean())) > _MOST_VARIANCE_LOST:
        problems.append(f"reconstructions lose {lost:.0%} of the images' variance")
    rmse = {name: error**0.5 for name, error in errors.items()}
    return AutoencoderQuality(len(images), problems, pool.unreadable, rmse, miss, dimensions, diversity)


def _spread(images: Tensor) -> float:
    thumbnails = resize(images, 32)
    return float((thumbnails - thumbnails.mean(0)).abs().mean())
