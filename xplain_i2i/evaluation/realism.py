"""The kernel distance between a method's edits and real images, which belongs to a whole set and not to one image."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from xplain_i2i.data.decode import decode
from xplain_i2i.evaluation.trial import Trial
from xplain_i2i.nets.backbone import Backbone
from xplain_i2i.nets.pretrained import MOBILENET
from xplain_i2i.stats import MIN_GROUPS, RESAMPLES, Interval, bootstrap_tail

FEATURE_SIDE = 128
MAX_FEATURES = 4000  # Images and edits of one method. Their kernel matrix then takes 128 MB.
CANDIDATE_OFFSETS = np.linspace(-12, 12, 801)  # The true distances to try, in standard errors from the measured one.
SAVED_NAME = "features"


def save_features(trial: Trial) -> None:
    """Keep the features of the image and of its flips with the row. `estimate` turns them into values later."""
    if trial.flips:
        network = trial.setup.once("realism", lambda: Backbone.create(MOBILENET, 2, FEATURE_SIDE).frozen())
        images = [trial.tensor, *(decode(edit.image, "an edit") for edit in trial.flips)]
        trial.saved[SAVED_NAME] = network(torch.stack(images)).pooled


class Realism(NamedTuple):
    interval: Interval
    """The unbiased squared kernel distance, with its 95% interval."""
    scores: np.ndarray
    """One for each image, for paired comparisons. They have the distance as their mean, and its standard error."""


def estimate(features: Sequence[Tensor], groups: np.ndarray) -> Realism:
    """Measure the distance between edits and real images.

    It is a mean over pairs of images, and each image is in many pairs. So its error has a part from single groups,
    which vanishes if the edits are like real images, and a skewed part from pairs of groups, which does not.

    Args:
        features: for each image, a row for the image itself and then one for each of its edits.
        groups: each image's group. Images of one group are never compared, since they are alike for another reason.
    """
    group_of, distinct_groups = pd.factorize(groups)
    if len(distinct_groups) < 2:
        return Realism(Interval(np.nan, np.nan, np.nan), np.full(len(features), np.nan))
    is_compared = group_of[:, None] != group_of
    pairs = _pair_distances(features)
    distance = float(pairs[is_compared].mean())
    residuals = np.where(is_compared, pairs - distance, 0) / is_compared.sum()
    members = np.eye(len(distinct_groups))[group_of]
    between_groups = members.T @ residuals @ members

    sum_of_squares = np.square(between_groups.sum(axis=1)).sum()
    variance_from_pairs = 2 * np.square(between_groups).sum()
    # Four times the sum of squares has the part from single groups once, and that from pairs twice.
    variance = max(4 * sum_of_squares - variance_from_pairs, variance_from_pairs)
    stretch = np.sqrt(variance / sum_of_squares) if sum_of_squares > 0 else 0.0
    scores = distance + stretch * len(features) * residuals.sum(axis=1)
    return Realism(_interval(distance, between_groups, members.mean(axis=0)), scores)


def _interval(distance: float, residuals: np.ndarray, shares: np.ndarray) -> Interval:
    """Return the range of true distances under which the measured one would be no surprise.

    The errors are simulated by giving each group a random sign (a wild bootstrap). `residuals` is groups × groups, and
    `shares` are the groups' shares of the images.
    """
    if len(shares) < MIN_GROUPS:
        return Interval(distance, np.nan, np.nan)
    of_groups = residuals.sum(axis=1)
    of_pairs = residuals - np.outer(of_groups, shares) - np.outer(shares, of_groups)
    np.fill_diagonal(of_pairs, 0)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], size=(RESAMPLES, len(shares)))
    error_from_groups = 2 * signs @ of_groups
    error_from_pairs = (signs @ of_pairs * signs).sum(axis=1)
    if not error_from_pairs.any():
        return Interval(distance, distance, distance)

    standard_error = np.hypot(error_from_groups.std(), error_from_pairs.std())
    candidates = distance + standard_error * CANDIDATE_OFFSETS[:, None]
    # The variance from single groups grows with the true distance. Adding the noise keeps this ratio finite near zero.
    growth = candidates.clip(min=0) / (max(distance, 0) + error_from_pairs.std())
    simulated = candidates + np.sqrt(growth) * error_from_groups + error_from_pairs
    share_below = (simulated <= distance).mean(axis=1)
    tail = bootstrap_tail(len(shares))
    plausible = candidates[(tail < share_below) & (share_below < 1 - tail)]
    return Interval(distance, float(plausible.min(initial=distance)), float(plausible.max(initial=distance)))


def _pair_distances(features: Sequence[Tensor]) -> np.ndarray:
    """Return, for each pair of images, k(real, real) + k(edit, edit) - k(real, edit) - k(edit, real).

    The kernel is the cubic one of the Kernel Inception Distance. An image's edits share its weight equally.
    """
    real = torch.stack([rows[0] for rows in features]).double()
    scaled = torch.cat(list(features)).double() / real.square().mean().sqrt()
    kernel = (scaled @ scaled.T / scaled.shape[1] + 1) ** 3
    weights_by_image = []
    for rows in features:
        edit_count = len(rows) - 1
        weights_by_image.append(torch.tensor([1.0] + [-1 / edit_count] * edit_count, dtype=torch.float64))
    weights = torch.block_diag(*weights_by_image)
    return (weights @ kernel @ weights.T).numpy()
