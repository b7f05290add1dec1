"""The default autoencoder's codes: an adversarial autoencoder of an image's description."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Adam, AdamW

from xplain_i2i.nets.backbone import Backbone, Features
from xplain_i2i.nets.description import Describer, describe
from xplain_i2i.training.phase import Learner, Losses, Phase
from xplain_i2i.training.pool import Pool

# Saved autoencoders have these sizes. The latents are few enough that a few hundred queries can map the space.
BASE_LATENTS = 12
HIDDEN_WIDTH, DISCRIMINATOR_WIDTH = 256, 128

# These were chosen by trial, on validation images.
DESCRIBED_IMAGES = 4096
BATCH = 128
STEPS = 1500
RATE = 2e-3
INPUT_NOISE, CODE_NOISE = 0.3, 0.2
COLOUR_WEIGHT = 2
PRIOR_WEIGHT = 0.05
FAR_SPREAD = 2.5  # Of the far-off points that the discriminator learns to reject, in standard deviations of the prior.


def latent_count(class_count: int) -> int:
    return BASE_LATENTS + class_count


class Coder(Describer):
    """Its codes hold what an image is like, and not where things lie in it. The edited image supplies that."""

    def __init__(self, backbone: Backbone, class_count: int) -> None:
        super().__init__(backbone, class_count)
        latents = latent_count(class_count)
        self.encoder = nn.Sequential(
            nn.Linear(self.width, HIDDEN_WIDTH),
            nn.SiLU(),
            nn.Linear(HIDDEN_WIDTH, latents),
            nn.BatchNorm1d(latents, affine=False),
        )
        self.decoder = nn.Sequential(
            nn.Linear(latents, HIDDEN_WIDTH), nn.SiLU(), nn.Linear(HIDDEN_WIDTH, self.width - class_count)
        )
        # The logits are decoded linearly, so that classes meet at flat boundaries that a tree can cut.
        self.logits = nn.Linear(latents, class_count)

    def forward(self, images: Tensor, features: Features) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):  # Small differences between codes matter.
            return self.encoder(self.standardised(describe(images, features)))

    def colour_change(self, start: Tensor, end: Tensor) -> Tensor:
        """Return how the ring colours differ between two codes."""
        colours = slice(self.part_widths[0])
        return (self.decoder(end) - self.decoder(start))[:, colours] * self.spread[colours]


def code_discriminator(latents: int) -> nn.Module:
    """Return a network that gives a logit that a code comes from the prior."""
    width = DISCRIMINATOR_WIDTH
    hidden = nn.Linear(latents, width), nn.LeakyReLU(0.2), nn.Linear(width, width), nn.LeakyReLU(0.2)
    return nn.Sequential(*hidden, nn.Linear(width, 1), nn.Flatten(0))


class CodePhase(Phase):
    name = "codes"
    share = 0.25
    steps_between_reviews = 250  # Its steps take a few milliseconds.

    def __init__(self, backbone: Backbone, coder: Coder, discriminator: nn.Module, pool: Pool) -> None:
        self.backbone, self.coder, self.discriminator, self.pool = backbone, coder, discriminator, pool

    def learners(self) -> list[Learner]:
        for_coder = AdamW(self.coder.parameters(), RATE, weight_decay=0.05, fused=True)
        for_discriminator = Adam(self.discriminator.parameters(), RATE, (0.5, 0.99), fused=True)
        return [
            Learner("coder", self.coder, for_coder, self._coder_losses),
            Learner("discriminator", self.discriminator, for_discriminator, self._discriminator_losses),
        ]

    def max_steps(self, extensions: int) -> float:
        return STEPS * (1 + extensions)  # An extension trains the backbone further, and the codes must follow it.

    @torch.no_grad()
    def enter(self) -> None:
        backbone = self.backbone.frozen()
        self.descriptions = self.pool.survey(lambda images: describe(images, backbone(images)), DESCRIBED_IMAGES).values
        self.coder.train().calibrate(self.descriptions)

    def _coder_losses(self) -> Losses:
        coder, class_count = self.coder, len(self.pool.classes)
        descriptions = self.descriptions[torch.randint(DESCRIBED_IMAGES, (BATCH,))]
        standardised = coder.standardised(descriptions)
        self.codes = coder.encoder(standardised + INPUT_NOISE * torch.randn_like(standardised))
        noisy_codes = self.codes + CODE_NOISE * torch.randn_like(self.codes)

        errors = (coder.decoder(noisy_codes) - standardised[:, :-class_count]).square()
        in_colours, in_stages, in_last_features = errors.split(coder.part_widths[:-1], dim=1)
        rebuilding = COLOUR_WEIGHT * in_colours.mean() + in_stages.mean() + in_last_features.mean()
        in_logits = F.mse_loss(coder.logits(noisy_codes), descriptions[:, -class_count:])
        unlike_prior = F.softplus(-self.discriminator(self.codes)).mean()
        return {"coder": rebuilding + in_logits + PRIOR_WEIGHT * unlike_prior, "rebuilding": rebuilding}

    def _discriminator_losses(self) -> Losses:
        codes = self.codes.detach()
        # Far-off points count as fake too. Otherwise nothing would teach the discriminator to reject them.
        points = torch.cat([torch.randn_like(codes), codes, FAR_SPREAD * torch.randn_like(codes)])
        prior, encoded, far_off = self.discriminator(points).chunk(3)
        return {"discriminator": F.softplus(-prior).mean() + F.softplus(encoded).mean() + F.softplus(far_off).mean()}
