"""Find the image files below a folder."""

import os
from pathlib import Path

from xplain_i2i.data.decode import SUFFIXES
from xplain_i2i.errors import XplainError, listing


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
