"""Turn a text file, a workbook or a DataFrame into a table of text, so that `007` and `NA` stay what they are."""

import csv
import io
import re
import zipfile
from collections import Counter
from pathlib import Path
from statistics import median_high
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

import pandas as pd
from bs4 import UnicodeDammit

from xplain_i2i.data.tables.files import FileIndex, has_image_suffix
from xplain_i2i.data.words import IMAGE_WORDS, has_word, is_label_name
from xplain_i2i.errors import XplainError, listing

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
DELIMITERS = "\t;,|"  # A tie goes to the earlier one, which is rarer inside a cell.
IMAGE_HEADING = re.compile(r"(image|img|file|photo|picture)?[ _]?(file|name|id|index|path)?", re.IGNORECASE)
TOP_ROWS = 50  # The rows in which the delimiter and the header are sought. Chosen by eye.


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def read_cells(source: Path | pd.DataFrame, index: FileIndex) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return _with_named_columns(_as_text(source))
    try:
        is_workbook = source.suffix.lower() in WORKBOOK_SUFFIXES
        rows = _workbook_rows(source, index) if is_workbook else _text_rows(source, index)
    except OSError as error:
        raise XplainError(f"Cannot read {source}: {error.strerror}. Check the path.") from error
    return _with_named_columns(_below_the_header(rows, index, source))


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    if table.index.name is not None and table.index.name not in table.columns:
        table = table.reset_index()
    return table.convert_dtypes().astype("string").fillna("").map(str.strip).astype(object)


def _with_named_columns(table: pd.DataFrame) -> pd.DataFrame:
    table = table.rename(columns=lambda name: str(name).strip())
    is_named = [bool(name) and not name.startswith("Unnamed:") for name in table.columns]
    table = table.loc[:, is_named]
    repeated = [name for name, count in Counter(name.casefold() for name in table.columns).items() if count > 1]
    if repeated:
        raise XplainError(f"The table has two columns named {listing(repeated)}. Rename or remove one.")
    table = table[(table != "").any(axis="columns")]
    if table.empty:
        raise XplainError("The table has no rows. Expected a header, then one row for each image.")
    return table.reset_index(drop=True)


def _workbook_rows(path: Path, index: FileIndex) -> list[Row]:
    try:
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except (ValueError, KeyError, zipfile.BadZipFile, ParseError) as error:
        raise XplainError(f"{path} is not a valid workbook ({error}). Save it again as .xlsx or .csv.") from error
    rows_of = {}
    for name, sheet in sheets.items():
        rows = [Row(line, cells) for line, cells in enumerate(_as_text(sheet).to_numpy().tolist(), start=1)]
        rows_of[name] = [row for row in rows if row.filled]
    with_images = [name for name, rows in rows_of.items() if any(_names_a_file(row, index) for row in rows[:TOP_ROWS])]
    if len(with_images) > 1:
        raise XplainError(
            f"The sheets {listing(with_images)} of {path} each name images. Choose one: "
            f"load_images(pandas.read_excel(path, {with_images[0]!r}), root=...)."
        )
    return rows_of[with_images[0]] if with_images else max(rows_of.values(), key=len)


