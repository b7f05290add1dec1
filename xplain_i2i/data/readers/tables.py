"""Read a label table: a text file, an Excel workbook or a DataFrame with a row for each image."""

import warnings
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from xplain_i2i.data.columns import UnclearNumbers, clean_column, clean_ids
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.labels import class_names, refuse_unknown_labels
from xplain_i2i.data.readers.reader import Reader, ReadOptions, is_file_of_type
from xplain_i2i.data.split_names import row_splits, split_columns, splits_called
from xplain_i2i.data.tables.cells import TEXT_SUFFIXES, WORKBOOK_SUFFIXES, read_cells
from xplain_i2i.data.tables.files import FileIndex, image_column, matched_files
from xplain_i2i.data.tables.labels import Labels, find_labels, flags_in, labels_in
from xplain_i2i.data.words import loosely
from xplain_i2i.errors import XplainError, XplainWarning, listing
from xplain_i2i.storage import as_path


def is_table(source: object) -> bool:
    return isinstance(source, pd.DataFrame) or is_file_of_type(source, TEXT_SUFFIXES + WORKBOOK_SUFFIXES)


def read_table(source: Path | pd.DataFrame, options: ReadOptions) -> ImageSet:
    beside = source.parent if isinstance(source, Path) else Path()
    index = FileIndex(beside if options.root is None else as_path(options.root))
    whole_table = read_cells(source, index)
    label_columns = _label_columns(whole_table, options.label)
    splits = row_splits(whole_table.drop(columns=label_columns))
    table = _rows_of_split(whole_table, splits, options.split)

    id_column = image_column(table, index) if options.image is None else _column(table, options.image)
    group_column = None if options.group is None else _column(table, options.group)
    ids = table[id_column]
    files = pd.Series(matched_files(ids, index), index=table.index, dtype=object)
    names = files.map(str)

    classes = [] if options.classes is None else class_names(options.classes)
    if len(label_columns) > 1:
        labels: Labels | None = flags_in(table[label_columns])
    elif label_columns:
        labels = labels_in(table[label_columns[0]], ids, classes)
    else:
        taken = {id_column, group_column, *split_columns(whole_table)}
        labels = find_labels(table[[name for name in table if name not in taken]], ids, classes)

    is_first = ~names.duplicated()
    if not is_first.all():
        _check_one_label_each(labels, names, ids)
        if splits is not None and options.split is None:
            splits = _joined_splits(splits, names)
    table = table[is_first]
    images = ImageSet.of(
        files[is_first].tolist(),
        names[is_first].tolist(),
        labels=None if labels is None else labels[is_first].reset_index(drop=True),
        groups=None if group_column is None else _groups(table[group_column], table[id_column]),
        metadata=_metadata(table, as_they_are=[id_column]),
        splits=None if splits is None else splits[table.index].tolist(),
    )
    if options.needs_labels and not classes:
        refuse_unknown_labels(images.classes)
    return images


def _column(table: pd.DataFrame, name: str) -> str:
    """Return the column that the user means, whatever its letter case, and with spaces or underscores."""
    for column in table.columns:
        if loosely(column.replace("_", " ")) == loosely(str(name).replace("_", " ")):
            return column
    raise XplainError(f"The table has no column {name!r}. Its columns are {listing(table.columns)}.")


def _label_columns(table: pd.DataFrame, label: str | Sequence[str] | None) -> list[str]:
    if label is None:
        return []
    names = [label] if isinstance(label, str | int) else label
    return [_column(table, name) for name in names]


def _rows_of_split(table: pd.DataFrame, splits: pd.Series | None, split: str | None) -> pd.DataFrame:
    if split is None:
        return table
    if splits is None:
        raise XplainError(f"The table has no column 'split', nor one like it. Its columns are {listing(table)}.")
    return table[splits.isin(splits_called(split, splits.unique()))]


def _check_one_label_each(labels: Labels | None, names: pd.Series, ids: pd.Series) -> None:
    if labels is None:
        return
    label_counts = pd.DataFrame(labels).groupby(names).transform("nunique").max(axis="columns")
    if (label_counts > 1).any():
        culprits = ids[label_counts > 1].unique()
        raise XplainError(f"{listing(culprits, 5)} appear under two labels. Keep one row for each.")


def _joined_splits(splits: pd.Series, names: pd.Series) -> pd.Series:
    """Mark a file that is listed in two splits with both, so that neither a fit nor a benchmark takes it."""
    is_leak = splits.groupby(names).transform("nunique") > 1
    if not is_leak.any():
        return splits
    message = f"{listing(names[is_leak].unique(), 5)} are listed in more than one split. Keep each in one."
    warnings.warn(message, XplainWarning, stacklevel=2)
    joined = splits[is_leak].groupby(names).transform(lambda listed: ", ".join(sorted(set(listed))))
    return splits.mask(is_leak, joined)


def _groups(column: pd.Series, ids: pd.Series) -> list[str]:
    """An image of no known group stands alone."""
    groups = clean_ids(column).astype(object)
    return groups.where(groups.notna(), "image " + ids).tolist()


def _metadata(table: pd.DataFrame, as_they_are: Collection[str]) -> pd.DataFrame:
    columns = {}
    for name in table:
        try:
            columns[name] = table[name] if name in as_they_are else clean_column(table[name], name)
        except UnclearNumbers:  # That matters only if the column is used, and is reported then.
            columns[name] = table[name]
    return pd.DataFrame(columns).infer_objects()


TABLE = Reader("a label table", is_table, read_table, ("root", "image", "label", "group", "split"))
