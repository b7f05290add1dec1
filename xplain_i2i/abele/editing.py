"""The default autoencoder: an adversarial autoencoder of the backbone's features, whose decoder is an editor."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Adam, AdamW, Optimizer

from xplain_i2i.data.pixels import resize, with_channels
from xplain_i2i.edits.edit import Edit
from xplain_i2i.nets.backbone import Backbone, Features
from xplain_i2i.nets.editor import Editor
from xplain_i2i.training.loop import Phase
from xplain_i2i.training.phases import Attempt, EditorPhase
from xplain_i2i.training.pool import Pool

_RINGS = 8
_HIDDEN = 256
_DESCRIBED = 4096


def latent_count(classes: int) -> int:
    """Few enough that a few hundred queries can map the space."""
    return 12 + classes


def _ring_colours(images: Tensor) -> Tensor:
    position = torch.linspace(-1, 1, 24, device=images.device)
    radius = torch.hypot(position[:, None], position).flatten()
    rings = (-((radius[:, None] - torch.linspace(0, 1.3, _RINGS, device=images.device)) ** 2) / 0.02).softmax(0)
    return (with_channels(resize(images, 24), 3).flatten(2) @ rings).flatten(1)


class Coder(nn.Module):
    """Codes that hold what an image is like, and not where things lie in it: the edited image supplies that."""

    centre: Tensor
    spread: Tensor

    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        self.parts = [3 * _RINGS, 2 * sum(backbone.widths), backbone.pooled_width, classes]
        width, latents = sum(self.parts), latent_count(classes)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.encoder = nn.Sequential(
            nn.Linear(width, _HIDDEN), nn.SiLU(), nn.Linear(_HIDDEN, latents), nn.BatchNorm1d(latents, affine=False)
        )
        self.decoder = nn.Sequential(nn.Linear(latents, _HIDDEN), nn.SiLU(), nn.Linear(_HIDDEN, width - classes))
        # Linear, so that classes meet at flat boundaries that a tree can cut.
        self.logits = nn.Linear(latents, classes)

    def describe(self, images: Tensor, features: Features) -> Tensor:
        """The mean colour of each ring round the centre, each stage's statistics, the last features and the logits."""
        colours = _ring_colours(images)
        means = [stage.mean((2, 3), keepdim=True) for stage in features.stages]
        deviations = [(stage - mean).abs().mean((2, 3)) for stage, mean in zip(features.stages, means, strict=True)]
        logits = features.logits - features.logits.mean(1, keepdim=True)
        return torch.cat([colours, *(mean.flatten(1) for mean in means), *deviations, features.pooled, logits], 1)

    def calibrate(self, descriptions: Tensor) -> None:
        self.centre.copy_(descriptions.mean(0))
        # The floor keeps a nearly constant feature from being blown up on images unlike the training set.
        self.spread.copy_(torch.cat([s + 0.2 * s.mean() + 1e-5 for s in descriptions.std(0).split(self.parts)]))

    def standard(self, descriptions: Tensor) -> Tensor:
        return (descriptions - self.centre) / self.spread

    def forward(self, images: Tensor, features: Features) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):  # Small differences between codes matter.
            return self.encoder(self.standard(self.describe(images, features)))


def code_critic(latents: int) -> nn.Module:
    """The discriminator: a logit that a code comes from the prior."""
    hidden = nn.Linear(latents, 128), nn.LeakyReLU(0.2), nn.Linear(128, 128), nn.LeakyReLU(0.2)
    return nn.Sequential(*hidden, nn.Linear(128, 1), nn.Flatten(0))


def edit_toward(editor: Editor, images: Tensor, features: Features, own: Tensor, codes: Tensor) -> tuple[Edit, Tensor]:
    """The edit from an image's own code to another, and its strength, which is 0 for the own code."""
    scale = codes.shape[1] ** -0.5
    change = scale * (codes - own)
    return editor(images, features, scale * codes, change), torch.tanh(1.5 * change.norm(dim=1))


