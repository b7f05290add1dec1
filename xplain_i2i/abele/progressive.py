"""The ABELE paper's progressive-growing adversarial autoencoder.

The paper's "stride 3" is read as a kernel of 3, and its batch-norm 0.95 as a momentum of 0.05.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Adam

from xplain_i2i.data.pixels import resize
from xplain_i2i.training.phase import Learner, Losses, Phase
from xplain_i2i.training.pool import Pool

# These are the paper's.
SIZES = (7, 14, 28, 56, 112, 224)
LATENTS = 256
FILTERS = (128, 128, 64, 32, 16, 16, 16)  # From the innermost 4 × 4 map out to each size.
INNER_SIDE = 4
UNITS_PER_STAGE = 500
KERNELS, KERNEL_WIDTH = 16, 5
NOISE = 0.1

# These were chosen by trial, on validation images.
NEW_BLOCK_SCALE = 0.02
AUTOENCODER_RATE, DISCRIMINATOR_RATE = 1e-3, 1e-4
PRIOR_WEIGHT = 2e-4
SHARE_GROWTH = 1.25  # Each stage gets this much more of the budget than the last, since its steps are dearer.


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
        widths = list(pairwise(FILTERS))[:stages]
        self.from_pixels = nn.ModuleList(nn.Conv2d(channels, outer, 1) for _, outer in widths)
        self.down = nn.ModuleList(_block(outer, inner) for inner, outer in widths)
        self.to_code = nn.Sequential(
            nn.Flatten(), nn.Linear(FILTERS[0] * INNER_SIDE**2, LATENTS), nn.BatchNorm1d(LATENTS, affine=False)
        )
        self.from_code = nn.Sequential(
            nn.Linear(LATENTS, FILTERS[0] * INNER_SIDE**2), nn.Unflatten(1, (FILTERS[0], INNER_SIDE, INNER_SIDE))
        )
        self.up = nn.ModuleList(_block(inner, outer) for inner, outer in widths)
        self.to_pixels = nn.ModuleList(nn.Conv2d(outer, channels, 3, padding=1) for _, outer in widths)
        for stage in range(1, stages):
            last_norm_scale = self.down.get_parameter(f"{stage}.4.weight")
            nn.init.constant_(last_norm_scale, NEW_BLOCK_SCALE)
            for weights in self.to_pixels[stage].parameters():
                nn.init.zeros_(weights)

    def encode(self, images: Tensor) -> Tensor:
        """The images' size selects the stage."""
        images = 2 * images - 1
        hidden = images.new_zeros(())
        for stage in range(SIZES.index(images.shape[-1]), -1, -1):
            images = resize(images, SIZES[stage]).contiguous(memory_format=torch.channels_last)
            hidden = self.down[stage](self.from_pixels[stage](images) + hidden)
            hidden = F.max_pool2d(hidden, 2, ceil_mode=True)
        return self.to_code(hidden)

    def decode(self, codes: Tensor, size: int) -> Tensor:
        hidden = self.from_code(codes).contiguous(memory_format=torch.channels_last)
        drawn = codes.new_zeros(1, 1, 1, 1)
        for stage in range(SIZES.index(size) + 1):
            hidden = F.interpolate(self.up[stage](hidden), SIZES[stage], mode="bilinear")
            drawn = self.to_pixels[stage](hidden) + F.interpolate(drawn, SIZES[stage], mode="bilinear")
        return drawn.sigmoid()


class _Projection(NamedTuple):
    scores: Tensor
    kernels: Tensor
    """What minibatch discrimination compares: codes × kernels × their width."""


