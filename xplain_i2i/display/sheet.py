"""A description of what to show, which the figure and the HTML view both draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

Mark = Literal["plain", "focus", "failed"]


@dataclass(frozen=True)
class Bar:
    label: str
    fraction: float
    value: str


@dataclass(frozen=True)
class Tile:
    """A column: a heading, images one above the other, bars, then a caption."""

    heading: str
    images: Sequence[np.ndarray] = ()
    bars: Sequence[Bar] = ()
    caption: str = ""
    mark: Mark = "plain"


@dataclass(frozen=True)
class Section:
    title: str
    caption: str
    tiles: Sequence[Tile] = ()
    charts: Sequence[Any] = ()
    """Matplotlib figures. They and the table appear in HTML only."""
    table: pd.DataFrame | None = None


@dataclass(frozen=True)
class Sheet:
    title: str
    summary: Sequence[str] = ()
    warnings: Sequence[str] = ()
    sections: Sequence[Section] = ()
