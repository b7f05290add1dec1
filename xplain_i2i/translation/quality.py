"""How well a translator does on the validation part."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.data.pixels import distance
from xplain_i2i.nets.backbone import Backbone
from xplain_i2i.nets.views import jitter
from xplain_i2i.training.fitted import Quality
from xplain_i2i.training.pool import Pool
from xplain_i2i.training.scores import balanced_accuracy, beats_chance

_MOST_TRANSLATIONS = 720
_LEAST_FLIPS = 0.6
_LEAST_DISTANCE = 0.002


@dataclass(frozen=True)
class TranslatorQuality(Quality):
    SUBJECT = "The translator"
    SKILL = "to translate"

    accuracy: float
    """Balanced accuracy of the smallest distance."""
    backbone_accuracy: float
    flip_rate: float
    """The share of translations into another class that the backbone accepts. It is a lenient judge."""
    own_distance: float
    other_distance: float

    def __str__(self) -> str:
        return (
            f"On {self.images} validation images, the smallest distance names the class with {self.accuracy:.1%} "
            f"balanced accuracy (the backbone alone: {self.backbone_accuracy:.1%}).\n"
            f"The backbone accepts {self.flip_rate:.1%} of translations. The mean distance is {self.own_distance:.3f} "
            f"to an image's own class and {self.other_distance:.3f} to the others.\n{self.verdict}"
        )


def assess(backbone: Backbone, translations: Callable[[Tensor], Tensor], pool: Pool) -> TranslatorQuality:
    count = len(pool.classes)
    positions = pool.validation[: max(2 * count, _MOST_TRANSLATIONS // count)]
    parts = []
    for part in positions.split(max(1, 24 // count)):
        images, _ = pool.take(part)
        translated = translations(images)
        judged = backbone(jitter(translated.flatten(0, 1), pool.views)).logits.argmax(1).view(-1, count)
        parts.append(
            (distance(translated, images[:, None]), judged, backbone.read(images, pool.views).logits.argmax(1))
        )
    distances, verdicts, guesses = (torch.cat(column).cpu().numpy() for column in zip(*parts, strict=True))
    labels, classes = pool.labels[positions].numpy(), np.arange(count)

    accuracy = balanced_accuracy(labels, distances.argmin(1))
    flips = float((verdicts == classes)[guesses[:, None] != classes].mean())
    own = labels[:, None] == classes
    other_distance = float(distances[~own].mean())
    problems = []
    if not beats_chance(accuracy, labels, count):
        problems.append(f"its distances do not clearly beat chance ({accuracy:.0%} on {len(labels)} images)")
    if flips < _LEAST_FLIPS:
        problems.append(f"only {flips:.0%} of its translations reach their class")
    if other_distance < _LEAST_DISTANCE:
        problems.append("its edits are too faint to see")
    return TranslatorQuality(
        len(labels),
        problems,
        pool.unreadable,
        accuracy,
        balanced_accuracy(labels, guesses),
        flips,
        float(distances[own].mean()),
        other_distance,
    )
