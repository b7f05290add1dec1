"""Captum's methods and the two controls. Each turns a `Subject` into a map. All constants were chosen by eye."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from captum._utils.models.linear_model import SkLearnRidge
from captum.attr import GradientShap, IntegratedGradients, Lime, Occlusion, Saliency
from skimage.segmentation import slic
from torch import Tensor

from xplain_i2i.baselines.gradcam import grad_cam
from xplain_i2i.baselines.subject import Subject
from xplain_i2i.classifier.models import module_of
from xplain_i2i.data.decode import to_array
from xplain_i2i.data.pixels import blur, resize, size_of
from xplain_i2i.edits.fills import FILL_BLUR
from xplain_i2i.errors import XplainError

MAP_SMOOTHING = 0.04  # The width of a Gaussian, as a share of the side.
SHAP_BLURS = (FILL_BLUR / 2, FILL_BLUR, 2 * FILL_BLUR)
SHAP_NOISE = 0.01
OCCLUSION_WINDOWS_PER_SIDE = 4  # A window is a quarter of the side, unless too few are left to cover the image.
LIME_SAMPLES_PER_SUPERPIXEL = 4
MIN_SUPERPIXELS = 4
SUPERPIXEL_COMPACTNESS = 20
NOISE_GRID = 8  # The noise control has this many independent values along each side.
CENTRE_FALLOFF = 2


class Method(NamedTuple):
    attribute: Callable[[Subject], Tensor]
    default_queries: int
    min_queries: int
    """Both counts include the query of the image itself."""
    needs_gradients: bool = False


def _grad_cam(subject: Subject) -> Tensor:
    module = module_of(subject.classifier.model)
    if module is None:
        raise XplainError("Grad-CAM needs a torch module's layers, and this model has none. Use 'occlusion' or 'lime'.")
    return grad_cam(module, subject.score_with_gradient, subject.image)


def _gradients(subject: Subject) -> Tensor:
    method = Saliency(subject.score_with_gradient)
    return _smooth(method.attribute(subject.inputs.requires_grad_()))


def _integrated_gradients(subject: Subject) -> Tensor:
    baseline = subject.baselines()
    attributions = IntegratedGradients(subject.score_with_gradient).attribute(
        subject.inputs, baseline, n_steps=subject.queries_left, internal_batch_size=subject.batch_size
    )
    return _smooth(attributions)


def _gradient_shap(subject: Subject) -> Tensor:
    baselines = subject.baselines(SHAP_BLURS)
    method = GradientShap(subject.score_with_gradient)
    total = torch.zeros_like(subject.inputs)
    while subject.queries_left:  # Captum would run every sample at once.
        samples = min(subject.batch_size, subject.queries_left)
        mean = method.attribute(subject.inputs, baselines, n_samples=samples, stdevs=SHAP_NOISE)
        total += samples * mean.detach()
    return _smooth(total)


def _occlusion(subject: Subject) -> Tensor:
    baseline = subject.baselines()
    places_per_side = math.isqrt(subject.queries_left)
    channels = len(subject.image)
    window, strides = [channels], [channels]
    for side in size_of(subject.image):
        length = math.ceil(side / min(OCCLUSION_WINDOWS_PER_SIDE, places_per_side))
        window.append(length)
        strides.append(max(1, math.ceil((side - length) / (places_per_side - 1))))
    attributions = Occlusion(subject.score).attribute(
        subject.inputs, tuple(window), tuple(strides), baseline, perturbations_per_eval=subject.batch_size
    )
    return _smooth_unless_unmoved(attributions, subject)


def _lime(subject: Subject) -> Tensor:
    count = max(MIN_SUPERPIXELS, subject.queries_left // LIME_SAMPLES_PER_SUPERPIXEL)
    superpixels = slic(to_array(subject.image), count, SUPERPIXEL_COMPACTNESS, sigma=1, start_label=0)
    baseline = subject.baselines()
    # Captum's own choice, a lasso, can return only zeros. Here every sample weighs the same in a ridge fit.
    method = Lime(subject.score, SkLearnRidge(alpha=1.0), similarity_func=lambda *_, **__: 1.0)
    attributions = method.attribute(
        subject.inputs,
        baseline,
        feature_mask=torch.from_numpy(superpixels)[None, None],
        n_samples=subject.queries_left,
        perturbations_per_eval=subject.batch_size,
    )
    return _smooth_unless_unmoved(attributions, subject)


def _noise(subject: Subject) -> Tensor:
    case_seed = int(subject.case.rng.integers(2**32))
    image_seed = int(1000 * subject.image.sum())  # Without it, one map would stand for every image.
    coarse = np.random.default_rng([case_seed, image_seed]).normal(size=(1, NOISE_GRID, NOISE_GRID))
    return resize(torch.from_numpy(coarse).float(), size_of(subject.image), "bicubic")[0]


def _centre(subject: Subject) -> Tensor:
    rows, columns = (torch.linspace(-1, 1, side) for side in size_of(subject.image))
    squared_distances = rows[:, None] ** 2 + columns**2
    return torch.exp(-CENTRE_FALLOFF * squared_distances)


def _smooth(attributions: Tensor) -> Tensor:
    """Turn Captum's batch of one into a map, summed over the channels."""
    return blur(attributions[0].detach().sum(0), MAP_SMOOTHING)


def _smooth_unless_unmoved(attributions: Tensor, subject: Subject) -> Tensor:
    """If no query moved the model, the attributions are rounding errors, which a picture would scale up."""
    return _smooth(attributions if subject.has_moved else torch.zeros_like(attributions))


METHODS = {
    "grad-cam": Method(_grad_cam, default_queries=3, min_queries=3, needs_gradients=True),
    "integrated-gradients": Method(_integrated_gradients, default_queries=33, min_queries=3, needs_gradients=True),
    "gradient-shap": Method(_gradient_shap, default_queries=33, min_queries=2, needs_gradients=True),
    "occlusion": Method(_occlusion, default_queries=102, min_queries=6),
    "lime": Method(_lime, default_queries=161, min_queries=9),
    "gradients": Method(_gradients, default_queries=2, min_queries=2, needs_gradients=True),
    "noise": Method(_noise, default_queries=1, min_queries=1),
    "centre": Method(_centre, default_queries=1, min_queries=1),
}
