"""Find a table's labels: one column of names, several columns of flags, or cells that each list several findings."""

import re
import warnings
from collections.abc import Collection, Sequence
from typing import TypeAlias

import pandas as pd

from xplain_i2i.data.columns import GAPS
from xplain_i2i.data.words import composed, is_attribute, is_label_name, loosely, words_in
from xplain_i2i.errors import XplainError, XplainWarning, listing

Labels: TypeAlias = pd.Series | pd.DataFrame
"""A name for each row, or a column of flags for each finding."""

FLAG_OF = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0, "": 0, "-1": -1, "na": -1, "nan": -1}
WHOLE_NUMBER = re.compile(r"^(-?\d+)[.,]0+$")
NO_FINDING = ("", "no finding", "no findings", "none")

# Both were chosen by eye.
MAX_SHARE_OF_SLIPS = 0.02  # With more rows that are not one-hot, a table is multi-label rather than mistyped.
MIN_ONE_HOT_RUN = 3  # Two columns beside other flags may be each other's opposite by chance.


def find_labels(table: pd.DataFrame, ids: pd.Series, classes: Collection[str]) -> Labels | None:
    """Choose among the columns that are left when those of the image, the split and the group are taken away."""
    named = [name for name in table if is_label_name(name)]
    if len(named) > 1:
        raise _could_each_be(named)
    if named:
        return labels_in(table[named[0]], ids, classes)

    candidates = table[[name for name in table if not is_attribute(name) and "id" not in words_in(name)]]
    flags = _flag_columns(candidates)
    rivals = [name for name in candidates if name not in flags and _holds_categories(candidates[name])]
    if len(flags.columns) > 1:
        labels = _from_flags(flags, ids)
        if isinstance(labels, pd.Series):  # A column that only spells out the same classes is no second reading.
            rivals = [name for name in rivals if not _same_classes(labels, table[name])]
        if rivals:
            raise XplainError(
                f"The labels could be the flags {listing(flags, 5)} or the column {listing(rivals)}. Choose with "
                "label=, which takes a column or a list of them."
            )
        return labels
    possible = [*flags, *rivals]
    if len(possible) == 1:
        return labels_in(table[possible[0]], ids, classes)
    if possible:
        raise _could_each_be(possible)
    if len(table.columns) > 0:
        raise XplainError(f"No column looks like a label. Choose one of {listing(table)} with label=.")
    return None


def flags_in(table: pd.DataFrame) -> pd.DataFrame:
    """Read the columns that the user listed as `label=`."""
    flags = _flag_columns(table)
    others = [name for name in table if name not in flags]
    if others:
        raise XplainError(f"label= lists {listing(others)}, which hold other values than 0 and 1. Name one column.")
    return flags


def labels_in(column: pd.Series, ids: pd.Series, classes: Collection[str]) -> Labels:
    """Read one column. A label that is listed in `classes` is taken as it stands."""
    column = column.map(composed)
    plain = {text: text if text in classes else WHOLE_NUMBER.sub(r"\1", text) for text in column.unique()}
    labels = column.map(plain)
    doubtful = sorted(set(plain.values()) - set(classes))
    separator = _separator_of_findings(doubtful)
    _check_for_gaps(labels, ids, [text for text in doubtful if text or not separator])
    if separator:
        return _split_findings(labels, separator)
    _check_spellings(set(plain.values()))
    return labels


def _could_each_be(columns: Sequence[str]) -> XplainError:
    return XplainError(f"The columns {listing(columns)} could each be the label. Choose one with label=.")


def _holds_categories(column: pd.Series) -> bool:
    """Ids, free text and measurements hardly repeat themselves, and classes do."""
    values = [text for text in column.unique() if text]
    has_fractions = any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", text) for text in values)
    repeats = len(values) < (column != "").sum() or len(column) <= 3
    return len(values) > 1 and repeats and not has_fractions


def _same_classes(first: pd.Series, second: pd.Series) -> bool:
    return first.nunique() == second.nunique() == len(set(zip(first, second, strict=True)))


