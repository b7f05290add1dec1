"""`plot_grid`: several explanations in one figure, at the width of a paper's column or page."""

import math
from collections.abc import Iterable
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from xplain_i2i.display import maps
from xplain_i2i.display.figure import NotebookFigure
from xplain_i2i.display.layout import INK, LETTER_WIDTH, MARK_COLOURS, POINTS_PER_INCH
from xplain_i2i.display.letters import printable, shortened, wrapped
from xplain_i2i.errors import XplainError
from xplain_i2i.results import Explanation, Failure
from xplain_i2i.results.tiles import Tiles

# Lengths are in inches. The two widths are those of a two-column paper, and the rest were chosen by eye.
WIDTHS = {"column": 3.3, "page": 6.9}
MIN_WIDTH, MAX_WIDTH = 2.0, 20.0
MIN_WIDTH_FOR_TEXT_BESIDE = 5.0
MAX_ROWS = 40
POINTS = 7
LINE = 1.3 * POINTS / POINTS_PER_INCH
GAP = 0.04
MAX_TILE_SHAPE = 2.0  # Height over width.
MAX_LINES = 12
DOTS_PER_INCH = 200

HEADINGS = ("Input", "Edit", "Change", "Saliency")


class _Row(NamedTuple):
    pictures: dict[str, np.ndarray]
    words: str
    is_doubtful: bool


def plot_grid(explanations: Iterable[Explanation | Failure], width: str | float = "page") -> Figure:
    """Draw a row for each explanation, of any kind: the image, its counterfactual, what changed, its map and its words.

    Args:
        width: "column", "page", or a number of inches. The text is 7 points at that width, and stays text in a PDF
            or an SVG.
    """
    inches = _checked_width(width)
    rows = _rows(_checked_explanations(explanations))
    columns = [heading for heading in HEADINGS if any(heading in row.pictures for row in rows)]
    is_beside = inches >= MIN_WIDTH_FOR_TEXT_BESIDE
    pitch = inches / (len(HEADINGS) + 2 if is_beside else max(2, len(columns)))
    text_left = len(columns) * pitch + GAP if is_beside else 0.0

    lines = [_wrapped(row.words, inches - text_left) for row in rows]
    tile_heights = [(pitch - GAP) * _shape(row) for row in rows]
    text_heights = [LINE * len(own) + GAP for own in lines]
    heights = (np.maximum if is_beside else np.add)(tile_heights, text_heights) + GAP
    height = LINE + GAP + heights.sum()
    figure = NotebookFigure(figsize=(inches, height), dpi=DOTS_PER_INCH, facecolor="white")

    def write(words: str, left: float, top: float, colour: str = INK) -> None:
        place = left / inches, 1 - top / height
        figure.text(*place, words, size=POINTS, color=colour, va="top", parse_math=False, usetex=False)

    for column, heading in enumerate(columns):
        write(heading, column * pitch, GAP / 2)
    tops = LINE + GAP + np.cumsum(heights) - heights
    for row, own_lines, top, tile_height in zip(rows, lines, tops, tile_heights, strict=True):
        for heading, picture in row.pictures.items():
            left, bottom = columns.index(heading) * pitch, height - top - tile_height
            axes = figure.add_axes((left / inches, bottom / height, (pitch - GAP) / inches, tile_height / height))
            axes.imshow(maps.as_bytes(picture), interpolation="none")
            axes.set_axis_off()
        colour = MARK_COLOURS["failed"] if row.is_doubtful else INK
        write("\n".join(own_lines), text_left, top if is_beside else top + tile_height + GAP, colour)
    return figure


def _rows(results: list[Explanation | Failure]) -> list[_Row]:
    rows = []
    for result in results:
        if isinstance(result, Failure):
            rows.append(_Row({}, f"{Path(result.name).name} could not be explained.", is_doubtful=True))
            continue
        pictures, words, edit = {"Input": result.image}, result.sentence, result.leading_edit
        if edit is not None:
            (change,) = Tiles(result.image, result.probabilities).heat_maps([edit.image]).images
            pictures |= {"Edit": edit.image, "Change": change}
            if not result.breakdowns:
                words += f" Edited toward {edit.target}. {edit.verdict}."
        if result.saliency.any():
            pictures["Saliency"] = maps.overlay(result.image, result.saliency)
        rows.append(_Row(pictures, words, is_doubtful=edit is not None and (not edit.flipped or edit.sound is False)))
    return rows


def _shape(row: _Row) -> float:
    if not row.pictures:
        return 0.0
    height, width = row.pictures["Input"].shape[:2]
    return min(height / width, MAX_TILE_SHAPE)


def _wrapped(words: str, inches: float) -> list[str]:
    letters = int(inches * POINTS_PER_INCH / (POINTS * LETTER_WIDTH))
    return wrapped(shortened(printable(words), letters * MAX_LINES), letters)


def _checked_width(width: str | float) -> float:
    inches = WIDTHS.get(width, math.nan) if isinstance(width, str) else width
    if not isinstance(inches, Real) or not MIN_WIDTH <= inches <= MAX_WIDTH:
        raise XplainError(f"width= must be 'column', 'page', or {MIN_WIDTH:g} to {MAX_WIDTH:g} inches, not {width!r}.")
    return float(inches)


def _checked_explanations(explanations: Iterable[Explanation | Failure]) -> list[Explanation | Failure]:
    given = islice(explanations, MAX_ROWS + 1) if isinstance(explanations, Iterable) else [explanations]
    results = list(given)
    for result in results:
        if not isinstance(result, Explanation | Failure):
            raise XplainError(f"Expected explanations, as explain_many gives, not a {type(result).__name__}.")
    if not 0 < len(results) <= MAX_ROWS:
        raise XplainError(f"A grid holds 1 to {MAX_ROWS} explanations. Pass a slice, or use write_report for more.")
    return results
