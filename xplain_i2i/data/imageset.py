"""A set of images that are decoded only when read."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, overload

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from xplain_i2i.data import digests
from xplain_i2i.data.decode import decode, to_array
from xplain_i2i.data.depth import BitDepth
from xplain_i2i.data.labels import (
    PerImage,
    class_names,
    named_findings,
    named_labels,
    read_groups,
    read_labels,
    sorted_classes,
)
from xplain_i2i.data.prefetch import read_ahead
from xplain_i2i.data.stored import ImageLike, UndecodedImages
from xplain_i2i.data.words import composed
from xplain_i2i.errors import ImageError, XplainError, XplainWarning, check_count, listing


class Labeller(Protocol):
    """The part of a `Classifier` that `labelled_by` and `mistakes` need."""

    classes: list[str]

    def predict_proba(self, images: "ImageSet") -> np.ndarray: ...

    def for_classes(self, classes: Sequence[str], owner: str) -> "Labeller": ...

    def prepare(self, image: Tensor) -> Tensor: ...

    def batch_size(self, image: Tensor) -> int: ...

    def query(self, batch: Tensor, names: Sequence[str]) -> np.ndarray: ...


@dataclass(frozen=True, eq=False, repr=False)
class ImageSet:
    """Images with optional labels, groups and metadata. `load_images` makes one.

    A number as index gives that image. A slice, a list of numbers or a mask gives a smaller set.
    """

    source: UndecodedImages
    positions: np.ndarray
    """Where each image is in `source`, which a smaller set shares with the set that it came from."""
    names: list[str]
    classes: list[str]
    labels: np.ndarray | None
    """Each image's class name."""
    groups: np.ndarray | None
    """Each image's lesion, patient or slide. A group is never split between training and validation."""
    metadata: pd.DataFrame
    depth: BitDepth
    findings: pd.DataFrame | None = None
    """For a multi-label set, a column of flags for each finding. Such a set has no `labels` or `classes`."""
    splits: np.ndarray | None = None
    """The name of each image's split, if the source marks any."""
    split_was_chosen: bool = False
    """Whether the user named a split. Fits and benchmarks then take all of these images."""

    @classmethod
    def of(
        cls,
        source: UndecodedImages,
        names: Sequence[str] | None = None,
        labels: PerImage | None = None,
        classes: Sequence[str] | None = None,
        groups: PerImage | None = None,
        metadata: pd.DataFrame | None = None,
        splits: Sequence[str] | None = None,
    ) -> "ImageSet":
        """Make a set of all the images in `source`, as a reader does. Without names they are numbered."""
        count = len(source)
        if count == 0:
            raise XplainError("There are no images. Pass at least one.")
        unlabelled = cls(
            source=source,
            positions=np.arange(count),
            names=[f"image {index}" for index in range(count)] if names is None else list(names),
            classes=[],
            labels=None,
            groups=None,
            metadata=pd.DataFrame(index=range(count)) if metadata is None else metadata.reset_index(drop=True),
            depth=BitDepth(source=source),
            splits=None if splits is None else np.array(splits, dtype=object),
        )
        return unlabelled.relabelled(labels, classes, groups)

    def __len__(self) -> int:
        return len(self.positions)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        if self.findings is not None:
            return f"ImageSet({len(self)} images, findings {listing(self.findings)})"
        labelling = f"classes {listing(self.classes)}" if self.classes else "no labels"
        return f"ImageSet({len(self)} images, {labelling})"

    @overload
    def __getitem__(self, index: int) -> np.ndarray: ...
    @overload
    def __getitem__(self, index: slice | list[int] | np.ndarray) -> "ImageSet": ...
    def __getitem__(self, index: int | slice | list[int] | np.ndarray) -> "np.ndarray | ImageSet":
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
            findings=None if self.findings is None else self.findings.iloc[chosen].reset_index(drop=True),
            splits=None if self.splits is None else self.splits[chosen],
        )

    def relabelled(
        self, labels: PerImage | None = None, classes: Sequence[str] | None = None, groups: PerImage | None = None
    ) -> "ImageSet":
        """Return the same images with other labels, classes or groups. What is left out stays as it is."""
        images = self
        if labels is not None:
            images = images._with_labels(labels)
        if classes is not None:
            images = images._with_classes(class_names(classes))
        if groups is not None:
            images = replace(images, groups=read_groups(groups, self.names))
        return images

    def _with_labels(self, labels: PerImage) -> "ImageSet":
        found = read_labels(labels, self.names)
        if isinstance(found, pd.DataFrame):
            return replace(self, labels=None, classes=[], findings=found)
        return replace(self, labels=found, classes=sorted_classes(found), findings=None)

    def _with_classes(self, classes: list[str]) -> "ImageSet":
        if not classes:
            return self
        if self.findings is not None:
            return replace(self, findings=named_findings(self.findings, classes))
        labels = None if self.labels is None else named_labels(self.labels, classes)
        return replace(self, classes=classes, labels=labels)

    def finding(self, name: str) -> "ImageSet":
        """Return a multi-label set as two classes, `no NAME` and `NAME`, without the images where that is unknown."""
        if self.findings is None:
            raise XplainError("These images are not multi-label, so they have no findings. Use them as they are.")
        name = composed(name)
        if name not in self.findings:
            raise XplainError(f"There is no finding {name!r}. Choose one of {listing(self.findings)}.")
        flags = self.findings[name]
        classes = [f"no {name}", name]
        labels = np.array(classes, dtype=object)[flags.dropna().to_numpy(int)]
        return replace(self[flags.notna().to_numpy()], classes=classes, labels=labels, findings=None)

    def labelled_by(self, classifier: Labeller) -> "ImageSet":
        """Return the same images with the classifier's classes, each labelled with its prediction."""
        predicted = classifier.predict_proba(self).argmax(axis=1)
        labels = np.array(classifier.classes, dtype=object)[predicted]
        return replace(self, classes=list(classifier.classes), labels=labels, findings=None)

    def labels_among(self, classes: Sequence[str]) -> np.ndarray:
        """Return each image's label if it is one of these classes, or else None. A finding gives two classes."""
        labels = np.full(len(self), None) if self.labels is None else self.labels
        if self.findings is not None and len(classes) == 2 and classes[0] == f"no {classes[1]}":
            flags = self.findings.reindex(columns=[classes[1]])[classes[1]]
            labels = np.array([None if pd.isna(flag) else classes[int(flag)] for flag in flags], object)
        return np.array([label if label in classes else None for label in labels], object)

    def mistakes(self, classifier: Labeller) -> "ImageSet":
        """Return the images that the classifier gets wrong, those that it is surest of first.

        An image that cannot be read is left out, with a warning.
        """
        if self.labels is None and self.findings is None:
            raise XplainError(
                "These images have no labels, so no answer is known to be a mistake. Load them with labels."
            )
        if not set(self.classes) <= set(classifier.classes):
            classifier = classifier.for_classes(self.classes, "data")
        labels = self.labels_among(classifier.classes)
        if len(self) and not labels.any():
            raise XplainError("These images are multi-label. Choose one finding: mistakes(classifier.finding(name)).")
        errors: dict[int, str] = {}
        sureness = {}
        for indices, images in self.batches(classifier.prepare, classifier.batch_size, errors):
            answers = classifier.query(torch.stack(images), [self.names[index] for index in indices])
            for index, probabilities in zip(indices, answers, strict=True):
                if labels[index] not in (None, classifier.classes[probabilities.argmax()]):
                    sureness[index] = probabilities.max()
        if errors:
            warnings.warn(
                f"{len(errors)} images were left out. {' '.join(list(errors.values())[:5])}", XplainWarning, 2
            )
        return self[np.array(sorted(sureness, key=lambda index: -sureness[index]), int)]

    def sample(self, count: int, seed: int = 0) -> "ImageSet":
        """Return at most this many of the images, in a random order."""
        rng = np.random.default_rng(check_count("seed", seed, 0))
        order = rng.permutation(len(self))
        return self[order[: check_count("count", count)]]

    def column(self, name: str, argument: str) -> pd.Series:
        """Return a column of `metadata`, named in any letter case. `argument` is where the user gave the name."""
        if name in self.metadata:
            return self.metadata[name]
        for column in self.metadata:
            if composed(column).casefold() == composed(name).casefold():
                return self.metadata[column]
        has_columns = len(self.metadata.columns) > 0
        hint = f"Choose from {listing(self.metadata)}." if has_columns else "Load them from a label table."
        raise XplainError(f"{argument}={name!r} is not a column of these images' metadata. {hint}")

    def short_name(self, index: int) -> str:
        return Path(self.names[index]).name

    def undecoded(self, index: int) -> ImageLike:
        """Return an image as the source holds it: a path, a PIL image, an array or a tensor."""
        return self.source[int(self.positions[index])]

    def read(self, index: int, at_least: int | None = None) -> Tensor:
        """Decode an image. With `at_least`, a large JPEG file may come back smaller, with both sides that long."""
        return decode(self.undecoded(index), self.names[index], at_least, self.depth)

    def stream(self, reduce: Callable[[Tensor], Tensor], at_least: int | None = None) -> Iterator[Tensor | ImageError]:
        """Yield `reduce` of each image in order, or the error that it gave, while the next few are being decoded."""

        def attempt(index: int) -> Tensor | ImageError:
            try:
                return reduce(self.read(index, at_least))
            except ImageError as error:
                return error

        is_on_disk = isinstance(self.source, list) and isinstance(self.source[0], Path)
        if is_on_disk:  # Only files are known to be safe to read from threads.
            return read_ahead(attempt, len(self))
        return map(attempt, range(len(self)))

    def batches(
        self,
        reduce: Callable[[Tensor], Tensor],
        limit: Callable[[Tensor], int],
        errors: dict[int, str] | None = None,
        at_least: int | None = None,
    ) -> Iterator[tuple[list[int], list[Tensor]]]:
        """Yield the indices and the images of each run of at most `limit` images of one shape.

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
        """Return a quick digest that survives moving the files.

        It covers the labels, the groups, the size of every file, and the contents of a sample of the images.
        """
        return digests.fingerprint(self._labelling(), self.source, self.positions)

    def image_digest(self, index: int) -> str:
        """Return a digest of one image's whole content."""
        return digests.image_digest(self.source, int(self.positions[index]), self.depth.stated_bits)

    def content_digest(self) -> str:
        """Return a digest of the labels, the groups and every image's whole content. It reads every file."""
        images = [self.image_digest(index) for index in range(len(self))]
        return digests.digest_of([self._labelling(), images])

    def _labelling(self) -> list[object]:
        labels = None if self.labels is None else self.labels.tolist()
        groups = None if self.groups is None else self.groups.tolist()
        if self.findings is not None:
            return [self.findings.to_json(orient="split"), groups]
        return [self.classes, labels, groups]