class WideningDiscriminator(nn.Module):
    """Two dense layers that gain 500 units at each stage and keep their old weights, with minibatch discrimination."""

    def __init__(self, stages: int) -> None:
        super().__init__()
        self.first = nn.ModuleList(nn.Linear(LATENTS, UNITS_PER_STAGE) for _ in range(stages))
        self.second = nn.ModuleList(nn.Linear(UNITS_PER_STAGE, UNITS_PER_STAGE) for _ in range(stages**2))
        self.heads = nn.ModuleList(nn.Linear(UNITS_PER_STAGE, 1 + KERNELS * KERNEL_WIDTH) for _ in range(stages))
        self.closeness = nn.Linear(KERNELS, 1)

    def forward(self, codes: Tensor, stages: int | None = None, among: Tensor | None = None) -> Tensor:
        """Return a logit for each code. With `among`, closeness is measured to those, so it needs no batch."""
        scores, kernels = self._project(codes, stages)
        others = kernels if among is None else self._project(among, stages).kernels
        similarities = (kernels[:, None] - others).abs().sum(3).neg().exp()
        own_count = 1 if among is None else 0  # Within its batch, a code's likeness to itself is left out.
        closeness = (similarities.sum(1) - own_count) / (len(others) - own_count)
        return scores + self.closeness(closeness)[:, 0]

    def _project(self, codes: Tensor, stages: int | None) -> _Projection:
        all_stages = len(self.first)
        used = range(stages or all_stages)
        first_layer = [F.leaky_relu(self.first[stage](codes), 0.2) for stage in used]
        outputs = []
        for stage in used:
            inputs = [self.second[stage * all_stages + source](first_layer[source]) for source in used]
            outputs.append(self.heads[stage](F.leaky_relu(torch.stack(inputs).sum(0), 0.2)))
        total = torch.stack(outputs).sum(0)
        return _Projection(total[:, 0], total[:, 1:].unflatten(1, (KERNELS, KERNEL_WIDTH)))


class _Optimizers(NamedTuple):
    """All the stages share them."""

    autoencoder: Adam
    discriminator: Adam


class StagePhase(Phase):
    def __init__(
        self,
        network: Progressive,
        discriminator: WideningDiscriminator,
        pool: Pool,
        stage: int,
        optimizers: _Optimizers,
    ) -> None:
        self.network, self.discriminator, self.pool = network, discriminator, pool
        self.stage, self.optimizers = stage, optimizers
        self.name = f"{SIZES[stage]} px"
        self.share = SHARE_GROWTH**stage

    def learners(self) -> list[Learner]:
        return [
            Learner("autoencoder", self.network, self.optimizers.autoencoder, self._autoencoder_losses),
            Learner("discriminator", self.discriminator, self.optimizers.discriminator, self._discriminator_losses),
        ]

    def enter(self) -> None:
        self.network.train()

    def _autoencoder_losses(self) -> Losses:
        size = SIZES[self.stage]
        images = self.pool.batch(32 if size <= 56 else 16, size).images
        self.codes = self.network.encode(images + NOISE * torch.randn_like(images))
        error = F.mse_loss(self.network.decode(self.codes, size), images)
        unlike_prior = F.softplus(-self._score(self.codes)).mean()
        return {"autoencoder": error + PRIOR_WEIGHT * unlike_prior, "RMSE": error.sqrt()}

    def _discriminator_losses(self) -> Losses:
        prior, encoded = self._score(torch.randn_like(self.codes)), self._score(self.codes.detach())
        return {"discriminator": F.softplus(-prior).mean() + F.softplus(encoded).mean()}

    def _score(self, codes: Tensor) -> Tensor:
        return self.discriminator(codes + NOISE * torch.randn_like(codes), self.stage + 1)


def stage_phases(network: Progressive, discriminator: WideningDiscriminator, pool: Pool) -> list[Phase]:
    optimizers = _Optimizers(
        Adam(network.parameters(), AUTOENCODER_RATE, fused=True),
        Adam(discriminator.parameters(), DISCRIMINATOR_RATE, (0.5, 0.99), fused=True),
    )
    return [StagePhase(network, discriminator, pool, stage, optimizers) for stage in range(SIZES.index(pool.size) + 1)]
