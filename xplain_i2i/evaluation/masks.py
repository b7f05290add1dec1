"""Match ground-truth masks to images."""

import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import Tensor

from xplain_i2i.data.folders import image_files
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.sources import as_images
from xplain_i2i.errors import XplainError, listing
from xplain_i2i.storage import as_path

_ENDINGS = ("_segmentation", "_mask", "_seg")


def matched_masks(masks: Any, data: ImageSet) -> ImageSet:
    """`masks` has one for each image, in order, or is a folder of files that are named like the images."""
    if isinstance(masks, str | os.PathLike) and as_path(masks).is_dir():
        files = defaultdict(list)
        for path in image_files(as_path(masks)):
            for stem in {path.stem.casefold().removesuffix(ending) for ending in _ENDINGS}:
                files[stem].append(path)
        found = {name: _nearest(Path(name), files[Path(name).stem.casefold()]) for name in data.names}
        if unmatched := [name for name, paths in found.items() if len(paths) != 1]:
            raise XplainError(
                f"{masks} has no mask, or several, for {listing(unmatched, 5)}. Name each mask like its image, with "
                f"or without one of {listing(_ENDINGS)} at the end."
            )
        masks = [found[name][0] for name in data.names]
    matched = as_images(masks)
    if len(matched) != len(data):
        raise XplainError(f"There are {len(data)} images but {len(matched)} masks. Give one for each image.")
    return matched


def mask_reader(masks: ImageSet, index: int) -> Callable[[], Tensor]:
    def read() -> Tensor:
        """Masks are stored as 0 and 1 as often as 0 and 255."""
        mask = masks.read(index).amax(0, keepdim=True)
        return (mask > mask.max() / 2).float()

    return read


def _nearest(image: Path, paths: list[Path]) -> list[Path]:
    """Where class folders repeat a file name, the folder's name decides."""
    return [path for path in paths if len(paths) == 1 or path.parent.name == image.parent.name]
