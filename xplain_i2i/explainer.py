"""The interface of every method. The base class does the set-up, so that a method is one function, `_explain`."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypedDict, TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from xplain_i2i.classifier.queries import Queries
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.decode import ImageLike, decode, name_of, to_array
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.mask_sets import matched_masks
from xplain_i2i.data.pixels import distance
from xplain_i2i.data.sources import ImageSource, as_images
from xplain_i2i.data.words import composed
from xplain_i2i.errors import ImageError, XplainError, XplainWarning, check_count, listing
from xplain_i2i.results import Counterfactual, Explanation, Failure
from xplain_i2i.runtime.devices import CPU, full_precision
from xplain_i2i.runtime.processes import map_images
from xplain_i2i.storage import Json

MAX_EXPLAINED_PIXELS = 1024 * 1024  # Chosen by eye. An explanation holds dozens of images of this size.
MAX_CASES_IN_BATCH = 8  # Chosen by eye.
MAX_PIXELS_IN_BATCH = 50_000_000  # Of all that a batch's cases may query and keep: 600 MB in single precision.
CLEAR_MARGIN = 1e-3  # In log-odds. It exceeds the rounding between batches, so a verdict holds when checked alone.

Result = TypeVar("Result", bound=Explanation, covariant=True)
ClassNames = str | Sequence[str]


class ExplanationFields(TypedDict):
    name: str
    image: np.ndarray
    prediction: str
    probabilities: pd.Series
    target: str
    saliency: np.ndarray
    queries: int
    warnings: list[str]
    label: str | None


@dataclass(frozen=True, eq=False)
class Case:
    """One image that is being explained. Classes are given as positions in the classifier's order."""

    name: str
    image: Tensor
    classifier: Classifier
    probabilities: np.ndarray
    prediction: int
    target: int
    """The class that the saliency map should support."""
    toward: list[int]
    """The classes to find counterfactuals for. The prediction is never among them."""
    query: Queries
    rng: np.random.Generator
    label: int | None = None
    """The true class, if it is known."""
    mask: Tensor | None = None
    """The user's mask of the object, lined up with `image`."""
    toward_was_named: bool = False

    @property
    def classes(self) -> list[str]:
        return self.classifier.classes

    def series(self, values: np.ndarray) -> pd.Series:
        """Label one number for each class with the class's name."""
        return pd.Series(values, index=self.classes, dtype=float)

    def counterfactual(self, image: Tensor, target: int, probabilities: np.ndarray) -> Counterfactual:
        """Record an edited image together with the classifier's answer for it."""
        return Counterfactual(
            image=to_array(image),
            target=self.classes[target],
            prediction=self.classes[int(probabilities.argmax())],
            probabilities=self.series(probabilities),
            distance=float(distance(image, self.image)),
        )

    def fields(self, saliency: Tensor, warnings: Sequence[str] = ()) -> ExplanationFields:
        """Return the arguments that every `Explanation` takes. Call it after the last query."""
        return ExplanationFields(
            name=self.name,
            image=to_array(self.image),
            prediction=self.classes[self.prediction],
            probabilities=self.series(self.probabilities),
            target=self.classes[self.target],
            saliency=to_array(saliency[None])[..., 0],
            queries=self.query.spent,
            warnings=list(warnings),
            label=None if self.label is None else self.classes[self.label],
        )


def query_together(cases: Sequence[Case], images: Sequence[Tensor], rough: bool = False) -> list[np.ndarray]:
    """Show the classifier a stack of images for each case, all in one batch, and return each stack's probabilities.

    Each stack is charged to its own case. A stack may be empty, and a case may occur more than once. `rough`
    answers may come in lower precision, so they can steer a search but must never be shown.
    """
    names = []
    for case, stack in zip(cases, images, strict=True):
        case.query.charge(len(stack))
        names += [f"an edit of {case.name}"] * len(stack)
    if not names:
        return [np.empty((0, len(case.classes))) for case in cases]
    probabilities = cases[0].classifier.query(torch.cat(list(images)), names, rough)
    ends = np.cumsum([len(stack) for stack in images])
    return np.split(probabilities, ends[:-1])


def may_be_rough(cases: Iterable[Case]) -> bool:
    """Tell whether a batch that only steers these cases' searches may have rough answers."""
    return all(case.query.may_be_rough for case in cases)


@dataclass(frozen=True)
class Request:
    """What the caller asked about each image, with the classes as positions."""

    target: int | None
    toward: list[int]
    seed: int
    toward_was_named: bool


class _Input(NamedTuple):
    name: str
    image: Tensor
    label: str | None = None
    mask: Tensor | None = None


