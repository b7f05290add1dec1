"""Matplotlib figures. They are made without pyplot, so they need no display and are never left open."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from xplain_i2i.display.maps import as_bytes
from xplain_i2i.display.sheet import Sheet, Tile, shortened

# Lengths are in inches, measured from the top left.
_TILE, _GAP, _MARGIN = 1.55, 0.14, 0.25
_MOST_COLUMNS = 9
_INK, _MUTED, _TRACK, _FILL = "#1c2430", "#566170", "#edf0f4", "#b5d0f0"
_MARKS = {"plain": _INK, "focus": "#1660b8", "failed": "#b3401a"}


class NotebookFigure(Figure):
    """A figure that shows itself in a notebook even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        return png(self)


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=figure.dpi)
    return buffer.getvalue()


def draw(sheet: Sheet) -> Figure:
    columns = int(np.clip(max((len(section.tiles) for section in sheet.sections), default=0), 4, _MOST_COLUMNS))
    width = columns * (_TILE + _GAP) - _GAP
    page = _Page()
    y = page.text(sheet.title, _MARGIN, _MARGIN, width, 13, weight="bold") + 0.05
    for line in sheet.summary:
        y = page.text(line, _MARGIN, y, width, 9.5)
    for line in sheet.warnings:
        y = page.text(line, _MARGIN, y, width, 9.5, _MARKS["failed"])
    for section in (section for section in sheet.sections if not section.sliders):
        y = page.text(section.title, _MARGIN, y + 0.15, width, 11, weight="bold")
        y = page.text(section.caption, _MARGIN, y, width, 8.5, _MUTED)
        for start in range(0, len(section.tiles), columns):
            y = page.row(section.tiles[start : start + columns], y + 0.08)
    return page.figure(width + 2 * _MARGIN, y + _MARGIN)


class _Page:
    """Collects what is drawn, since the figure's height is known only at the end."""

    def __init__(self) -> None:
        self.texts: list[tuple[float, float, str, dict[str, Any]]] = []
        self.images: list[tuple[float, float, float, np.ndarray]] = []
        self.boxes: list[tuple[float, float, float, str]] = []

    def text(self, text: str, x: float, y: float, width: float, size: float, colour: str = _INK, **style: str) -> float:
        letters = int(width * 72 / (size * (0.68 if style else 0.57)))
        for line in (line for part in text.splitlines() for line in textwrap.wrap(part, letters)):
            y += size * 1.4 / 72
            self.texts.append((x, y - size * 0.4 / 72, line, {"size": size, "color": colour, **style}))
        return y

    def row(self, tiles: Sequence[Tile], y: float) -> float:
        lefts = [_MARGIN + index * (_TILE + _GAP) for index in range(len(tiles))]
        placed = list(zip(tiles, lefts, strict=True))
        top = max(self.text(tile.heading, x, y, _TILE, 9, _MARKS[tile.mark], weight="bold") for tile, x in placed)
        return max(self._tile(tile, x, top + 0.02) for tile, x in placed)

    def _tile(self, tile: Tile, x: float, y: float) -> float:
        for image in tile.images:
            height = _TILE * min(2.0, image.shape[0] / image.shape[1])
            self.images.append((x, y, height, image))
            y += height + 0.04
        for bar in tile.bars:
            self.boxes += [(x, y, _TILE, _TRACK), (x, y, _TILE * float(np.clip(bar.fraction, 0, 1)), _FILL)]
            self.texts.append((x + 0.03, y + 0.125, bar.short_label, {"size": 7.5, "color": _INK}))
            self.texts.append((x + _TILE - 0.03, y + 0.125, bar.value, {"size": 7.5, "color": _INK, "ha": "right"}))
            y += 0.2
        return self.text(tile.caption, x, y, _TILE, 8, _MARKS["failed" if tile.mark == "failed" else "plain"])

    def figure(self, width: float, height: float) -> Figure:
        figure = NotebookFigure(figsize=(width, height), dpi=110, facecolor="white")
        inches = figure.dpi_scale_trans
        for x, y, length, colour in self.boxes:
            figure.add_artist(Rectangle((x, height - y - 0.17), length, 0.17, color=colour, lw=0, transform=inches))
        for x, y, tall, image in self.images:
            axes = figure.add_axes((x / width, 1 - (y + tall) / height, _TILE / width, tall / height))
            axes.imshow(as_bytes(image), interpolation="lanczos")
            axes.set_axis_off()
        for x, y, text, style in self.texts:
            figure.text(x / width, 1 - y / height, text, parse_math=False, usetex=False, **style)
        return figure


def montage(images: np.ndarray, headings: Sequence[str]) -> Figure:
    """A plain grid of rows × columns images, with a heading over each column."""
    rows, columns = images.shape[:2]
    figure = NotebookFigure(figsize=(1.25 * columns, 1.25 * rows + 0.3), dpi=100)
    axes = figure.add_axes((0, 0, 1, 1.25 * rows / (1.25 * rows + 0.3)))
    framed = np.pad(images, ((0, 0), (0, 0), (1, 1), (1, 1), (0, 0)), constant_values=1)
    axes.imshow(as_bytes(np.vstack([np.hstack(list(row)) for row in framed])), extent=(0, columns, 0, rows))
    axes.set_axis_off()
    for column, heading in enumerate(headings):
        axes.text(
            column + 0.5, rows + 0.07, shortened(heading, 18), ha="center", size=8, parse_math=False, usetex=False
        )
    return figure


def curves(history: Sequence[Mapping[str, Any]]) -> Figure:
    """One panel for each phase, from records with a `phase`, a `step` and any measures."""
    phases = pd.DataFrame(history).groupby("phase", sort=False)
    figure = NotebookFigure(figsize=(4.2 * len(phases), 3.2), dpi=100)
    for index, (name, records) in enumerate(phases):
        axes = figure.add_subplot(1, len(phases), index + 1, title=str(name), xlabel="step")
        for measure, values in records.drop(columns=["phase", "step"]).dropna(axis=1, how="all").items():
            axes.plot(records["step"], values, label=str(measure), linewidth=1)
        axes.legend(fontsize=7)
    figure.subplots_adjust(left=0.16 / len(phases), right=0.98, bottom=0.15)
    return figure
