"""Describe an image by statistics that say what it is like, and not where things lie in it."""

import torch
from torch import Tensor, nn

from xplain_i2i.data.pixels import resize, with_channels
from xplain_i2i.nets.backbone import Backbone, Features

# Saved autoencoders were trained with these values.
RING_COUNT = 8
RING_GRID = 24
OUTERMOST_RING = 1.3  # In half-widths, so it lies in the corners.
RING_SOFTNESS = 0.02
SPREAD_FLOOR = 0.2  # As a share of the mean spread of the statistics of one part.


class Describer(nn.Module):
    """Holds the training set's mean and spread of each statistic."""

    centre: Tensor
    spread: Tensor

    def __init__(self, backbone: Backbone, class_count: int) -> None:
        super().__init__()
        self.part_widths = [3 * RING_COUNT, 2 * sum(backbone.widths), backbone.pooled_width, class_count]
        self.width = sum(self.part_widths)
        self.register_buffer("centre", torch.zeros(self.width))
        self.register_buffer("spread", torch.ones(self.width))

    def calibrate(self, descriptions: Tensor) -> None:
        self.centre.copy_(descriptions.mean(0))
        # The floor keeps a nearly constant statistic from being blown up on images unlike the training set.
        parts = descriptions.std(0).split(self.part_widths)
        self.spread.copy_(torch.cat([part + SPREAD_FLOOR * part.mean() + 1e-5 for part in parts]))

    def standardised(self, descriptions: Tensor) -> Tensor:
        return (descriptions - self.centre) / self.spread


def describe(images: Tensor, features: Features) -> Tensor:
    """Return four parts: the ring colours, each stage's means and deviations, the last features, and the logits."""
    means = [stage.mean((2, 3), keepdim=True) for stage in features.stages]
    deviations = [(stage - mean).abs().mean((2, 3)) for stage, mean in zip(features.stages, means, strict=True)]
    logits = features.logits - features.logits.mean(1, keepdim=True)
    flat_means = [mean.flatten(1) for mean in means]
    return torch.cat([ring_colours(images), *flat_means, *deviations, features.pooled, logits], dim=1)


def ring_colours(images: Tensor) -> Tensor:
    """Return the mean colour of each of several soft rings round the centre."""
    across = torch.linspace(-1, 1, RING_GRID, device=images.device)
    pixel_radii = torch.hypot(across[:, None], across).flatten()
    ring_radii = torch.linspace(0, OUTERMOST_RING, RING_COUNT, device=images.device)
    weights = (-((pixel_radii[:, None] - ring_radii) ** 2) / RING_SOFTNESS).softmax(0)
    pixels = with_channels(resize(images, RING_GRID), 3).flatten(2)
    return (pixels @ weights).flatten(1)
