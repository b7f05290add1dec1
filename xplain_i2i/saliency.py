"""Refine a first saliency map with queries, so that it follows the classifier and not only the generator."""

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.data.pixels import blur, resize, size_of
from xplain_i2i.explainer import Case, margins

QUERIES = 96
_ROUNDS = 3
_GRID = 32
_FIRST_MAP_WEIGHT = 0.6


def refine(case: Case, first: Tensor) -> Tensor:
    """Return a height × width map of unit root mean square, using up to `QUERIES` of the queries that are left.

    Each round shows the classifier pairs of images that keep, or lose, the top of the current map plus and minus
    smooth noise; the rest is blurred. A ridge fit says which pixels account for the differences within pairs.
    """
    first = _standard(blur(resize(first[None], _GRID), 0.04)[0])
    current = first
    pairs = min(QUERIES, case.query.left) // (2 * _ROUNDS)
    contrasts, effects = [], []
    for turn in range(_ROUNDS if pairs else 0):
        noise = resize(torch.from_numpy(case.rng.normal(size=(pairs, 8, 8))).float(), _GRID, "bicubic")
        maps = torch.stack([current + noise, current - noise]).flatten(2)
        ranks = maps.argsort(2).argsort(2) / _GRID**2
        shown = (ranks > torch.from_numpy(case.rng.uniform(0.6, 0.9, (pairs, 1)))).float()
        shown = 1 - shown if turn % 2 else shown
        scores = _scores(case, shown.view(-1, 1, _GRID, _GRID)).view(2, pairs)
        contrasts.append(blur((shown[0] - shown[1]).view(-1, _GRID, _GRID), 0.04).flatten(1))
        effects.append(scores[0] - scores[1])
        design = torch.cat(contrasts)
        gram = design @ design.T
        weights = torch.linalg.solve(gram + (gram.diag().mean() + 1e-6) * torch.eye(len(gram)), torch.cat(effects))
        current = _standard(_standard((weights @ design).view(_GRID, _GRID)) + _FIRST_MAP_WEIGHT * first)
    return resize(current[None], size_of(case.image), "bicubic")[0]


def _scores(case: Case, shown: Tensor) -> Tensor:
    fill = blur(case.image, 1 / 8)
    probabilities = [
        case.query(torch.lerp(fill, case.image, resize(shown[part], size_of(fill))).clamp(0, 1))
        for part in case.query.chunks(len(shown), fill)
    ]
    return torch.from_numpy(margins(np.concatenate(probabilities))[:, case.target]).float()


def _standard(values: Tensor) -> Tensor:
    """Scaled but not centred, so that zero still means no evidence."""
    return values / values.square().mean().sqrt().clamp_min(1e-12)
