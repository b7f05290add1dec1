"""Choose and order images by their classes and groups."""

from collections import Counter

import numpy as np
import pandas as pd

from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.errors import XplainError, listing

_MOST_HELD = 400


def class_positions(data: ImageSet) -> np.ndarray:
    """Each image's class as a number, once it is certain that the labels can be fitted."""
    if data.labels is None:
        raise XplainError(
            "A fit needs labels, and these images have none. Use class folders or a label table, or take a model's "
            "predictions: images.labelled_by(classifier)."
        )
    if len(data.classes) < 2:
        raise XplainError(f"A fit needs two classes or more, but every image is {listing(data.classes)}. Add another.")
    counts = Counter(data.labels)
    if scarce := [name for name in data.classes if counts[name] < 2]:
        raise XplainError(f"A fit needs at least 2 readable images of each class. Add more of {listing(scarce)}.")
    return pd.Index(data.classes).get_indexer(data.labels).astype(np.int64)


def hold_out(labels: np.ndarray, groups: np.ndarray | None, rng: np.random.Generator, share: float = 0.1) -> np.ndarray:
    """Mark about this share of each class, in whole groups, and never more than half of a class."""
    totals = np.bincount(labels)
    wanted = np.clip(totals * share, 1, max(10, _MOST_HELD // len(totals)))
    members = list(pd.Series(labels).groupby(np.arange(len(labels)) if groups is None else groups).indices.values())
    taken, held = np.zeros_like(totals), np.zeros(len(labels), bool)
    for choice in rng.permutation(len(members)):
        counts = np.bincount(labels[members[choice]], minlength=len(totals))
        if ((counts > 0) & (taken < wanted)).any() and (2 * (taken + counts) <= totals).all():
            taken += counts
            held[members[choice]] = True
    if not held.any():
        raise XplainError("No group can be held out for validation: each has over half of a class. Use smaller groups.")
    return held


def interleave_classes(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random order in which each class comes once before any comes again."""
    order = rng.permutation(len(labels))
    turn = pd.Series(labels[order]).groupby(labels[order]).cumcount().to_numpy()
    return order[np.lexsort((labels[order], turn))]
