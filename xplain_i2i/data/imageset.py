"""A set of images that are decoded only when read."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, overload

import numpy as np
import pandas as pd
from torch import Tensor

from xplain_i2i.data.decode import decode, to_array
from xplain_i2i.data.prefetch import read_ahead
from xplain_i2i.errors import ImageError, XplainError, check_count, listing

_HASHED = 64


class Labeller(Protocol):
    classes: list[str]

    def predict_proba(self, images: Any) -> np.ndarray: ...


@dataclass(frozen=True, eq=False, repr=False)
class ImageSet:
    """Images with optional labels, groups and metadata. `load_images` makes one.

    A number as index gives that image. A slice, a list of numbers or a mask gives a smaller set.
    """

    source: Any
    """Anything that gives an undecoded image for a position."""
    positions: np.ndarray
    names: list[str]
    classes: list[str]
    labels: np.ndarray | None
    """Each image's class name."""
    groups: np.ndarray | None
    """Each image's lesion, patient or slide. A group is never split between training and validation."""
    metadata: pd.DataFrame

    @classmethod
    def of(
        cls,
        source: Any,
        names: Sequence[str],
        labels: Iterable[Any] | None = None,
        classes: Sequence[Any] | None = None,
        groups: Iterable[Any] | None = None,
        metadata: pd.DataFrame | None = None,
    ) -> "ImageSet":
        if not len(names):
            raise XplainError("There are no images. Pass at least one.")
        known = [] if classes is None else class_names(classes)
        texts = None if labels is None else _label_names(_per_image(labels, names, "label"), known)
        return cls(
            source,
            np.arange(len(names)),
            list(names),
            known or ([] if texts is None else _in_order(set(texts))),
            texts,
            None if groups is None else np.array([str(g) for g in _per_image(groups, names, "group")], dtype=object),
            pd.DataFrame(index=range(len(names))) if metadata is None else metadata.reset_index(drop=True),
        )

    def __len__(self) -> int:
        return len(self.positions)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"ImageSet({len(self)} images, {f'classes {listing(self.classes)}' if self.classes else 'no labels'})"

    @overload
    def __getitem__(self, index: int) -> np.ndarray: ...
    @overload
    def __getitem__(self, index: slice | list[int] | np.ndarray) -> "ImageSet": ...
    def __getitem__(self, index: Any) -> "np.ndarray | ImageSet":
        if isinstance(index, int | np.integer):
            return to_array(self.read(int(index)))
        chosen = np.arange(len(self))[index]
        return replace(
            self,
            positions=self.positions[chosen],
            names=[self.names[i] for i in chosen],
            labels=None if self.labels is None else self.labels[chosen],
            groups=None if self.groups is None else self.groups[chosen],
            metadata=self.metadata.iloc[chosen].reset_index(drop=True),
        )

    def labelled_by(self, classifier: Labeller) -> "ImageSet":
        """The same images with the classifier's classes, each labelled with its prediction."""
        predicted = classifier.predict_proba(self).argmax(1)
        return replace(self, classes=list(classifier.classes), labels=np.array(classifier.classes, object)[predicted])

    def sample(self, count: int, seed: int = 0) -> "ImageSet":
        """At most this many of the images, in a random order."""
        order = np.random.default_rng(check_count("seed", seed, 0)).permutation(len(self))
        return self[order[: check_count("count", count)]]

    def column(self, name: str, argument: str) -> pd.Series:
        """A column of `metadata`, in any letter case, that the user named as `argument`."""
        found = [column for column in self.metadata if str(column).casefold() == str(name).casefold()]
        if not found:
            known = (
                f"Choose from {listing(self.metadata)}." if self.metadata.shape[1] else "Load them from a label table."
            )
            raise XplainError(f"{argument}={name!r} is not a column of these images' metadata. {known}")
        return self.metadata[name if name in found else found[0]]

    def short_name(self, index: int) -> str:
        return Path(self.names[index]).name

    def read(self, index: int, at_least: int | None = None) -> Tensor:
        return decode(self.source[int(self.positions[index])], self.names[index], at_least)

    def stream(self, reduce: Callable[[Tensor], Tensor], at_least: int | None = None) -> Iterator[Tensor | ImageError]:
        """Yield `reduce` of each image in order, or the error that it gave, while the next few are being decoded."""

        def attempt(index: int) -> Tensor | ImageError:
            try:
                return reduce(self.read(index, at_least))
            except ImageError as error:
                return error

        # Only files are known to be safe to read from threads.
        files = isinstance(self.source, list) and isinstance(self.source[0], Path)
        return read_ahead(attempt, len(self)) if files else map(attempt, range(len(self)))

    def batches(
        self,
        reduce: Callable[[Tensor], Tensor],
        limit: Callable[[Tensor], int],
        errors: dict[int, str] | None = None,
        at_least: int | None = None,
    ) -> Iterator[tuple[list[int], list[Tensor]]]:
        """Yield runs of at most `limit` images of one shape, with their indices.

        An unreadable image is noted in `errors` if that is given, and raised otherwise.
        """
        indices: list[int] = []
        images: list[Tensor] = []
        for index, image in enumerate(self.stream(reduce, at_least)):
            if isinstance(image, ImageError):
                if errors is None:
                    raise image
                errors[index] = str(image)
                continue
            if images and (image.shape != images[0].shape or len(images) >= limit(image)):
                yield indices, images
                indices, images = [], []
            indices.append(index)
            images.append(image)
        if images:
            yield indices, images

    def fingerprint(self) -> str:
        """A digest that survives moving the files: labels, groups, every file's size and a sample of contents."""
        columns = [self.classes, *(None if c is None else c.tolist() for c in (self.labels, self.groups))]
        digest = hashlib.sha256(json.dumps(columns).encode())
        sample = set(np.linspace(0, len(self) - 1, _HASHED, dtype=int).tolist())
        for index in range(len(self)) if isinstance(self.source, list) else sorted(sample):
            item = self.source[int(self.positions[index])]
            with suppress(OSError, ImageError):  # Reading for the fit names such images.
                if isinstance(item, Path):
                    digest.update(item.read_bytes() if index in sample else str(item.stat().st_size).encode())
                elif index in sample and (image := self.read(index)).equal(self.read(index)):
                    digest.update(image.numpy().tobytes())  # A Dataset that augments at random has no fixed content.
        return digest.hexdigest()[:16]


