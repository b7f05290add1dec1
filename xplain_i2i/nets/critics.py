"""Critics of fine pixels, of the overall layout, and of the backbone's features."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from xplain_i2i.edits.warping import enlarge
from xplain_i2i.nets.backbone import TINY, Backbone, Features

LAYOUT_SIDE = 24  # Three halvings and a 3 × 3 convolution reduce a thumbnail of this side to one score.


class Critics(nn.Module):
    """Each critic scores patches for being real, and for being real images of each class."""

    def __init__(self, channels: int, backbone: Backbone, class_count: int, width: int) -> None:
        super().__init__()
        # Without pretraining, the deep stages hold little but the class, so they cannot tell what looks real.
        self.judged_stages = (0, 1) if backbone.spec.architecture == TINY else (2, 3)
        self.pixels = _critic([channels, width // 4, width // 2, width], class_count)
        self.layout = _critic([channels, width // 3, 2 * width // 3, width], class_count, padding=0)
        self.stages = nn.ModuleList(
            nn.Sequential(nn.GroupNorm(1, stage_width, affine=False), _critic([stage_width, width], class_count))
            for stage_width in (backbone.widths[stage] for stage in self.judged_stages)
        )

    def forward(self, images: Tensor, features: Features) -> list[Tensor]:
        """Return each critic's scores: images × classes × rows × columns."""
        images = 4 * images - 2
        thumbnails = enlarge(images, (LAYOUT_SIDE, LAYOUT_SIDE))  # Apple's GPUs cannot pool to just any size.
        outputs = [self.pixels(images.contiguous(memory_format=torch.channels_last)), self.layout(thumbnails)]
        for critic, stage in zip(self.stages, self.judged_stages, strict=True):
            outputs.append(critic(features.stages[stage]))
        # The first channel scores being real at all, and each other channel adds to it for one class.
        return [output[:, :1] + output[:, 1:] for output in outputs]


def critic_loss(scores: list[Tensor], classes: Tensor, real: bool) -> Tensor:
    """Return, for each image, the logistic loss of calling it a real, or a fake, member of its class."""
    rows = torch.arange(len(classes), device=classes.device)
    sign = -1 if real else 1
    losses = [F.softplus(sign * score[rows, classes].float()).mean((1, 2)) for score in scores]
    return torch.stack(losses).mean(0)


def _critic(widths: Sequence[int], class_count: int, padding: int = 1) -> nn.Module:
    layers: list[nn.Module] = []
    for narrow, wide in pairwise(widths):
        layers += [spectral_norm(nn.Conv2d(narrow, wide, 4, stride=2, padding=1)), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.Conv2d(widths[-1], 1 + class_count, 3, padding=padding))
