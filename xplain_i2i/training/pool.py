"""The images of a fit, held in memory at the working size, with a validation part."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.pixels import batch_size, resize, with_channels
from xplain_i2i.errors import ImageError, XplainError, XplainWarning, listing
from xplain_i2i.nets.views import FLIP, MIRROR, TRANSPOSE, jitter, view

MOST_BYTES = 600_000_000
_VALIDATION_SHARE = 0.1
_MOST_VALIDATION = 400
_ORIENTED = 0.7


@dataclass(frozen=True)
class Pool:
    data: ImageSet
    pixels: Tensor
    """uint8, n × channels × size × size. Grey data has one channel however it was stored."""
    labels: Tensor
    training: Tensor
    validation: Tensor
    """Positions, with the classes taking turns, so that any first part is as balanced as it can be."""
    weights: Tensor
    """For each of `training`, so that every class is drawn equally often."""
    views: list[int]
    """The mirrorings and turns that leave every class looking like itself."""
    unreadable: list[str]
    device: torch.device

    @classmethod
    def of(cls, data: ImageSet, size: int, device: torch.device) -> "Pool":
        rng = np.random.default_rng(0)  # Not the fit's seed: a reused backbone must not have seen the validation part.
        data = data[np.sort(taking_turns(class_positions(data), rng)[: MOST_BYTES // (3 * size * size)])]
        pixels, errors = _read(data, size)
        if errors:
            data = data[[index for index in range(len(data)) if index not in errors]]
            message = f"Unreadable images are left out of the fit: {' '.join(list(errors.values())[:5])}"
            if not len(data):
                raise XplainError(message)
            warnings.warn(message, XplainWarning, 2)
        labels = class_positions(data)
        held = hold_out(labels, data.groups, rng)
        training, validation = torch.from_numpy(np.flatnonzero(~held)), np.flatnonzero(held)
        targets = torch.from_numpy(labels)
        return cls(
            data,
            pixels,
            targets,
            training,
            torch.from_numpy(validation[taking_turns(labels[validation], rng)]),
            1 / targets[training].bincount()[targets[training]],
            harmless_views(pixels, targets, training[taking_turns(labels[~held], rng)[:1200]]),
            list(errors.values()),
            device,
        )

    @property
    def classes(self) -> list[str]:
        return self.data.classes

    @property
    def channels(self) -> int:
        return self.pixels.shape[1]

    def take(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        return self.pixels[positions].to(self.device) / 255, self.labels[positions].to(self.device)

    def originals(self, positions: Tensor, size: int) -> Tensor:
        """The images read again, at another size than the pool's."""
        pixels, errors = _read(self.data[positions.numpy()], size)
        if errors:
            raise XplainError(f"An image changed during the fit. {next(iter(errors.values()))}")
        return pixels.to(self.device) / 255

    def draw(self, count: int, label: int | None = None) -> Tensor:
        """Positions in the training part: of one class, or class-balanced."""
        weights = self.weights if label is None else (self.labels[self.training] == label).float()
        return self.training[torch.multinomial(weights, count, replacement=True)]

    def batch(self, count: int, size: int | None = None, label: int | None = None) -> tuple[Tensor, Tensor]:
        images, labels = self.take(self.draw(count, label))
        return jitter(resize(images, size or images.shape[-1]), self.views), labels

    @torch.no_grad()
    def survey(self, measure: Callable[[Tensor], Tensor], count: int) -> tuple[Tensor, Tensor]:
        """Measure a fixed class-balanced sample, in which the images of a rare class repeat. Add their labels."""
        drawn = self.training[torch.multinomial(self.weights, count, True, generator=torch.Generator().manual_seed(0))]
        distinct, repeats = drawn.unique(return_inverse=True)
        measured = torch.cat([measure(self.take(part)[0]) for part in distinct.split(batch_size(self.pixels[0]))])
        return measured[repeats], self.labels[drawn].to(self.device)


def usual_size(data: ImageSet, sizes: Sequence[int]) -> int:
    """The first of the sizes that holds a sample of the images, or else the last."""
    sample = data[:: math.ceil(len(data) / 8)].stream(lambda image: torch.tensor(max(image.shape[1:])), at_least=512)
    side = max((int(found) for found in sample if isinstance(found, Tensor)), default=0)
    return next((size for size in sizes if size >= side), sizes[-1])


