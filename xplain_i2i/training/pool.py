"""The images of a fit, held in memory at the working size, with a validation part."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.pixels import batch_size, resize, with_channels
from xplain_i2i.data.splits import class_positions, hold_out, interleave_classes
from xplain_i2i.errors import XplainError
from xplain_i2i.nets.views import VIEW_TEST_SIDE, harmless_views, jitter
from xplain_i2i.training.budget import now
from xplain_i2i.training.run import Run
from xplain_i2i.training.store import Store, warn_of_unreadable

MAX_BYTES = 600_000_000  # With the networks, a fit then stays under 2 GB.
MAX_GPU_BYTES = 16 * MAX_BYTES
GPU_MEMORY_SHARE = 1 / 8

# How a fit with a budget of time reads. These were chosen by eye.
FIRST_READING_SHARE = 0.1
MIN_FIRST_READING_SECONDS, MAX_FIRST_READING_SECONDS = 10, 30
MIN_FIRST_IMAGES, MIN_FIRST_IMAGES_PER_CLASS = 64, 10
LATER_READING_SHARE = 0.25
READING_BATCH = 16

VIEW_TEST_IMAGES = 1200
SIZE_SAMPLE = 8


class Batch(NamedTuple):
    images: Tensor
    labels: Tensor


class Survey(NamedTuple):
    values: Tensor
    labels: Tensor


class Pool:
    """A first part of the images is read at once, and supplies the validation part. Any others join training later."""

    training: Tensor
    validation: Tensor
    """Positions, with the classes taking turns, so that any first part is as balanced as it can be."""
    views: list[int]
    """The mirrorings and turns that leave every class looking like itself."""

    def __init__(self, data: ImageSet, size: int, device: torch.device, run: Run | None = None) -> None:
        # The fit's own seed is not used, because a reused backbone must not have seen the validation part.
        rng = np.random.default_rng(0)
        order = interleave_classes(class_positions(data), rng)[: _capacity(size, device)]
        self.data, self.size, self.device = data[order], size, device
        self.labels = torch.from_numpy(class_positions(self.data))
        self._store = Store(self.data, size, device)
        self._next_reading = 0.0

        first = self._read_first_images(run)
        self.channels = 1 if self._store.all_grey else 3
        self._split(first[order[first].argsort()], rng)
        self.views = self._find_views(rng)
        if run is None or not run.budget.is_timed:
            while self.unread:
                self.read_more()

    @property
    def classes(self) -> list[str]:
        return self.data.classes

    @property
    def unreadable(self) -> list[str]:
        return list(self._store.errors)

    @property
    def unread(self) -> int:
        """How many images have room here, but have not been read yet."""
        return len(self.data) - self._store.tried

    def read_more_if_due(self) -> None:
        """Read on, so long as that takes only a share of the time."""
        if not self.unread:
            return
        started = now()
        if started >= self._next_reading:
            self.read_more()
            self._next_reading = started + (now() - started) / LATER_READING_SHARE

    def read_more(self) -> None:
        read = self._read(max(READING_BATCH, self._first_count // 32))
        if self.data.groups is not None:
            read = read[[group not in self._validation_groups for group in self.data.groups[read]]]
        self._train_on(torch.cat([self.training, torch.from_numpy(read)]))

    def take(self, positions: Tensor) -> Batch:
        images = with_channels(self._store.pixels[positions] / 255, self.channels)
        return Batch(images, self.labels[positions].to(self.device))

    def originals(self, positions: Tensor, size: int) -> Tensor:
        """Read the images again, at another size than the pool's."""
        store = Store(self.data[positions.numpy()], size, self.device)
        store.read(len(positions))
        if store.errors:
            raise XplainError(f"An image changed during the fit. {store.errors[0]}")
        return with_channels(store.pixels / 255, self.channels)

    def draw(self, count: int, label: int | None = None) -> Tensor:
        """Draw positions in the training part: of one class, or of every class equally often."""
        weights = self._balancing_weights if label is None else (self.labels[self.training] == label).float()
        return self.training[torch.multinomial(weights, count, replacement=True)]

    def batch(self, count: int, size: int | None = None, label: int | None = None) -> Batch:
        """Draw training images, each shifted and turned at random."""
        images, labels = self.take(self.draw(count, label))
        return Batch(jitter(resize(images, size or self.size), self.views), labels)

    @torch.no_grad()
    def survey(self, measure: Callable[[Tensor], Tensor], count: int) -> Survey:
        """Measure a fixed class-balanced sample of the training part, in which the images of a rare class repeat."""
        fixed = torch.Generator().manual_seed(0)
        drawn = self.training[torch.multinomial(self._balancing_weights, count, replacement=True, generator=fixed)]
        distinct, place_of = drawn.unique(return_inverse=True)
        parts = distinct.split(batch_size(self._store.pixels[0]))
        values = torch.cat([measure(self.take(part).images) for part in parts])
        return Survey(values[place_of], self.labels[drawn].to(self.device))

    def _read_first_images(self, run: Run | None) -> np.ndarray:
        """A resumed run reads as many as it first did, so that its validation part is the same."""
        if run is not None and run.has_started:
            read = self._read(run.settings["first_images"])
        else:
            read = self._read(MAX_BYTES // (3 * self.size**2), _reading_deadline(run, len(self.classes)))
        if not len(read):
            raise XplainError(f"No image can be read. {' '.join(self.unreadable[:5])}")
        self._first_count = self._store.tried
        if run is not None:
            run.settings["first_images"] = self._first_count
        return read

    def _read(self, count: int, is_enough: Callable[[int], bool] | None = None) -> np.ndarray:
        known = len(self._store.errors)
        read = self._store.read(count, is_enough)
        warn_of_unreadable(self._store.errors[known:])
        return np.array(read, np.int64)

    def _split(self, positions: np.ndarray, rng: np.random.Generator) -> None:
        images = self.data[positions]
        labels = class_positions(images)
        is_held = hold_out(labels, images.groups, rng)
        self._validation_groups = set() if images.groups is None else set(images.groups[is_held])
        self._train_on(torch.from_numpy(positions[~is_held]))
        self.validation = torch.from_numpy(positions[is_held][interleave_classes(labels[is_held], rng)])

    def _train_on(self, positions: Tensor) -> None:
        self.training = positions
        labels = self.labels[positions]
        self._balancing_weights = 1 / labels.bincount()[labels]

    def _find_views(self, rng: np.random.Generator) -> list[int]:
        order = interleave_classes(self.labels[self.training].numpy(), rng)
        sample = self.training[order[:VIEW_TEST_IMAGES]]
        thumbnails = [resize(with_channels(self.take(part).images, 1), VIEW_TEST_SIDE) for part in sample.split(128)]
        return harmless_views(torch.cat(thumbnails).cpu(), self.labels[sample])


def usual_size(data: ImageSet, sizes: Sequence[int]) -> int:
    """Return the first of the sizes that holds a sample of the images, or else the last."""
    sample = data[:: math.ceil(len(data) / SIZE_SAMPLE)]
    sides = sample.stream(lambda image: torch.tensor(max(image.shape[1:])), at_least=512)
    longest = max((int(side) for side in sides if isinstance(side, Tensor)), default=0)
    return next((size for size in sizes if size >= longest), sizes[-1])


def _capacity(size: int, device: torch.device) -> int:
    """Return how many images fit in the pool's part of the device's memory."""
    room = MAX_BYTES
    if device.type == "cuda":
        share = int(GPU_MEMORY_SHARE * torch.cuda.get_device_properties(device).total_memory)
        room = max(MAX_BYTES, min(share, MAX_GPU_BYTES))
    return room // (3 * size**2)


def _reading_deadline(run: Run | None, class_count: int) -> Callable[[int], bool] | None:
    """Return the test by which a new run with a budget of time stops reading and starts to train."""
    if run is None or not run.budget.is_timed:
        return None
    seconds = np.clip(FIRST_READING_SHARE * run.budget.total, MIN_FIRST_READING_SECONDS, MAX_FIRST_READING_SECONDS)
    deadline = now() + float(seconds)
    min_images = max(MIN_FIRST_IMAGES, MIN_FIRST_IMAGES_PER_CLASS * class_count)
    return lambda tried: tried >= min_images and tried % READING_BATCH == 0 and now() > deadline
