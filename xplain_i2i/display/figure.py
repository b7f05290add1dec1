"""Matplotlib figures. They are made without pyplot, so they need no display and are never left open."""

import io
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.text import Text
from matplotlib.transforms import Bbox, TransformedBbox

from xplain_i2i.display.fonts import add_missing_fonts
from xplain_i2i.display.layout import BAR_HEIGHT, viewable_layout
from xplain_i2i.display.letters import printable, shortened
from xplain_i2i.display.maps import as_bytes
from xplain_i2i.display.placed_image import PlacedImage
from xplain_i2i.display.sheet import Sheet

# These were chosen by eye. Lengths are in inches.
DOTS_PER_INCH = 100
SHEET_DOTS_PER_INCH = 110
MONTAGE_CELL = 1.25
MONTAGE_HEADING = 0.3
MAX_UNWRAPPED_COLUMNS = 16
MAX_MONTAGE_PIXELS = 4000  # On either side.
MAX_HEADING_LETTERS = 18
CURVES_PANEL_WIDTH, CURVES_HEIGHT = 4.2, 3.2

# By default Matplotlib writes outlines to an SVG, and to a PDF a kind of font that publishers refuse.
TEXT_AS_TEXT: Any = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none"}


class NotebookFigure(Figure):
    """A figure that shows itself in a notebook even if pyplot was never imported, and whose text stays text."""

    def draw(self, renderer: RendererBase) -> None:
        for text in _texts_in(self):
            add_missing_fonts(text)
        super().draw(renderer)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with rc_context(TEXT_AS_TEXT):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        return png(self)


def _texts_in(artist: Artist) -> Iterator[Text]:
    """Unlike `findobj`, pass over the hidden ticks round each picture, which Matplotlib would build when asked."""
    if isinstance(artist, Text):
        yield artist
    for child in artist.get_children():
        is_hidden_axis = isinstance(child, Axis) and not child.axes.axison
        if not is_hidden_axis:
            yield from _texts_in(child)


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=figure.dpi)
    return buffer.getvalue()


def draw(sheet: Sheet) -> Figure:
    """Draw a sheet, apart from what only HTML can show."""
    layout = viewable_layout(sheet)
    width, height = layout.width, layout.height
    figure = NotebookFigure(figsize=(width, height), dpi=SHEET_DOTS_PER_INCH, facecolor="white")
    figure.add_axes((0, 0, 1, 1)).set_axis_off()  # A notebook that has imported pyplot shows no figure without axes.
    inches = figure.dpi_scale_trans
    for box in layout.boxes:
        corner = (box.x, height - box.y - BAR_HEIGHT)
        figure.add_artist(Rectangle(corner, box.width, BAR_HEIGHT, color=box.colour, linewidth=0, transform=inches))
    for picture in layout.pictures:
        bottom = height - picture.y - picture.height
        place = Bbox.from_bounds(picture.x, bottom, picture.width, picture.height)
        figure.add_artist(PlacedImage(picture.image, TransformedBbox(place, inches)))
    for text in layout.texts:
        figure.text(
            text.x / width,
            1 - text.baseline / height,
            text.words,
            size=text.font.points,
            color=text.font.colour,
            weight="bold" if text.font.bold else "normal",
            horizontalalignment=text.align,
            parse_math=False,
            usetex=False,
        )
    return figure


def montage(images: np.ndarray, headings: Sequence[str]) -> Figure:
    """Draw a grid of rows × columns images, with a heading over each column. A wide one wraps into bands."""
    rows, columns = images.shape[:2]
    columns_for_a_square = math.ceil(math.sqrt(rows * columns))
    band_columns = min(columns, max(MAX_UNWRAPPED_COLUMNS, columns_for_a_square))
    band_starts = range(0, columns, band_columns)
    band_height = MONTAGE_CELL * rows + MONTAGE_HEADING
    width, height = MONTAGE_CELL * band_columns, band_height * len(band_starts)
    dots_per_inch = min(DOTS_PER_INCH, MAX_MONTAGE_PIXELS // max(width, height))
    figure = NotebookFigure(figsize=(width, height), dpi=dots_per_inch)
    for number, start in enumerate(band_starts, 1):
        band = images[:, start : start + band_columns]
        bottom = 1 - number * band_height / height
        axes = figure.add_axes((0, bottom, band.shape[1] / band_columns, MONTAGE_CELL * rows / height))
        _draw_band(axes, band, headings[start : start + band_columns])
    return figure


def _draw_band(axes: Axes, images: np.ndarray, headings: Sequence[str]) -> None:
    rows, columns = images.shape[:2]
    bordered = np.pad(images, ((0, 0), (0, 0), (1, 1), (1, 1), (0, 0)), constant_values=1)
    grid = np.vstack([np.hstack(list(row)) for row in bordered])
    axes.imshow(as_bytes(grid), extent=(0, columns, 0, rows))
    axes.set_axis_off()
    for column, heading in enumerate(headings):
        words = shortened(printable(heading), MAX_HEADING_LETTERS)
        axes.text(column + 0.5, rows + 0.07, words, ha="center", size=8, parse_math=False, usetex=False)


def curves(history: Sequence[Mapping[str, object]]) -> Figure:
    """Draw a panel for each phase, from records with a `phase`, a `step` and any measures."""
    phases = pd.DataFrame(history).groupby("phase", sort=False)
    figure = NotebookFigure(figsize=(CURVES_PANEL_WIDTH * len(phases), CURVES_HEIGHT), dpi=DOTS_PER_INCH)
    for index, (name, records) in enumerate(phases):
        axes = figure.add_subplot(1, len(phases), index + 1, title=str(name), xlabel="step")
        measures = records.drop(columns=["phase", "step"]).dropna(axis=1, how="all")
        for measure, values in measures.items():
            axes.plot(records["step"], values, label=str(measure), linewidth=1)
        axes.legend(fontsize=7)
    figure.subplots_adjust(left=0.16 / len(phases), right=0.98, bottom=0.15)
    return figure
