"""Metrics of a saliency map, other than deletion and insertion."""

import copy

import numpy as np
import torch
from scipy.stats import spearmanr
from torch import Tensor, nn

from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.pixels import resize, size_of
from xplain_i2i.edits.fills import blurred
from xplain_i2i.errors import XplainError
from xplain_i2i.evaluation.curves import pixel_ranks
from xplain_i2i.evaluation.trial import Trial
from xplain_i2i.runtime.devices import seeded

# These were chosen by eye, the two counts to keep the metrics affordable.
INFIDELITY_SAMPLES = 32
SENSITIVITY_SAMPLES = 3  # Each costs a whole explanation.
REGION_CELLS = 8  # Random regions are cut from smooth noise that has this many cells a side.
MIN_REGION_NOISE = 0.8  # In standard deviations, so the regions cover about a fifth of the image.
MAP_SCALE = 1e4  # Captum's rescaling of a map breaks down if its values are tiny.


def localisation(trial: Trial) -> float | None:
    """Return the share of the map's top pixels, as many as the mask has, that lie in the mask."""
    mask = trial.mask
    if mask is None or not mask.any() or mask.all():
        return None
    is_top = pixel_ranks(trial.saliency).numpy() < mask.sum()
    return float(mask[is_top].mean())


def infidelity(trial: Trial) -> float:
    """Return Captum's infidelity, with the map at its best scale, for smooth random regions that are blurred."""
    import captum.metrics  # It is slow to import, and most benchmarks do without it.

    image, classifier = trial.tensor, trial.classifier
    fill = blurred(image)
    target = classifier.classes.index(trial.explanation.target)

    def score(images: Tensor) -> Tensor:
        probabilities = classifier.query(images, [trial.explanation.name] * len(images))
        return torch.from_numpy(classifier.log_odds(probabilities, target)).float()

    def perturb(images: Tensor) -> tuple[Tensor, Tensor]:
        noise = torch.randn(len(images), 1, REGION_CELLS, REGION_CELLS)
        regions = resize(noise, size_of(image), "bicubic") > MIN_REGION_NOISE
        perturbation = regions.expand_as(images) / image.numel()
        return perturbation, torch.where(regions, fill, images)

    saliency = torch.from_numpy(MAP_SCALE * _normalised(trial.saliency)).float()
    with seeded(trial.setup.seed):
        result = captum.metrics.infidelity(
            score,
            perturb,
            image[None],
            saliency.expand(1, *image.shape).contiguous(),
            n_perturb_samples=INFIDELITY_SAMPLES,
            max_examples_per_batch=min(INFIDELITY_SAMPLES, classifier.batch_size(image)),
            normalize=True,
        )
    return float(result)


def sensitivity(trial: Trial) -> float:
    """Return Captum's sensitivity: the largest relative change of the map when pixels change by up to 0.02."""
    import captum.metrics

    def map_of(image: Tensor) -> np.ndarray:
        is_unchanged = image.equal(trial.tensor)
        return _normalised(trial.saliency if is_unchanged else trial.saliency_again(image.clamp(0, 1)))

    def explain(inputs: Tensor | tuple[Tensor]) -> Tensor | tuple[Tensor]:
        """Captum passes a tensor or a tuple of one. It scores wrongly, with no error, unless it gets the same back."""
        images = inputs[0] if isinstance(inputs, tuple) else inputs
        maps = torch.from_numpy(np.stack([map_of(image) for image in images]))
        return (maps,) if isinstance(inputs, tuple) else maps

    with seeded(trial.setup.seed):
        result = captum.metrics.sensitivity_max(explain, (trial.tensor[None],), n_perturb_samples=SENSITIVITY_SAMPLES)
    return float(result)


def stability(trial: Trial) -> float:
    return _likeness(trial.saliency, trial.saliency_again(seed=trial.setup.seed + 1))


def randomisation(trial: Trial) -> float:
    """Return how much of the map is left once the model's weights are scrambled."""
    explainer = copy.copy(trial.explainer)
    explainer.classifier = trial.setup.once(("scrambled", trial.classifier), lambda: _scrambled(trial.classifier))
    return abs(_likeness(trial.saliency, trial.saliency_again(explainer=explainer)))


def _scrambled(classifier: Classifier) -> Classifier:
    """Return a copy with each filter's weights shuffled. New random weights could make signals vanish altogether."""
    if not isinstance(classifier.model, nn.Module):
        raise XplainError("It needs a torch module's weights, and this model has none.")
    model = copy.deepcopy(classifier.model)
    with seeded(0), torch.no_grad():
        for weights in model.parameters():
            if weights.ndim > 1 and weights.is_floating_point():
                filters = weights.flatten(1)
                orders = torch.rand(filters.shape).argsort(1).to(filters.device)
                weights.copy_(filters.gather(1, orders).view(weights.shape))
    return classifier.around(model)


def _likeness(first: np.ndarray, second: np.ndarray) -> float:
    """Return Spearman's correlation. A flat map has none, so count it as like another flat map and nothing else."""
    first_is_flat, second_is_flat = np.ptp(first) == 0, np.ptp(second) == 0
    if first_is_flat or second_is_flat:
        return float(first_is_flat and second_is_flat)
    return float(spearmanr(first, second, axis=None).statistic)


def _normalised(saliency: np.ndarray) -> np.ndarray:
    root_mean_square = float(np.sqrt(np.square(saliency, dtype=float).mean()))
    return saliency / max(root_mean_square, 1e-30)
