"""Turn the labels, groups and class names that users pass into checked text."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from xplain_i2i.errors import XplainError, listing

PerImage = Iterable[object]
"""One value for each image: a list, an array, a tensor or a column."""


def class_names(classes: Iterable[object]) -> list[str]:
    if isinstance(classes, str | set | dict) or not isinstance(classes, Iterable):
        raise XplainError(f"classes= must be a list of names in order, not {classes!r}.")
    names = [str(name) for name in classes]
    if len(set(names)) < len(names):
        raise XplainError(f"classes= repeats a name: {listing(names)}. Give each class its own.")
    return names


def sorted_classes(labels: Iterable[str]) -> list[str]:
    """Return the distinct labels in alphabetical order, or in numerical order if all are whole numbers."""
    names = sorted(set(labels))
    if all(name.isdecimal() for name in names):
        names.sort(key=int)
    return names


def named_labels(labels: np.ndarray, classes: list[str]) -> np.ndarray:
    """Return the labels as class names. They may be names already, or else positions in `classes`."""
    distinct = set(labels)
    if distinct <= set(classes):
        return labels
    name_at = {str(position): name for position, name in enumerate(classes)}
    if not distinct <= set(name_at):
        raise XplainError(
            f"The labels {listing(sorted(distinct - set(classes)))} are neither names nor positions in "
            f"classes= ({listing(classes)}). Correct one of the two."
        )
    return np.array([name_at[label] for label in labels], dtype=object)


def values_per_image(values: PerImage, names: Sequence[str], what: str) -> list[object]:
    """Return plain Python values, one for each of the named images. `what` is "label" or "group"."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise XplainError(f"{what}s= must hold one value for each image. To name a table's column, use {what}=.")
    plain = [plain_value(value) for value in values]
    if len(plain) != len(names):
        raise XplainError(f"There are {len(names)} images but {len(plain)} {what}s. Give one for each image.")
    return plain


def plain_value(value: object) -> object:
    """Take a value out of its tensor, array or list of one, and make a whole number an int."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def as_texts(values: Sequence[object], names: Sequence[str], what: str) -> np.ndarray:
    """Return each image's label or group as text. A one-hot row becomes the position of its 1."""
    texts = []
    for name, value in zip(names, values, strict=True):
        if isinstance(value, list):
            if not _is_one_hot(value):
                raise XplainError(f"{name} has the {what} {value}. Give each image exactly one {what}.")
            value = value.index(1)
        elif pd.isna(value) or value == "":
            raise XplainError(f"{name} has an empty {what}. Fill it in or leave the image out.")
        texts.append(str(value))
    return np.array(texts, dtype=object)


def _is_one_hot(row: list[object]) -> bool:
    return row.count(1) == 1 and row.count(0) == len(row) - 1
