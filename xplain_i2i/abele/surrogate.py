"""Fit the surrogate tree to the judged points.

The paper splits on latent axes, which a Gaussian prior leaves without meaning. This tree splits on fitted directions:
one toward each other class, and one away from the predicted class. A few hundred points place its thresholds poorly,
so it also sees many unjudged points, labelled by a smooth fit to the judged ones.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.tree import DecisionTreeClassifier

from xplain_i2i.results.rules import LEAF, Surrogate

# The smooth fit. Soft labels raised fidelity from 0.905 to 0.927 on 30 validation images; the values are by eye.
MIN_PROBABILITY = 1e-4  # A surer answer counts as this, so that it cannot dominate the fit.
BROAD_FALLOFF = 0.5  # The kernel has two bells over the mean squared gap of a latent.
NARROW_FALLOFF = 4.0
NARROW_WEIGHT = 0.3
RIDGE = 0.01
LABEL_SOFTNESS = 0.3  # As a share of the leads' standard deviation.
BOUNDARY_WIDTH = 0.5  # In the same unit. Points this near the boundary set the directions.

# The trees. These were chosen by eye.
MAX_CONDITIONS = 3  # In the rule for the predicted class.
MIN_LEAF_POINTS = 10
MIN_FLIP_SPLIT_GAIN = 0.002
MIN_NAMING_SPLIT_GAIN = 0.03
SPARE_NAMING_LEAVES = 2  # Beyond one for each rival class.

TINY = 1e-9  # It guards divisions.


class _Node(NamedTuple):
    outcome: int
    feature: int = 0
    threshold: float = 0.0
    low: int = LEAF
    """The child at or below the threshold."""
    high: int = LEAF

    @property
    def is_leaf(self) -> bool:
        return self.low == LEAF


class _Estimate(NamedTuple):
    leads: np.ndarray
    """Points × rivals: each rival's log-odds against the prediction."""
    flip_chances: np.ndarray
    """For each point, the chance that any rival wins."""


def fit_surrogate(codes: np.ndarray, probabilities: np.ndarray, unjudged: np.ndarray, classes: list[str]) -> Surrogate:
    """Fit the tree. The first of `codes` is the explained image's, whose leaf always has its class."""
    origin = codes[0].astype(np.float64)
    judged_labels = probabilities.argmax(axis=1)
    prediction = int(judged_labels[0])
    rivals = np.setdiff1d(judged_labels, prediction)
    if not rivals.size:
        return _as_surrogate([_Node(prediction)], classes, origin, [], np.empty((0, len(origin))))

    offsets = np.concatenate([codes, unjudged]) - origin
    logs = np.log(probabilities.clip(MIN_PROBABILITY))
    leads, flip_chances = _smooth_fit(offsets, logs[:, rivals] - logs[:, [prediction]])
    labels = rivals[leads.argmax(axis=1)]
    # Where the classifier has answered, its answer replaces the estimate.
    labels[: len(codes)] = judged_labels
    flip_chances[: len(codes)] = judged_labels != prediction

    best_leads = leads.max(axis=1)
    names = [f"toward {classes[label]}" for label in rivals]
    directions = [_direction(offsets, lead, best_leads) for lead in leads.T]
    if len(rivals) > 1:
        names.append(f"away from {classes[prediction]}")
        directions.append(_direction(offsets, best_leads, best_leads))

    positions = offsets @ np.array(directions).T
    nodes = _grow(positions, flip_chances, labels, prediction, len(rivals))
    return _as_surrogate(_pruned(nodes), classes, origin, names, np.array(directions))


def _smooth_fit(offsets: np.ndarray, known_leads: np.ndarray) -> _Estimate:
    """Estimate every point's leads by kernel ridge regression from those of the first points."""
    anchors, latents = offsets[: len(known_leads)], offsets.shape[1]
    gaps = euclidean_distances(offsets, anchors, squared=True) / latents
    bells = np.exp(-BROAD_FALLOFF * gaps) + NARROW_WEIGHT * np.exp(-NARROW_FALLOFF * gaps)
    kernel = bells + offsets @ anchors.T / latents + 1

    targets = np.column_stack([known_leads, known_leads.max(axis=1)])
    weights = np.linalg.solve(kernel[: len(anchors)] + RIDGE * np.eye(len(anchors)), targets)
    fitted = kernel @ weights
    leads, fit_of_best_lead = fitted[:, :-1], fitted[:, -1]
    best_lead = (leads.max(axis=1) + fit_of_best_lead) / 2
    return _Estimate(leads, expit(best_lead / (LABEL_SOFTNESS * best_lead.std() + TINY)))


