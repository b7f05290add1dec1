"""Read a label table, and match its rows to image files."""

import csv
import io
import unicodedata
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from xplain_i2i.data.folders import image_files
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.readers.reader import Reader, ReadOptions, is_file_of_type
from xplain_i2i.errors import XplainError, listing
from xplain_i2i.storage import as_path

_LABEL_COLUMNS = ("label", "class", "target", "dx", "diagnosis", "category")
_ID_COLUMNS = ("image", "image_id", "image_name", "isic_id", "filename", "file_name", "file", "path", "id")
_TRUTH = {"true": "1", "false": "0", "1,0": "1", "0,0": "0"}


def _read_file(path: Path) -> pd.DataFrame:
    """Every cell as text, so that `007` and `NA` stay what they are."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise XplainError(f"{path} is not UTF-8 text. Save it again as 'CSV UTF-8'.") from error
    except OSError as error:
        raise XplainError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    header = next((line for line in text.splitlines() if line.strip()), "")
    try:
        reader = csv.reader(io.StringIO(text), delimiter=max(",;\t|", key=header.count), skipinitialspace=True)
        rows = [(reader.line_num, row) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise XplainError(f"{path} is not a valid table ({error}). Save it again as 'CSV UTF-8'.") from error
    if len(rows) < 2:
        raise XplainError(f"{path} has no rows. Expected a header, then one row for each image.")
    columns = rows[0][1]
    for line, row in rows:
        if "".join(row[len(columns) :]).strip():
            raise XplainError(
                f"Line {line} of {path} has {len(row)} cells, but the header {listing(columns, 5)} has {len(columns)}. "
                "Make the header the first line, and quote cells that hold the separator."
            )
    return pd.DataFrame([(row + [""] * len(columns))[: len(columns)] for _, row in rows[1:]], columns=columns)


def is_table(source: object) -> bool:
    return isinstance(source, pd.DataFrame) or is_file_of_type(source, (".csv", ".tsv", ".txt"))


def read_table(source: Path | pd.DataFrame, options: ReadOptions) -> ImageSet:
    image, label, group, split = options.image, options.label, options.group, options.split
    beside = source.parent if isinstance(source, Path) else Path()
    root = beside if options.root is None else as_path(options.root)
    table = _as_text(_read_file(source) if isinstance(source, Path) else source)
    if split is not None:
        splits = table[_column(table, "split")]
        table = table[splits.map(_loosely) == _loosely(split)]
        if table.empty:
            raise XplainError(f"No row has split {split!r}. The table has {listing(splits.unique())}.")
    lookup = _file_lookup(root)
    id_column = _id_column(table, lookup, root) if image is None else _column(table, image)
    ids = table[id_column]
    files = _files(ids, lookup, root)
    group = None if group is None else _column(table, group)
    labels = _labels(table if label else table.drop(columns=[id_column, group], errors="ignore"), label, ids)
    if labels is not None:
        counts = labels.groupby(files).transform("nunique")
        if (counts > 1).any():
            raise XplainError(f"{listing(ids[counts > 1].unique(), 5)} appear under two labels. Keep one row for each.")
    groups = None
    if group is not None:  # An image of no known group stands alone.
        groups = table[group]
        groups = groups.where(groups != "", "image " + ids)
    first = ~files.duplicated()
    return ImageSet.of(
        files[first].tolist(),
        [str(path) for path in files[first]],
        None if labels is None else labels[first],
        None,
        None if groups is None else groups[first],
        table[first].apply(lambda column: column if column.name == id_column else _numbers_if_all(column)),
    )


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    table = table.rename(columns=lambda name: str(name).strip())
    table = table.loc[:, [bool(name) and not name.startswith("Unnamed:") for name in table.columns]]
    if (repeated := table.columns[table.columns.str.casefold().duplicated()]).size:
        raise XplainError(f"The table has two columns named {listing(repeated)}. Rename or remove one.")
    table = table.convert_dtypes().astype("string").fillna("").map(str.strip)
    table = table[(table != "").any(axis=1)]
    if table.empty:
        raise XplainError("The table has no rows. Expected a header, then one row for each image.")
    return table


def _loosely(value: str) -> str:
    """The same for two ways of typing one word."""
    return unicodedata.normalize("NFKC", value).casefold().rstrip(".")


def _key(name: str) -> str:
    return name.strip().casefold().replace(" ", "_")


def _column(table: pd.DataFrame, name: str) -> str:
    for column in table.columns:
        if _key(column) == _key(str(name)):
            return str(column)
    raise XplainError(f"The table has no column {name!r}. Its columns are {listing(table.columns)}.")


def _file_lookup(root: Path) -> dict[str, set[Path]]:
    """Each way to name a file: any tail of its path below the root, with or without the extension."""
    lookup = defaultdict(set)
    for path in image_files(root, required=False):
        for start in range(max(0, len(root.parts) - 1), len(path.parts)):
            tail = "/".join(path.parts[start:])
            lookup[tail].add(path)
            lookup[tail.removesuffix(path.suffix)].add(path)
    return lookup


def _matches(text: str, lookup: dict[str, set[Path]], root: Path) -> set[Path]:
    text = text.replace("\\", "/")
    found = lookup.get(text, set())
    if len(found) != 1 and text and len(text) < 255 and (root / text).is_file():
        return {root / text}
    return found


def _id_column(table: pd.DataFrame, lookup: dict[str, set[Path]], root: Path) -> str:
    sample = table.iloc[:: max(1, len(table) // 100)]
    sample = sample[[name for name in sample if _key(name) not in _LABEL_COLUMNS]]
    hits = {name: len({text for text in sample[name] if _matches(text, lookup, root)}) for name in sample}
    found = [name for name, count in hits.items() if count and count >= max(hits.values()) / 2]
    named = [name for known in _ID_COLUMNS for name in found if _key(name) == known]
    if named or len(found) == 1:
        return str((named or found)[0])
    if found:
        raise XplainError(f"The columns {listing(found)} could each name the images. Choose one with image=.")
    raise XplainError(
        f"No column names image files under {root}. The columns are {listing(table.columns)} and the first row is "
        f"{listing(table.iloc[0])}. Make the header the first line, and pass the images' folder as root=."
    )


def _files(ids: pd.Series, lookup: dict[str, set[Path]], root: Path) -> pd.Series:
    found = ids.map(lambda text: _matches(text, lookup, root))
    counts = found.map(len)
    if (counts == 0).any():
        raise XplainError(f"No file under {root} for {listing(ids[counts == 0], 5)}. Add the files or remove the rows.")
    if (counts > 1).any():
        raise XplainError(
            f"{ids[counts > 1].iloc[0]!r} could be any of {listing(sorted(found[counts > 1].iloc[0]), 5)}. "
            "Narrow root=, or put whole paths in the table."
        )
    return found.map(lambda paths: next(iter(paths)))


def _labels(table: pd.DataFrame, label: str | None, ids: pd.Series) -> pd.Series | None:
    if label is None:
        named = [name for name in table.columns if _key(name) in _LABEL_COLUMNS]
        if len(named) > 1:
            raise XplainError(f"The columns {listing(named)} could each be the label. Choose one with label=.")
        if not named:
            return _one_hot(table, ids)
        label = named[0]
    labels = table[_column(table, label)].str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)
    if (labels == "").any():
        raise XplainError(f"{listing(ids[labels == ''], 5)} have an empty label. Fill it in or remove the rows.")
    spellings = pd.Series(labels.unique())
    twins = spellings[spellings.map(_loosely).duplicated(keep=False)]
    if any(len(name) > 1 for name in twins):  # Single letters may really be classes that differ by case.
        raise XplainError(
            f"The labels {listing(twins)} differ only in letter case or a full stop. Spell each class one way."
        )
    return labels


def _one_hot(table: pd.DataFrame, ids: pd.Series) -> pd.Series | None:
    numbers = table.apply(lambda column: pd.to_numeric(column.str.casefold().replace(_TRUTH), errors="coerce"))
    flags = numbers.loc[:, (numbers.isin([0, 1]) | (table == "")).all() & numbers.notna().any()].fillna(0)
    if flags.shape[1] >= 2:
        wrong = flags.sum(axis=1) != 1
        if not wrong.any():
            return flags.idxmax(axis=1)
        if wrong.mean() <= 0.5:
            raise XplainError(
                f"{listing(ids[wrong], 5)} do not have exactly one 1 in the columns {listing(flags.columns)}. "
                "Correct those rows, or name the label column with label=."
            )
    if others := [name for name in table.columns if _key(name) != "split"]:
        raise XplainError(f"No column is named like a label. Choose one of {listing(others)} with label=.")
    return None


def _numbers_if_all(column: pd.Series) -> pd.Series:
    column = column.where(column != "", np.nan)
    numbers = pd.to_numeric(column, errors="coerce")
    return numbers if numbers.count() == column.count() else column


TABLE = Reader("a label table", is_table, read_table, ("root", "image", "label", "group", "split"))
