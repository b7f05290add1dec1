"""Read NumPy's .npz files, with their arrays named as MedMNIST names them."""

import zipfile
from pathlib import Path

import numpy as np

from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.readers.memory import read_array, read_pair
from xplain_i2i.data.readers.reader import Reader, ReadOptions, is_file_of_type
from xplain_i2i.errors import XplainError, listing


def read_npz(path: Path, options: ReadOptions) -> ImageSet:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            has_no_splits = options.split is None and "images" in arrays
            prefix = "" if has_no_splits else f"{options.split or 'train'}_"
            if f"{prefix}images" not in arrays:
                raise XplainError(
                    f"{path} has no array '{prefix}images', only {listing(arrays)}. Check split=, or name the arrays "
                    "'images' and 'labels'."
                )
            images = arrays[f"{prefix}images"]
            labels = arrays.get(f"{prefix}labels")
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise XplainError(f"{path} cannot be read ({error}). Save plain arrays with numpy.savez.") from error
    return read_array(images, options) if labels is None else read_pair((images, labels), options)


NPZ = Reader("an .npz file", lambda source: is_file_of_type(source, [".npz"]), read_npz, ("labels", "groups", "split"))
