"""A description of what to show, which the figure and the HTML view both draw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from xplain_i2i.display.letters import shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# These were chosen by eye, to fit a tile's width.
BAR_LETTERS = 20
MIN_BAR_LABEL_LETTERS = 11

Mark = Literal["plain", "focus", "failed"]


@dataclass(frozen=True)
class Bar:
    """A labelled value, on a bar that is filled from `start` to `fraction`."""

    label: str
    fraction: float
    value: str
    start: float = 0.0
    is_against: bool = False
    """Whether it stands for a step down, which has another colour."""

    def short_label(self, tiles_wide: float = 1.0) -> str:
        return shortened(self.label, max(MIN_BAR_LABEL_LETTERS, int(tiles_wide * BAR_LETTERS) - len(self.value)))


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
    is_folded: bool = False
    """Whether a page shows only its title until that is clicked."""

    def folded(self) -> "Section":
        return replace(self, is_folded=True)


@dataclass(frozen=True)
class Sheet:
    title: str
    summary: Sequence[str] = ()
    warnings: Sequence[str] = ()
    sections: Sequence[Section] = ()
    headline: str = ""
    """The one sentence that matters most. It comes first."""
    lead: Sequence[Tile] = ()
    """A few tiles that follow the headline, with their pictures at full size."""

    def without_folded(self) -> "Sheet":
        return replace(self, sections=[section for section in self.sections if not section.is_folded])
