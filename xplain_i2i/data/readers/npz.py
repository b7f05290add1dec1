"""Read NumPy's .npz files, with their arrays named as MedMNIST names them."""

import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.npyio import NpzFile

from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.labels import plain_value, refuse_unknown_labels
from xplain_i2i.data.readers.memory import read_array, read_image_set, read_pair
from xplain_i2i.data.readers.reader import Reader, ReadOptions, is_file_of_type
from xplain_i2i.data.split_names import choose_split, row_splits
from xplain_i2i.errors import XplainError, listing

MAX_BYTES_PER_VALUE = 512  # A larger array holds no ids, and is not worth unpacking. Chosen by eye.


def read_npz(path: Path, options: ReadOptions) -> ImageSet:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            split = _stored_split(path, arrays, options)
            prefix = "" if split is None else f"{split}_"
            pixels = arrays[f"{prefix}images"]
            labels = arrays.get(f"{prefix}labels")
            metadata = _metadata(arrays, prefix, len(pixels))
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise XplainError(f"{path} cannot be read ({error}). Save plain arrays with numpy.savez.") from error

    images = read_array(pixels, options) if labels is None else read_pair((pixels, labels), options)
    if options.needs_labels and options.classes is None:
        refuse_unknown_labels(images.classes)
    if len(metadata) == len(images):
        images = replace(images, metadata=metadata)
    if split is not None:
        return replace(images, splits=np.full(len(images), split, dtype=object))
    splits = row_splits(images.metadata)
    images = replace(images, splits=None if splits is None else splits.to_numpy(dtype=object))
    return read_image_set(images, options)


def _stored_split(path: Path, arrays: NpzFile, options: ReadOptions) -> str | None:
    """Return the split whose arrays are to be read, or None for those that are plainly `images` and `labels`."""
    splits = [name.removesuffix("_images") for name in arrays if name.endswith("_images")]
    if "images" in arrays and (options.split is None or not splits):
        return None
    if not splits:
        raise XplainError(
            f"{path} has no array 'images' or 'train_images', only {listing(arrays)}. Name the arrays 'images' and "
            "'labels'."
        )
    return choose_split(splits, options.split, options.purpose or "fit", path)


def _metadata(arrays: NpzFile, prefix: str, count: int) -> pd.DataFrame:
    """Return the other arrays that have one value for each image, such as `patient_id` or `split`."""
    columns = {}
    sizes = {file.filename.removesuffix(".npy"): file.file_size for file in arrays.zip.infolist()} if arrays.zip else {}
    for name, size in sizes.items():
        is_small = size <= MAX_BYTES_PER_VALUE * count
        if is_small and name.startswith(prefix) and not name.endswith(("images", "labels")):
            with suppress(ValueError):  # An array of objects cannot be opened safely, and is not needed.
                array = arrays[name]
                if np.shape(array) in ((count,), (count, 1)):
                    columns[name.removeprefix(prefix)] = [plain_value(value) for value in array]
    return pd.DataFrame(columns)


NPZ = Reader("an .npz file", lambda source: is_file_of_type(source, [".npz"]), read_npz, ("labels", "groups", "split"))
