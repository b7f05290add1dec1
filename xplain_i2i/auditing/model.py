"""Does the model use an attribute?"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from statsmodels.stats.proportion import proportion_confint
from torch import Tensor

from xplain_i2i.auditing import edits
from xplain_i2i.auditing.attributes import Attribute
from xplain_i2i.auditing.findings import Test, mean_estimate, tested_classes
from xplain_i2i.data.pixels import with_channels
from xplain_i2i.stats import MIN_GROUPS

EDITED = 48
_LEAST_EFFECT = 0.1
_CONTROL_FACTOR = 1.5
_LEAST_AGREEMENT = 0.32
_UNDENIABLE = 0.35

Responses = dict[str, np.ndarray]
"""For each attribute and control, what a model says with less of it and with more."""


def choose(attributes: list[Attribute], readable: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Images at random, half of them from those with the fewest artifacts, so that each can be added to enough."""
    shuffled = rng.permutation(np.flatnonzero(readable))
    drawn = [attribute.values for attribute in attributes if attribute.name in edits.DRAWINGS]
    rest = shuffled[EDITED // 2 :]
    cleanest = rest[np.argsort(np.sum(drawn, axis=0)[rest], kind="stable")] if drawn else rest
    return np.r_[shuffled[: EDITED // 2], cleanest[: EDITED // 2]]


def edited(image: Tensor, attributes: list[str], rng: np.random.Generator) -> dict[str, tuple[Tensor, Tensor]]:
    """The full frame with less and with more of each attribute, and without and with each control."""
    image = with_channels(image, 3)
    pairs = edits.changes(image, attributes) | {name: (None, control) for name, control in edits.CONTROLS.items()}
    return {
        name: (image if less is None else less(image, rng).clamp(0, 1), more(image, rng).clamp(0, 1))
        for name, (less, more) in pairs.items()
    }


def respond(ask: Callable[[list[Tensor]], np.ndarray], pairs: dict[str, tuple[Tensor, Tensor]]) -> Responses:
    distinct = {id(image): image for pair in pairs.values() for image in pair}
    with torch.no_grad():
        said = dict(zip(distinct, ask(list(distinct.values())), strict=True))
    return {name: np.stack([said[id(image)] for image in pair]) for name, pair in pairs.items()}


def reliance(
    attributes: list[Attribute], chosen: np.ndarray, responses: list[Responses], said: pd.DataFrame, groups: np.ndarray
) -> list[Test]:
    """The mean change in each class's probability, set against the changes that the controls make.

    Even a model of random labels responds to any edit, so significance alone would flag nearly every model. Unless
    the change is very large, the answers on unedited images, `said`, must also go with the attribute in the same way.
    """
    shifts = {name: np.array([found[name][1] - found[name][0] for found in responses]) for name in responses[0]}
    usual = np.median([np.abs(shifts[name].mean(0)) for name in edits.CONTROLS], axis=0)
    tests = []
    for attribute in (attribute for attribute in attributes if attribute.name in shifts.keys() - edits.CONTROLS):
        rows = attribute.values[chosen] == 0 if attribute.binary else np.ones(len(chosen), bool)
        for position in tested_classes(list(said.columns)):
            found: dict[str, Any] = {"note": "cannot be estimated: too few images to edit"}
            if len(set(groups[chosen][rows])) >= MIN_GROUPS:
                found = {**mean_estimate(shifts[attribute.name][rows, position], groups[chosen][rows])}
                size, bar = abs(found["effect"]), max(_LEAST_EFFECT, _CONTROL_FACTOR * usual[position])
                agreement = _agreement(attribute, np.sign(found["effect"]) * said.iloc[:, position], groups)
                found["strength"] = size / (bar if agreement >= _LEAST_AGREEMENT else max(_UNDENIABLE, 2 * bar))
                if size >= bar and found["strength"] < 1:
                    found["note"] = "the model responds to the edit, but the real images do not bear that out"
            known = {"images": int(rows.sum()), "reference": usual[position]}
            tests.append(Test(attribute.name, "model", said.columns[position], **known, **found))
    return tests


def _agreement(attribute: Attribute, answers: pd.Series, groups: np.ndarray) -> float:
    """Their correlation, or 0 unless it is clearly positive. A binary attribute counts as if half of images had it."""
    rows = pd.DataFrame({"value": attribute.values[answers.index], "answer": answers}).dropna()
    if (rows.nunique() < 2).any():
        return 0.0
    correlation = float(np.clip(rows["value"].corr(rows["answer"]), -0.999, 0.999))
    if correlation * np.sqrt(len(set(groups[rows.index]))) < 2:
        return 0.0
    gap = correlation / np.sqrt(1 - correlation**2) / (2 * rows["value"].std() if attribute.binary else 1)
    return float(gap / np.sqrt(1 + gap**2))


def subgroup_errors(
    attributes: list[Attribute], labels: np.ndarray, predictions: pd.Series, groups: np.ndarray
) -> pd.DataFrame:
    """Each class's error rate with and without each attribute, or in each third of its range.

    `predictions` is indexed by position. Wilson's interval counts a group as one image, which errs on the wide side.
    """
    rows = pd.DataFrame({"label": labels, "group": groups}).loc[predictions.index]
    rows["wrong"] = predictions != rows["label"]
    lines = []
    for attribute in attributes:
        strata = attribute.strata(3)
        names = ("without", "with") if attribute.binary else ("low", "middle", "high")[:: 1 if strata.max() > 1 else 2]
        for (stratum, label), part in rows.groupby([strata[rows.index], "label"]):
            rate, count = part["wrong"].mean(), part["group"].nunique()
            interval = proportion_confint(rate * count, count, method="wilson")
            lines.append((attribute.name, names[int(stratum)], label, len(part), rate, *interval))
    return pd.DataFrame(lines, columns=["attribute", "subgroup", "label", "images", "error_rate", "low", "high"])
