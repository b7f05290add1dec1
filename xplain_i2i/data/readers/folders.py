"""Read a folder with a subfolder for each class."""

from pathlib import Path

from xplain_i2i.data.folders import image_files
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.readers.reader import Reader, ReadOptions
from xplain_i2i.errors import XplainError, listing

_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


def is_folder(source: object) -> bool:
    return isinstance(source, Path) and source.is_dir()


def read_folder(folder: Path, options: ReadOptions) -> ImageSet:
    if options.needs_labels or options.labels is not None:
        files, labels = _files_and_labels(folder, options.split)
    else:
        files, labels = image_files(folder), None
    return ImageSet.of(files, [str(path) for path in files], labels)


def _files_and_labels(folder: Path, split: str | None) -> tuple[list[Path], list[str] | None]:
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


FOLDER = Reader("a folder", is_folder, read_folder, ("labels", "groups", "split"))
