"""Tell training, validation and test splits by their names."""

import re
from collections.abc import Collection
from typing import Literal

import pandas as pd

from xplain_i2i.data.columns import clean_ids
from xplain_i2i.data.words import loosely, words_in
from xplain_i2i.errors import XplainError, listing

Purpose = Literal["fit", "score"]

ROLE_PATTERNS = {
    "train": re.compile(r"\b(train|training|trainval)(set|data|images)?\b"),
    "val": re.compile(r"\b(val|valid|validate|validation|dev|eval|evaluation)(set|data|images)?\b"),
    "test": re.compile(r"\b(test|testing|h[oe]ld ?out)(set|data|images)?\b"),
}
SPLIT_COLUMN_WORDS = frozenset({"split", "set", "subset", "partition", "dataset", "usage", "phase", "fold"})
YES = ("1", "true", "yes")


def roles_of(name: object) -> set[str]:
    """Return which of "train", "val" and "test" a name such as `seg_train` or `Validation` says."""
    text = " ".join(words_in(name))
    return {role for role, pattern in ROLE_PATTERNS.items() if pattern.search(text)}


def splits_for(purpose: Purpose, names: Collection[str]) -> list[str]:
    """Return the splits that a fit may learn from, or those that a benchmark scores."""
    if purpose == "fit":
        return [name for name in names if "test" not in roles_of(name) and roles_of(name) != {"val"}]
    unseen = [name for name in names if "train" not in roles_of(name)]
    tests = [name for name in unseen if "test" in roles_of(name)]
    validations = [name for name in unseen if "val" in roles_of(name)]
    return tests or validations or unseen


def splits_called(wanted: str, names: Collection[str]) -> list[str]:
    """Return the splits that `split=` means. Failing its own name, "val" also finds `validation` or `seg_val`."""
    found = [name for name in names if loosely(name) == loosely(str(wanted))]
    if not found and wanted in ROLE_PATTERNS:
        found = [name for name in names if roles_of(name) == {wanted}]
    if not found:
        raise XplainError(f"There is no split {wanted!r}, only {listing(names)}. Check split=.")
    return found


def choose_split(names: Collection[str], wanted: str | None, purpose: Purpose | None, source: object) -> str:
    """Return the one split to open, of a source that stores its splits apart."""
    if wanted is not None:
        found = splits_called(wanted, names)
    elif purpose == "fit":
        found = [name for name in splits_for(purpose, names) if roles_of(name)]
    else:
        found = splits_for(purpose, names) if purpose else []
    if len(found) != 1:
        example = min(found or names)
        raise XplainError(f"{source} holds the splits {listing(names)}. Choose one, such as split={example!r}.")
    return found[0]


def split_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns that say which split each row is in, with one called `split` first."""
    found = [column for column in table if _is_split_flag(table[column]) or _holds_split_names(table[column])]
    called_split = [column for column in table if loosely(str(column)) == "split"]
    return list(dict.fromkeys(called_split + found))


def row_splits(table: pd.DataFrame) -> pd.Series | None:
    """Return the name of each row's split, or None if the table marks none."""
    columns = split_columns(table)
    if not columns:
        return None
    if _is_split_flag(table[columns[0]]):
        return _splits_from_flags(table[[column for column in columns if _is_split_flag(table[column])]])
    return clean_ids(table[columns[0]]).astype(object).fillna("")


def _holds_split_names(column: pd.Series) -> bool:
    values = [value for value in column.dropna().unique() if value != ""]
    if SPLIT_COLUMN_WORDS.intersection(words_in(column.name)):
        return any(roles_of(value) for value in values)
    # Under any other name, one value such as "train" or "valid" might be a class or a verdict.
    return all(roles_of(value) for value in values) and len({min(roles_of(value)) for value in values}) > 1


def _is_split_flag(column: pd.Series) -> bool:
    """Say whether this is a column such as `is_test`."""
    words = words_in(column.name)
    is_named_so = words[:1] in (["is"], ["in"]) and len(roles_of(column.name)) == 1
    return is_named_so and column.nunique() <= 3  # Yes, no and empty.


def _splits_from_flags(flags: pd.DataFrame) -> pd.Series:
    role_of = {column: min(roles_of(column)) for column in flags}
    unflagged = "test" if "train" in role_of.values() else "train"
    splits = pd.Series(unflagged, index=flags.index)
    for column, role in role_of.items():
        splits[flags[column].astype(str).str.casefold().str.removesuffix(".0").isin(YES)] = role
    return splits
