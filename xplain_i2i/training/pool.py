"""The images of a fit, held in memory at the working size, with a validation part."""

import math
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.pixels import batch_size, resize, with_channels
from xplain_i2i.data.splits import class_positions, hold_out, interleave_classes
from xplain_i2i.errors import XplainError, XplainWarning
from xplain_i2i.nets.views import harmless_views, jitter
from xplain_i2i.training.run import Run, now
from xplain_i2i.training.store import Store

MOST_BYTES = 600_000_000
_FIRST_SECONDS = (10, 30)


class Pool:
    """A first part of the images is read at once, and supplies the validation part. `read_more` adds to training."""

    training: Tensor
    validation: Tensor
    """Positions, with the classes taking turns, so that any first part is as balanced as it can be."""
    views: list[int]
    """The mirrorings and turns that leave every class looking like itself."""

    def __init__(self, data: ImageSet, size: int, device: torch.device, run: Run | None = None) -> None:
        rng = np.random.default_rng(0)  # Not the fit's seed: a reused backbone must not have seen the validation part.
        order = interleave_classes(class_positions(data), rng)[: _room(device) // (3 * size * size)]
        self.data, self.size, self.device = data[order], size, device
        self.labels = torch.from_numpy(class_positions(self.data))
        self._store = Store(self.data, size, device)
        count = (run and run.settings.get("first_images")) or MOST_BYTES // (3 * size * size)
        read = self._read(count, _hurry(run, len(data.classes)))
        if not len(read):
            raise XplainError(f"No image can be read. {' '.join(self.unreadable[:5])}")
        self.first_images, self.channels = self._store.tried, 1 if self._store.grey else 3

        read = read[order[read].argsort()]
        first = self.data[read]
        labels = class_positions(first)
        held = hold_out(labels, first.groups, rng)
        self._held_groups = set() if first.groups is None else set(first.groups[held])
        self._train_on(torch.from_numpy(read[~held]))
        self.validation = torch.from_numpy(read[held][interleave_classes(labels[held], rng)])
        sample = self.training[interleave_classes(labels[~held], rng)[:1200]]
        small = torch.cat([resize(with_channels(self.take(part)[0], 1), 32).cpu() for part in sample.split(128)])
        self.views = harmless_views(small, self.labels[sample])
        while self.waiting and not (run and run.budget.unit == "seconds"):
            self.read_more()

    @property
    def classes(self) -> list[str]:
        return self.data.classes

    @property
    def unreadable(self) -> list[str]:
        return list(self._store.errors)

    @property
    def waiting(self) -> int:
        """How many images have room here, but have not been read."""
        return len(self.data) - self._store.tried

    def read_more(self) -> None:
        read = self._read(max(16, self.first_images // 32), lambda tried: False)
        if self.data.groups is not None:
            read = read[[group not in self._held_groups for group in self.data.groups[read]]]
        self._train_on(torch.cat([self.training, torch.from_numpy(read)]))

    def _read(self, count: int, enough: Callable[[int], bool]) -> np.ndarray:
        known = len(self._store.errors)
        read = self._store.read(count, enough)
        if errors := self._store.errors[known:]:
            warnings.warn(f"Unreadable images are left out of the fit: {' '.join(errors[:5])}", XplainWarning, 2)
        return np.array(read, np.int64)

    def _train_on(self, positions: Tensor) -> None:
        self.training = positions
        self.weights = 1 / self.labels[positions].bincount()[self.labels[positions]]  # Every class is drawn as often.

    def take(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        images = with_channels(self._store.pixels[positions] / 255, self.channels)
        return images, self.labels[positions].to(self.device)

    def originals(self, positions: Tensor, size: int) -> Tensor:
        """The images read again, at another size than the pool's."""
        store = Store(self.data[positions.numpy()], size, self.device)
        store.read(len(positions))
        if store.errors:
            raise XplainError(f"An image changed during the fit. {store.errors[0]}")
        return with_channels(store.pixels / 255, self.channels)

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
        measured = torch.cat(
            [measure(self.take(part)[0]) for part in distinct.split(batch_size(self._store.pixels[0]))]
        )
        return measured[repeats], self.labels[drawn].to(self.device)


def _room(device: torch.device) -> int:
    if device.type != "cuda":
        return MOST_BYTES
    return max(MOST_BYTES, min(torch.cuda.get_device_properties(device).total_memory // 8, 16 * MOST_BYTES))


def _hurry(run: Run | None, classes: int) -> Callable[[int], bool]:
    """When a new run with a budget of time should stop reading and start to train."""
    if run is None or run.started or run.budget.unit != "seconds":
        return lambda tried: False
    deadline = now() + float(np.clip(0.1 * run.budget.total, *_FIRST_SECONDS))
    return lambda tried: tried >= max(64, 10 * classes) and tried % 16 == 0 and now() > deadline


def usual_size(data: ImageSet, sizes: Sequence[int]) -> int:
    """The first of the sizes that holds a sample of the images, or else the last."""
    sample = data[:: math.ceil(len(data) / 8)].stream(lambda image: torch.tensor(max(image.shape[1:])), at_least=512)
    side = max((int(found) for found in sample if isinstance(found, Tensor)), default=0)
    return next((size for size in sizes if size >= side), sizes[-1])
