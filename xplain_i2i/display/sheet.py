"""A description of what to show, which the figure and the HTML view both draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

Mark = Literal["plain", "focus", "failed"]


def shortened(text: str, longest: int) -> str:
    """Cut in the middle, since long names often differ only at one end."""
    tail = longest * 3 // 8
    return text if len(text) <= longest else f"{text[: longest - tail - 1]}…{text[-tail:]}"


@dataclass(frozen=True)
class Bar:
    label: str
    fraction: float
    value: str

    @property
    def short_label(self) -> str:
        return shortened(self.label, max(11, 20 - len(self.value)))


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
    charts: Sequence[Any] = ()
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
