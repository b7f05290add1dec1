"""`Reader`: how `load_images` opens one format."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.labels import PerImage
from xplain_i2i.data.split_names import Purpose
from xplain_i2i.storage import PathLike


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `load_images`, as a reader gets them.

    `load_images` itself applies `labels`, `classes` and `groups` to the set that the reader returns.
    """

    labels: PerImage | None = None
    classes: Sequence[str] | None = None
    groups: PerImage | None = None
    root: PathLike | None = None
    image: str | None = None
    label: str | Sequence[str] | None = None
    group: str | None = None
    split: str | None = None
    needs_labels: bool = True
    """False when the source's own labels will not be used, so that a reader may spare itself the work."""
    purpose: Purpose | None = None
    """Whether a fit or a benchmark is asking. Without `split`, this picks among splits that are stored apart."""


@dataclass(frozen=True)
class Reader:
    """One format that `load_images` opens. To add your own, insert it at the start of `READERS`."""

    name: str
    """What error messages call the format, such as "an .npz file"."""
    accepts: Callable[[Any], bool]
    """Says whether a source is in this format. A path always arrives as a `Path` that exists."""
    read: Callable[[Any, ReadOptions], ImageSet]
    """Opens a source that was accepted."""
    options: Collection[str] = ("labels", "groups")
    """The arguments that suit the format, apart from `classes`. `load_images` refuses the others."""


def is_file_of_type(source: object, suffixes: Collection[str]) -> bool:
    return isinstance(source, Path) and source.suffix.lower() in suffixes and source.is_file()
