"""Find image files, and read class folders."""

import os
from pathlib import Path

from xplain_i2i.data.decode import SUFFIXES
from xplain_i2i.errors import XplainError, listing

_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


def image_files(folder: Path, required: bool = True) -> list[Path]:
    """Every image below the folder in name order, leaving out hidden files and folders."""
    if not folder.is_dir():
        raise XplainError(f"The folder {folder} does not exist. Check the path.")
    files = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__MACOSX"))
            and not here.resolve().is_relative_to((here / name).resolve())  # A link back up would repeat forever.
        ]
        files += [path for name in names if name[0] != "." and (path := here / name).suffix.lower() in SUFFIXES]
    if required and not files:
        raise XplainError(f"{folder} holds no images. Expected files ending in {listing(sorted(SUFFIXES))}.")
    return sorted(files)


def read_folder(folder: Path, split: str | None) -> tuple[list[Path], list[str] | None]:
    """The files, each labelled by the top folder that it lies in. Files that lie loose have no labels."""
    if split is not None:
        if not (folder / split).is_dir():
            raise XplainError(f"{folder} has no folder {split!r}. Check split=, or leave it out.")
        folder = folder / split
    files = image_files(folder)
    parts = [path.parts[len(folder.parts) :] for path in files]
    loose = [part[0] for part in parts if len(part) == 1]
    if len(loose) == len(files):
        return files, None
    if loose:
        raise XplainError(
            f"{folder} has class folders, but {listing(loose, 3)} lie outside them. Move each into its class's folder."
        )
    labels = [part[0] for part in parts]
    tops = {label.lower() for label in labels}
    if tops <= _SPLITS:
        raise XplainError(
            f"{folder} holds the splits {listing(sorted(set(labels)))}, not classes. Choose one: split={labels[-1]!r}."
        )
    if "images" in tops and (table := next(folder.glob("*.csv"), None)):
        raise XplainError(
            f"{folder} holds a label table and its images, not class folders. "
            f"Use load_images({str(table)!r}, root={str(folder / 'images')!r})."
        )
    return files, labels