def class_names(classes: Iterable[Any]) -> list[str]:
    if isinstance(classes, str | set | dict) or not isinstance(classes, Iterable):
        raise XplainError(f"classes= must be a list of names in order, not {classes!r}.")
    names = [str(name) for name in classes]
    if len(set(names)) < len(names):
        raise XplainError(f"classes= repeats a name: {listing(names)}. Give each class its own.")
    return names


def _per_image(values: Iterable[Any], names: Sequence[str], what: str) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise XplainError(f"{what}s= must hold one value for each image. To name a table's column, use {what}=.")
    items = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    items = [item[0] if isinstance(item, list) and len(item) == 1 else item for item in items]
    if len(items) != len(names):
        raise XplainError(f"There are {len(names)} images but {len(items)} {what}s. Give one for each image.")
    for position, (name, item) in enumerate(zip(names, items, strict=True)):
        if isinstance(item, list):
            if sorted(item) != [0] * (len(item) - 1) + [1]:
                raise XplainError(f"{name} has the {what} {item}. Give each image exactly one {what}.")
            items[position] = item.index(1)
        elif pd.isna(item) or item == "":
            raise XplainError(f"{name} has an empty {what}. Fill it in or leave the image out.")
    return [int(item) if isinstance(item, float) and item.is_integer() else item for item in items]


def _label_names(labels: list[Any], classes: list[str]) -> np.ndarray:
    texts = [str(label) for label in labels]
    if classes and not set(texts) <= set(classes):
        by_index = {str(index): name for index, name in enumerate(classes)}
        if not set(texts) <= set(by_index):
            raise XplainError(
                f"The labels {listing(sorted(set(texts) - set(classes)))} are neither names nor positions in "
                f"classes= ({listing(classes)}). Correct one of the two."
            )
        texts = [by_index[text] for text in texts]
    return np.array(texts, dtype=object)


def _in_order(names: set[str]) -> list[str]:
    return sorted(sorted(names), key=int) if all(name.isdecimal() for name in names) else sorted(names)
