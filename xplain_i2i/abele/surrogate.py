"""Fit the surrogate tree to the judged points.

The paper splits on latent axes, which a Gaussian prior leaves without meaning. This tree splits on fitted directions:
one toward each other class, and one away from the predicted class. A few hundred points place its thresholds poorly,
so it also sees many unjudged points, labelled by a smooth fit to the judged ones.
"""

from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.tree import DecisionTreeClassifier

from xplain_i2i.results.rules import LEAF, Surrogate

Node = tuple[int, float, tuple[int, int], int]
"""A feature, its threshold, the two children and the outcome."""


def fit_surrogate(codes: np.ndarray, probabilities: np.ndarray, unjudged: np.ndarray, classes: list[str]) -> Surrogate:
    """The first of `codes` is the explained image's, whose leaf always has its class."""
    origin, judged = codes[0].astype(np.float64), probabilities.argmax(1)
    prediction = int(judged[0])
    rivals = np.setdiff1d(judged, prediction)
    if not rivals.size:
        return _surrogate([_leaf(prediction)], classes, origin, [], np.empty((0, len(origin))))

    offsets = np.concatenate([codes, unjudged]) - origin
    logs = np.log(probabilities.clip(1e-4))
    leads, flips = _estimate(offsets, logs[:, rivals] - logs[:, [prediction]])
    labels = rivals[leads.argmax(1)]
    flips[: len(codes)], labels[: len(codes)] = judged != prediction, judged
    directions = _directions(offsets, leads)
    names = [*(f"toward {classes[label]}" for label in rivals), f"away from {classes[prediction]}"][: len(directions)]
    positions = offsets @ directions.T

    # First tell the predicted class from the rest, which keeps its rule short. Each point counts on both sides, by
    # its chance of flipping, and the two sides weigh the same.
    top = DecisionTreeClassifier(max_depth=3, min_samples_leaf=10, min_impurity_decrease=0.002, random_state=0)
    weights = np.concatenate([side / side.sum() for side in (1 - flips, flips)])
    top.fit(np.tile(positions, (2, 1)), np.repeat([False, True], len(flips)), weights)
    leaves = top.apply(positions)
    nodes = _nodes(top, np.full(top.tree_.node_count, prediction), 0)

    # Then name the class in each other leaf.
    for leaf in np.unique(leaves[top.predict(positions) & (leaves != leaves[0])]):
        inside = (leaves == leaf) & (flips >= min(0.5, flips[leaves == leaf].max()))
        naming = DecisionTreeClassifier(
            max_leaf_nodes=len(rivals) + 2, min_impurity_decrease=0.03, class_weight="balanced", random_state=0
        ).fit(positions[inside], labels[inside])
        grafted = _nodes(naming, naming.classes_[naming.tree_.value[:, 0].argmax(1)], len(nodes) - 1)
        nodes[leaf] = grafted[0]
        nodes += grafted[1:]
    return _surrogate(_pruned(nodes), classes, origin, names, directions)


def _estimate(offsets: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each rival's lead over the prediction, and the chance that one wins, by kernel ridge from the first rows."""
    anchors, latents = offsets[: len(known)], offsets.shape[1]
    gaps = euclidean_distances(offsets, anchors, squared=True) / latents
    kernel = np.exp(-0.5 * gaps) + 0.3 * np.exp(-4 * gaps) + offsets @ anchors.T / latents + 1
    targets = np.column_stack([known, known.max(1)])
    fitted = kernel @ np.linalg.solve(kernel[: len(known)] + 0.01 * np.eye(len(known)), targets)
    best = (fitted[:, :-1].max(1) + fitted[:, -1]) / 2  # The best of the fits, and the fit of the best.
    return fitted[:, :-1], expit(best / (0.3 * best.std() + 1e-9))


def _directions(offsets: np.ndarray, leads: np.ndarray) -> np.ndarray:
    """For each rival class, then for whichever leads, the way its lead grows where it borders the prediction."""
    best = leads.max(1)
    directions = []
    for lead in [*leads.T, best] if leads.shape[1] > 1 else [best]:
        weights = np.exp(-(np.abs(best) + best - lead) / (0.5 * best.std() + 1e-9)) + 1e-9
        centred = offsets - np.average(offsets, 0, weights)
        weighted = centred.T * weights
        directions.append(np.linalg.solve(weighted @ centred + np.eye(len(weighted)), weighted @ lead))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-12)


def _leaf(outcome: int) -> Node:
    return 0, 0.0, (LEAF, LEAF), outcome


def _surrogate(
    nodes: list[Node], classes: list[str], origin: np.ndarray, names: list[str], ways: np.ndarray
) -> Surrogate:
    return Surrogate(classes, origin, names, ways, *map(np.array, zip(*nodes, strict=True)))


def _nodes(model: Any, outcomes: np.ndarray, shift: int) -> list[Node]:
    tree = model.tree_
    return [
        _leaf(outcome) if low < 0 else (feature, threshold, (low + shift, high + shift), outcome)
        for feature, threshold, low, high, outcome in zip(
            tree.feature, tree.threshold, tree.children_left, tree.children_right, outcomes, strict=True
        )
    ]


def _pruned(nodes: list[Node]) -> list[Node]:
    """Turn each split whose sides agree into a leaf. Children come after their parents, so one pass is enough."""
    for index in reversed(range(len(nodes))):
        low, high = nodes[index][2]
        if low != LEAF and nodes[low][2][0] == nodes[high][2][0] == LEAF and nodes[low][3] == nodes[high][3]:
            nodes[index] = nodes[low]
    return nodes
