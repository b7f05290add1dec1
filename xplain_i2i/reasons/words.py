"""Say what each part of an edit changes, in words that a measurement of the pictures backs."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from xplain_i2i.attribute import Attribute
from xplain_i2i.nets import detector
from xplain_i2i.reasons.measures import ONLY_IN_SENTENCES, Measure, measures_for
from xplain_i2i.reasons.movement import zooming
from xplain_i2i.reasons.parts import Parts
from xplain_i2i.reasons.views import Views

# These were chosen by eye. Sizes of a change are in its measure's steps.
SLIGHT_BELOW, MUCH_FROM = 2.0, 6.0
MIN_NAMED = 0.6
MIN_SECOND, SECOND_SHARE = 1.5, 0.6  # A second measure is named if it is this large, and this share of the first.
FAINT_CHANGE = 0.01  # A root mean square.
MIN_ARTIFACT_SWING = 2.0  # In the detector's logits. An artifact that is only just found, or just lost, is not named.
FRACTIONS = {1 / 20: "a twentieth", 0.1: "a tenth", 0.2: "a fifth", 0.25: "a quarter", 1 / 3: "a third"}
FRACTIONS |= {0.4: "two fifths", 0.5: "50%", 0.6: "three fifths", 2 / 3: "two thirds", 0.75: "three quarters"}
MAX_FRACTION = 0.8

ARTIFACT_WORDS = {"ruler": ("detail", "a ruler"), "vignette": ("corners", "vignetting")}
UNNAMED = {
    "size": "change of size",
    "outline": "change of shape",
    "tint": "change of cast",
    "colour": "change of colour",
    "pattern": "change of pattern",
    "background": "change of the background",
    "corners": "change of the corners",
    "detail": "change of fine detail",
}


class _Change(NamedTuple):
    measure: Measure
    amount: float
    """In the whole edit."""
    steps: float
    """How much of that the part accounts for."""


def describe(
    parts: Parts, pictures: dict[str, Tensor], edited: Tensor, attributes: Sequence[Attribute]
) -> dict[str, str]:
    """Return the words for each part. `pictures` has each part drawn alone.

    A measure is named only if it moves the same way in that picture and in the whole edit.
    """
    if not pictures:
        return {}
    scene = parts.scene
    masks = torch.cat([scene.mask, parts.mask(), *(parts.only([name]).mask() for name in pictures)])
    views = Views(scene, [scene.image, edited, *pictures.values()], masks)
    changes: dict[str, list[_Change]] = {name: [] for name in pictures}
    for measure in measures_for(scene, attributes, ONLY_IN_SENTENCES):
        if measure.parts and pictures.keys().isdisjoint(measure.parts):
            continue
        values = measure.values(views)
        whole, *alone = (values[1:] - values[0]).nan_to_num().tolist()
        steps = {
            name: min(abs(whole), math.copysign(1, whole) * own) / measure.step
            for name, own in zip(pictures, alone, strict=True)
        }
        name = max((name for name in steps if not measure.parts or name in measure.parts), key=steps.__getitem__)
        changes[name].append(_Change(measure, whole, steps[name]))

    words = {name: _words_for(own) or _unnamed(parts, name, pictures[name]) for name, own in changes.items()}
    if scene.is_grey:
        words = {name: re.sub(r"\bcolour(ing)?\b", "tone", phrase) for name, phrase in words.items()}
    return words | _artifact_words(parts, edited)


def _words_for(changes: list[_Change]) -> str:
    """Name the user's own measures, and the other that changes most. A second joins it if they share a noun."""
    named = sorted((change for change in changes if change.steps >= MIN_NAMED), key=lambda change: -change.steps)
    phrases = [_phrase(change) for change in named if not change.measure.parts]
    built_in = [change for change in named if change.measure.parts]
    if len(built_in) > 1 and built_in[1].steps >= max(MIN_SECOND, SECOND_SHARE * built_in[0].steps):
        phrases.append(_merged(_phrase(built_in[0]), _phrase(built_in[1])))
    elif built_in:
        phrases.append(_phrase(built_in[0]))
    return " and ".join(phrases)


def _phrase(change: _Change) -> str:
    steps = abs(change.amount) / change.measure.step
    degree = "slightly" if steps < SLIGHT_BELOW else "much" if steps >= MUCH_FROM else ""
    template = change.measure.more if change.amount > 0 else change.measure.less
    size = _larger_or_smaller(math.exp(change.amount)) if "{size}" in template else ""
    return " ".join(template.format(degree, size=size).split())


def _merged(first: str, second: str) -> str:
    """Join "a darker colour" and "a redder colour" as "a darker, redder colour". Otherwise keep the first."""
    head, tail = first.split(), second.split()
    shared = 0
    while shared < min(len(head), len(tail)) - 1 and head[-1 - shared] == tail[-1 - shared]:
        shared += 1
    if not shared:
        return first
    return f"{' '.join(head[:-shared])}, {second.removeprefix('a ')}"


def _larger_or_smaller(ratio: float) -> str:
    change, direction = abs(ratio - 1), "larger" if ratio > 1 else "smaller"
    if ratio > 1 + MAX_FRACTION:
        return f"{ratio:.1f} times as large"
    fraction = min(FRACTIONS, key=lambda known: abs(known - change))
    is_near = abs(fraction - change) <= 0.15 * change
    return f"{FRACTIONS[fraction] if is_near else f'{change:.0%}'} {direction}"


def _unnamed(parts: Parts, name: str, picture: Tensor) -> str:
    """Where no measure moves, say no more than that the part changes, and whether that can be seen."""
    scene = parts.scene
    if name == "size" and not scene.has_object:
        is_shrinking = (parts.flows[name] * zooming(scene)).sum() > 0
        return "the middle shrunk" if is_shrinking else "the middle magnified"
    is_faint = (picture - scene.image).square().mean().sqrt() < FAINT_CHANGE
    return f"a {'faint ' if is_faint else ''}{UNNAMED.get(name, f'change of {name}')}"


def _artifact_words(parts: Parts, edited: Tensor) -> dict[str, str]:
    """Name a ruler or a vignette that the detector finds in only one of the image and its edit."""
    scene = parts.scene
    if scene.artifact_logits is None or not {"detail", "corners"}.intersection(parts.names):
        return {}
    words = {}
    logits = zip(scene.artifact_logits.tolist(), detector.detect_once(edited[None]).artifacts[0].tolist(), strict=True)
    for artifact, (before, after) in zip(detector.ARTIFACTS, logits, strict=True):
        part, noun = ARTIFACT_WORDS.get(artifact, ("", ""))
        if part in parts.names and before * after < 0 and abs(after - before) >= MIN_ARTIFACT_SWING:
            words[part] = f"{noun} added" if after > 0 else f"the {noun.removeprefix('a ')} removed"
    return words
