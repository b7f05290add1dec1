"""`CaptumExplainer`."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.baselines.methods import METHODS as METHODS
from xplain_i2i.baselines.subject import Subject
from xplain_i2i.classifier.wrapper import GRADIENT_HINT, Classifier
from xplain_i2i.errors import ImageError, XplainError, check_choice, check_count
from xplain_i2i.explainer import Case, Explainer
from xplain_i2i.results import Explanation
from xplain_i2i.runtime.devices import full_precision, seeded
from xplain_i2i.storage import Json


class CaptumExplainer(Explainer[Explanation]):
    """A saliency map from Captum, or a control that ignores the model: "noise" or "centre".

    Every method explains the target's log-odds, and starts from a blurred copy of the image where it needs a baseline,
    or from grey if the model reads what a blur keeps. All but Grad-CAM are smoothed.
    `max_queries` sets the number of steps, samples or windows.
    """

    def __init__(self, classifier: Classifier, method: str = "grad-cam", max_queries: int | None = None) -> None:
        check_choice("method", method, METHODS)
        self.method = method
        if max_queries is None:
            max_queries = METHODS[method].default_queries
        super().__init__(classifier, check_count("max_queries", max_queries, METHODS[method].min_queries))

    def settings(self) -> Json:
        return super().settings() | {"method": self.method}

    def _explain(self, case: Case) -> Explanation:
        saliency = self._attribute(case)
        if not saliency.isfinite().all():
            raise ImageError(
                f"The model's gradients are NaN or infinite for {case.name}. Run it in float32, or use 'occlusion'."
            )
        notes = []
        if saliency.min() == saliency.max():
            notes.append(f"The map is blank: {self.method} found nothing that supports {case.classes[case.target]}.")
        return Explanation(**case.fields(saliency, notes))

    def _attribute(self, case: Case) -> Tensor:
        method = METHODS[self.method]
        seed = int(case.rng.integers(2**31))
        with _seeded_for_captum(seed), full_precision(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="captum")
            try:
                return method.attribute(Subject(case, self.classifier)).detach()
            except RuntimeError as error:
                if not method.needs_gradients or isinstance(error, torch.OutOfMemoryError):
                    raise
                raise XplainError(
                    "The model's gradients do not reach the image. A part of it may be quantised or detached, or run "
                    f"under no_grad ({error!s:.120}). {GRADIENT_HINT}"
                ) from error


@contextmanager
def _seeded_for_captum(seed: int) -> Iterator[None]:
    """Captum draws from torch's and NumPy's global generators. Seed both, and restore them."""
    numpy_state = np.random.get_state()
    np.random.seed(seed)
    try:
        with seeded(seed):
            yield
    finally:
        np.random.set_state(numpy_state)