def class_positions(data: ImageSet) -> np.ndarray:
    """Each image's class as a number, once it is certain that the labels can be fitted."""
    if data.labels is None:
        raise XplainError(
            "A fit needs labels, and these images have none. Use class folders or a label table, or take a model's "
            "predictions: images.labelled_by(classifier)."
        )
    if len(data.classes) < 2:
        raise XplainError(f"A fit needs two classes or more, but every image is {listing(data.classes)}. Add another.")
    counts = Counter(data.labels)
    if scarce := [name for name in data.classes if counts[name] < 2]:
        raise XplainError(f"A fit needs at least 2 readable images of each class. Add more of {listing(scarce)}.")
    return pd.Index(data.classes).get_indexer(data.labels).astype(np.int64)


def hold_out(labels: np.ndarray, groups: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """Mark about a tenth of each class for validation, in whole groups, and never more than half of a class."""
    totals = np.bincount(labels)
    wanted = np.clip(totals * _VALIDATION_SHARE, 1, max(10, _MOST_VALIDATION // len(totals)))
    members = list(pd.Series(labels).groupby(np.arange(len(labels)) if groups is None else groups).indices.values())
    taken, held = np.zeros_like(totals), np.zeros(len(labels), bool)
    for choice in rng.permutation(len(members)):
        counts = np.bincount(labels[members[choice]], minlength=len(totals))
        if ((counts > 0) & (taken < wanted)).any() and (2 * (taken + counts) <= totals).all():
            taken += counts
            held[members[choice]] = True
    if not held.any():
        raise XplainError("No group can be held out for validation: each has over half of a class. Use smaller groups.")
    return held


def harmless_views(pixels: Tensor, labels: Tensor, sample: Tensor) -> list[int]:
    """Leave out mirrorings that the data shows to matter, as they do for digits, chest X-rays or a left kidney.

    For each class, half of the sample gives the mean difference between an image and its mirror. The mirroring
    matters if that tells which is which in the other half.
    """
    small = torch.cat([resize(with_channels(pixels[part] / 255, 1), 32) for part in sample.split(128)])
    labels = labels[sample]

    def describe(images: Tensor) -> Tensor:
        maps = [resize(part, 8).flatten(1) for part in (images, images.diff(dim=2).abs(), images.diff(dim=3).abs())]
        return torch.cat(maps, 1)

    def matters(number: int) -> bool:
        differences = describe(small) - describe(view(small, number))
        differences /= differences.square().mean(0).sqrt() + 1e-4
        for label in labels.unique():
            own = differences[labels == label]
            told = (own[1::2] @ own[::2].mean(0) > 0).float()
            if len(told) and told.mean() > max(_ORIENTED, 0.5 + 1.4 / len(told) ** 0.5):
                return True
        return False

    allowed = sum(bit for bit in (MIRROR, FLIP) if not matters(bit))
    if allowed == MIRROR | FLIP and not matters(TRANSPOSE):
        allowed |= TRANSPOSE
    return [number for number in range(8) if number & allowed == number]


def taking_turns(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random order in which each class comes once before any comes again."""
    order = rng.permutation(len(labels))
    turn = pd.Series(labels[order]).groupby(labels[order]).cumcount().to_numpy()
    return order[np.lexsort((labels[order], turn))]


def _read(data: ImageSet, size: int) -> tuple[Tensor, dict[int, str]]:
    def reduce(image: Tensor) -> Tensor:
        return (resize(image, size) * 255).round().byte()

    pixels = torch.empty(len(data), 3, size, size, dtype=torch.uint8)
    errors: dict[int, str] = {}
    grey = True
    for index, image in enumerate(data.stream(reduce, at_least=2 * size)):
        if isinstance(image, ImageError):
            errors[index] = str(image)
        else:
            pixels[index - len(errors)] = image
            grey = grey and bool((image == image[:1]).all())
    pixels = pixels[: len(data) - len(errors)]
    return pixels[:, :1].clone() if grey else pixels, errors
