"""Turn the labels, groups and class names that users pass into checked text."""

from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path

import numpy as np
import pandas as pd

from xplain_i2i.data.columns import alone_if_unknown, clean_ids
from xplain_i2i.data.words import composed
from xplain_i2i.errors import XplainError, listing

PerImage = Iterable[object]
"""One value for each image: a list, an array, a tensor, a column, or a dict from the images' names."""

COLLECTIONS = (list, tuple, dict, set)
UNKNOWN = -1  # How data sets usually mark an unknown label, or an uncertain finding.


def class_names(classes: Iterable[object]) -> list[str]:
    if isinstance(classes, str | set | dict) or not isinstance(classes, Iterable):
        raise XplainError(f"classes= must be a list of names in order, not {classes!r}.")
    names = [composed(plain_value(name) if isinstance(name, bytes) else name) for name in classes]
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


def named_findings(findings: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    """Return the findings in the order of `classes`, which also gives names to findings that have only numbers."""
    names = named_labels(findings.columns.to_numpy(), classes)
    return findings.set_axis(names, axis="columns").reindex(columns=classes, fill_value=False)


def refuse_unknown_labels(classes: Sequence[str]) -> None:
    """Stop where -1 or -100 stands among class numbers. A plain -1 and 1 are two classes."""
    negative = [name for name in classes if name.startswith("-") and name[1:].isdecimal()]
    if len(negative) == 1 and set(classes) != {"-1", "1"}:
        raise XplainError(
            f"Some images have the label {negative[0]}, which usually marks unlabelled ones. Leave them out, or, if "
            "it is a class, list all the classes in classes=."
        )


def read_labels(labels: PerImage, names: Sequence[str]) -> np.ndarray | pd.DataFrame:
    """Return each image's label as text. For rows of flags that are not one-hot, return a table of findings."""
    if isinstance(labels, pd.DataFrame) and len(labels.columns) > 1:
        _check_length(len(labels), names, "label")
        return _read_flags(labels.reset_index(drop=True), names)
    values = _values_per_image(labels, names, "label")
    if all(isinstance(value, list) for value in values):
        return _read_flags(pd.DataFrame(values), names)
    return _as_texts(values, names, "label")


def read_groups(groups: PerImage, names: Sequence[str]) -> np.ndarray:
    """Return each image's group as text. An image whose group is given as `NA` or `unknown` stands alone."""
    texts = pd.Series(_as_texts(_values_per_image(groups, names, "group"), names, "group"))
    return alone_if_unknown(clean_ids(texts))


def plain_value(value: object) -> object:
    """Take a value out of its tensor, array or list of one. Make a whole number an int, and bytes text."""
    if type(value) in (str, int):
        return value
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value


def _values_per_image(values: PerImage, names: Sequence[str], what: str) -> list[object]:
    if isinstance(values, str | Set) or not isinstance(values, Iterable):
        raise XplainError(
            f"{what}s= must hold one value for each image, in order. To name a table's column, use {what}=."
        )
    if isinstance(values, pd.Series) and values.index.isin(_ways_to_name(names[0])).any():
        values = values.to_dict()
    if isinstance(values, Mapping):
        values = _looked_up({str(key): value for key, value in values.items()}, names, what)
    if isinstance(values, pd.DataFrame | pd.Series):
        values = values.to_numpy(dtype=object)
    if isinstance(values, np.ndarray):
        values = np.atleast_1d(values).tolist()
    plain = [plain_value(value) for value in values]
    _check_length(len(plain), names, what)
    return plain


def _check_length(count: int, names: Sequence[str], what: str) -> None:
    if count != len(names):
        raise XplainError(f"There are {len(names)} images but {count} {what}s. Give one for each image.")


def _ways_to_name(name: str) -> list[str]:
    """Return an image's path, ever shorter ends of it, and its file name without the extension."""
    path = Path(name)
    ends = ["/".join(path.parts[start:]) for start in range(len(path.parts))]
    return [name, *ends, path.stem]


def _looked_up(value_of: Mapping[str, object], names: Sequence[str], what: str) -> list[object]:
    values = []
    for name in names:
        key = next((key for key in _ways_to_name(name) if key in value_of), None)
        if key is None:
            raise XplainError(f"{what}s= is a mapping with no entry for {name}. Add one, or pass a list in order.")
        values.append(value_of[key])
    return values


def _as_texts(values: Sequence[object], names: Sequence[str], what: str) -> np.ndarray:
    for name, value in zip(names, values, strict=True):
        if isinstance(value, COLLECTIONS):
            raise _not_one_value(name, value, what)
        if pd.isna(value) or value == "":
            raise XplainError(f"{name} has an empty {what}. Fill it in or leave the image out.")
    return np.array([composed(value) for value in values], dtype=object)


def _read_flags(rows: pd.DataFrame, names: Sequence[str]) -> np.ndarray | pd.DataFrame:
    numbers = rows.apply(pd.to_numeric, errors="coerce").astype(float).rename(columns=composed)
    is_flag = numbers.isin([0, 1, UNKNOWN]).all(axis="columns").to_numpy()
    if not is_flag.all():
        first = int(is_flag.argmin())
        raise _not_one_value(names[first], rows.iloc[first].tolist(), "label")
    is_present = numbers == 1
    # Flags are written either as 0 and 1, with -1 for uncertain, or as -1 and 1.
    is_unknown = (numbers == UNKNOWN) & bool((numbers == 0).any(axis=None))
    if is_unknown.any(axis=None):
        return is_present.astype("boolean").mask(is_unknown)
    if (is_present.sum(axis="columns") == 1).all():
        return is_present.idxmax(axis="columns").to_numpy(dtype=object)
    return is_present


def _not_one_value(name: str, value: object, what: str) -> XplainError:
    or_flags = ", or each a row of 0s and 1s" if what == "label" else ""
    return XplainError(f"{name} has the {what} {value!s:.80}. Give each image exactly one {what}{or_flags}.")
