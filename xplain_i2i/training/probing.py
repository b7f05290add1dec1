"""Fit the backbone's linear probe, and let validation say how much to trust it."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer

from xplain_i2i.data.splits import interleave_classes
from xplain_i2i.nets.backbone import Backbone, Probe
from xplain_i2i.stats import balanced_mean
from xplain_i2i.training.loop import Phase
from xplain_i2i.training.pool import Pool

_MOST_IMAGES = 2400
_BATCH = 32
_LEAST_HARM = 0.03


class _Descriptions(nn.Module):
    values: Tensor
    """Zeros where an image has not been read."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.register_buffer("values", torch.zeros(count, width))


class ProbePhase(Phase):
    """Each step describes a few more images, validation first. The fit happens on leaving."""

    name = "probe"
    share = 0.15

    def __init__(self, backbone: Backbone, probe: Probe, pool: Pool) -> None:
        self.backbone, self.probe, self.pool = backbone, probe, pool
        order = interleave_classes(pool.labels[pool.training].numpy(), np.random.default_rng(0))
        self.positions = torch.cat([pool.validation, pool.training[order[:_MOST_IMAGES]]])
        self.scaffold = self.described = _Descriptions(len(self.positions), probe.head.in_features)

    def optimizers(self) -> dict[str, Optimizer]:
        return {}

    def most_steps(self, extensions: int) -> float:
        return math.ceil(len(self.positions) / _BATCH)

    def enter(self) -> None:
        self.frozen = self.probe.frozen()

    @torch.no_grad()
    def losses(self, fraction: float) -> dict[str, Tensor]:
        start = self.steps * _BATCH
        parts = self.pool.originals(self.positions[start : start + _BATCH], self.probe.size).split(8)
        self.described.values[start : start + _BATCH] = torch.cat([self.frozen.describe(part) for part in parts])
        return {}

    @torch.no_grad()
    def leave(self) -> None:
        pool, held = self.pool, len(self.pool.validation)
        values = self.described.values[: self.steps * _BATCH].cpu()
        labels = pool.labels[self.positions[: len(values)]]
        if len(labels[held:].unique()) < len(pool.classes):
            return
        weight, bias = _logistic(values[held:], labels[held:])
        backbone = self.backbone.frozen()
        tuned = torch.cat(
            [backbone.averaged(pool.take(part)[0], pool.views).logits for part in pool.validation.split(_BATCH)]
        ).cpu()
        probed = values[:held] @ weight.T + bias
        scale = _spread(tuned) / _spread(probed)  # The gate expects logits on the scale of the tuned network's.
        self.probe.head.weight.copy_(scale * weight)
        self.probe.head.bias.copy_(scale * bias)
        self.probe.trust.fill_(_trust(tuned, scale * probed, labels[:held]))


def _logistic(values: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The weight and bias of a strongly regularised, class-weighted logistic regression on standardised values."""
    from sklearn.linear_model import LogisticRegression

    centre, spread = values.mean(0), values.std(0) + 1e-3
    model = LogisticRegression(C=0.003, class_weight="balanced", max_iter=300)
    model.fit(((values - centre) / spread).numpy(), labels.numpy())
    weight, bias = torch.from_numpy(model.coef_).float() / spread, torch.from_numpy(model.intercept_).float()
    if len(weight) == 1:
        weight, bias = torch.cat([-weight, weight]) / 2, torch.cat([-bias, bias]) / 2
    return weight, bias - weight @ centre


def _spread(logits: Tensor) -> Tensor:
    return (logits - logits.mean(1, keepdim=True)).std() + 1e-3


def _trust(tuned: Tensor, probed: Tensor, labels: Tensor) -> float:
    """The probe's share in the mixture with the least validation loss, or 0 if it does clear harm.

    A mixture gets the benefit of the doubt, since a small validation part cannot tell which network is the better.
    """

    def loss(share: float) -> float:
        mixed = torch.lerp(tuned, probed, share)
        losses = (F.cross_entropy(mixed * 2 ** (power / 2), labels, reduction="none") for power in range(-5, 4))
        return min(balanced_mean(labels.numpy(), each.numpy()) for each in losses)

    losses = {share: loss(share) for share in (0.0, 0.5, 0.75)}
    best = min((0.5, 0.75), key=losses.__getitem__)
    return best if losses[best] < (1 + _LEAST_HARM) * losses[0.0] else 0.0
