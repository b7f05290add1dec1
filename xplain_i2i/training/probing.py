"""Fit the backbone's linear probe, and let the validation part say how much weight it gets."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from xplain_i2i.data.splits import interleave_classes
from xplain_i2i.nets.backbone import Backbone, Probe
from xplain_i2i.stats import balanced_mean
from xplain_i2i.training.linear import fit_logistic
from xplain_i2i.training.phase import Learner, Phase
from xplain_i2i.training.pool import Pool

# These were chosen by trial, on validation images.
MAX_IMAGES = 2400
INVERSE_PENALTY = 0.003  # scikit-learn's C. There are about as many features as images, so it is small.
PROBE_WEIGHTS = (0.5, 0.75)
MIN_CLEAR_HARM = 0.03  # A probe is dropped if it raises the validation loss by this share.
TEMPERATURES = [2 ** (power / 2) for power in range(-5, 4)]

IMAGES_PER_STEP = 32
IMAGES_PER_CALL = 8  # At 224 px, larger batches fall out of a CPU's cache.


class _Descriptions(nn.Module):
    values: Tensor
    """A row for each image. It holds zeros until the image is read."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.register_buffer("values", torch.zeros(count, width))


class ProbePhase(Phase):
    """Each step describes a few more images, the validation part first. The probe is fitted when the phase ends."""

    name = "probe"
    share = 0.15

    def __init__(self, backbone: Backbone, probe: Probe, pool: Pool) -> None:
        self.backbone, self.probe, self.pool = backbone, probe, pool
        order = interleave_classes(pool.labels[pool.training].numpy(), np.random.default_rng(0))
        self.positions = torch.cat([pool.validation, pool.training[order[:MAX_IMAGES]]])
        self.descriptions = _Descriptions(len(self.positions), probe.head.in_features)
        self.training_modules = self.descriptions

    def learners(self) -> list[Learner]:
        return []

    def max_steps(self, extensions: int) -> float:
        return math.ceil(len(self.positions) / IMAGES_PER_STEP)

    def enter(self) -> None:
        self.frozen_probe = self.probe.frozen()

    @torch.no_grad()
    def begin_step(self) -> None:
        rows = slice(self.steps * IMAGES_PER_STEP, (self.steps + 1) * IMAGES_PER_STEP)
        images = self.pool.originals(self.positions[rows], self.probe.size)
        described = [self.frozen_probe.describe(part) for part in images.split(IMAGES_PER_CALL)]
        self.descriptions.values[rows] = torch.cat(described)

    @torch.no_grad()
    def leave(self) -> None:
        values = self.descriptions.values[: self.steps * IMAGES_PER_STEP].cpu()
        labels = self.pool.labels[self.positions[: len(values)]]
        validation, training = slice(len(self.pool.validation)), slice(len(self.pool.validation), None)
        if len(labels[training].unique()) < len(self.pool.classes):  # The budget ran out too soon.
            return
        weight, bias = fit_logistic(values[training], labels[training], INVERSE_PENALTY)
        tuned_logits = self._tuned_logits()
        probe_logits = values[validation] @ weight.T + bias
        # The strength of an edit is set by logits on the scale of the tuned network's.
        scale = _spread(tuned_logits) / _spread(probe_logits)
        self.probe.head.weight.copy_(scale * weight)
        self.probe.head.bias.copy_(scale * bias)
        self.probe.probe_weight.fill_(choose_probe_weight(tuned_logits, scale * probe_logits, labels[validation]))

    def _tuned_logits(self) -> Tensor:
        backbone, pool = self.backbone.frozen(), self.pool
        parts = pool.validation.split(IMAGES_PER_STEP)
        return torch.cat([backbone.averaged(pool.take(part).images, pool.views).logits for part in parts]).cpu()


def choose_probe_weight(tuned_logits: Tensor, probe_logits: Tensor, labels: Tensor) -> float:
    """Return the probe's weight in the mixture with the least validation loss, or 0 if it does clear harm.

    A mixture gets the benefit of the doubt, since a small validation part cannot tell which network is the better.
    """

    def loss_with(weight: float) -> float:
        mixed = torch.lerp(tuned_logits, probe_logits, weight)
        losses = [F.cross_entropy(mixed * factor, labels, reduction="none") for factor in TEMPERATURES]
        return min(balanced_mean(labels.numpy(), each.numpy()) for each in losses)

    best = min(PROBE_WEIGHTS, key=loss_with)
    return best if loss_with(best) < (1 + MIN_CLEAR_HARM) * loss_with(0.0) else 0.0


def _spread(logits: Tensor) -> Tensor:
    return (logits - logits.mean(1, keepdim=True)).std() + 1e-3
