"""Metrics of the images and rules that a method generates. Each is None for a method that has none."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import torch

from xplain_i2i.data.decode import decode, through_jpeg
from xplain_i2i.data.pixels import with_channels
from xplain_i2i.evaluation.trial import Trial
from xplain_i2i.results import AbeleExplanation, Counterfactual

JPEG_QUALITY = 90  # A good photograph's. It was chosen by eye.
MIN_ODDS = 4  # What both backends aim for by default. It is fixed here, so that methods with other aims compare.


def flip_rate(trial: Trial) -> float | None:
    return _share_of_other_classes(trial, trial.flips)


def confident_flip_rate(trial: Trial) -> float | None:
    return _share_of_other_classes(trial, [edit for edit in trial.flips if edit.odds >= MIN_ODDS])


def robust(trial: Trial) -> float | None:
    return mean_or_none([edit.robust for edit in trial.flips if edit.robust is not None])


def sound(trial: Trial) -> float | None:
    return mean_or_none([edit.sound for edit in trial.flips if edit.sound is not None])


def distance(trial: Trial) -> float | None:
    return mean_or_none([edit.distance for edit in trial.flips])


def survives_jpeg(trial: Trial) -> float | None:
    if not trial.flips:
        return None
    classifier = trial.classifier
    copies = torch.stack([through_jpeg(decode(edit.image, "an edit"), JPEG_QUALITY) for edit in trial.flips])
    names = [f"an edit of {trial.explanation.name}"] * len(copies)
    probabilities = classifier.query(with_channels(copies, classifier.channels), names)
    return _share_in_target(probabilities, classifier.classes, trial.flips)


def diversity(trial: Trial) -> float | None:
    images = [edit.image for edit in trial.flips]
    if isinstance(trial.explanation, AbeleExplanation):
        images += trial.explanation.exemplars
    return mean_or_none([np.abs(first - second).mean() for first, second in combinations(images, 2)])


def transfer(trial: Trial) -> float | None:
    """Return the share of flips that the judge accepts, among the classes that it does not already see."""
    judge = trial.judge
    if judge is None or not trial.flips:
        return None
    already_seen = judge.classes[int(judge.predict_proba(trial.image).argmax())]
    flips = [edit for edit in trial.flips if edit.target != already_seen]
    if not flips:
        return None
    return _share_in_target(judge.predict_proba([edit.image for edit in flips]), judge.classes, flips)


def fidelity(trial: Trial) -> float | None:
    return trial.explanation.fidelity if isinstance(trial.explanation, AbeleExplanation) else None


def rule_length(trial: Trial) -> float | None:
    return len(trial.explanation.rule.conditions) if isinstance(trial.explanation, AbeleExplanation) else None


def mean_or_none(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values else None


def _share_of_other_classes(trial: Trial, edits: list[Counterfactual]) -> float | None:
    if trial.explanation.edits() is None:
        return None
    return len({edit.target for edit in edits}) / (len(trial.classifier.classes) - 1)


def _share_in_target(probabilities: np.ndarray, classes: list[str], edits: list[Counterfactual]) -> float:
    predictions = np.array(classes)[probabilities.argmax(axis=1)]
    return float(np.mean(predictions == [edit.target for edit in edits]))
