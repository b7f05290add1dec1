"""Fit the surrogate tree to the judged points.

The paper splits on latent axes, which a Gaussian prior leaves without meaning. This tree splits on fitted directions:
one toward each other class, and one away from the predicted class. A few hundred points place its thresholds poorly,
so it also sees many unjudged points, labelled by a smooth fit to the judged ones.
"""

from typing import Any

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.tree import DecisionTreeClassifier

from xplain_i2i.results.rules import LEAF, Surrogate

_JUDGED_WEIGHT = 2.0


def fit_surrogate(codes: np.ndarray, probabilities: np.ndarray, unjudged: np.ndarray, classes: list[str]) -> Surrogate:
    """The first of `codes` is the explained image's, whose leaf always has its class."""
    origin, judged_labels = codes[0].astype(np.float64), probabilities.argmax(1)
    prediction, seen = int(judged_labels[0]), np.unique(judged_labels)
    offsets = np.concatenate([codes, unjudged]) - origin
    logs = np.log(probabilities.clip(1e-4))
    leads = _interpolate(offsets, logs[:, seen] - logs[:, [prediction]])
    labels = np.concatenate([judged_labels, seen[leads[len(codes) :].argmax(1)]])
    weights = np.where(np.arange(len(labels)) < len(codes), _JUDGED_WEIGHT, 1.0)

    names = [f"toward {classes[label]}" for label in seen if label != prediction]
    directions = _directions(offsets, leads[:, seen != prediction])
    names += [f"away from {classes[prediction]}"] * (len(directions) - len(names))
    positions = offsets @ directions.T

    # First tell the predicted class from the rest, which keeps its rule short. Then name the class in each other leaf.
    same = labels == prediction
    top = _tree(max_depth=3, min_samples_leaf=10, min_impurity_decrease=0.002).fit(positions, same, weights)
    leaves = top.apply(positions)
    nodes = _nodes(top, np.full(top.tree_.node_count, prediction), 0)
    for leaf in np.unique(leaves[~top.predict(positions) & (leaves != leaves[0])]):
        inside = (leaves == leaf) & ~same
        naming = _tree(max_leaf_nodes=len(seen) + 1, min_impurity_decrease=0.03)
        naming.fit(positions[inside], labels[inside], weights[inside])
        grafted = _nodes(naming, naming.classes_[naming.tree_.value[:, 0].argmax(1)], len(nodes) - 1)
        nodes[leaf] = grafted[0]
        nodes += grafted[1:]
    feature, threshold, children, outcome = map(np.array, zip(*_pruned(nodes), strict=True))
    return Surrogate(classes, origin, names, directions, feature, threshold, children, outcome)


def _tree(**limits: float) -> DecisionTreeClassifier:
    return DecisionTreeClassifier(class_weight="balanced", random_state=0, **limits)


def _interpolate(offsets: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Kernel ridge regression from the first rows, whose values are known, to all of them."""
    anchors, latents = offsets[: len(known)], offsets.shape[1]
    kernel = rbf_kernel(offsets, anchors, 0.5 / latents) + offsets @ anchors.T / latents + 1
    return kernel @ np.linalg.solve(kernel[: len(known)] + 0.01 * np.eye(len(known)), known)


def _directions(offsets: np.ndarray, leads: np.ndarray) -> np.ndarray:
    """For each rival class, then for whichever leads, the way its lead grows where it borders the prediction."""
    if not leads.size:
        return np.zeros((1, offsets.shape[1]))
    best = leads.max(1)
    directions = []
    for lead in [*leads.T, best] if leads.shape[1] > 1 else [best]:
        weights = np.exp(-(np.abs(best) + best - lead) / (0.5 * best.std() + 1e-9)) + 1e-9
        centred = offsets - np.average(offsets, 0, weights)
        weighted = centred.T * weights
        directions.append(np.linalg.solve(weighted @ centred + np.eye(len(weighted)), weighted @ lead))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-12)


Node = tuple[int, float, tuple[int, int], int]


def _nodes(model: Any, outcomes: np.ndarray, shift: int) -> list[Node]:
    tree = model.tree_
    return [
        (0, 0.0, (LEAF, LEAF), outcome) if low < 0 else (feature, threshold, (low + shift, high + shift), outcome)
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
