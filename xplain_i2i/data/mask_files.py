"""Tell the masks in a data folder from its images."""

import re
import warnings
from collections.abc import Collection
from pathlib import Path

from xplain_i2i.data.folders import Folder
from xplain_i2i.data.stored import read_stored
from xplain_i2i.data.words import IMAGE_WORDS, MASK_WORDS, has_word, words_in
from xplain_i2i.errors import ImageError, XplainWarning

MASK_FOLDER_WORDS = MASK_WORDS | {"truth", "labels", "annotations", "trimaps"}

_MASK_WORD = "|".join(sorted(MASK_WORDS | {"label", "superpixels"}))
MASK_AFFIX = re.compile(rf"[ _.-]({_MASK_WORD})([ _-]?\d+)?$|^({_MASK_WORD})[ _-]")
IMAGE_AFFIX = re.compile(r"[ _.-](image|img)$|^(image|img)[ _-]")

# In a mask nearly every pixel equals its neighbour, and in a photograph few do. Chosen by eye.
MIN_FLAT_SHARE = 0.8


def drop_masks(root: Folder, classes: Collection[str]) -> None:
    """Remove masks from the listing. A folder that is named in `classes` stays."""
    for folder in root.walk():
        folder.images = _without_mask_files(folder.images)
        subfolders = folder.image_folders()
        suspects = [subfolder for subfolder in subfolders if _is_named_like_masks(subfolder, classes)]
        others = [subfolder for subfolder in subfolders if not _is_named_like_masks(subfolder, classes)]
        if not others and not folder.images:
            continue
        is_beside_images = any(has_word(other.name, IMAGE_WORDS) for other in others)
        for suspect in suspects:
            if is_beside_images:
                folder.subfolders.remove(suspect)
            elif _looks_like_a_mask(suspect.all_images()[0]):  # Photographs of face masks are a class like any other.
                folder.subfolders.remove(suspect)
                message = (
                    f"Folders called {suspect.name!r} are left out as masks. If that is a class, list it in classes=."
                )
                warnings.warn(message, XplainWarning, stacklevel=2)


def has_mask_name(path: Path) -> bool:
    """Say whether the file or its folder is named like a mask."""
    return MASK_AFFIX.search(path.stem.casefold()) is not None or has_word(path.parent.name, MASK_FOLDER_WORDS)


def _without_mask_files(files: list[Path]) -> list[Path]:
    """Leave out `7_mask.png` where `7.jpg` or `7_image.jpg` lies beside it."""
    stems = [file.stem.casefold() for file in files]
    if not any(MASK_AFFIX.search(stem) for stem in stems):
        return files
    image_stems = set(stems) | {IMAGE_AFFIX.sub("", stem) for stem in stems}
    kept = []
    for file, stem in zip(files, stems, strict=True):
        owner = MASK_AFFIX.sub("", stem)
        if owner == stem or owner not in image_stems:
            kept.append(file)
    return kept


def _is_named_like_masks(folder: Folder, classes: Collection[str]) -> bool:
    return folder.name not in classes and not MASK_FOLDER_WORDS.isdisjoint(words_in(folder.name))


def _looks_like_a_mask(file: Path) -> bool:
    try:
        pixels = read_stored(file, str(file)).pixels
    except ImageError:
        return False
    equals_its_neighbour = (pixels[:, 1:] == pixels[:, :-1]).all(axis=2)
    return bool(equals_its_neighbour.mean() >= MIN_FLAT_SHARE)
