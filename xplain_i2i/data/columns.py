"""Read a column of attributes or groups as people type it: gaps, numbers in any notation, and mixed letter case."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from xplain_i2i.data.words import composed, loosely
from xplain_i2i.errors import XplainError, listing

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
WHOLE_NUMBER = re.compile(r"[+-]?\d{1,18}")  # No more digits than int64 holds.
UNIT = re.compile(r" ?(?:%|[mcμn]m|[mk]g|px|years?|months?|weeks?|days?)$")
NUMBER_WITH_UNIT = re.compile(rf"[+-]?([\d., ']*\d(e[+-]?\d+)?|inf)({UNIT.pattern})?")
MAX_SHARE_OF_WORDS = 0.2  # With more, the distinct values of a column are categories, not slips. Chosen by eye.


class UnclearNumbers(XplainError):
    """A column is meant as numbers, but some of them cannot be read for certain."""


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
    """Return a column of names, such as patients, sites or splits, as text, with one spelling each and NaN for gaps."""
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
        spelling_of[text] = commonest.setdefault(loosely(text), composed(text).strip())
    return pd.Series([spelling_of[text] for text in values], index=texts.index, name=texts.name)


def _numbers(texts: Collection[str], name: str) -> dict[str, float] | None:
    """Return the number that each text stands for, or None for a column of categories."""
    plain = {text: loosely(text).replace("−", "-") for text in texts}
    known = {text: value for text, value in plain.items() if value not in GAPS_AMONG_NUMBERS}
    words = [text for text, value in known.items() if not NUMBER_WITH_UNIT.fullmatch(value)]
    if len(words) > MAX_SHARE_OF_WORDS * len(known):
        return None
    if words:
        raise UnclearNumbers(
            f"{name} holds numbers, but also {listing(words, 5)}. Write those as numbers, or clear them."
        )

    units = {UNIT.findall(value)[0].strip() for value in known.values() if UNIT.search(value)}
    if len(units) > 1:
        raise UnclearNumbers(f"{name} holds numbers in several units: {listing(sorted(units))}. Convert them to one.")
    digits = [UNIT.sub("", value) for value in known.values()]
    numbers = _parsed(digits, name)
    if numbers is None:
        return None
    return dict.fromkeys(texts, np.nan) | dict(zip(known, numbers, strict=True))


def _parsed(texts: list[str], name: str) -> list[float] | None:
    """Read the numbers with whichever decimal mark suits them all."""
    with_points = _parsed_with_mark(texts, ".")
    example = next((text for text in texts if "," in text), None)
    if example is None:
        return with_points
    with_commas = _parsed_with_mark(texts, ",")
    if with_points and with_commas:
        raise UnclearNumbers(
            f"In {name}, the comma in {example!r} could mark decimals or thousands. Write the column with decimal "
            "points, and with no marks between thousands."
        )
    # A column that was typed by several people may have both marks.
    return with_points or with_commas or _parsed_with_mark([text.replace(",", ".") for text in texts], ".")


def _parsed_with_mark(texts: list[str], mark: str) -> list[float] | None:
    if not all(NUMBER_PATTERNS[mark].fullmatch(text) for text in texts):
        return None
    to_plain = str.maketrans(dict.fromkeys("., '") | {mark: "."})
    plain = [text.translate(to_plain) for text in texts]
    return [int(text) if WHOLE_NUMBER.fullmatch(text) else float(text) for text in plain]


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
