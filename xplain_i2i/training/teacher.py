"""The black box as a fit's teacher. It is only ever asked for its answers."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.pixels import resize, shrink, size_of, with_channels
from xplain_i2i.data.splits import interleave_classes
from xplain_i2i.errors import ImageError, XplainError, listing
from xplain_i2i.runtime.processes import on_first_process
from xplain_i2i.training.budget import Budget, now
from xplain_i2i.training.pool import MAX_BYTES, Pool
from xplain_i2i.training.store import as_bytes, warn_of_unreadable

# These were chosen by eye.
LABELLING_SHARE = 0.15  # Of a budget of time. The images that are not labelled by then are left out.
MIN_LABELLING_SECONDS = 1.0
MAX_CALL_SECONDS = 1.0  # A slow model gets so few images in a call that it cannot overrun the budget.
MAX_IMAGES_PER_CALL = 32
MAX_SIDE = 1024  # The largest that can be explained.
MAX_GAP = 8.0  # Log-odds are softly held within this, since a model's certainty beyond it teaches nothing.
LABEL_GAP = 4.0  # What a bare label counts for.
MIN_CLASS_SIZE = 4
MAX_BORROWED_SHARE = 0.25


class Teacher(nn.Module):
    """Holds the images as the classifier sees them, and its scores for each. Checkpoints keep the scores."""

    answers: Tensor
    """A row of scores for each image that was tried, with NaN for one that could not be read."""

    def __init__(self, classifier: Classifier, data: ImageSet, budget: Budget) -> None:
        super().__init__()
        self.classifier, self.budget = _narrowed(classifier, data), budget
        self.data = data[_labelling_order(data)]
        self.unreadable: list[str] = []
        self.seconds_asking = 0.0
        self.images_asked = 0

    @property
    def classes(self) -> list[str]:
        return self.classifier.classes

    @property
    def seconds_per_image(self) -> float:
        return self.seconds_asking / max(1, self.images_asked)

    def fingerprint(self) -> list[object]:
        return [*self.classifier.fingerprint(), self.classifier.weights_digest()]

    def images_per_call(self) -> int:
        if not self.budget.is_timed:
            return MAX_IMAGES_PER_CALL
        if not self.images_asked:
            return 1
        return int(np.clip(MAX_CALL_SECONDS / max(self.seconds_per_image, 1e-9), 1, MAX_IMAGES_PER_CALL))

    def scores(self, images: Tensor) -> Tensor:
        """Return the classifier's bounded log-probabilities. Each row has a mean of 0, or is NaN if the call failed."""
        started = time.monotonic()
        probabilities = np.full((len(images), len(self.classes)), np.nan)
        with suppress(ImageError):  # A fit can do without a few answers.
            batch = with_channels(images.detach(), self.classifier.channels).clamp(0, 1)
            probabilities = self.classifier.query(batch, ["an image of the fit"] * len(batch))
        self.seconds_asking += time.monotonic() - started
        self.images_asked += len(images)

        logs = torch.from_numpy(probabilities).clamp_min(1e-30).log().float().to(images.device)
        limit = LABEL_GAP if self.classifier.output == "labels" else MAX_GAP
        behind_leader = limit * torch.tanh((logs.amax(1, keepdim=True) - logs) / limit)
        return behind_leader.mean(1, keepdim=True) - behind_leader

    def labelled_images(self, known_answers: Tensor | None) -> ImageSet:
        """Read and label as many images as memory and the budget allow. A resumed fit passes its earlier answers."""
        images = self._read_in_turn()
        if known_answers is None:
            known_answers = self._ask_until_deadline(images)
        else:
            for _ in islice(images, len(known_answers)):
                pass
        self.register_buffer("answers", known_answers)
        warn_of_unreadable(self.unreadable)

        answered = np.flatnonzero(known_answers.isfinite().all(1))
        if not len(answered):
            raise XplainError(f"The classifier answered for none of the images. {' '.join(self.unreadable[:5])}")
        labels = self._labels(known_answers[answered].numpy(), answered)
        in_memory = replace(self.data[answered], source=self.pixels, positions=answered)
        return replace(in_memory, classes=list(self.classes), labels=np.array(self.classes, object)[labels])

    def images(self, pool: Pool, positions: Tensor) -> Tensor:
        """Return some images of a pool that was filled from `labelled_images`, at the classifier's own size."""
        return self.pixels[pool.data.positions[positions.numpy()]].to(pool.device) / 255

    def answers_for(self, pool: Pool, positions: Tensor) -> Tensor:
        return self.answers[pool.data.positions[positions.numpy()]].to(pool.device)

    def _read_in_turn(self) -> Iterator[bool]:
        """Put each image in `pixels` until that is full, and yield whether it could be read."""
        self.pixels = torch.empty(0, dtype=torch.uint8)
        for position, image in enumerate(self.data.stream(self.classifier.prepare)):
            if isinstance(image, ImageError):
                self.unreadable.append(str(image))
                yield False
                continue
            if not len(self.pixels):  # A model without size= takes any size, so the first image sets it.
                shape = shrink(image, MAX_SIDE).shape
                capacity = min(len(self.data), position + MAX_BYTES // shape.numel())
                self.pixels = torch.empty(capacity, *shape, dtype=torch.uint8)
            if position >= len(self.pixels):
                return
            self.pixels[position] = as_bytes(resize(image, size_of(self.pixels)))
            yield True

    def _ask_until_deadline(self, images: Iterator[bool]) -> Tensor:
        seconds = max(MIN_LABELLING_SECONDS, LABELLING_SHARE * self.budget.total) if self.budget.is_timed else math.inf
        deadline = now() + seconds
        answers = torch.empty(0, len(self.classes))
        while now() < deadline and (readable := list(islice(images, on_first_process(self.images_per_call)))):
            answers = torch.cat([answers, self._ask_stored(len(answers), torch.tensor(readable))])
        return answers

    def _ask_stored(self, start: int, is_readable: Tensor) -> Tensor:
        answers = torch.full((len(is_readable), len(self.classes)), torch.nan)
        if is_readable.any():
            images = self.pixels[start : start + len(is_readable)][is_readable] / 255
            answers[is_readable] = on_first_process(lambda: self.scores(images))
        return answers

    def _labels(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the classifier's choices. A class that it hardly ever chooses borrows the images nearest to it."""
        labels = scores.argmax(1)
        scarce = np.flatnonzero(np.bincount(labels, minlength=len(self.classes)) < MIN_CLASS_SIZE)
        if len(scarce) * MIN_CLASS_SIZE > MAX_BORROWED_SHARE * len(labels):
            raise self._too_few(scarce, len(labels))
        nearness = scores - scores.max(1, keepdims=True)
        for label in scarce:
            if self.data.labels is not None:  # This decides where the classifier gives only labels.
                nearness[:, label] += 1e-3 * (self.data.labels[rows] == self.classes[label])
            if np.ptp(nearness[:, label]) == 0:
                raise self._too_few(scarce, len(labels))
            can_spare = np.bincount(labels, minlength=len(self.classes))[labels] > 2 * MIN_CLASS_SIZE
            candidates = np.flatnonzero(can_spare | (labels == label))
            labels[candidates[np.argsort(-nearness[candidates, label], kind="stable")[:MIN_CLASS_SIZE]]] = label
        return labels

    def _too_few(self, scarce: np.ndarray, labelled: int) -> XplainError:
        hint = "Add images of those classes, or keep to some classes with classifier.among([...])."
        if labelled + len(self.unreadable) < min(len(self.data), len(self.pixels)):
            hint = f"It takes {self.seconds_per_image:.2g} s an image, and had time for no more. Raise minutes=."
        return XplainError(
            f"Of {labelled} images, the classifier puts fewer than {MIN_CLASS_SIZE} in "
            f"{listing((self.classes[label] for label in scarce), 8)}. {hint}"
        )


def _narrowed(classifier: Classifier, data: ImageSet) -> Classifier:
    """Keep to the data's classes where the classifier has them. Otherwise the data's labels mean nothing to it."""
    if not isinstance(classifier, Classifier):
        raise XplainError(f"classifier= is a {type(classifier).__name__}. Wrap it: xi.Classifier(model, ...).")
    if len(data.classes) >= 2:
        with suppress(XplainError):
            return classifier.for_classes(data.classes)
    return classifier


def _labelling_order(data: ImageSet) -> np.ndarray:
    """Let the data's own classes take turns, so that any first part has some of each."""
    labels = np.zeros(len(data), int) if data.labels is None else np.unique(data.labels, return_inverse=True)[1]
    return interleave_classes(labels, np.random.default_rng(0))
