"""How well a translator does on the validation part."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.data.pixels import distance, resize
from xplain_i2i.nets.backbone import Backbone, Features
from xplain_i2i.nets.views import jitter
from xplain_i2i.stats import balanced_accuracy, beats_chance
from xplain_i2i.training.fitted import Quality
from xplain_i2i.training.pool import Pool

_MOST_TRANSLATIONS = 720
_MOST_REDRAWN = 144
_LEAST_FLIPS = 0.6
_LEAST_DISTANCE = 0.002


@dataclass(frozen=True)
class TranslatorQuality(Quality):
    SUBJECT = "The translator"
    SKILL = "to translate"

    accuracy: float
    """Balanced accuracy of the smallest distance."""
    backbone_accuracy: float | None
    flip_rate: float | None
    """The share of translations into another class that the backbone, if there is one, accepts. It is lenient."""
    own_distance: float
    other_distance: float

    def __str__(self) -> str:
        backbone = ""
        if self.flip_rate is not None:
            backbone = f"The backbone has {self.backbone_accuracy:.1%} and accepts {self.flip_rate:.1%} of the edits.\n"
        return (
            f"On {self.images} validation images, the smallest distance names the class with {self.accuracy:.1%} "
            f"balanced accuracy.\n{backbone}The mean distance is {self.own_distance:.3f} to an image's own class and "
            f"{self.other_distance:.3f} to the others.\n{self.verdict}"
        )


def assessed(pool: Pool, edits: bool) -> Tensor:
    """The images to assess on. The paper's generators cost ten times what the editor does, so they get fewer."""
    count = len(pool.classes)
    return pool.validation[: max(2 * count, (_MOST_TRANSLATIONS if edits else _MOST_REDRAWN) // max(count, 4))]


def assess(
    backbone: Backbone | None, translations: Callable[[Tensor, Features | None], Tensor], pool: Pool, positions: Tensor
) -> TranslatorQuality:
    count = len(pool.classes)
    measured, judged, guessed = [], [], []
    for part in positions.split(max(1, 24 // count)):
        images = pool.originals(part, backbone.probe.size) if backbone and backbone.probe else pool.take(part)[0]
        read = backbone.read(images, pool.views) if backbone else None
        translated = translations(images, read)
        measured.append(distance(translated, images[:, None]))
        if backbone and read:
            shown = jitter(resize(translated.flatten(0, 1), backbone.size), pool.views)
            judged.append(backbone(shown).logits.argmax(1).view(-1, count))
            guessed.append(read.logits.argmax(1))
    distances, labels, classes = torch.cat(measured).cpu().numpy(), pool.labels[positions].numpy(), np.arange(count)

    accuracy = balanced_accuracy(labels, distances.argmin(1))
    flips = backbone_accuracy = None
    if backbone:
        verdicts, guesses = (torch.cat(column).cpu().numpy() for column in (judged, guessed))
        flips = float((verdicts == classes)[guesses[:, None] != classes].mean())
        backbone_accuracy = balanced_accuracy(labels, guesses)
    own = labels[:, None] == classes
    other_distance = float(distances[~own].mean())
    problems = []
    if not beats_chance(accuracy, labels, count):
        problems.append(f"its distances do not clearly beat chance ({accuracy:.0%} on {len(labels)} images)")
    if flips is not None and flips < _LEAST_FLIPS:
        problems.append(f"only {flips:.0%} of its translations reach their class")
    if other_distance < _LEAST_DISTANCE:
        problems.append("its edits are too faint to see")
    return TranslatorQuality(
        len(labels),
        problems,
        pool.unreadable,
        accuracy,
        backbone_accuracy,
        flips,
        float(distances[own].mean()),
        other_distance,
    )
