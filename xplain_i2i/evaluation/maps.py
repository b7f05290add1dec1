"""Metrics of a saliency map. Each returns its values by name, and leaves out those that do not apply."""

import copy
from typing import Any

import numpy as np
import torch
from scipy.stats import rankdata
from torch import Tensor, nn

from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.pixels import blur, resize, size_of
from xplain_i2i.edits.fills import FILL_BLUR
from xplain_i2i.errors import XplainError
from xplain_i2i.evaluation.curves import deletion_insertion, ranks
from xplain_i2i.evaluation.trial import Trial
from xplain_i2i.runtime.devices import seeded
from xplain_i2i.stats import log_odds

_PERTURBATIONS = 32
_NEIGHBOURS = 3


def faithfulness(trial: Trial, fill: str) -> dict[str, float]:
    curves = deletion_insertion(trial.classifier, trial.explanation, fill)
    trial.arrays[f"curves {fill}"] = torch.from_numpy(np.stack(curves))
    deletion, insertion = curves.areas
    return {f"gain_{fill}": insertion - deletion, f"deletion_{fill}": deletion, f"insertion_{fill}": insertion}


def infidelity(trial: Trial) -> dict[str, float]:
    """Captum's, with the map at its best scale, for smooth random regions that are blurred."""
    from captum.metrics import infidelity as measure

    image, classifier, explanation = trial.image, trial.classifier, trial.explanation
    fill, target = blur(image, FILL_BLUR).clamp(0, 1), classifier.classes.index(explanation.target)

    def score(images: Tensor) -> Tensor:
        return torch.from_numpy(log_odds(classifier.query(images, [explanation.name] * len(images)), target)).float()

    def perturb(images: Tensor) -> tuple[Tensor, Tensor]:
        regions = resize(torch.randn(len(images), 1, 8, 8), size_of(image), "bicubic") > 0.8
        return regions.expand_as(images) / image.numel(), torch.where(regions, fill, images)

    # Captum's rescaling assumes a map that is not tiny.
    saliency = torch.from_numpy(1e4 * _unit(explanation.saliency)).float().expand(1, *image.shape).contiguous()
    options: Any = {
        "n_perturb_samples": _PERTURBATIONS,
        "max_examples_per_batch": min(_PERTURBATIONS, classifier.batch_size(image)),
    }
    with seeded(trial.seed):
        return {"infidelity": float(measure(score, perturb, image[None], saliency, normalize=True, **options))}


def sensitivity(trial: Trial) -> dict[str, float]:
    """Captum's: the largest relative change of the map when pixels change by up to 0.02."""
    from captum.metrics import sensitivity_max

    def explain(inputs: Any) -> Any:
        images = inputs[0] if isinstance(inputs, tuple) else inputs
        maps = [
            trial.explanation.saliency if one.equal(trial.image) else trial.again(one.clamp(0, 1)) for one in images
        ]
        found = torch.from_numpy(np.stack([_unit(saliency) for saliency in maps]))
        return (found,) if isinstance(inputs, tuple) else found

    with seeded(trial.seed):
        return {"sensitivity": float(sensitivity_max(explain, (trial.image[None],), n_perturb_samples=_NEIGHBOURS))}


def stability(trial: Trial) -> dict[str, float]:
    return {"stability": rank_correlation(trial.explanation.saliency, trial.again(seed=trial.seed + 1))}


def randomisation(trial: Trial) -> dict[str, float]:
    """How much of the map is left once the model's weights are scrambled."""
    explainer = copy.copy(trial.explainer)
    explainer.classifier = trial.once(("scrambled", id(trial.classifier)), lambda: scrambled(trial.classifier))
    return {"randomisation": abs(rank_correlation(trial.explanation.saliency, trial.again(explainer=explainer)))}


def localisation(trial: Trial) -> dict[str, float]:
    """The share of the map's top pixels, as many as the mask has, that lie in the mask."""
    if trial.mask is None:
        raise XplainError("It needs masks=.")
    inside = trial.classifier.framing(resize(trial.mask(), size_of(trial.original)))[0] > 0.5
    if not inside.any() or inside.all():
        return {}
    return {"localisation": float(inside[ranks(trial.explanation.saliency) < inside.sum()].float().mean())}


def scrambled(classifier: Classifier) -> Classifier:
    """A copy with each filter's weights shuffled. New random weights could make signals vanish, and prove nothing."""
    if not isinstance(classifier.model, nn.Module):
        raise XplainError("It needs a torch module's weights, and this model has none.")
    model = copy.deepcopy(classifier.model)
    with seeded(0), torch.no_grad():
        for weights in model.parameters():
            if weights.ndim > 1 and weights.is_floating_point():
                rows = weights.flatten(1)
                weights.copy_(rows.gather(1, torch.rand(rows.shape).argsort(1).to(rows.device)).view(weights.shape))
    return classifier.around(model)


def rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Spearman's. A flat map is like another flat map, and like nothing else."""
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return float(np.ptp(first) == np.ptp(second))
    return float(np.corrcoef(rankdata(first), rankdata(second))[0, 1])


def _unit(saliency: np.ndarray) -> np.ndarray:
    return saliency / max(float(np.sqrt(np.square(saliency, dtype=float).mean())), 1e-30)
