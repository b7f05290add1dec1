"""Metrics of the images that a method generates."""

from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.decode import decode, through_jpeg
from xplain_i2i.errors import XplainError
from xplain_i2i.evaluation.trial import Trial
from xplain_i2i.nets.backbone import Backbone
from xplain_i2i.nets.pretrained import MOBILENET
from xplain_i2i.results import AbeleExplanation, Counterfactual

JPEG_QUALITY = 90
_FEATURE_SIZE = 128


def counterfactuals(trial: Trial) -> dict[str, float]:
    if trial.explanation.edits() is None:
        return {}
    flipped = _flipped(trial)
    values = {"flip_rate": len({edit.target for edit in flipped}) / (len(trial.classifier.classes) - 1)}
    if flipped:
        values["distance"] = float(np.mean([edit.distance for edit in flipped]))
        saved = [through_jpeg(decode(edit.image, "an edit"), JPEG_QUALITY) for edit in flipped]
        values["survives_jpeg"] = _accepted(trial.classifier, saved, flipped)
    images = [edit.image for edit in flipped] + getattr(trial.explanation, "exemplars", [])
    if len(images) > 1:
        values["diversity"] = float(np.mean([np.abs(a - b).mean() for a, b in combinations(images, 2)]))
    return values


def transfer(trial: Trial) -> dict[str, float]:
    """Counts only classes that the judge does not already see in the image."""
    if trial.judge is None:
        raise XplainError("It needs judge=.")
    if not (flipped := _flipped(trial)):
        return {}
    already = trial.judge.classes[int(trial.judge.predict_proba(trial.explanation.image).argmax())]
    flipped = [edit for edit in flipped if edit.target != already]
    return {"transfer": _accepted(trial.judge, [edit.image for edit in flipped], flipped)} if flipped else {}


def rules(trial: Trial) -> dict[str, float]:
    if not isinstance(explanation := trial.explanation, AbeleExplanation):
        return {}
    return {"fidelity": explanation.fidelity, "rule_length": len(explanation.rule.conditions)}


def realism(trial: Trial) -> dict[str, float]:
    """Saves the features from which `kernel_terms` later measures the whole set."""
    if flipped := _flipped(trial):
        network = trial.once("realism", lambda: Backbone.create(MOBILENET, 2, _FEATURE_SIZE).frozen())
        images = [trial.image, *(decode(edit.image, "an edit") for edit in flipped)]
        trial.arrays["features"] = network(torch.stack(images)).pooled
    return {}


def kernel_terms(features: list[Tensor]) -> np.ndarray:
    """Each image's term of the unbiased squared kernel distance between real and generated images.

    An entry has a real image's features, then those of its edits. No edit is compared with its own source.
    """
    real = torch.stack([rows[0] for rows in features]).double()
    every = torch.cat(features).double() / real.square().mean().sqrt()
    signs = torch.block_diag(*(torch.tensor([1.0, *[-1 / (len(rows) - 1)] * (len(rows) - 1)]) for rows in features))
    pairs = signs.double() @ (every @ every.T / every.shape[1] + 1) ** 3 @ signs.double().T
    return ((pairs.sum(1) - pairs.diag()) / (len(pairs) - 1)).numpy()


def _flipped(trial: Trial) -> list[Counterfactual]:
    return [edit for edit in trial.explanation.edits() or [] if edit.flipped]


def _accepted(classifier: Classifier, images: list[Any], edits: list[Counterfactual]) -> float:
    said = np.array(classifier.classes)[classifier.predict_proba(images).argmax(1)]
    return float(np.mean(said == [edit.target for edit in edits]))
