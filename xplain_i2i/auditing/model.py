"""The second question: does the model use an attribute?"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from xplain_i2i.attribute import Attribute
from xplain_i2i.auditing.findings import Estimate, Test
from xplain_i2i.auditing.variables import Variable
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.pixels import with_channels
from xplain_i2i.edits.controls import CONTROLS
from xplain_i2i.stats import MIN_GROUPS
from xplain_i2i.translation.translator import MEASURED_SIDE

EDITED_IMAGES = 48  # With about 25 edits of each, the question costs about 1,200 queries.
MAX_EDITED_SIDE = 4096  # It bounds the memory for a model that takes images of any size.

# These three were tuned together with benchmarks/shortcuts.py, on other seeds than it reports. The first choice (0.08,
# 2 and 0.28) flagged too many models of random labels. With these, 4 of 100 such models are flagged, and 86 to 100 of
# 100 that learned a planted shortcut: see "Planted shortcuts" in docs/benchmarks.md.
MIN_EFFECT = 0.1  # A change in probability.
MIN_TIMES_CONTROLS = 1.5  # A multiple of the median control edit's effect.
MIN_AGREEMENT = 0.32  # The correlation of the attribute with the model's answers on unedited images.

# These two were chosen by eye.
LARGE_EFFECT = 0.35  # An effect this large, and twice the usual bar, needs no support from unedited images.
MIN_AGREEMENT_ERRORS = 2  # A correlation counts only if it is this many standard errors above zero.


def edited_side(classifier: Classifier) -> int:
    """Return the longest side at which images are edited. It is large enough that the classifier loses nothing."""
    size = classifier.framing.size
    return MAX_EDITED_SIDE if size is None else max(MEASURED_SIDE, 2 * max(size))


def editable(variables: Sequence[Variable]) -> list[Variable]:
    return [variable for variable in variables if variable.attribute and variable.attribute.edit]


def choose_images(variables: Sequence[Variable], candidates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Choose positions to edit. Half are those with the fewest artifacts, so that each can be added to enough."""
    half = EDITED_IMAGES // 2
    shuffled = rng.permutation(candidates)
    at_random, rest = shuffled[:half], shuffled[half:]
    artifact_counts = np.zeros(len(rest))
    for variable in editable(variables):
        if variable.binary:
            artifact_counts += variable.values[rest]
    cleanest = rest[np.argsort(artifact_counts, kind="stable")[:half]]
    return np.concatenate([at_random, cleanest])


def answers_to_edits(
    ask: Callable[[list[Tensor]], np.ndarray], image: Tensor, attributes: Sequence[Attribute], rng: np.random.Generator
) -> np.ndarray:
    """Return the answers as edits × (before, after) × classes. The attributes' edits come first, then the controls."""
    images = [with_channels(image, 3)]
    pairs = []

    def add(edited: Tensor) -> int:
        """Return the image's place in the batch. The unedited image is in it only once."""
        if edited is images[0]:
            return 0
        images.append(edited)
        return len(images) - 1

    for attribute in attributes:
        pairs.append([add(attribute.with_less(images[0], rng)), add(attribute.with_more(images[0], rng))])
    for control in CONTROLS:
        pairs.append([0, add(control(images[0], rng).clamp(0, 1))])
    with torch.no_grad():
        return ask(images)[np.array(pairs)]


def reliance(
    variables: Sequence[Variable], shifts: dict[int, np.ndarray], unedited: pd.DataFrame, groups: np.ndarray
) -> list[Test]:
    """Test the mean change that each edit makes in each class's probability, against the changes that controls make.

    Even a model of random labels responds to any edit, so significance alone would flag nearly every model. Unless the
    change is very large, the model's answers on unedited images must also go with the attribute in the same direction.

    Args:
        variables: those that were edited, in the order of their edits.
        shifts: for each edited image's position, the change in probability, as edits × classes.
        unedited: the probabilities of the same classes for unedited images, indexed by position.
    """
    positions = np.array(list(shifts))
    changes = np.stack(list(shifts.values()))
    effect_of_controls = np.median(np.abs(changes[:, len(variables) :].mean(axis=0)), axis=0)

    tests = []
    for edit, variable in enumerate(variables):
        can_take_it = lacking(variable, positions)
        edited_groups = groups[positions[can_take_it]]
        for column, label in enumerate(unedited.columns):
            test = Test(variable.name, "model", label, images=len(edited_groups), reference=effect_of_controls[column])
            if len(set(edited_groups)) < MIN_GROUPS:
                tests.append(test.without_estimate("too few images to edit"))
                continue
            estimate = Estimate.of_mean(changes[can_take_it, edit, column], edited_groups)
            agreement = _agreement(variable, np.sign(estimate.effect) * unedited[label], groups)
            tests.append(_weigh(test, estimate, agreement))
    return tests


def lacking(variable: Variable, positions: np.ndarray) -> np.ndarray:
    """Tell which of these images the attribute can be added to. One that is a matter of degree can be raised in all."""
    return variable.values[positions] == 0 if variable.binary else np.ones(len(positions), bool)


def _weigh(test: Test, estimate: Estimate, agreement: float) -> Test:
    usual_bar = max(MIN_EFFECT, MIN_TIMES_CONTROLS * test.reference)
    if agreement >= MIN_AGREEMENT:
        return test.with_estimate(estimate, usual_bar)
    high_bar = max(LARGE_EFFECT, 2 * usual_bar)
    if usual_bar <= abs(estimate.effect) < high_bar:
        test = replace(test, note="the model responds to the edit, but the real images do not bear that out")
    return test.with_estimate(estimate, high_bar)


def _agreement(variable: Variable, answers: pd.Series, groups: np.ndarray) -> float:
    """Return the correlation of the variable with the answers, or 0 unless it is clearly positive."""
    rows = pd.DataFrame({"value": variable.values[answers.index], "answer": answers}).dropna()
    if (rows.nunique() < 2).any():
        return 0.0
    correlation = float(np.clip(rows["value"].corr(rows["answer"]), -0.999, 0.999))
    standard_error = 1 / np.sqrt(len(set(groups[rows.index])))
    if correlation < MIN_AGREEMENT_ERRORS * standard_error:
        return 0.0
    if not variable.binary:
        return correlation
    # A rare artifact cannot correlate strongly with anything. So score it as if half of the images had it.
    signal_to_noise = correlation / np.sqrt(1 - correlation**2) / (2 * rows["value"].std())
    return float(signal_to_noise / np.sqrt(1 + signal_to_noise**2))
