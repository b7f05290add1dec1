"""What an audit measures, and how each attribute becomes a column that can be tested."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from xplain_i2i.auditing.detector import ARTIFACTS
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.errors import XplainError

SKIN_COLOURS = ("ita", "skin_lightness", "skin_redness")
SKIN = (*ARTIFACTS, *SKIN_COLOURS)
GENERAL = ("brightness", "cast_red", "cast_yellow", "sharpness")
WORDS = {
    "vignette": "vignetting",
    "ruler": "a ruler",
    "ink": "ink",
    "patches": "a coloured patch",
    "ita": "the skin's typology angle (ITA)",
    "skin_lightness": "the skin's lightness",
    "skin_redness": "the skin's redness",
    "brightness": "brightness",
    "cast_red": "the red cast",
    "cast_yellow": "the yellow cast",
    "sharpness": "sharpness",
}
_RESERVED = {*WORDS, "image", "label", "skin", "little_skin", "error"}
_MOST_LEVELS = 8

Function = Callable[[np.ndarray], Any]


@dataclass(frozen=True)
class Attribute:
    name: str
    values: np.ndarray
    """One for each image, NaN where it is unknown. A binary attribute's are 0 and 1."""
    binary: bool

    @property
    def words(self) -> str:
        return WORDS.get(self.name, self.name)

    @property
    def spread(self) -> float:
        return float(pd.Series(self.values).std())

    def strata(self, count: int) -> pd.Series:
        """The images in `count` ranges of equal size, from 0 up, or as 0 and 1 if it is binary."""
        values = pd.Series(self.values)
        if self.binary or values.nunique() <= count:
            return values if self.binary else values.rank(method="dense") - 1
        return pd.qcut(values, count, labels=False, duplicates="drop")


def built_in(measurements: pd.DataFrame, skin: bool) -> list[Attribute]:
    found = []
    for name in (*SKIN, *GENERAL) if skin else GENERAL:
        values = measurements[name].astype(float)
        if name in ARTIFACTS:
            values = (values > 0.5).astype(float).where(values.notna())
        elif name in SKIN_COLOURS:
            values = values.mask(measurements["little_skin"].astype(bool))
        found.append(Attribute(name, values.to_numpy(), name in ARTIFACTS))
    return found


def of_column(name: str, column: pd.Series) -> list[Attribute]:
    """Numbers as they are, and categories as one binary attribute for each common value."""
    known = column.mask(column.map(lambda value: isinstance(value, str) and not value.strip())).dropna()
    numbers = pd.to_numeric(known, errors="coerce").astype(float)
    if numbers.notna().all():
        values = numbers.replace([np.inf, -np.inf], np.nan).reindex(column.index).to_numpy()
        return [Attribute(name, values, set(numbers) <= {0, 1})]
    levels = known.astype(str).value_counts().index[:_MOST_LEVELS]
    return [
        Attribute(
            f"{name} = {level}", (known.astype(str) == level).astype(float).reindex(column.index).to_numpy(), True
        )
        for level in (levels[:1] if len(levels) == 2 else levels)
    ]


def users_own(asked: Any, data: ImageSet) -> tuple[dict[str, pd.Series], dict[str, Function]]:
    """Sort `attributes=` into metadata columns and functions, each by the name that it will have."""
    if isinstance(asked, str) or callable(asked):
        asked = [asked]
    if not isinstance(asked, Mapping | Sequence):
        raise XplainError("attributes= must be a list of column names and functions, or a dict that names them.")
    pairs = asked.items() if isinstance(asked, Mapping) else [(getattr(a, "__name__", a), a) for a in asked]
    columns, functions, taken = {}, {}, set(_RESERVED)
    for given, source in pairs:
        name = str(given)
        while name in taken:
            name = f"your {name}"
        taken.add(name)
        if callable(source):
            functions[name] = source
        elif isinstance(source, str):
            columns[name] = data.column(source, "attributes")
        elif np.shape(source) == (len(data),):
            columns[name] = pd.Series(np.asarray(source))
        else:
            raise XplainError(
                f"The attribute {given!r} must be a column's name, a function, or a value for each image."
            )
    return columns, functions
