"""A description of what to show, which the figure and the HTML view both draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# These were chosen by eye, to fit a tile's width.
BAR_LETTERS = 20
MIN_BAR_LABEL_LETTERS = 11
TAIL_SHARE = 3 / 8  # How much of a shortened name comes from its end.

Mark = Literal["plain", "focus", "failed"]


def printable(text: str) -> str:
    """Escape the bytes of a file name in an old encoding, which no table, page or figure can hold."""
    return text.encode(errors="backslashreplace").decode()


def shortened(text: str, longest: int) -> str:
    """Cut in the middle, since long names often differ only at one end."""
    tail = int(longest * TAIL_SHARE)
    head = longest - tail - 1
    return text if len(text) <= longest else f"{text[:head]}…{text[-tail:]}"


@dataclass(frozen=True)
class Bar:
    """A labelled value, on a bar that is filled from `start` to `fraction`."""

    label: str
    fraction: float
    value: str
    start: float = 0.0
    is_against: bool = False
    """Whether it stands for a step down, which has another colour."""

    @property
    def short_label(self) -> str:
        return shortened(self.label, max(MIN_BAR_LABEL_LETTERS, BAR_LETTERS - len(self.value)))


@dataclass(frozen=True)
class Tile:
    """A column: a heading, images one above the other, bars, then a caption."""

    heading: str
    images: Sequence[np.ndarray] = ()
    bars: Sequence[Bar] = ()
    caption: str = ""
    mark: Mark = "plain"


@dataclass(frozen=True)
class Slider:
    """Shows one of its tiles at a time."""

    frames: Sequence[Tile]
    start: int


@dataclass(frozen=True)
class Section:
    title: str
    caption: str
    tiles: Sequence[Tile] = ()
    charts: Sequence["Figure"] = ()
    """Matplotlib figures. They and the table appear in HTML only."""
    table: pd.DataFrame | None = None
    sliders: Sequence[Slider] = ()
    """A section that has any appears in HTML only."""


@dataclass(frozen=True)
class Sheet:
    title: str
    summary: Sequence[str] = ()
    warnings: Sequence[str] = ()
    sections: Sequence[Section] = ()