class Explainer(ABC, Generic[Result]):
    """Explains a classifier's decisions. A subclass writes `_explain`."""

    def __init__(self, classifier: Classifier, max_queries: int) -> None:
        self.classifier = checked_classifier(classifier)
        self.max_queries = check_count("max_queries", max_queries)

    @abstractmethod
    def _explain(self, case: Case) -> Result: ...

    def settings(self) -> Json:
        """Return what sets the results, apart from the classifier. A job resumes only under the same settings."""
        return {"kind": type(self).__name__, "max_queries": self.max_queries}

    def explain(
        self,
        image: ImageLike,
        target: str | None = None,
        toward: ClassNames | None = None,
        seed: int = 0,
        *,
        mask: ImageLike | None = None,
        label: str | None = None,
    ) -> Result:
        """Explain the classifier's decision on one image.

        Args:
            target: the class that `saliency` supports; the prediction by default.
            toward: the class or classes to find counterfactuals for; every other class by default. Reasons are
                given for each class that is named here, or else for the runner-up and the true class.
            mask: marks the object, over the full frame. By default the object is found, or there is none.
            label: the true class.
        """
        name, request = name_of(image), self._request(target, toward, seed)
        true_class = None if label is None else self.classifier.classes[self._position("label", label)]
        decoded = decode(image, name)
        framed_mask = None if mask is None else self.classifier.prepare_mask(mask, name_of(mask, "mask"), decoded)
        return self._explain_inputs([_Input(name, self._prepare(decoded), true_class, framed_mask)], request)[0]

    def explain_many(
        self,
        images: ImageSource,
        target: str | None = None,
        toward: ClassNames | None = None,
        seed: int = 0,
        *,
        masks: ImageSource | None = None,
    ) -> list[Result | Failure]:
        """Return what `explain` gives for each image, up to rounding, or a `Failure` where it raises an error.

        Labelled images give each explanation its `label`. `masks` has one for each image, or is a folder of them.
        """
        results = list(self.explain_each(images, target, toward, seed, masks=masks))
        failed = [result.name for result in results if isinstance(result, Failure)]
        if failed:
            warnings.warn(f"Could not explain {listing(failed, 5)}. Each Failure says why.", XplainWarning, 2)
        return results

    def explain_each(
        self,
        images: ImageSource,
        target: str | None = None,
        toward: ClassNames | None = None,
        seed: int = 0,
        *,
        masks: ImageSource | None = None,
    ) -> "PendingExplanations[Result]":
        """Like `explain_many`, but return an iterator that explains the images as it is read."""
        data = as_images(images)
        matched = None if masks is None else matched_masks(masks, data, images)
        return PendingExplanations(self, data, self._request(target, toward, seed), matched)

    def explain_prepared(
        self, image: Tensor, name: str, target: str | None = None, toward: ClassNames | None = None, seed: int = 0
    ) -> Result:
        """Like `explain`, for an image that the classifier's `prepare` has returned."""
        return self._explain_inputs([_Input(name, image)], self._request(target, toward, seed))[0]

    @property
    def _image_device(self) -> torch.device:
        """The device on which `_explain` gets its image."""
        return CPU

    def _batch_size(self, image: Tensor) -> int:
        """Return how many images like this one `_explain_batch` should be given at a time."""
        return 1

    def _explain_batch(self, cases: list[Case]) -> Sequence[Result]:
        return [self._explain(case) for case in cases]

    def _prepare(self, image: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return self.classifier.prepare(image)

    def _request(self, target: str | None, toward: ClassNames | None, seed: int) -> Request:
        if toward is None:
            wanted = list(range(len(self.classifier.classes)))
        else:
            names = [toward] if np.ndim(toward) == 0 else list(toward)
            wanted = sorted({self._position("toward", name) for name in names})
        supported = None if target is None else self._position("target", target)
        return Request(supported, wanted, check_count("seed", seed, 0), toward_was_named=toward is not None)

    def _position(self, argument: str, name: object) -> int:
        classes = self.classifier.classes
        if composed(name) not in classes:
            raise XplainError(f"{argument}={name!r} is not a class. Choose from {listing(classes)}.")
        return classes.index(composed(name))

    def _explain_set(self, images: ImageSet, masks: ImageSet | None, request: Request) -> Iterator[Result | Failure]:
        """Yield each image's result in order. A batch is a run of readable images of one size."""
        batch: list[_Input] = []
        for one in self._read_inputs(images, masks):
            if batch and (isinstance(one, Failure) or one.image.shape != batch[0].image.shape):
                yield from self._attempt(batch, request)
                batch = []
            if isinstance(one, Failure):
                yield one
                continue
            batch.append(one)
            if len(batch) >= self._batch_size(one.image):
                yield from self._attempt(batch, request)
                batch = []
        if batch:
            yield from self._attempt(batch, request)

    def _read_inputs(self, images: ImageSet, masks: ImageSet | None) -> Iterator[_Input | Failure]:
        labels = images.labels_among(self.classifier.classes)
        for index, image in enumerate(images.stream(self._prepare)):
            try:
                if isinstance(image, ImageError):
                    raise image
                mask = None
                if masks is not None:
                    mask = self.classifier.prepare_mask(masks.undecoded(index), masks.names[index], images.read(index))
                yield _Input(images.names[index], image, labels[index], mask)
            except ImageError as error:
                yield Failure(images.names[index], str(error))

    def _attempt(self, batch: list[_Input], request: Request) -> Sequence[Result | Failure]:
        """Explain the batch. If it fails, redo it one image at a time, so that one image does not cost the others."""
        try:
            return self._explain_inputs(batch, request)
        except ImageError as error:
            if len(batch) == 1:
                return [Failure(batch[0].name, str(error))]
        return [self._attempt([one], request)[0] for one in batch]

    def _explain_inputs(self, batch: list[_Input], request: Request) -> Sequence[Result]:
        with torch.no_grad(), full_precision():
            cases = self._open_cases(batch, request)
            return [self._explain(cases[0])] if len(cases) == 1 else self._explain_batch(cases)

    def _open_cases(self, batch: list[_Input], request: Request) -> list[Case]:
        """Ask for the predictions, which costs each case its first query."""
        names = [one.name for one in batch]
        if batch[0].image[0].numel() > MAX_EXPLAINED_PIXELS:
            raise ImageError(
                f"{names[0]} reaches the classifier with over {MAX_EXPLAINED_PIXELS:,} pixels, the most that can be "
                "explained. Give the Classifier a smaller size=."
            )
        images = torch.stack([one.image for one in batch]).to(self._image_device)
        cases = []
        for one, image, probabilities in zip(batch, images, self.classifier.query(images, names), strict=True):
            query = Queries(self.classifier, one.name, self.max_queries)
            query.charge(1)
            prediction = int(probabilities.argmax())
            target = prediction if request.target is None else request.target
            toward = [position for position in request.toward if position != prediction]
            rng = np.random.default_rng(request.seed)
            case = Case(one.name, image, self.classifier, probabilities, prediction, target, toward, query, rng)
            label = None if one.label is None else case.classes.index(one.label)
            cases.append(replace(case, label=label, mask=one.mask, toward_was_named=request.toward_was_named))
        return cases


class BatchExplainer(Explainer[Result]):
    """An explainer that works on several images at once, so that they share the classifier's batches.

    A subclass writes `_explain_batch`, and asks through `query_together`. The cases' images all have one size.
    """

    @abstractmethod
    def _explain_batch(self, cases: list[Case]) -> Sequence[Result]:
        """Return a result for each case, which must not depend on the other cases."""

    def _explain(self, case: Case) -> Result:
        return self._explain_batch([case])[0]

    def _batch_size(self, image: Tensor) -> int:
        if type(self)._explain is not BatchExplainer._explain:
            return 1  # A subclass that overrides `_explain` expects every case to pass through it.
        pixels_of_a_case = self.max_queries * image[0].numel()
        return min(MAX_CASES_IN_BATCH, 1 + MAX_PIXELS_IN_BATCH // pixels_of_a_case)


class PendingExplanations(Iterator[Result | Failure]):
    """What `explain_each` returns: an iterator that knows its work, so that a report can skip what it already has."""

    def __init__(
        self, explainer: Explainer[Result], images: ImageSet, request: Request, masks: ImageSet | None
    ) -> None:
        self.explainer = explainer
        self.masks = masks
        self.images = images
        self.request = request
        self.started = False
        self._results = self.only(range(len(images)))

    def __next__(self) -> Result | Failure:
        self.started = True
        return next(self._results)

    def only(self, positions: Iterable[int]) -> Iterator[Result | Failure]:
        """Explain just the images at these positions. Under torchrun the processes share them out."""

        def work(own_positions: list[int]) -> Iterator[Result | Failure]:
            masks = None if self.masks is None else self.masks[own_positions]
            return self.explainer._explain_set(self.images[own_positions], masks, self.request)

        return map_images(work, positions, "explaining", streaming=True)


def checked_classifier(classifier: object) -> Classifier:
    if not isinstance(classifier, Classifier):
        raise XplainError(
            f"Expected a Classifier, not a {type(classifier).__name__}. Wrap it: xi.Classifier(model, ...)."
        )
    return classifier


def match_classes(classifier: Classifier, classes: list[str], owner: str) -> list[int]:
    """Return where each of the classifier's classes stands among a fitted model's."""
    if set(classes) != set(checked_classifier(classifier).classes):
        raise XplainError(
            f"The classifier's classes ({listing(classifier.classes)}) differ from the {owner}'s ({listing(classes)}). "
            f"Give the classifier the same names with classes=, or fit the {owner} on images.labelled_by(classifier)."
        )
    return [classes.index(name) for name in classifier.classes]
