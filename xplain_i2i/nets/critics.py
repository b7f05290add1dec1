"""Critics of fine pixels, of the overall layout, and of the backbone's features."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from xplain_i2i.nets.backbone import TINY, Backbone, Features

_LAYOUT = 24


class Critics(nn.Module):
    """Each head scores patches for being real, and for being real images of each class."""

    def __init__(self, channels: int, backbone: Backbone, classes: int, width: int) -> None:
        super().__init__()
        # Without pretraining, the deep stages hold little but the class, so they cannot tell what looks real.
        self.used = (0, 1) if backbone.spec.architecture == TINY else (2, 3)
        stage_widths = backbone.widths
        self.pixels = _head([channels, width // 4, width // 2, width], classes)
        self.layout = _head([channels, width // 3, 2 * width // 3, width], classes, padding=0)
        self.stages = nn.ModuleList(
            nn.Sequential(nn.GroupNorm(1, stage_widths[i], affine=False), _head([stage_widths[i], width], classes))
            for i in self.used
        )

    def forward(self, images: Tensor, features: Features) -> list[Tensor]:
        images = (4 * images - 2).contiguous(memory_format=torch.channels_last)
        scores = [self.pixels(images), self.layout(F.adaptive_avg_pool2d(images, _LAYOUT))]
        scores += [head(features.stages[stage]) for head, stage in zip(self.stages, self.used, strict=True)]
        return [score[:, :1] + score[:, 1:] for score in scores]


def _head(widths: Sequence[int], classes: int, padding: int = 1) -> nn.Module:
    layers = [
        layer for a, b in pairwise(widths) for layer in (spectral_norm(nn.Conv2d(a, b, 4, 2, 1)), nn.LeakyReLU(0.2))
    ]
    return nn.Sequential(*layers, nn.Conv2d(widths[-1], 1 + classes, 3, padding=padding))


def critic_loss(scores: list[Tensor], classes: Tensor, real: bool) -> Tensor:
    """For each image, the logistic loss of calling it a real, or a fake, member of its class."""
    rows = torch.arange(len(classes), device=classes.device)
    losses = [F.softplus(score[rows, classes].float() * (-1 if real else 1)).mean((1, 2)) for score in scores]
    return torch.stack(losses).mean(0)
