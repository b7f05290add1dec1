"""The ABELE paper's progressive-growing adversarial autoencoder.

The paper's "stride 3" is read as a kernel of 3, and its batch-norm 0.95 as a momentum of 0.05.
"""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from xplain_i2i.data.pixels import resize
from xplain_i2i.training.loop import Phase
from xplain_i2i.training.pool import Pool

SIZES = (7, 14, 28, 56, 112, 224)
LATENTS = 256
_FILTERS = (128, 128, 64, 32, 16, 16, 16)  # From the innermost 4 × 4 map out to each size.
_INNER = 4
_WIDENING = 500
_KERNELS, _KERNEL_WIDTH = 16, 5
_NOISE = 0.1


def _block(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in (inputs, outputs):
        layers += [nn.Conv2d(width, outputs, 3, padding=1), nn.BatchNorm2d(outputs, momentum=0.05), nn.ReLU()]
    return nn.Sequential(*layers)


class Progressive(nn.Module):
    """Stage s works at SIZES[s] with blocks 0 to s, so each stage starts from the weights of the one before.

    A new block adds to what the stage before read and drew, and starts near zero. Put in its place, as in the paper,
    it would undo that stage's learning, which a short budget cannot make up.
    """

    def __init__(self, channels: int, stages: int) -> None:
        super().__init__()
        widths = list(pairwise(_FILTERS))[:stages]
        self.from_pixels = nn.ModuleList(nn.Conv2d(channels, outer, 1) for _, outer in widths)
        self.down = nn.ModuleList(_block(outer, inner) for inner, outer in widths)
        self.to_code = nn.Sequential(
            nn.Flatten(), nn.Linear(_FILTERS[0] * _INNER**2, LATENTS), nn.BatchNorm1d(LATENTS, affine=False)
        )
        self.from_code = nn.Sequential(
            nn.Linear(LATENTS, _FILTERS[0] * _INNER**2), nn.Unflatten(1, (_FILTERS[0], _INNER, _INNER))
        )
        self.up = nn.ModuleList(_block(inner, outer) for inner, outer in widths)
        self.to_pixels = nn.ModuleList(nn.Conv2d(outer, channels, 3, padding=1) for _, outer in widths)
        for stage in range(1, stages):
            nn.init.constant_(self.down.get_parameter(f"{stage}.4.weight"), 0.02)  # The last batch norm's scale.
            for weights in self.to_pixels[stage].parameters():
                nn.init.zeros_(weights)

    def encode(self, images: Tensor) -> Tensor:
        """The images' size selects the stage."""
        images, hidden = 2 * images - 1, images.new_zeros(())
        for stage in range(SIZES.index(images.shape[-1]), -1, -1):
            images = resize(images, SIZES[stage]).contiguous(memory_format=torch.channels_last)
            hidden = F.max_pool2d(self.down[stage](self.from_pixels[stage](images) + hidden), 2, ceil_mode=True)
        return self.to_code(hidden)

    def decode(self, codes: Tensor, size: int) -> Tensor:
        hidden = self.from_code(codes).contiguous(memory_format=torch.channels_last)
        drawn = codes.new_zeros(1, 1, 1, 1)
        for stage in range(SIZES.index(size) + 1):
            hidden = F.interpolate(self.up[stage](hidden), SIZES[stage], mode="bilinear")
            drawn = self.to_pixels[stage](hidden) + F.interpolate(drawn, SIZES[stage], mode="bilinear")
        return drawn.sigmoid()


class WideningDiscriminator(nn.Module):
    """Two dense layers that gain 500 units at each stage and keep their old weights, with minibatch discrimination."""

    def __init__(self, stages: int) -> None:
        super().__init__()
        self.first = nn.ModuleList(nn.Linear(LATENTS, _WIDENING) for _ in range(stages))
        self.second = nn.ModuleList(nn.Linear(_WIDENING, _WIDENING) for _ in range(stages**2))
        self.heads = nn.ModuleList(nn.Linear(_WIDENING, 1 + _KERNELS * _KERNEL_WIDTH) for _ in range(stages))
        self.closeness = nn.Linear(_KERNELS, 1)

    def forward(self, codes: Tensor, stages: int | None = None, among: Tensor | None = None) -> Tensor:
        """A logit for each code. Closeness is measured to `among` if given, so a score need not depend on its batch."""
        score, kernels = self._project(codes, stages)
        others = kernels if among is None else self._project(among, stages)[1]
        itself = int(among is None)
        closeness = ((kernels[:, None] - others).abs().sum(3).neg().exp().sum(1) - itself) / (len(others) - itself)
        return score + self.closeness(closeness)[:, 0]

    def _project(self, codes: Tensor, stages: int | None) -> tuple[Tensor, Tensor]:
        most = len(self.first)
        used = range(stages or most)
        first = [F.leaky_relu(self.first[i](codes), 0.2) for i in used]
        second = [
            F.leaky_relu(torch.stack([self.second[i * most + j](first[j]) for j in used]).sum(0), 0.2) for i in used
        ]
        out = torch.stack([self.heads[i](second[i]) for i in used]).sum(0)
        return out[:, 0], out[:, 1:].unflatten(1, (_KERNELS, _KERNEL_WIDTH))


class StagePhase(Phase):
    def __init__(self, networks: Any, pool: Pool, stage: int, optimizers: dict[str, Optimizer]) -> None:
        self.networks, self.pool, self.stage, self._optimizers = networks, pool, stage, optimizers
        self.name = f"{SIZES[stage]} px"
        self.share = 1.25**stage  # Steps get dearer as the images grow.

    def optimizers(self) -> dict[str, Optimizer]:
        return self._optimizers

    def enter(self) -> None:
        self.networks.train()

    def losses(self, fraction: float) -> dict[str, Tensor]:
        size, coder = SIZES[self.stage], self.networks.progressive
        images, _ = self.pool.batch(32 if size <= 56 else 16, size)
        codes = coder.encode(images + _NOISE * torch.randn_like(images))
        error = F.mse_loss(coder.decode(codes, size), images)
        real, fake = (
            self.networks.discriminator(batch + _NOISE * torch.randn_like(batch), self.stage + 1)
            for batch in (torch.randn_like(codes), codes)
        )
        return {
            "autoencoder": error + 2e-4 * F.softplus(-fake).mean(),
            "discriminator": F.softplus(-real).mean() + F.softplus(fake).mean(),
            "RMSE": error.sqrt(),
        }


def stage_phases(networks: Any, pool: Pool, size: int) -> list[Phase]:
    optimizers: dict[str, Optimizer] = {
        "autoencoder": Adam(networks.progressive.parameters(), 1e-3, fused=True),
        "discriminator": Adam(networks.discriminator.parameters(), 1e-4, (0.5, 0.99), fused=True),
    }
    return [StagePhase(networks, pool, stage, optimizers) for stage in range(SIZES.index(size) + 1)]
