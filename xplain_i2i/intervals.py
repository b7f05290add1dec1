"""Confidence intervals that respect groups."""

import numpy as np
from scipy import stats

_RESAMPLES = 2000
_MOST_GROUPS = 2000
LEAST_GROUPS = 5


def mean_interval(values: np.ndarray, groups: np.ndarray) -> tuple[float, float, float]:
    """The mean and its 95% interval, from a bootstrap of whole groups. With under five groups the interval is NaN.

    The percentiles are widened as Student's t would widen them, since a small sample's bootstrap is too narrow.
    """
    if not len(values):
        return np.nan, np.nan, np.nan
    members = np.unique(groups, return_inverse=True)[1]
    count, mean = members.max() + 1, float(values.mean())
    if count < LEAST_GROUPS:
        return mean, np.nan, np.nan
    if count > _MOST_GROUPS:  # Groups merged at random are still independent, and bound the cost.
        members, count = np.random.default_rng(0).permutation(count)[members] % _MOST_GROUPS, _MOST_GROUPS
    drawn = np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))
    means = np.bincount(members, values)[drawn].sum(1) / np.bincount(members)[drawn].sum(1)
    tail = stats.norm.cdf(stats.t.ppf(0.025, count - 1) * np.sqrt(count / (count - 1)))
    low, high = np.quantile(means, [tail, 1 - tail])
    return mean, float(low), float(high)
