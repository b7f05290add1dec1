"""Read a column of attributes or groups as people type it: gaps, numbers in any notation, and mixed letter case."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from xplain_i2i.data.words import loosely
from xplain_i2i.errors import XplainError

SPREADSHEET_ERRORS = frozenset({"#n/a", "#n/d", "#nv", "#ref!", "#value!", "#name?", "#div/0!", "#num!", "#null!"})
GAPS = SPREADSHEET_ERRORS | {"", "na", "n/a", "n.a", "<na>", "nan", "null", "?", "-", "--", "–", "—"}
"""What stands for a missing value in any column, as `loosely` spells it."""
GAPS_AMONG_NUMBERS = GAPS | {"none", "unknown", "unk", "missing", "nd", "n.d", "not available"}
"""These words may be real categories in a column of text, but are neither numbers nor ids."""

LOW_SENTINELS = (-1, -9, -99, -999, -9999)
HIGH_SENTINELS = (99, 999, 9999)
MIN_SENTINEL_RATIO = 5  # 999 is a code among ages up to 100, but 99 is an age. Chosen by eye.

NUMBER_PATTERNS = {
    ".": re.compile(r"[+-]?((\d+|[1-9]\d{0,2}([, ']\d{3})+)(\.\d*)?|\.\d+)(e[+-]?\d+)?|[+-]?inf"),
    ",": re.compile(r"[+-]?((\d+|[1-9]\d{0,2}([. ']\d{3})+)(,\d*)?|,\d+)(e[+-]?\d+)?|[+-]?inf"),
}
"""A number with each decimal mark, and with or without marks between its thousands."""


class AmbiguousNumbers(XplainError):
    """A comma might mark either decimals or thousands."""


def clean_column(column: pd.Series, name: str) -> pd.Series:
    """Return numbers if every known value is one, and otherwise text with one spelling for each value.

    Gaps become NaN, and so does a code for "unknown", such as -1 among values that cannot be negative.
    """
    if pd.api.types.is_bool_dtype(column):
        return column
    if pd.api.types.is_numeric_dtype(column):
        return _without_sentinels(column)
    texts = column.astype(object).where(column.notna(), "").map(str)
    number_of = _numbers(texts.unique(), name)
    if number_of is None:
        return _one_spelling(texts, GAPS)
    return _without_sentinels(pd.to_numeric(texts.map(number_of)))


def clean_ids(column: pd.Series) -> pd.Series:
    """Return a column of patient or lesion ids as text, with one spelling for each and NaN where it is unknown."""
    texts = column.astype(object).where(column.notna(), "").map(lambda value: str(value).removesuffix(".0"))
    return _one_spelling(texts, GAPS_AMONG_NUMBERS | {str(code) for code in LOW_SENTINELS})


def alone_if_unknown(ids: pd.Series) -> np.ndarray:
    """Return the ids as groups, in which an image with no id forms a group of its own."""
    groups = [f"image {row}" if pd.isna(value) else value for row, value in enumerate(ids.tolist())]
    return np.array(groups, dtype=object)


def _one_spelling(texts: pd.Series, gaps: Collection[str]) -> pd.Series:
    """Replace each text with its commonest spelling."""
    values = texts.tolist()
    commonest: dict[str, str | float] = dict.fromkeys(gaps, np.nan)
    spelling_of = {}
    for text, _ in Counter(values).most_common():
        spelling_of[text] = commonest.setdefault(loosely(text), text.strip())
    return pd.Series([spelling_of[text] for text in values], index=texts.index, name=texts.name)


def _numbers(texts: Collection[str], name: str) -> dict[str, float] | None:
    """Return the number that each text stands for, or None if one of them is neither a number nor a gap."""
    with_points = _numbers_with_mark(texts, ".")
    if not any("," in text for text in texts):
        return with_points
    with_commas = _numbers_with_mark(texts, ",")
    if with_points and with_commas:
        example = next(text for text in texts if "," in text)
        raise AmbiguousNumbers(
            f"In {name}, the comma in {example!r} could mark decimals or thousands. Write the column with decimal "
            "points, and with no marks between thousands."
        )
    # A column that was typed by several people may have both marks.
    return with_points or with_commas or _numbers_with_mark(texts, ".", comma_is_point=True)


def _numbers_with_mark(texts: Collection[str], mark: str, comma_is_point: bool = False) -> dict[str, float] | None:
    numbers: dict[str, float] = {}
    for text in texts:
        plain = loosely(text).replace("−", "-")
        if comma_is_point:
            plain = plain.replace(",", ".")
        if plain in GAPS_AMONG_NUMBERS:
            numbers[text] = np.nan
        elif NUMBER_PATTERNS[mark].fullmatch(plain):
            digits = re.sub(rf"(?!\{mark})[., ']", "", plain).replace(mark, ".")
            numbers[text] = int(digits) if digits.lstrip("+-").isdecimal() else float(digits)
        else:
            return None
    return numbers


def _without_sentinels(numbers: pd.Series) -> pd.Series:
    values = np.unique(numbers.dropna().to_numpy(float))
    if len(values) < 2 or values.tolist() == [-1, 1]:  # Those two are a common way to write no and yes.
        return numbers
    sentinels = values[values < 0].tolist()
    if not set(sentinels) <= set(LOW_SENTINELS):
        return numbers
    if len(values) > 2 and values[-1] in HIGH_SENTINELS and values[-1] >= MIN_SENTINEL_RATIO * values[-2]:
        sentinels.append(values[-1])
    return numbers.mask(numbers.isin(sentinels)) if sentinels else numbers
