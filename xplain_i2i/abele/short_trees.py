"""Search for a shallow tree that tells two sides apart. Unlike a greedy tree, it looks one split ahead."""

from typing import NamedTuple

import numpy as np

# These were chosen by trial, on training images of marrow and skin.
THRESHOLDS_PER_FEATURE = 15
MAX_FEATURES = 28  # Those that split best by themselves.
ROOTS_TRIED = 6
MIN_SPLIT_GAIN = 0.008  # A split must add a quarter of this to the balanced accuracy.


class Split(NamedTuple):
    feature: int
    threshold: float
    low: "Split | bool"
    high: "Split | bool"
    """The sides at or below the threshold, and above it. A leaf tells whether its points flip."""


class _Found(NamedTuple):
    score: float
    tree: Split | bool


def best_tree(positions: np.ndarray, flip_chances: np.ndarray, depth: int) -> Split | bool:
    """Return the tree found with the best balanced accuracy. Each point counts on both sides, by its chance."""
    stay_chances = 1 - flip_chances
    weights = (flip_chances / flip_chances.sum() - stay_chances / stay_chances.sum()).astype(np.float32)
    quantiles = np.linspace(0, 1, THRESHOLDS_PER_FEATURE + 2)[1:-1]
    thresholds = np.quantile(positions, quantiles, axis=0).T
    is_above = (positions[:, :, None] > thresholds).astype(np.float32)
    features = np.argsort(-np.abs(np.tensordot(weights, is_above, 1)).max(axis=1), kind="stable")[:MAX_FEATURES]
    cuts = [(int(feature), float(threshold)) for feature in features for threshold in thresholds[feature]]

    def search(is_above: np.ndarray, weights: np.ndarray, depth: int) -> _Found:
        best = _Found(abs(weights.sum()), bool(weights.sum() > 0))
        if depth == 0 or np.abs(weights).sum() - best.score < MIN_SPLIT_GAIN:
            return best
        promise = _score_of_one_split(is_above, weights) if depth == 1 else _score_of_two_levels(is_above, weights)
        for cut in np.argsort(-promise, kind="stable")[: ROOTS_TRIED if depth > 2 else 1]:
            low, high = (search(is_above[rows], weights[rows], depth - 1) for rows in _sides(is_above[:, cut]))
            score = low.score + high.score - MIN_SPLIT_GAIN
            if score > best.score:
                feature, threshold = cuts[cut]
                best = _Found(score, Split(feature, threshold, low.tree, high.tree))
        return best

    found = search(is_above[:, features].reshape(len(positions), -1), weights, depth)
    return _with_best_thresholds(found.tree, positions, weights)


def _with_best_thresholds(tree: Split | bool, positions: np.ndarray, weights: np.ndarray) -> Split | bool:
    """Move each threshold from the coarse grid of the search to its best place between two points."""
    if not isinstance(tree, Split) or len(positions) < 2:
        return tree
    values = positions[:, tree.feature]
    order = np.argsort(values, kind="stable")
    gains_if_low = weights * (_flips(tree.low, positions).astype(int) - _flips(tree.high, positions))
    is_between_two = np.diff(values[order]) > 0
    last_low = np.where(is_between_two, gains_if_low[order].cumsum()[:-1], -np.inf).argmax()
    threshold = float(values[order[last_low : last_low + 2]].mean()) if is_between_two.any() else tree.threshold
    low, high = values <= threshold, values > threshold
    return Split(
        tree.feature,
        threshold,
        _with_best_thresholds(tree.low, positions[low], weights[low]),
        _with_best_thresholds(tree.high, positions[high], weights[high]),
    )


def _flips(tree: Split | bool, positions: np.ndarray) -> np.ndarray:
    if not isinstance(tree, Split):
        return np.full(len(positions), tree)
    is_above = positions[:, tree.feature] > tree.threshold
    return np.where(is_above, _flips(tree.high, positions), _flips(tree.low, positions))


def _sides(is_above: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return is_above == 0, is_above == 1


def _score_of_one_split(is_above: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A leaf takes the side that weighs more in it, so it scores the absolute sum of its weights."""
    above = weights @ is_above
    return np.abs(above) + np.abs(weights.sum() - above)


def _score_of_two_levels(is_above: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return for each cut the score that it reaches with the best further cut on either side."""
    above_both = (is_above.T * weights) @ is_above
    above = above_both.diagonal()
    only_first, only_second = above[:, None] - above_both, above - above_both
    neither = weights.sum() - above_both - only_first - only_second
    high, low = np.abs(above_both) + np.abs(only_first), np.abs(only_second) + np.abs(neither)
    # Of cuts that end equally well, the one that does most by itself needs the fewest others.
    return high.max(axis=1) + low.max(axis=1) + MIN_SPLIT_GAIN * _score_of_one_split(is_above, weights)
