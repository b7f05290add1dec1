"""`benchmark`: every explainer on every image, with each row saved as it finishes."""

import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from xplain_i2i import shards, storage
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.pixels import shrink
from xplain_i2i.data.sources import images_to_score
from xplain_i2i.errors import ImageError, XplainError, XplainWarning, check_count, listing
from xplain_i2i.evaluation.catalogue import METRICS, chosen_metrics
from xplain_i2i.evaluation.masks import mask_reader, matched_masks
from xplain_i2i.evaluation.result import KIND, SHOWN, Benchmark, row_folder
from xplain_i2i.evaluation.trial import Trial
from xplain_i2i.explainer import Explainer, match_classes


def benchmark(
    explainers: Mapping[str, Explainer[Any]],
    images: Any,
    out: storage.PathLike,
    *,
    metrics: str | Sequence[str] | None = None,
    masks: Any = None,
    judge: Classifier | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Benchmark:
    """Score the explainers, and write a report in `out`. Repeat the call to resume, or to add explainers.

    Args:
        explainers: a name → an explainer, for any number of them.
        metrics: names, among which "default" and "all" stand for several.
        masks: where the evidence is known to be: one mask for each image, or a folder of them.
        judge: a second classifier, to see whether flips carry over to it.
    """
    if (
        not isinstance(explainers, Mapping)
        or not explainers
        or not all(isinstance(e, Explainer) for e in explainers.values())
    ):
        raise XplainError("Pass the explainers by name, such as {'grad-cam': xi.CaptumExplainer(classifier)}.")
    data, names = images_to_score(images), chosen_metrics(metrics, masks=masks, judge=judge)
    masks = None if masks is None else matched_masks(masks, data)
    if judge is not None:
        for explainer in explainers.values():
            match_classes(judge, explainer.classifier.classes, "explained model")
    job = _Job(
        {str(name): e for name, e in explainers.items()}, data, names, masks, judge, check_count("seed", seed, 0)
    )
    folder, methods = job.register(out)

    def work() -> None:
        for index in tqdm(shards.own(len(data)), "benchmark", unit="image", disable=not progress or shards.rank() > 0):
            job.fill(folder, methods, index)

    shards.gather(work)
    result = shards.once(lambda: Benchmark.load(folder).write(folder))
    if len(failed := result.rows[result.rows["error"] != ""]):
        message = f"{len(failed)} rows of {listing(failed['method'].unique())} have an error. {failed['error'].iloc[0]}"
        warnings.warn(message, XplainWarning, 2)
    return result


@dataclass
class _Job:
    explainers: dict[str, Explainer[Any]]
    data: ImageSet
    metrics: list[str]
    masks: ImageSet | None
    judge: Classifier | None
    seed: int
    shared: dict[Any, Any] = field(default_factory=dict)

    def register(self, out: storage.PathLike) -> tuple[Path, list[str]]:
        """The folder, and the names of all its methods, earlier calls' included."""
        own = {
            name: explainer.settings() | {"classifier": explainer.classifier.fingerprint()}
            for name, explainer in self.explainers.items()
        }
        settings = {"data": self.data.fingerprint(), "metrics": self.metrics, "seed": self.seed}
        others = {"masks": self.masks and self.masks.fingerprint(), "judge": self.judge and self.judge.fingerprint()}
        with storage.JobFolder(out, KIND) as job:
            job.check(own, "methods")
            job.require(settings | others)
            job.require(own, "methods")
            job.update(images=self.data.names, groups=None if self.data.groups is None else self.data.groups.tolist())
        return job.path, list(job.record["methods"])

    def fill(self, folder: Path, methods: list[str], index: int) -> None:
        original = None
        for name, explainer in self.explainers.items():
            place = row_folder(folder, index, methods.index(name))
            with suppress(XplainError), storage.opened(place, "row") as (row, _):
                if not row["error"]:
                    continue
            try:
                original = self.data.read(index) if original is None else original
                row, arrays = self._measure(explainer, original, index)
            except Exception as error:  # A user's own explainer may raise anything.
                row, arrays = {"error": _reason(error)}, {}
            storage.save(place, "row", row, arrays)

    def _measure(
        self, explainer: Explainer[Any], original: Tensor, index: int
    ) -> tuple[dict[str, Any], dict[str, Tensor]]:
        image, started = explainer.classifier.prepare(original), time.perf_counter()
        explanation = explainer.explain_prepared(image, self.data.names[index], seed=self.seed)
        seconds = time.perf_counter() - started
        if explanation.saliency.shape != explanation.image.shape[:2] or not np.isfinite(explanation.saliency).all():
            raise ImageError("The saliency map must be finite, and have the image's height and width.")
        mask = None if self.masks is None else mask_reader(self.masks, index)
        trial = Trial(explainer, explanation, original, self.seed, mask, self.judge, self.shared)
        values, errors = {"seconds": seconds, "queries": explanation.queries}, []
        for metric in self.metrics:
            try:
                values |= METRICS[metric](trial)
            except XplainError as error:
                errors.append(f"{metric}: {error}")
        if index < SHOWN:
            trial.arrays["picture"] = shrink(
                torch.cat([trial.image, torch.from_numpy(explanation.saliency)[None].float()]), 192
            )
        finite = {name: float(value) for name, value in values.items() if np.isfinite(value)}
        return {"prediction": explanation.prediction, "values": finite, "error": " ".join(errors)}, trial.arrays


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, XplainError) else f"{type(error).__name__}: {error}"