def _direction(offsets: np.ndarray, lead: np.ndarray, best_leads: np.ndarray) -> np.ndarray:
    """Return the unit vector along which a rival's lead grows, where that rival borders the prediction."""
    from_boundary = np.abs(best_leads)
    behind_best_rival = best_leads - lead
    weights = np.exp(-(from_boundary + behind_best_rival) / (BOUNDARY_WIDTH * best_leads.std() + TINY)) + TINY
    centred = offsets - np.average(offsets, axis=0, weights=weights)
    weighted = centred.T * weights
    slope = np.linalg.solve(weighted @ centred + np.eye(len(weighted)), weighted @ lead)
    return slope / max(float(np.linalg.norm(slope)), TINY)


def _grow(
    positions: np.ndarray, flip_chances: np.ndarray, labels: np.ndarray, prediction: int, rival_count: int
) -> list[_Node]:
    """First tell the predicted class from the rest, which keeps its rule short. Then name the class in other leaves."""
    flip_tree = _fit_flip_tree(positions, flip_chances)
    nodes = _nodes_of(flip_tree, outcomes=np.full(flip_tree.tree_.node_count, prediction), shift=0)
    leaves = flip_tree.apply(positions)
    own_leaf = leaves[0]

    for leaf in np.unique(leaves[flip_tree.predict(positions) & (leaves != own_leaf)]):
        in_leaf = leaves == leaf
        flipped = in_leaf & (flip_chances >= min(0.5, flip_chances[in_leaf].max()))
        naming_tree = DecisionTreeClassifier(
            max_leaf_nodes=rival_count + SPARE_NAMING_LEAVES,
            min_impurity_decrease=MIN_NAMING_SPLIT_GAIN,
            class_weight="balanced",
            random_state=0,
        )
        naming_tree.fit(positions[flipped], labels[flipped])
        outcomes = naming_tree.classes_[naming_tree.tree_.value[:, 0].argmax(axis=1)]
        # Its root takes the leaf's place, and its other nodes go to the end.
        root, *others = _nodes_of(naming_tree, outcomes, shift=len(nodes) - 1)
        nodes[leaf] = root
        nodes += others
    return nodes


def _fit_flip_tree(positions: np.ndarray, flip_chances: np.ndarray) -> DecisionTreeClassifier:
    """Each point counts on both sides, by its chance of flipping, and the two sides weigh the same."""
    stay_chances = 1 - flip_chances
    weights = np.concatenate([stay_chances / stay_chances.sum(), flip_chances / flip_chances.sum()])
    tree = DecisionTreeClassifier(
        max_depth=MAX_CONDITIONS,
        min_samples_leaf=MIN_LEAF_POINTS,
        min_impurity_decrease=MIN_FLIP_SPLIT_GAIN,
        random_state=0,
    )
    return tree.fit(np.tile(positions, (2, 1)), np.repeat([False, True], len(positions)), weights)


def _nodes_of(model: DecisionTreeClassifier, outcomes: np.ndarray, shift: int) -> list[_Node]:
    """Copy a scikit-learn tree, adding `shift` to the position of every child."""
    tree = model.tree_
    nodes = []
    for index, outcome in enumerate(outcomes):
        low, high = tree.children_left[index], tree.children_right[index]
        if low < 0:
            nodes.append(_Node(outcome))
        else:
            nodes.append(_Node(outcome, tree.feature[index], tree.threshold[index], low + shift, high + shift))
    return nodes


def _pruned(nodes: list[_Node]) -> list[_Node]:
    """Turn each split whose sides agree into a leaf. Children come after their parents, so one pass is enough."""
    for index in reversed(range(len(nodes))):
        if nodes[index].is_leaf:
            continue
        low, high = nodes[nodes[index].low], nodes[nodes[index].high]
        if low.is_leaf and high.is_leaf and low.outcome == high.outcome:
            nodes[index] = low
    return nodes


def _as_surrogate(
    nodes: list[_Node], classes: list[str], origin: np.ndarray, names: list[str], directions: np.ndarray
) -> Surrogate:
    return Surrogate(
        classes=classes,
        origin=origin,
        names=names,
        directions=directions,
        feature=np.array([node.feature for node in nodes]),
        threshold=np.array([node.threshold for node in nodes]),
        children=np.array([[node.low, node.high] for node in nodes]),
        outcome=np.array([node.outcome for node in nodes]),
    )