def _flag_columns(table: pd.DataFrame) -> pd.DataFrame:
    flags = {}
    for name in table:
        flag_of = {text: FLAG_OF.get(WHOLE_NUMBER.sub(r"\1", text).casefold()) for text in table[name].unique()}
        if None not in flag_of.values() and any(flag_of):
            flags[name] = table[name].map(flag_of).astype(int)
    return pd.DataFrame(flags, index=table.index)


def _from_flags(flags: pd.DataFrame, ids: pd.Series) -> Labels:
    one_hot = _one_hot_run(flags)
    if one_hot is not None:
        return one_hot.idxmax(axis="columns")
    is_slip = (flags == 1).sum(axis="columns") != 1
    if 0 < is_slip.sum() <= max(1, MAX_SHARE_OF_SLIPS * len(flags)):
        raise XplainError(
            f"{listing(ids[is_slip], 5)} do not have exactly one 1 in the columns {listing(flags)}. Correct those "
            "rows or, if the table is multi-label, pass the list of its findings as label=."
        )
    return flags


def _one_hot_run(flags: pd.DataFrame) -> pd.DataFrame | None:
    """Return the neighbouring columns that have exactly one 1 in each row, if just one such run stands out."""
    is_one = (flags == 1).to_numpy()
    if (is_one.sum(axis=1) == 1).all():
        return flags
    has_enough_rows = len(flags) >= 2 * len(flags.columns)  # In fewer, findings might take turns by chance.
    runs: list[slice] = []
    for start in range(len(flags.columns)):
        totals = is_one[:, start:].cumsum(axis=1, dtype="int16")
        length = int((totals.max(axis=0) <= 1).sum())
        is_complete = (totals[:, length - 1] == 1).all()
        if is_complete and length >= MIN_ONE_HOT_RUN and all(start >= run.stop for run in runs):
            runs.append(slice(start, start + length))
    return flags.iloc[:, runs[0]] if len(runs) == 1 and has_enough_rows else None


def _check_for_gaps(labels: pd.Series, ids: pd.Series, texts: Sequence[str]) -> None:
    gaps = [text for text in texts if loosely(text) in GAPS and text != "-"]  # A minus sign may be a test's result.
    others_are_numbers = all(text.lstrip("-").isdecimal() for text in texts if text not in gaps)
    if [loosely(gap) for gap in gaps] == ["na"] and not others_are_numbers:
        message = f"{gaps[0]!r} is read as a class. If it marks a missing label, remove those rows."
        warnings.warn(f"{message} If it is a class, list all the classes in classes=.", XplainWarning, stacklevel=2)
    elif gaps:
        raise XplainError(
            f"{listing(ids[labels.isin(gaps)], 5)} have an empty label ({listing(gaps)}). Fill it in or remove the "
            "rows. If that is a class, list all the classes in classes=."
        )


def _check_spellings(labels: Collection[str]) -> None:
    spellings = pd.Series(sorted(labels))
    twins = spellings[spellings.map(loosely).duplicated(keep=False)]
    if any(len(name) > 1 for name in twins):  # Single letters may really be classes that differ by case.
        raise XplainError(
            f"The labels {listing(twins)} differ only in letter case, spacing or a full stop. Spell each class one way."
        )


def _separator_of_findings(labels: Sequence[str]) -> str | None:
    """A bar always joins findings. A comma or a semicolon does only where it joins what also stands alone."""
    if any("|" in label and len(_parts(label, "|")) > 1 for label in labels):
        return "|"
    for separator in ",;":
        cells = [_parts(label, separator) for label in labels]
        alone = {parts[0] for parts in cells if len(parts) == 1}
        if any(len(parts) > 1 and alone.issuperset(parts) for parts in cells):
            return separator
    return None


def _parts(cell: str, separator: str) -> list[str]:
    parts = [part.strip(" []()'\"") if cell.startswith(("[", "(")) else part.strip() for part in cell.split(separator)]
    return [part for part in parts if part]


def _split_findings(labels: pd.Series, separator: str) -> pd.DataFrame:
    findings_of = {cell: _parts(cell, separator) for cell in labels.unique()}
    names = sorted({name for names in findings_of.values() for name in names if loosely(name) not in NO_FINDING})
    _check_spellings(names)
    flags = {}
    for name in names:
        flags[name] = labels.isin([cell for cell, findings in findings_of.items() if name in findings]).astype(int)
    return pd.DataFrame(flags)
