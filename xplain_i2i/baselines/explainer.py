"""`CaptumExplainer`."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from captum._utils.models.linear_model import SkLearnRidge
from captum.attr import GradientShap, IntegratedGradients, Lime, Occlusion, Saliency
from skimage.segmentation import slic
from torch import Tensor

from xplain_i2i.baselines.gradcam import grad_cam
from xplain_i2i.classifier.models import module_of
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.decode import to_array
from xplain_i2i.data.pixels import blur, resize, size_of
from xplain_i2i.edits.fills import FILL_BLUR
from xplain_i2i.errors import XplainError, check_choice, check_count
from xplain_i2i.explainer import Case, Explainer
from xplain_i2i.results import Explanation
from xplain_i2i.runtime.devices import seeded
from xplain_i2i.stats import log_odds

_SMOOTHING = 0.04


class _Subject:
    """One image and its classifier, in the forms that Captum takes."""

    def __init__(self, case: Case, classifier: Classifier) -> None:
        self.case, self.classifier = case, classifier
        self.image = case.image.clone()  # The caller may have made it in inference mode.
        self.inputs, self.fill = self.image[None], blur(self.image, FILL_BLUR)[None]
        self.batch = classifier.batch_size(self.image)

    def answers(self, images: Tensor) -> Tensor:
        return torch.from_numpy(log_odds(self.case.query(images.clamp(0, 1)), self.case.target)).float()

    def slopes(self, images: Tensor) -> Tensor:
        """The same score, with its gradient."""
        self.case.query.charge(len(images))
        logits, target = self.classifier.differentiable(images), self.case.target
        return logits[:, target] - logits[:, np.arange(logits.shape[1]) != target].logsumexp(1)


def _grad_cam(subject: _Subject) -> Tensor:
    if (model := module_of(subject.classifier.model)) is None:
        raise XplainError("Grad-CAM needs a torch module's layers, and this model has none. Use 'occlusion' or 'lime'.")
    return grad_cam(model, subject.slopes, subject.image)


def _gradients(subject: _Subject) -> Tensor:
    return _smooth(Saliency(subject.slopes).attribute(subject.inputs.requires_grad_()))


def _integrated_gradients(subject: _Subject) -> Tensor:
    options: Any = {"n_steps": subject.case.query.left, "internal_batch_size": subject.batch}
    return _smooth(IntegratedGradients(subject.slopes).attribute(subject.inputs, subject.fill, **options))


def _gradient_shap(subject: _Subject) -> Tensor:
    fills = torch.stack([blur(subject.image, FILL_BLUR * factor) for factor in (0.5, 1, 2)])
    method, total = GradientShap(subject.slopes), torch.zeros_like(subject.inputs)
    while count := min(subject.batch, subject.case.query.left):  # Captum would run every sample at once.
        total += count * method.attribute(subject.inputs, fills, n_samples=count, stdevs=0.01).detach()
    return _smooth(total)


def _occlusion(subject: _Subject) -> Tensor:
    places = math.isqrt(subject.case.query.left - 1)
    window = [math.ceil(side / min(4, places)) for side in size_of(subject.image)]
    strides = [
        max(1, math.ceil((side - w) / (places - 1))) for side, w in zip(size_of(subject.image), window, strict=True)
    ]
    channels = len(subject.image)
    return _smooth(
        Occlusion(subject.answers).attribute(
            subject.inputs,
            (channels, *window),
            (channels, *strides),
            subject.fill,
            perturbations_per_eval=subject.batch,
        )
    )


def _lime(subject: _Subject) -> Tensor:
    samples = subject.case.query.left
    segments = torch.from_numpy(slic(to_array(subject.image), max(4, samples // 4), 20, sigma=1, start_label=0))
    method = Lime(subject.answers, SkLearnRidge(alpha=1.0), similarity_func=lambda *_, **__: 1.0)
    options: Any = {"feature_mask": segments[None, None], "n_samples": samples, "perturbations_per_eval": subject.batch}
    return _smooth(method.attribute(subject.inputs, subject.fill, **options))


def _noise(subject: _Subject) -> Tensor:
    # Seeded by the image too, or one map would stand for every image.
    rng = np.random.default_rng([int(subject.case.rng.integers(2**32)), int(1000 * subject.image.sum())])
    return resize(torch.from_numpy(rng.normal(size=(1, 8, 8))).float(), size_of(subject.image), "bicubic")[0]


def _centre(subject: _Subject) -> Tensor:
    rows, columns = (torch.linspace(-1, 1, side) for side in size_of(subject.image))
    return (-2 * (rows[:, None] ** 2 + columns**2)).exp()


def _smooth(attributions: Any) -> Tensor:
    return blur(attributions[0].detach().sum(0), _SMOOTHING)


class _Method(NamedTuple):
    attribute: Callable[[_Subject], Tensor]
    queries: int
    least_queries: int


METHODS = {
    "grad-cam": _Method(_grad_cam, 3, 3),
    "integrated-gradients": _Method(_integrated_gradients, 33, 3),
    "gradient-shap": _Method(_gradient_shap, 33, 2),
    "occlusion": _Method(_occlusion, 102, 6),
    "lime": _Method(_lime, 161, 9),
    "gradients": _Method(_gradients, 2, 2),
    "noise": _Method(_noise, 1, 1),
    "centre": _Method(_centre, 1, 1),
}


class CaptumExplainer(Explainer[Explanation]):
    """A saliency map from Captum, or a control that ignores the model: "noise" or "centre".

    Every method explains the target's log-odds, and starts from a blurred copy of the image where it needs a baseline.
    All but Grad-CAM are smoothed. `max_queries` sets the number of steps, samples or windows.
    """

    def __init__(self, classifier: Classifier, method: str = "grad-cam", max_queries: int | None = None) -> None:
        check_choice("method", method, METHODS)
        self.method = method
        _, usual, least = METHODS[method]
        super().__init__(classifier, usual if max_queries is None else check_count("max_queries", max_queries, least))

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"method": self.method}

    def _explain(self, case: Case) -> Explanation:
        with _isolated(int(case.rng.integers(2**31))):
            saliency = METHODS[self.method].attribute(_Subject(case, self.classifier)).detach()
        blank = f"The map is blank: {self.method} found nothing that supports {case.classes[case.target]}."
        return Explanation(**case.fields(saliency, [] if saliency.any() else [blank]))


@contextmanager
def _isolated(seed: int) -> Iterator[None]:
    """Captum draws from torch's and NumPy's global generators. Seed both, and restore them."""
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        with seeded(seed), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="captum")
            yield
    finally:
        np.random.set_state(state)
