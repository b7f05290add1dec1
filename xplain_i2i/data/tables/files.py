"""Match the cells of a table to image files."""

import filecmp
import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import pandas as pd

from xplain_i2i.data.folders import scan
from xplain_i2i.data.mask_files import has_mask_name
from xplain_i2i.data.stored import SUFFIXES
from xplain_i2i.data.words import IMAGE_WORDS, MASK_WORDS, has_word, is_attribute, is_label_name
from xplain_i2i.errors import XplainError, listing

FLAGS = ("", "0", "1", "-1")
PLAIN_NUMBER = r"(0|-?[1-9]\d*)?"  # Not 007, which only a name would be.
SAMPLED_ROWS = 100  # The rows from which the image column is chosen. Chosen by eye.


class FileIndex:
    """Finds the files below a root by any end of their paths, with or without the extension."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._files = scan(root, skip_unreadable=True).all_images()
        self._by_exact_name = self._by_name(str)

    def find(self, text: str) -> list[Path]:
        """Return the files that a cell may mean. Letter case, accents and leading zeros count only to break a tie."""
        text = text.replace("\\", "/").removeprefix("./")
        if not text:
            return []
        found = _ending_with(text, self._by_exact_name, str)
        if len(found) != 1 and os.path.isfile(self.root / text):  # noqa: PTH113, since Path.is_file fails on long text
            return [self.root / text]
        found = found or _ending_with(text, self._by_loose_name, _loose_path)
        if len(found) > 1:
            found = [file for file in found if not has_mask_name(file)] or found
        return found

    @cached_property
    def _by_loose_name(self) -> dict[str, list[Path]]:
        return self._by_name(_loose_path)

    def _by_name(self, spell: Callable[[str], str]) -> dict[str, list[Path]]:
        files = defaultdict(list)
        for file in self._files:
            for name in {spell(file.name), spell(file.stem)}:
                files[name].append(file)
        return files


def _ending_with(text: str, by_name: dict[str, list[Path]], spell: Callable[[str], str]) -> list[Path]:
    folders, _, name = text.rpartition("/")
    files = by_name.get(spell(name), [])
    if not folders:
        return files
    ending = spell(f"/{folders.lstrip('/')}")
    return [file for file in files if spell(f"/{file.parent.as_posix()}").endswith(ending)]


def _loose_path(text: str) -> str:
    """Windows ignores letter case, macOS takes accents apart, and a spreadsheet turns 007 into 7."""
    text = unicodedata.normalize("NFC", text).casefold()
    return (text.lstrip("0") or "0") if text.isdecimal() else text


def has_image_suffix(text: str) -> bool:
    return text[text.rfind(".") :].lower() in SUFFIXES


def image_column(table: pd.DataFrame, index: FileIndex) -> str:
    """Return the column that names the images. Stop if two columns could, and would give different files."""
    sample = table.iloc[:: max(1, len(table) // SAMPLED_ROWS)]
    found = {name: [index.find(text) for text in sample[name]] for name in sample if not is_label_name(name)}
    file_counts = {name: len({files[0] for files in cells if files}) for name, cells in found.items()}
    most = max(file_counts.values(), default=0)
    if most == 0:
        raise XplainError(
            f"No column names image files under {index.root}. The columns are {listing(table.columns)} and the first "
            f"row is {listing(table.iloc[0])}. Pass the images' folder as root=."
        )
    # A column that is called "image" stays in the running even if most of its files are missing.
    candidates = [
        name for name, count in file_counts.items() if count >= most / 2 or (count and _is_called_image(name))
    ]
    candidates = _likeliest(sample[candidates])
    first, *others = candidates
    if not all(_agree(found[first], found[other]) for other in others):
        raise XplainError(f"The columns {listing(candidates)} could each name the images. Choose one with image=.")
    # A whole path can settle what a bare id leaves open.
    return min(candidates, key=lambda name: sum(len(files) != 1 for files in found[name]))


def _is_called_image(name: str) -> bool:
    return has_word(name, IMAGE_WORDS) and not is_attribute(name)


def _likeliest(columns: pd.DataFrame) -> list[str]:
    """Row numbers, ages and flags match numbered files by chance. So a column's heading or cells must speak for it."""
    names = [name for name in columns if not has_word(name, MASK_WORDS)] or list(columns)
    names = [name for name in names if not columns[name].isin(FLAGS).all() or columns[name].is_unique] or names
    called_image = [name for name in names if _is_called_image(name)]
    not_just_numbers = [name for name in names if not columns[name].str.fullmatch(PLAIN_NUMBER).all()]
    both = [name for name in called_image if name in not_just_numbers]
    not_attributes = [name for name in names if not is_attribute(name)]
    return both or called_image + not_just_numbers or not_attributes or names


def _agree(first: list[list[Path]], second: list[list[Path]]) -> bool:
    return all(set(a) & set(b) for a, b in zip(first, second, strict=True) if a and b)


def matched_files(ids: pd.Series, index: FileIndex) -> list[Path]:
    """Return the one file for each cell."""
    texts = ids.tolist()
    found = [index.find(text) for text in texts]
    missing = [text for text, files in zip(texts, found, strict=True) if not files]
    if "" in missing:
        row = ids.index[texts.index("")] + 1
        raise XplainError(f"Row {row} below the header has nothing in {ids.name!r}. Name its image or remove the row.")
    if missing:
        raise XplainError(f"No file under {index.root} for {listing(missing, 5)}. Add the files or remove the rows.")
    for text, (first, *others) in zip(texts, found, strict=True):
        if not all(_is_copy(first, other) for other in others):
            raise XplainError(
                f"{text!r} could be any of {listing([first, *others], 5)}. Narrow root=, or give whole paths."
            )
    return [files[0] for files in found]


def _is_copy(first: Path, second: Path) -> bool:
    try:
        # Some archives hold each folder in two spellings. Comparing all of their bytes would take minutes.
        if first.name == second.name and str(first).casefold() == str(second).casefold():
            return first.stat().st_size == second.stat().st_size
        return filecmp.cmp(first, second, shallow=False)
    except OSError:
        return False
