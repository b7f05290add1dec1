"""Find the image files below a folder."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from xplain_i2i.data.stored import SUFFIXES, is_image_file
from xplain_i2i.data.words import composed
from xplain_i2i.errors import XplainError, listing
from xplain_i2i.storage.jobs import LOCK_FILE
from xplain_i2i.storage.saves import FORMAT

SYSTEM_FOLDERS = ("__MACOSX", "__pycache__", "lost+found", "$RECYCLE.BIN", "System Volume Information", "@eaDir")

MANIFEST_NAME = re.compile(r"[a-z]+\.json")
MANIFEST_START = re.compile(rf'\{{\s*"format":\s*"{FORMAT}"'.encode())
MANIFEST_START_LENGTH = 64


@dataclass(eq=False)
class Folder:
    """What a folder holds, in name order, without hidden files and without the folders that our own jobs wrote."""

    path: Path
    images: list[Path] = field(default_factory=list)
    other_files: list[Path] = field(default_factory=list)
    subfolders: list["Folder"] = field(default_factory=list)
    holds_our_output: bool = False

    @property
    def name(self) -> str:
        return composed(self.path.name)

    def walk(self) -> Iterator["Folder"]:
        """Yield this folder and every folder below it."""
        yield self
        for subfolder in self.subfolders:
            yield from subfolder.walk()

    def all_images(self) -> list[Path]:
        below = [image for subfolder in self.subfolders for image in subfolder.all_images()]
        if self.images and below:
            return sorted(self.images + below)
        return self.images + below

    def image_folders(self) -> list["Folder"]:
        """Return the subfolders that have an image somewhere below them."""
        return [subfolder for subfolder in self.subfolders if any(folder.images for folder in subfolder.walk())]


def scan(path: Path, skip_unreadable: bool = False) -> Folder:
    """List a folder and everything below it."""
    if not path.is_dir():
        raise XplainError(f"The folder {path} does not exist. Check the path.")
    return _scan(path, _entries(path, skip_unreadable=False), skip_unreadable)


def image_files(folder: Path) -> list[Path]:
    """Return every image below the folder, in name order."""
    files = scan(folder).all_images()
    if not files:
        raise no_images(folder)
    return files


def no_images(folder: Path) -> XplainError:
    return XplainError(f"{folder} holds no images. Expected files ending in {listing(sorted(SUFFIXES))}.")


def _scan(path: Path, entries: list[os.DirEntry[str]], skip_unreadable: bool) -> Folder:
    folder = Folder(path)
    for entry in entries:
        if entry.name.startswith(".") or entry.name in SYSTEM_FOLDERS:
            continue
        item = path / entry.name
        if not _is_folder(entry):
            files = folder.images if is_image_file(item) else folder.other_files
            files.append(item)
        elif not _links_back_up(entry, path):
            inside = _entries(item, skip_unreadable)
            if _is_our_output(inside):
                folder.holds_our_output = True
            else:
                folder.subfolders.append(_scan(item, inside, skip_unreadable))
    return folder


def _entries(path: Path, skip_unreadable: bool) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(path) as entries:
            return sorted(entries, key=lambda entry: os.path.normcase(entry.name))
    except OSError as error:
        if skip_unreadable:
            return []
        raise XplainError(f"Cannot list {path}: {error.strerror}. Get access to it, or move it away.") from error


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that leads to itself.
        return False


def _links_back_up(entry: os.DirEntry[str], parent: Path) -> bool:
    """Following such a link would repeat the same folders forever."""
    return entry.is_symlink() and parent.resolve().is_relative_to(Path(entry).resolve())


def _is_our_output(entries: list[os.DirEntry[str]]) -> bool:
    has_only_just_started = [entry.name for entry in entries] == [LOCK_FILE]
    return has_only_just_started or any(_is_manifest(entry) for entry in entries)


def _is_manifest(entry: os.DirEntry[str]) -> bool:
    if not MANIFEST_NAME.fullmatch(entry.name):
        return False
    try:
        with Path(entry).open("rb") as file:
            return MANIFEST_START.match(file.read(MANIFEST_START_LENGTH)) is not None
    except OSError:
        return False
