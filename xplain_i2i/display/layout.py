"""Place a sheet's texts, pictures and bars on a page. Lengths are in inches, measured from the top left."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xplain_i2i.display.letters import printable, wrapped
from xplain_i2i.display.sheet import Bar, Sheet, Tile

# Every length and colour here was chosen by eye.
TILE_WIDTH = 1.55
LEAD_TILE_WIDTH = 2.68
MAX_PICTURE_TALLNESS = 2  # Height over width.
MIN_COLUMNS, MAX_COLUMNS = 4, 9
MIN_COLUMNS_WITH_LEAD = 5
MAX_HEIGHT = 40.0  # About 4,400 px.
LAST_SECTION_ROOM = 12.0  # A section is not begun any nearer to that height, since one row can be nearly this tall.
ROW_LIMITS = (8, 4, 2, 1)  # The rows for each section that are tried in turn, if a sheet does not fit whole.
MARGIN = 0.25
COLUMN_GAP = 0.14
SECTION_GAP = 0.15
ROW_GAP = 0.08
PICTURE_GAP = 0.04
BAR_HEIGHT, BAR_GAP, BAR_PADDING, BAR_BASELINE = 0.17, 0.03, 0.03, 0.125

POINTS_PER_INCH = 72
LEADING = 0.4  # The space under a line, as a share of the font's size.
LETTER_WIDTH, BOLD_LETTER_WIDTH = 0.57, 0.68  # In the same unit.

INK, MUTED_INK = "#1c2430", "#566170"
TRACK_COLOUR, FILL_COLOUR, AGAINST_COLOUR = "#edf0f4", "#b5d0f0", "#f2c3ab"
MARK_COLOURS = {"plain": INK, "focus": "#1660b8", "failed": "#b3401a"}


class Font(NamedTuple):
    points: float
    colour: str = INK
    bold: bool = False


TITLE = Font(13, bold=True)
HEADLINE = Font(12, bold=True)
SUMMARY = Font(9.5)
WARNING = Font(9.5, MARK_COLOURS["failed"])
SECTION_TITLE = Font(11, bold=True)
SECTION_CAPTION = Font(8.5, MUTED_INK)
TILE_HEADING = Font(9, bold=True)
TILE_CAPTION = Font(8)
BAR_TEXT = Font(7.5)


class Text(NamedTuple):
    x: float
    baseline: float
    words: str
    font: Font
    align: str = "left"


class Picture(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    image: np.ndarray


class Box(NamedTuple):
    x: float
    y: float
    width: float
    colour: str


class Layout:
    """Everything that a sheet's figure shows, with its place. Each step takes a `y` and returns the one below it."""

    def __init__(self, sheet: Sheet, max_rows: int | None = None) -> None:
        """With `max_rows`, longer sections are cut short, and those that would start too far down are left out."""
        self.texts: list[Text] = []
        self.pictures: list[Picture] = []
        self.boxes: list[Box] = []
        self.lacks_sections = False
        sections = [section for section in sheet.sections if not section.sliders]
        most_tiles = max((len(section.tiles) for section in sections), default=0)
        columns = min(max(most_tiles, MIN_COLUMNS_WITH_LEAD if sheet.lead else MIN_COLUMNS), MAX_COLUMNS)
        text_width = columns * (TILE_WIDTH + COLUMN_GAP) - COLUMN_GAP

        y = self._text(sheet.title, MARGIN, MARGIN, text_width, SECTION_CAPTION if sheet.headline else TITLE)
        y = self._text(sheet.headline, MARGIN, y + PICTURE_GAP, text_width, HEADLINE)
        if sheet.lead:
            y = self._row(sheet.lead, y + ROW_GAP, LEAD_TILE_WIDTH) + ROW_GAP
        y = self._text("\n".join(sheet.summary), MARGIN, y, text_width, SUMMARY)
        y = self._text("\n".join(sheet.warnings), MARGIN, y, text_width, WARNING)
        for number, section in enumerate(sections):
            if max_rows is not None and y > MAX_HEIGHT - LAST_SECTION_ROOM:
                y = self._text(_left_out(len(sections) - number, "sections"), MARGIN, y + ROW_GAP, text_width, SUMMARY)
                self.lacks_sections = True
                break
            y = self._text(section.title, MARGIN, y + SECTION_GAP, text_width, SECTION_TITLE)
            y = self._text(section.caption, MARGIN, y, text_width, SECTION_CAPTION)
            tiles = section.tiles if max_rows is None else section.tiles[: max_rows * columns]
            for start in range(0, len(tiles), columns):
                y = self._row(tiles[start : start + columns], y + ROW_GAP, TILE_WIDTH)
            if len(tiles) < len(section.tiles):
                y = self._text(_left_out(len(section.tiles) - len(tiles), "tiles"), MARGIN, y, text_width, SUMMARY)
        self.width = text_width + 2 * MARGIN
        self.height = y + MARGIN

    def _text(self, words: str, x: float, y: float, width: float, font: Font) -> float:
        size = font.points / POINTS_PER_INCH
        letters_in_line = int(width / (size * (BOLD_LETTER_WIDTH if font.bold else LETTER_WIDTH)))
        for paragraph in printable(words).splitlines():
            for line in wrapped(paragraph, letters_in_line):
                self.texts.append(Text(x, y + size, line, font))
                y += size * (1 + LEADING)
        return y

    def _row(self, tiles: Sequence[Tile], y: float, width: float) -> float:
        """The pictures of a row all start below its tallest heading. `width` is that of one tile."""
        lefts = [MARGIN + column * (width + COLUMN_GAP) for column in range(len(tiles))]
        below_headings = y
        for tile, x in zip(tiles, lefts, strict=True):
            font = TILE_HEADING._replace(colour=MARK_COLOURS[tile.mark])
            below_headings = max(below_headings, self._text(tile.heading, x, y, width, font))
        return max(self._tile(tile, x, below_headings, width) for tile, x in zip(tiles, lefts, strict=True))

    def _tile(self, tile: Tile, x: float, y: float, width: float) -> float:
        for image in tile.images:
            height = width * min(image.shape[0] / image.shape[1], MAX_PICTURE_TALLNESS)
            self.pictures.append(Picture(x, y, width, height, image))
            y += height + PICTURE_GAP
        for bar in tile.bars:
            y = self._bar(bar, x, y, width)
        font = TILE_CAPTION._replace(colour=MARK_COLOURS["failed"]) if tile.mark == "failed" else TILE_CAPTION
        return self._text(tile.caption, x, y, width, font)

    def _bar(self, bar: Bar, x: float, y: float, width: float) -> float:
        self.boxes.append(Box(x, y, width, TRACK_COLOUR))
        start, end = (width * np.clip([bar.start, bar.fraction], 0, 1)).tolist()
        self.boxes.append(Box(x + start, y, end - start, AGAINST_COLOUR if bar.is_against else FILL_COLOUR))
        label = printable(bar.short_label(width / TILE_WIDTH))
        self.texts.append(Text(x + BAR_PADDING, y + BAR_BASELINE, label, BAR_TEXT))
        self.texts.append(Text(x + width - BAR_PADDING, y + BAR_BASELINE, bar.value, BAR_TEXT, "right"))
        return y + BAR_HEIGHT + BAR_GAP


def viewable_layout(sheet: Sheet) -> Layout:
    """Lay out as much of the sheet as fits on a page that an image viewer can show."""
    for max_rows in (None, *ROW_LIMITS):
        layout = Layout(sheet, max_rows)
        if layout.height <= MAX_HEIGHT and not layout.lacks_sections:
            break
    return layout


def _left_out(count: int, parts: str) -> str:
    return f"{count} more {parts} do not fit in this figure."
