"""How well a translator does on the validation part."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.data.pixels import distance, resize
from xplain_i2i.nets.views import jitter
from xplain_i2i.stats import balanced_accuracy, beats_chance
from xplain_i2i.training.budget import now
from xplain_i2i.training.networks import EditorNetworks
from xplain_i2i.training.pool import Pool
from xplain_i2i.training.quality import Quality
from xplain_i2i.translation.methods import TranslatorNetworks

# These keep the checks to about ten seconds. The paper's generators cost several times what the editor does.
MAX_EDITS, MAX_REDRAWINGS = 720, 144
MAX_COMPARED_CLASSES = 8  # With more classes, an image is compared with its own and a few others.
TRANSLATIONS_PER_BATCH = 24
# These two were chosen by eye. They catch failure, and do not prove success.
MIN_FLIP_RATE = 0.6
MIN_DISTANCE = 0.002


@dataclass(frozen=True)
class TranslatorQuality(Quality):
    SUBJECT = "The translator"
    SKILL = "to translate"

    accuracy: float
    """The balanced accuracy of the smallest distance."""
    backbone_accuracy: float | None
    flip_rate: float | None
    """The share of translations into another class that the backbone, if there is one, accepts. It is lenient."""
    own_distance: float
    other_distance: float

    def __str__(self) -> str:
        lines = [
            f"On {self.images} validation images, the smallest distance names the class with {self.accuracy:.1%} "
            "balanced accuracy."
        ]
        if self.flip_rate is not None:
            lines.append(
                f"The backbone has {self.backbone_accuracy:.1%} and accepts {self.flip_rate:.1%} of the edits."
            )
        lines.append(
            f"The mean distance is {self.own_distance:.3f} to an image's own class and {self.other_distance:.3f} to "
            "the others."
        )
        return "\n".join([*lines, self.verdict])


class _Trials(NamedTuple):
    """A row for each image, and a column for each class that it was translated to. The first is its own."""

    targets: Tensor
    distances: Tensor
    verdicts: Tensor
    """The backbone's class for each translation."""
    guesses: Tensor
    """The backbone's class for each image."""


def assess(networks: TranslatorNetworks, pool: Pool) -> TranslatorQuality:
    positions = _assessed_images(networks, pool)
    batches = [_try(networks, pool, part) for part in positions.split(_images_per_batch(pool))]
    targets, distances, verdicts, guesses = (torch.cat(column).cpu().numpy() for column in zip(*batches, strict=True))
    labels = targets[:, 0]
    nearest = targets[np.arange(len(targets)), distances.shape[1] - 1 - distances[:, ::-1].argmin(1)]

    accuracy = balanced_accuracy(labels, nearest)
    other_distance = float(distances[:, 1:].mean())
    flip_rate = backbone_accuracy = None
    if isinstance(networks, EditorNetworks):
        flip_rate = float((verdicts == targets)[targets != guesses[:, None]].mean())
        backbone_accuracy = balanced_accuracy(labels, guesses)

    problems = []
    if not beats_chance(accuracy, labels, targets.shape[1]):
        problems.append(f"its distances do not clearly beat chance ({accuracy:.0%} on {len(labels)} images)")
    if flip_rate is not None and flip_rate < MIN_FLIP_RATE:
        problems.append(f"only {flip_rate:.0%} of its translations reach their class")
    if other_distance < MIN_DISTANCE:
        problems.append("its edits are too faint to see")
    return TranslatorQuality(
        images=len(labels),
        problems=problems,
        unreadable=pool.unreadable,
        accuracy=accuracy,
        backbone_accuracy=backbone_accuracy,
        flip_rate=flip_rate,
        own_distance=float(distances[:, 0].mean()),
        other_distance=other_distance,
    )


def assessing_seconds(networks: TranslatorNetworks, pool: Pool) -> float:
    positions = _assessed_images(networks, pool)
    sample = positions[: _images_per_batch(pool)]
    _try(networks, pool, sample[:1])  # The first call sets things up, and so is slower.
    started = now()
    _try(networks, pool, sample)
    return (now() - started) * len(positions) / len(sample)


def _compared_classes(pool: Pool) -> int:
    return min(len(pool.classes), MAX_COMPARED_CLASSES)


def _images_per_batch(pool: Pool) -> int:
    return TRANSLATIONS_PER_BATCH // _compared_classes(pool)


def _assessed_images(networks: TranslatorNetworks, pool: Pool) -> Tensor:
    translations = MAX_EDITS if isinstance(networks, EditorNetworks) else MAX_REDRAWINGS
    return pool.validation[: translations // max(4, _compared_classes(pool))]


def _try(networks: TranslatorNetworks, pool: Pool, positions: Tensor) -> _Trials:
    images, labels = pool.take(positions)
    backbone = networks.frozen_backbone if isinstance(networks, EditorNetworks) else None
    if backbone is not None and backbone.probe is not None:
        images = pool.originals(positions, backbone.probe.size)
    columns = _compared_classes(pool)
    targets = (labels[:, None] + torch.arange(columns, device=pool.device)) % len(pool.classes)
    rows = torch.arange(len(images), device=pool.device).repeat_interleave(columns)

    features = networks.read(images)
    translations = networks.translate_fn(images, features)(rows, targets.flatten())
    distances = distance(translations, images[rows]).view_as(targets)
    if backbone is None or features is None:
        return _Trials(targets, distances, verdicts=targets, guesses=labels)
    shown = jitter(resize(translations, backbone.size), pool.views)
    return _Trials(targets, distances, backbone(shown).logits.argmax(1).view_as(targets), features.logits.argmax(1))
