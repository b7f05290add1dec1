"""Keep test images out of fits, training images out of benchmarks, and each patient or lesion in one piece."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from xplain_i2i.data.columns import alone_if_unknown, clean_ids
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.split_names import Purpose, splits_for
from xplain_i2i.data.words import words_in
from xplain_i2i.errors import XplainError, XplainWarning, listing

UNITS = ("patient", "subject", "participant", "case", "study", "slide", "lesion")
"""What several images may have in common, from the widest to the narrowest."""
ID_ENDINGS = ("id", "uid", "no", "nr", "num", "number", "code")
UNITS_THAT_NEED_AN_ENDING = ("case", "study")  # Alone, these more often mean "not a control" and "the source".


def without_leaks(images: ImageSet) -> ImageSet:
    """Return what a fit may learn from: no held-out image, and no other image of a held-out patient or lesion."""
    images = with_groups(images)
    is_usable = _in_splits_for("fit", images)
    if images.groups is not None and not is_usable.all():
        is_related = is_usable & pd.Series(images.groups).isin(images.groups[~is_usable]).to_numpy()
        is_usable = is_usable & ~is_related
        cause = f"share a patient, lesion or group ({listing(np.unique(images.groups[is_related]), 3)}) with"
        hint = "Move each into one split, or load the training split by name with split= to use it as it is."
        if not is_usable.any():
            raise XplainError(f"All the training images {cause} a validation or test split. {hint}")
        if is_related.any():
            message = f"The fit leaves out {is_related.sum()} images that {cause} a validation or test split. {hint}"
            warnings.warn(message, XplainWarning, stacklevel=3)
    return images if is_usable.all() else images[is_usable]


def without_training_images(images: ImageSet) -> ImageSet:
    """Return what a benchmark scores: the test split, or else the validation split, or else whatever is unmarked."""
    is_usable = _in_splits_for("score", images)
    return images if is_usable.all() else images[is_usable]


def with_groups(images: ImageSet) -> ImageSet:
    """Return the set with groups from its patient and lesion columns, unless it has groups already."""
    if images.groups is not None:
        return images
    columns = _id_columns(images)
    if not columns:
        return images
    groups = pd.Series(np.nan, index=images.metadata.index, dtype=object)
    for column in columns:
        ids = f"{column} " + clean_ids(images.metadata[column]).astype(object)
        # Where the patient is unknown, another image of the same lesion may tell.
        groups = groups.where(groups.notna(), groups.groupby(ids).transform("first"))
        groups = groups.where(groups.notna(), ids)
    return replace(images, groups=alone_if_unknown(groups))


def _id_columns(images: ImageSet) -> list[str]:
    found = []
    for unit in UNITS:
        for column in images.metadata:
            name = "".join(words_in(column))
            if name.endswith(tuple(unit + ending for ending in ID_ENDINGS)):
                found.append(column)
            elif name == unit and unit not in UNITS_THAT_NEED_AN_ENDING:
                # A column that is only called "lesion" or "patient" might hold the diagnosis, or yes and no.
                has_many_values = images.metadata[column].nunique() > max(2, len(images.classes))
                if has_many_values:
                    found.append(column)
    return found


def _in_splits_for(purpose: Purpose, images: ImageSet) -> np.ndarray:
    if images.splits is None or images.split_was_chosen or len(images) == 0:
        return np.ones(len(images), dtype=bool)
    names = sorted(set(images.splits))
    usable = splits_for(purpose, names)
    if not usable:
        job, other = ("A fit does not learn from", "train") if purpose == "fit" else ("A benchmark skips", "test")
        raise XplainError(
            f"{job} the split {listing(names)} by default, and these images have no other. Load them with "
            f"split={other!r} if there is such a split, or with split={names[0]!r} to use them anyway."
        )
    return pd.Series(images.splits).isin(usable).to_numpy()
