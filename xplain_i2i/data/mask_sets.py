"""Match masks to images."""

import os
from collections import defaultdict
from pathlib import Path

import numpy as np
from torch import Tensor

from xplain_i2i.data.folders import image_files
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.sources import ImageSource, as_images
from xplain_i2i.errors import XplainError, listing
from xplain_i2i.storage import as_path

NAME_ENDINGS = ("_segmentation", "_mask", "_seg")


def matched_masks(masks: ImageSource, data: ImageSet, given: ImageSource) -> ImageSet:
    """Return a mask for each image. `masks` has them in order, or is a folder of files named like the images.

    `data` are the images to work on. `given` is what the user passed, which may have had training images too.
    """
    if isinstance(masks, str | os.PathLike) and as_path(masks).is_dir():
        masks = _files_by_name(as_path(masks), data.names)
    elif isinstance(masks, np.ndarray | Tensor) and masks.ndim == 3 and len(masks) == len(data):
        masks = list(masks)  # Three or four masks would otherwise pass for the channels of one.
    matched = as_images(masks)
    if isinstance(given, ImageSet) and len(matched) == len(given) != len(data):
        matched = matched[np.isin(given.positions, data.positions)]
    if len(matched) != len(data):
        raise XplainError(
            f"There are {len(data)} images but {len(matched)} masks. Give one for each, leaving out any "
            "training split, or give a folder of masks that are named like the images."
        )
    return matched


def _files_by_name(folder: Path, image_names: list[str]) -> list[Path]:
    by_stem = defaultdict(list)
    for path in image_files(folder):
        for stem in {path.stem.casefold().removesuffix(ending) for ending in NAME_ENDINGS}:
            by_stem[stem].append(path)

    matches, unmatched = [], []
    for name in image_names:
        image = Path(name)
        candidates = by_stem[image.stem.casefold()]
        if len(candidates) > 1:  # Class folders may repeat a file name. The folder's name then decides.
            candidates = [path for path in candidates if path.parent.name == image.parent.name]
        if len(candidates) == 1:
            matches.append(candidates[0])
        else:
            unmatched.append(name)
    if unmatched:
        raise XplainError(
            f"{folder} has no mask, or several, for {listing(unmatched, 5)}. Name each mask like its image, with "
            f"or without one of {listing(NAME_ENDINGS)} at the end."
        )
    return matches
