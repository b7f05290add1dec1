"""Explain one image with one method, and score the explanation."""

import time

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.data.pixels import shrink
from xplain_i2i.errors import ImageError, XplainError
from xplain_i2i.evaluation.catalogue import COSTS
from xplain_i2i.evaluation.metric import Metric
from xplain_i2i.evaluation.rows import PICTURE_NAME, Row
from xplain_i2i.evaluation.trial import Setup, Trial
from xplain_i2i.explainer import Explainer
from xplain_i2i.results import Explanation

PICTURED_IMAGES = 6  # The first few images' maps are kept for the page.
PICTURE_SIDE = 192


def scored_row(
    explainer: Explainer[Explanation], original: Tensor, position: int, metrics: list[Metric], setup: Setup
) -> Row:
    """Return the values of the metrics that work, and the errors of those that do not."""
    try:
        trial = _explain(explainer, original, position, setup)
    except Exception as error:  # A user's own explainer may raise anything.
        return Row(error=_reason(error))

    values = {}
    errors: dict[str, str] = {}
    for metric in (*metrics, *COSTS):
        if metric.family_name in errors:
            continue
        try:
            value = metric.value_for(trial)
        except Exception as error:  # So may a user's own metric.
            errors[metric.family_name] = f"{metric.family_name}: {_reason(error)}"
            continue
        if value is not None:
            values[metric.name] = value

    if position < PICTURED_IMAGES:
        saliency = torch.from_numpy(trial.saliency).float()
        trial.saved[PICTURE_NAME] = shrink(torch.cat([trial.tensor, saliency[None]]), PICTURE_SIDE)
    return Row(trial.explanation.prediction, values, " ".join(errors.values()), trial.saved)


def _explain(explainer: Explainer[Explanation], original: Tensor, position: int, setup: Setup) -> Trial:
    image = explainer.classifier.prepare(original)
    started = time.perf_counter()
    explanation = explainer.explain_prepared(image, setup.images.names[position], seed=setup.seed)
    seconds = time.perf_counter() - started
    if explanation.saliency.shape != explanation.image.shape[:2] or not np.isfinite(explanation.saliency).all():
        raise ImageError("The saliency map must be finite, and have the image's height and width.")
    return Trial(explainer, explanation, seconds, position, original, setup)


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, XplainError) else f"{type(error).__name__}: {error}"
