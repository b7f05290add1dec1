"""Choose and order images by their classes and groups."""

from collections import Counter

import numpy as np
import pandas as pd

from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.errors import XplainError, listing

MIN_IMAGES_PER_CLASS = 2  # One to learn from, and one to validate on.

# Validation stays quick on a large set, unless that would leave each class very few images. Both were chosen by eye.
MAX_HELD_OUT = 400
MIN_LIMIT_PER_CLASS = 10


def class_positions(data: ImageSet) -> np.ndarray:
    """Return each image's class as a number, once it is certain that the labels can be fitted."""
    if data.findings is not None:
        raise XplainError(
            f"These images are multi-label, with the findings {listing(data.findings)}. A fit takes one at a time, "
            f"present against absent: pass images.finding({data.findings.columns[0]!r})."
        )
    if data.labels is None:
        raise XplainError(
            "A fit needs labels, and these images have none. Use class folders or a label table, or take a model's "
            "predictions: images.labelled_by(classifier)."
        )
    if len(data.classes) < 2:
        raise XplainError(f"A fit needs two classes or more, but every image is {listing(data.classes)}. Add another.")
    counts = Counter(data.labels)
    scarce = [name for name in data.classes if counts[name] < MIN_IMAGES_PER_CLASS]
    if scarce:
        raise XplainError(
            f"A fit needs at least {MIN_IMAGES_PER_CLASS} readable images of each class. Add more of {listing(scarce)}."
        )
    return pd.Index(data.classes).get_indexer(data.labels).astype(np.int64)


def hold_out(labels: np.ndarray, groups: np.ndarray | None, rng: np.random.Generator, share: float = 0.1) -> np.ndarray:
    """Mark about this share of each class, in whole groups, and never more than half of a class."""
    class_sizes = np.bincount(labels)
    limit_per_class = max(MIN_LIMIT_PER_CLASS, MAX_HELD_OUT // len(class_sizes))
    wanted = np.clip(class_sizes * share, 1, limit_per_class)
    if groups is None:
        groups = np.arange(len(labels))
    members_by_group = list(pd.Series(labels).groupby(groups).indices.values())

    taken = np.zeros_like(class_sizes)
    is_held = np.zeros(len(labels), dtype=bool)
    for group in rng.permutation(len(members_by_group)):
        members = members_by_group[group]
        counts = np.bincount(labels[members], minlength=len(class_sizes))
        has_a_wanted_class = ((counts > 0) & (taken < wanted)).any()
        leaves_half = (taken + counts <= class_sizes / 2).all()
        if has_a_wanted_class and leaves_half:
            taken += counts
            is_held[members] = True
    if not is_held.any():
        raise XplainError(
            "No patient, lesion or other group can be held out for validation: each has over half of a class. Name "
            "smaller groups with group= or groups=."
        )
    return is_held


def interleave_classes(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a random order in which each class comes once before any comes again."""
    order = rng.permutation(len(labels))
    shuffled = labels[order]
    rank_in_class = pd.Series(shuffled).groupby(shuffled).cumcount().to_numpy()
    return order[np.lexsort((shuffled, rank_in_class))]
