"""The interface of every method. A backend writes `_explain`."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from tqdm.auto import tqdm

from xplain_i2i import shards
from xplain_i2i.classifier.queries import Queries
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.decode import ImageLike, decode, name_of, to_array
from xplain_i2i.data.pixels import distance
from xplain_i2i.data.sources import as_images
from xplain_i2i.errors import ImageError, XplainError, XplainWarning, check_count, listing
from xplain_i2i.lockstep import together
from xplain_i2i.results import Counterfactual, Explanation, Failure
from xplain_i2i.runtime.devices import CPU

MAX_EXPLAINED_PIXELS = 1024 * 1024
CLEAR_MARGIN = 1e-3  # Above the rounding that differs between batches, so that a verdict holds when checked alone.
_MOST_TOGETHER = 8
_MOST_PIXELS_TOGETHER = 50_000_000

Result = TypeVar("Result", bound=Explanation)
_Named = tuple[str, Tensor | ImageError]


@dataclass(frozen=True)
class Case:
    """One image being explained. Classes are positions in the classifier's order."""

    name: str
    image: Tensor
    classes: list[str]
    probabilities: np.ndarray
    prediction: int
    target: int
    toward: list[int]
    query: Queries
    rng: np.random.Generator

    def series(self, values: np.ndarray) -> pd.Series:
        return pd.Series(values, index=self.classes, dtype=float)

    def counterfactual(self, image: Tensor, target: int, probabilities: np.ndarray) -> Counterfactual:
        said = self.classes[int(probabilities.argmax())]
        change = float(distance(image, self.image))
        return Counterfactual(to_array(image), self.classes[target], said, self.series(probabilities), change)

    def fields(self, saliency: Tensor, warnings: Sequence[str] = ()) -> dict[str, Any]:
        """The arguments that every `Explanation` takes. Call it after the last query."""
        return {
            "name": self.name,
            "image": to_array(self.image),
            "prediction": self.classes[self.prediction],
            "probabilities": self.series(self.probabilities),
            "target": self.classes[self.target],
            "saliency": to_array(saliency[None])[..., 0],
            "queries": self.query.spent,
            "warnings": list(warnings),
        }


class Explainer(ABC, Generic[Result]):
    interleaves = False
    """Whether several images may be explained in turns, sharing batches. `_explain` must then keep to its case."""

    def __init__(self, classifier: Classifier, max_queries: int) -> None:
        self.classifier = checked_classifier(classifier)
        self.max_queries = check_count("max_queries", max_queries)

    @abstractmethod
    def _explain(self, case: Case) -> Result: ...

    @property
    def _image_device(self) -> torch.device:
        """Where `_explain` gets its image."""
        return CPU

    def settings(self) -> dict[str, Any]:
        """What sets its results, apart from the classifier. A benchmark resumes only under the same settings."""
        return {"kind": type(self).__name__, "max_queries": self.max_queries}

    def explain(
        self, image: ImageLike, target: str | None = None, toward: str | Sequence[str] | None = None, seed: int = 0
    ) -> Result:
        """Explain the classifier's decision on one image.

        Args:
            target: the class that `saliency` supports; the prediction by default.
            toward: the class or classes to find counterfactuals for; every other class by default.
        """
        name = name_of(image)
        return self.explain_prepared(self.classifier.prepare(decode(image, name)), name, target, toward, seed)

    def explain_many(
        self, images: Any, target: str | None = None, toward: str | Sequence[str] | None = None, seed: int = 0
    ) -> list[Result | Failure]:
        """What `explain` gives for each image, up to rounding. One that cannot be explained becomes a `Failure`."""
        results = list(self.explain_each(images, target, toward, seed))
        if failed := [result.name for result in results if isinstance(result, Failure)]:
            warnings.warn(f"Could not explain {listing(failed, 5)}. Each Failure says why.", XplainWarning, 2)
        return results

    def explain_each(
        self, images: Any, target: str | None = None, toward: str | Sequence[str] | None = None, seed: int = 0
    ) -> Iterator[Result | Failure]:
        """Like `explain_many`, but yields each result as it is ready."""
        data = as_images(images)
        own = data[shards.own(len(data))]

        def attempt(name: str, image: Tensor | ImageError) -> Result | Failure:
            try:
                if isinstance(image, ImageError):
                    raise image
                return self.explain_prepared(image, name, target, toward, seed)
            except ImageError as error:
                return Failure(name, str(error))

        def own_results() -> Iterator[Result | Failure]:
            for group in self._groups(zip(own.names, own.stream(self.classifier.prepare), strict=True)):
                jobs = [partial(attempt, *item) for item in group]
                yield from together(jobs) if len(jobs) > 1 else [jobs[0]()]

        results = own_results()
        for _ in tqdm(range(0, len(data), shards.count()), "explaining", leave=False, disable=None):
            yield from chain.from_iterable(shards.gather(lambda: list(islice(results, 1))))

    def explain_prepared(
        self, image: Tensor, name: str, target: str | None = None, toward: Any = None, seed: int = 0
    ) -> Result:
        """Like `explain`, for an image that the classifier's `prepare` has returned."""
        if image[0].numel() > MAX_EXPLAINED_PIXELS:
            raise ImageError(
                f"{name} reaches the classifier with over {MAX_EXPLAINED_PIXELS:,} pixels, the most that can be "
                "explained. Give the Classifier a smaller size=."
            )
        classes = self.classifier.classes
        rng = np.random.default_rng(check_count("seed", seed, 0))
        supported = None if target is None else self._position("target", target)
        asked = classes if toward is None else [toward] if np.ndim(toward) == 0 else toward
        wanted = sorted({self._position("toward", item) for item in asked})
        image, query = image.to(self._image_device), Queries(self.classifier, name, self.max_queries)
        with torch.no_grad():
            probabilities = query(image[None])[0]
            prediction = int(probabilities.argmax())
            supported = prediction if supported is None else supported
            others = [position for position in wanted if position != prediction]
            return self._explain(Case(name, image, classes, probabilities, prediction, supported, others, query, rng))

    def _groups(self, images: Iterator[_Named]) -> Iterator[list[_Named]]:
        """The images to explain at one time. A method may keep every image that it queries, which bounds them."""
        group: list[_Named] = []
        pixels = 0
        for name, image in images:
            group.append((name, image))
            pixels += self.max_queries * image[0].numel() if isinstance(image, Tensor) else 0
            if not self.interleaves or len(group) == _MOST_TOGETHER or pixels >= _MOST_PIXELS_TOGETHER:
                yield group
                group, pixels = [], 0
        if group:
            yield group

    def _position(self, argument: str, name: object) -> int:
        classes = self.classifier.classes
        if str(name) not in classes:
            raise XplainError(f"{argument}={name!r} is not a class. Choose from {listing(classes)}.")
        return classes.index(str(name))


def checked_classifier(classifier: object) -> Classifier:
    if not isinstance(classifier, Classifier):
        raise XplainError(
            f"Expected a Classifier, not a {type(classifier).__name__}. Wrap it: xi.Classifier(model, ...)."
        )
    return classifier


def match_classes(classifier: Classifier, classes: list[str], owner: str) -> list[int]:
    """Where each of the classifier's classes stands among a fitted model's."""
    if set(classes) != set(checked_classifier(classifier).classes):
        raise XplainError(
            f"The classifier's classes ({listing(classifier.classes)}) differ from the {owner}'s ({listing(classes)}). "
            f"Give the classifier the same names with classes=, or fit the {owner} on images.labelled_by(classifier)."
        )
    return [classes.index(name) for name in classifier.classes]