class CodePhase(Phase):
    name = "codes"
    share = 0.25
    BATCH = 128

    def __init__(self, networks: Any, pool: Pool) -> None:
        self.networks, self.pool = networks, pool

    def most_steps(self, extensions: int) -> float:
        return 1500 * (1 + extensions)  # An extension trains the backbone further, and the codes must follow it.

    def optimizers(self) -> dict[str, Optimizer]:
        return {
            "coder": AdamW(self.networks.coder.parameters(), 2e-3, weight_decay=0.05, fused=True),
            "discriminator": Adam(self.networks.discriminator.parameters(), 2e-3, (0.5, 0.99), fused=True),
        }

    @torch.no_grad()
    def enter(self) -> None:
        backbone, coder = self.networks.backbone.frozen(), self.networks.coder.train()
        self.descriptions, _ = self.pool.survey(lambda images: coder.describe(images, backbone(images)), _DESCRIBED)
        coder.calibrate(self.descriptions)

    def losses(self, fraction: float) -> dict[str, Tensor]:
        coder, discriminator = self.networks.coder, self.networks.discriminator
        descriptions = self.descriptions[torch.randint(_DESCRIBED, (self.BATCH,))]
        standard = coder.standard(descriptions)
        codes = coder.encoder(standard + 0.3 * torch.randn_like(standard))
        noisy = codes + 0.2 * torch.randn_like(codes)
        classes = coder.parts[-1]
        errors = (coder.decoder(noisy) - standard[:, :-classes]).square().split(coder.parts[:-1], 1)
        rebuilding = 2 * errors[0].mean() + errors[1].mean() + errors[2].mean()
        classing = F.mse_loss(coder.logits(noisy), descriptions[:, -classes:])

        prior, fake = torch.randn_like(codes), discriminator(codes)
        # Far-off points count as fake too. Otherwise nothing would teach the discriminator to reject them.
        far = discriminator(2.5 * torch.randn_like(codes))
        telling = F.softplus(-discriminator(prior)).mean() + F.softplus(fake).mean() + F.softplus(far).mean()
        total = rebuilding + classing + 0.05 * F.softplus(-fake).mean()
        return {"coder": total, "discriminator": telling, "rebuilding": rebuilding}


class _Goal(NamedTuple):
    codes: Tensor
    logits: Tensor
    colours: Tensor


class DecoderPhase(EditorPhase):
    """Teaches the editor to move an image part or all of the way to another image's code."""

    change_weight = 1.0

    def __init__(self, networks: Any, pool: Pool) -> None:
        super().__init__(networks.backbone, networks.editor, pool, share=1)
        self.networks = networks

    def enter(self) -> None:
        super().enter()
        self.coder = self.networks.coder.eval()
        self.networks.codebook.fill(self.pool, lambda images: self.coder(images, self.frozen(images)))

    def attempt(self, images: Tensor, labels: Tensor, features: Features) -> Attempt:
        with torch.no_grad():
            own, book = self.coder(images, features), self.networks.codebook.codes
            way = (1.8 * torch.rand(len(own), 1)).clamp(0.15, 1).to(own.device)
            codes = own.lerp(book[torch.randint(len(book), (len(own),))], way)
            rings = slice(3 * _RINGS)
            recolouring = (self.coder.decoder(codes) - self.coder.decoder(own))[:, rings] * self.coder.spread[rings]
            self.goal = _Goal(codes, self.coder.logits(codes).float(), _ring_colours(images) + recolouring)
        edit, strength = edit_toward(self.editor, images, features, own, codes)
        return Attempt(edit, edit.apply(images, strength), self.goal.logits.argmax(1))

    def miss(self, attempt: Attempt, shown: Tensor, features: Features) -> Tensor:
        wanted = self.goal.logits.log_softmax(1)
        divergence = F.kl_div(features.logits.log_softmax(1), wanted, reduction="batchmean", log_target=True)
        colours = F.l1_loss(_ring_colours(attempt.edited), self.goal.colours)
        return 1.5 * F.mse_loss(self.coder(shown, features), self.goal.codes) + 0.3 * divergence + 10 * colours
