"""Read a folder with a subfolder for each class. Splits, archive parts and masks are not classes."""

import re
import warnings
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from xplain_i2i.data.folders import Folder, no_images, scan
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.labels import class_names
from xplain_i2i.data.mask_files import drop_masks
from xplain_i2i.data.readers.memory import read_image_set
from xplain_i2i.data.readers.reader import Reader, ReadOptions
from xplain_i2i.data.split_names import choose_split, roles_of
from xplain_i2i.data.words import words_in
from xplain_i2i.errors import XplainError, XplainWarning, listing

UNSUPPORTED_PICTURES = frozenset(
    {".heic", ".heif", ".jxl", ".psd", ".svg", ".exr", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raw"}
    | {".nii", ".mha", ".nrrd", ".svs", ".ndpi", ".czi", ".nd2", ".lif", ".npy"}
)
LABEL_TABLES = (".csv", ".tsv", ".xlsx")
PART_NAME = re.compile(r"(.*[ _.-])?(part|batch|chunk|shard|vol|volume|disc|disk|fold|images|imgs)[ _.-]?\d+", re.I)
PLAIN_TEST_NAMES = ("test", "testing", "val", "validation")
IF_CLASSES = "If they really are classes, list them in classes=."


def is_folder(source: object) -> bool:
    return isinstance(source, Path) and source.is_dir()


def read_folder(path: Path, options: ReadOptions) -> ImageSet:
    classes = [] if options.classes is None else class_names(options.classes)
    if options.split is not None and (path / options.split).is_dir():
        path = path / options.split
        options = replace(options, split=None, purpose=None)
    folder = scan(path)
    drop_masks(folder, classes)
    if not folder.all_images():
        raise no_images(path)

    takes_every_image = not options.needs_labels and options.split is None and options.purpose is None
    if takes_every_image:
        _warn_of_unsupported(folder)
        return _image_set([folder], labels=None)

    folder = _unwrapped(folder, classes)
    if _holds_splits(folder, classes):
        folder = _unwrapped(_chosen_split(folder, options), classes)
        options = replace(options, split=None)

    class_folders = _class_folders(folder, classes) if options.needs_labels else []
    _warn_of_unsupported(folder)
    if class_folders:
        images = _image_set(class_folders, labels=[subfolder.name for subfolder in class_folders])
    else:
        images = _image_set([folder], labels=None)
    return read_image_set(_with_inner_splits(images, folder), options)


def _image_set(folders: list[Folder], labels: list[str] | None) -> ImageSet:
    """Make a set of the images below the folders. `labels` has one label for each folder."""
    files: list[Path] = []
    file_labels: list[str] = []
    for index, folder in enumerate(folders):
        images = folder.all_images()
        files += images
        if labels is not None:
            file_labels += [labels[index]] * len(images)
    return ImageSet.of(files, [str(file) for file in files], file_labels or None)


def _unwrapped(folder: Folder, classes: Collection[str]) -> Folder:
    """Step into the only subfolder if it repeats its parent's name, as unpacking an archive makes it, or has splits."""
    subfolders = folder.image_folders()
    if folder.images or len(subfolders) != 1 or subfolders[0].name in classes:
        return folder
    (only,) = subfolders
    repeats_name = only.name == folder.name and not only.images
    return _unwrapped(only, classes) if repeats_name or _holds_splits(only, classes) else folder


def _chosen_split(folder: Folder, options: ReadOptions) -> Folder:
    splits = {subfolder.name: subfolder for subfolder in folder.image_folders()}
    has_training_split = any("train" in roles_of(name) for name in splits)
    purpose = options.purpose if has_training_split else None  # Without one, `test` might be a class after all.
    try:
        return splits[choose_split(splits, options.split, purpose, folder.path)]
    except XplainError as error:
        raise XplainError(f"{error} {IF_CLASSES}") from None


def _holds_splits(folder: Folder, classes: Collection[str]) -> bool:
    """Tell splits from classes with names such as `train`, `valid` or `test_tube`."""
    subfolders = folder.image_folders()
    named_like_splits = [sub for sub in subfolders if roles_of(sub.name) and sub.name not in classes]
    if not named_like_splits:
        return False
    are_most = len(named_like_splits) > len(subfolders) / 2
    has_plain_test = any(sub.name.casefold() in PLAIN_TEST_NAMES for sub in named_like_splits)
    has_classes_inside = any(_has_classes_inside(sub) for sub in named_like_splits)
    return are_most or has_plain_test or has_classes_inside


def _has_classes_inside(folder: Folder) -> bool:
    return not folder.images and len(folder.image_folders()) > 1


def _with_inner_splits(images: ImageSet, folder: Folder) -> ImageSet:
    """Mark the splits of a layout such as `cat/train/` and `cat/test/`."""
    inner = [split for sub in folder.image_folders() if _holds_splits(sub, ()) for split in sub.image_folders()]
    if not inner:
        return images
    split_of = {str(file): split.name for split in inner for file in split.all_images()}
    return replace(images, splits=np.array([split_of.get(name, "") for name in images.names], dtype=object))


def _class_folders(folder: Folder, classes: Collection[str]) -> list[Folder]:
    """Return the folders whose names are labels. There are none if the images are unlabelled."""
    subfolders = folder.image_folders()
    if not subfolders:
        return []
    if folder.images:
        raise XplainError(
            f"{folder.path} has class folders, but {listing([file.name for file in folder.images], 3)} lie outside "
            "them. Move each into its class's folder."
        )
    containers = [sub for sub in subfolders if _is_container(sub.name) and sub.name not in classes]
    tables = [file for file in folder.other_files if file.suffix.lower() in LABEL_TABLES]
    if containers and tables:
        raise XplainError(
            f"{folder.path} holds a label table and its images, not class folders. Use load_images({str(tables[0])!r})."
        )
    if len(containers) == len(subfolders):
        return _classes_in_parts(containers, classes)
    if len(containers) > 1:
        raise XplainError(
            f"{listing([part.name for part in containers])} in {folder.path} look like the parts of an archive. "
            f"Merge them into class folders, or load a label table. {IF_CLASSES}"
        )
    first = subfolders[0]
    if len(subfolders) == 1 and _has_classes_inside(first) and first.name not in classes:
        raise XplainError(
            f"{folder.path} holds only {first.name!r}, which has folders of its own. If those are the classes, load "
            f"{first.path}. If it is the one class, pass classes={[first.name]}."
        )
    _check_no_class_vanishes(folder, classes)
    return subfolders


def _is_container(name: str) -> bool:
    return name.casefold() in ("images", "imgs", "img", "jpegimages") or PART_NAME.fullmatch(name) is not None


def _classes_in_parts(parts: list[Folder], classes: Collection[str]) -> list[Folder]:
    names = listing([part.name for part in parts])
    inside = [_class_folders(part, classes) for part in parts]
    are_named_alike = len({tuple(words_in(part.name)) for part in parts}) == 1
    if not are_named_alike or any(inside) != all(inside):
        raise XplainError(
            f"{names} look like the parts of an archive, but differ in name or layout. Merge them into class "
            f"folders. {IF_CLASSES}"
        )
    if len(parts) > 1 and not any(inside):
        message = f"{names} are taken for the parts of an archive, so their images have no labels. {IF_CLASSES}"
        warnings.warn(message, XplainWarning, stacklevel=2)
    return [class_folder for class_folders in inside for class_folder in class_folders]


def _check_no_class_vanishes(folder: Folder, classes: Collection[str]) -> None:
    for subfolder in folder.subfolders:
        has_content = any(below.images or below.holds_our_output for below in subfolder.walk())
        if has_content or (classes and subfolder.name not in classes):
            continue
        unsupported = _unsupported_pictures(subfolder)
        if unsupported:
            raise XplainError(
                f"{subfolder.path} holds only pictures in a format that cannot be read, such as {unsupported[0].name}. "
                "Convert them to PNG or JPEG, or list the other classes in classes=."
            )
        warnings.warn(f"{subfolder.path} holds no images, so it is not a class.", XplainWarning, stacklevel=2)


def _warn_of_unsupported(folder: Folder) -> None:
    files = _unsupported_pictures(folder)
    if files:
        message = f"{listing(files, 3)} are left out, since their format cannot be read. Convert them to PNG or JPEG."
        warnings.warn(message, XplainWarning, stacklevel=2)


def _unsupported_pictures(folder: Folder) -> list[Path]:
    files = [file for below in folder.walk() for file in below.other_files]
    return [file for file in files if not UNSUPPORTED_PICTURES.isdisjoint(map(str.lower, file.suffixes))]


FOLDER = Reader("a folder", is_folder, read_folder, ("labels", "groups", "split"))