def _text_rows(path: Path, index: FileIndex) -> list[Row]:
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    lines = io.StringIO(text, newline=None).readlines()
    delimiter = _delimiter([line.strip("\n") for line in lines[:TOP_ROWS] if line.strip()])
    if delimiter == " ":
        lines = [f"{line.strip()}\n" for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = []
    first_line = 1
    try:
        for cells in reader:
            swallowed = lines[first_line : reader.line_num]  # A quoted cell may run over several lines.
            if swallowed and any(_is_a_row(line, delimiter, len(cells), index) for line in swallowed):
                raise csv.Error("a cell runs into the rows below")
            if "".join(cells).strip():
                rows.append(Row(first_line, [cell.strip() for cell in cells]))
            first_line = reader.line_num + 1
    except csv.Error as error:
        raise XplainError(
            f"Line {first_line} of {path} cannot be read ({error}). Look for a quote that is not closed."
        ) from error
    return rows


def _delimiter(lines: list[str]) -> str:
    unquoted = [re.sub(r'"[^"]*"', "cell", line).strip(" ") for line in lines]

    def splits_lines(delimiter: str) -> int:
        return sum(delimiter in line for line in unquoted)

    best = max(DELIMITERS, key=splits_lines)
    if splits_lines(best) > len(lines) / 2:
        return best
    is_list_of_files = sum(has_image_suffix(line.strip()) for line in lines) >= len(lines) / 2
    return " " if splits_lines(" ") > len(lines) / 2 and not is_list_of_files else best


def _is_a_row(line: str, delimiter: str, width: int, index: FileIndex) -> bool:
    cells = [cell.strip(' "\n') for cell in line.split(delimiter)]
    return len(cells) >= width and _names_a_file(Row(0, cells), index)


def _names_a_file(row: Row, index: FileIndex) -> bool:
    return any(has_image_suffix(cell) or index.find(cell) for cell in row.filled)


def _below_the_header(rows: list[Row], index: FileIndex, path: Path) -> pd.DataFrame:
    header, body = _header_and_body(rows, index)
    if not body:
        raise XplainError(f"{path} has no rows. Expected a header, then one row for each image.")
    if header is None:
        columns = [f"column {number}" for number in range(1, len(body[0].cells) + 1)]
    elif _lacks_its_first_name(header, body):
        columns = ["image", *header.cells]
    else:
        columns = header.cells
    width = len(columns)
    for row in body:
        if any(row.cells[width:]):
            raise XplainError(
                f"Line {row.line} of {path} has {len(row.cells)} cells, but the header {listing(columns, 5)} has "
                f"{width}. Quote cells that hold the separator."
            )
    padded = [(row.cells + [""] * width)[:width] for row in body if row.cells != columns]  # Joined files repeat it.
    return pd.DataFrame(padded, columns=columns, dtype=object)


def _header_and_body(rows: list[Row], index: FileIndex) -> tuple[Row | None, list[Row]]:
    """Find the header among whatever stands above the first image: titles, notes, counts or `sep=;`."""
    if not rows:
        return None, []
    if len(rows) > 1 and _only_numbers_the_columns(rows[0], rows[1]):
        return rows[0], rows[1:]
    has_several_columns = median_high(len(row.filled) for row in rows[:TOP_ROWS]) > 1
    above: list[int] = []
    for position, row in enumerate(rows[:TOP_ROWS]):
        if has_several_columns and len(row.filled) == 1 and not has_image_suffix(row.filled[0]):
            continue
        if _has_usual_headings(row, index):
            return row, rows[position + 1 :]
        if _names_a_file(row, index):
            if not above:
                return None, rows[position:]
            break
        above.append(position)
    fullest = max(above, key=lambda position: len(rows[position].filled), default=0)
    return rows[fullest], rows[fullest + 1 :]


def _has_usual_headings(row: Row, index: FileIndex) -> bool:
    """Look for `image` or `file name`, or for `label` or `target` where that is not some image's class."""
    if any(has_image_suffix(cell) for cell in row.filled):
        return False
    if any(IMAGE_HEADING.fullmatch(cell) for cell in row.filled):
        return True
    return any(is_label_name(cell) for cell in row.filled) and not _names_a_file(row, index)


def _only_numbers_the_columns(row: Row, next_row: Row) -> bool:
    """Pandas heads unnamed columns with 0, 1, 2 and so on."""
    counts_up = row.filled == [str(number) for number in range(len(row.filled))]
    return counts_up and not all(cell.isdecimal() for cell in next_row.filled)


def _lacks_its_first_name(header: Row, body: list[Row]) -> bool:
    """CelebA and R's `write.table` give the column of file names no heading."""
    is_one_short = all(len(row.cells) == len(header.cells) + 1 and row.cells[-1] for row in body[:TOP_ROWS])
    return is_one_short and not any(has_word(cell, IMAGE_WORDS | {"id"}) for cell in header.cells)
