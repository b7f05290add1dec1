"""Find a user's own ratings of skin type, and count the images whose skin could not be measured."""

import re

import numpy as np
import pandas as pd

from xplain_i2i.auditing.variables import Variable
from xplain_i2i.data.columns import UnclearNumbers, clean_column
from xplain_i2i.data.words import words_in

NUMERALS = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5", "vi": "6"}


def as_skin_types(name: str, column: pd.Series) -> np.ndarray | None:
    """Return the column as types from 1 to 6, if its name and its values both say that it holds them."""
    words = set(words_in(name))
    if words.isdisjoint({"fitzpatrick", "fst", "phototype"}) and not {"skin", "type"} <= words:
        return None
    digits = column.map(lambda value: re.sub(r"^type ?", "", str(value).strip().casefold()), na_action="ignore")
    try:
        cleaned = clean_column(digits.replace(NUMERALS), name)
    except UnclearNumbers:
        return None
    if not pd.api.types.is_numeric_dtype(cleaned) or not cleaned.dropna().between(1, 6).all() or cleaned.isna().all():
        return None
    return cleaned.to_numpy(float)


def rated_skin_type(columns: list[tuple[str, pd.Series]]) -> Variable | None:
    """Return the first of these columns that holds skin types."""
    for name, column in columns:
        types = as_skin_types(name, column)
        if types is not None:
            return Variable(name, types, binary=False, is_skin_type=True)
    return None


def notes_on_unmeasured(variable: Variable, skin_type: Variable, labels: np.ndarray | None) -> list[str]:
    """Say how many images lack this variable, by skin type and by class. Leaving out one group would hide its bias."""
    is_missing = pd.Series(np.isnan(variable.values))
    if not is_missing.any():
        return []
    bands = skin_type.strata(3)
    groupings = [] if variable is skin_type else [bands.map(dict(enumerate(skin_type.names_of(bands))))]
    groupings += [] if labels is None else [pd.Series(labels)]
    counts = [
        f"{part.sum()} of {len(part)} in {name}"
        for grouping in groupings
        for name, part in is_missing.groupby(grouping)
    ]
    by_group = f": {', '.join(counts)}" if counts else ""
    return [f"{is_missing.sum()} of the images are left out of the tests of {variable.words}{by_group}."]
