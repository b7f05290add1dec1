"""Train the paper's two translators. The rates, batches and weights here are the paper's."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Adam

from xplain_i2i.nets.layers import channels_last
from xplain_i2i.nets.paper import PatchCritic, StarCritic
from xplain_i2i.training.phase import Learner, Losses, Phase
from xplain_i2i.training.pool import Pool

CYCLEGAN_RATE, STARGAN_RATE = 2e-4, 1e-4
BETAS = (0.5, 0.999)
HISTORY_LENGTH = 50
STARGAN_BATCH = 16
CRITIC_STEPS_PER_GENERATOR_STEP = 5
GRADIENT_PENALTY = 10
PAPERS_RANGE = 2  # The paper's images span [-1, 1], so its differences are twice ours.


class _PaperPhase(Phase):
    name = "generator"
    share = 1.0

    def __init__(self, generator: nn.Module, pool: Pool, options: Mapping[str, float]) -> None:
        self.generator, self.pool, self.options = generator, pool, options

    def rate(self, fraction: float) -> float:
        """The rate holds for half of the budget, and then falls to 0."""
        return min(1.0, 2 * (1 - fraction))

    def enter(self) -> None:
        self.generator.train()

    def consistency_losses(self, images: Tensor, fakes: Tensor, labels: Tensor) -> Losses:
        """Return the weighted identity and cycle losses. One whose weight is 0 is not computed."""
        losses = {}
        for name, start in ("identity", images), ("cycle", fakes):
            if self.options[name]:
                losses[name] = self.options[name] * PAPERS_RANGE * F.l1_loss(self.generator(start, labels), images)
        return losses


class _CycleCritics(nn.Module):
    """A critic for each class. A pair is one image of the first class and one of the second."""

    history: Tensor

    def __init__(self, pool: Pool, width: int) -> None:
        super().__init__()
        self.of = channels_last(nn.ModuleList(PatchCritic(pool.channels, width) for _ in range(2)))
        self.register_buffer("history", torch.zeros(HISTORY_LENGTH, 2, pool.channels, pool.size, pool.size))

    def error(self, pair: Tensor, wanted: float) -> Tensor:
        """Return the least-squares loss, summed over the pair."""
        first, second = (
            (critic(image[None]) - wanted).square().mean() for critic, image in zip(self.of, pair, strict=True)
        )
        return first + second

    def recall(self, pair: Tensor, step: int) -> Tensor:
        """Store the fakes. Once the store is full, half of the time an older pair is shown in their place."""
        if step < HISTORY_LENGTH:
            self.history[step] = pair
            return pair
        if torch.rand(()) < 0.5:
            return pair
        slot = int(torch.randint(HISTORY_LENGTH, ()))
        older = self.history[slot].clone()
        self.history[slot] = pair
        return older


class CyclePhase(_PaperPhase):
    def __init__(self, generator: nn.Module, pool: Pool, options: Mapping[str, float]) -> None:
        super().__init__(generator, pool, options)
        self.critics = _CycleCritics(pool, int(options["width"]))
        self.training_modules = self.critics

    def learners(self) -> list[Learner]:
        return [
            Learner("generator", self.generator, _adam(self.generator, CYCLEGAN_RATE), self._generator_losses),
            Learner("critics", self.critics.of, _adam(self.critics.of, CYCLEGAN_RATE), self._critic_losses),
        ]

    def begin_step(self) -> None:
        self.real_pair = torch.cat([self.pool.batch(1, label=label).images for label in (0, 1)])

    def _generator_losses(self) -> Losses:
        labels = torch.arange(2, device=self.pool.device)
        fakes = self.generator(self.real_pair, 1 - labels)
        self.fake_pair = fakes.flip(0)
        terms = self.consistency_losses(self.real_pair, fakes, labels)
        # Each term is a mean over the two directions, which the paper adds.
        return {"generator": self.critics.error(self.fake_pair, wanted=1) + 2 * sum(terms.values()), **terms}

    def _critic_losses(self) -> Losses:
        fakes = self.critics.recall(self.fake_pair.detach(), self.steps)
        return {"critics": (self.critics.error(self.real_pair, wanted=1) + self.critics.error(fakes, wanted=0)) / 2}


class StarPhase(_PaperPhase):
    def __init__(self, generator: nn.Module, pool: Pool, options: Mapping[str, float]) -> None:
        super().__init__(generator, pool, options)
        self.critic = channels_last(StarCritic(pool.channels, len(pool.classes), int(options["width"]), pool.size))
        self.training_modules = self.critic

    def learners(self) -> list[Learner]:
        for_generator = _adam(self.generator, STARGAN_RATE)
        return [
            Learner("critics", self.critic, _adam(self.critic, STARGAN_RATE), self._critic_losses),
            Learner(
                "generator", self.generator, for_generator, self._generator_losses, CRITIC_STEPS_PER_GENERATOR_STEP
            ),
        ]

    def begin_step(self) -> None:
        self.images, self.labels = self.pool.batch(STARGAN_BATCH)
        self.targets = self.labels[torch.randperm(len(self.labels))]

    def _critic_losses(self) -> Losses:
        with torch.no_grad():
            fakes = self.generator(self.images, self.targets)
        real_scores, real_logits = self.critic(self.images)
        wasserstein = self.critic(fakes).patch_scores.mean() - real_scores.mean()
        class_loss = F.cross_entropy(real_logits, self.labels)
        return {"critics": wasserstein + class_loss + GRADIENT_PENALTY * self._slope_error(fakes)}

    def _slope_error(self, fakes: Tensor) -> Tensor:
        """Return how far the critic's slope is from 1, at random points between real and fake images."""
        shares = torch.rand_like(self.images[:, :1, :1, :1])
        between = torch.lerp(self.images, fakes, shares).requires_grad_()
        (slope,) = torch.autograd.grad(self.critic(between).patch_scores.sum(), between, create_graph=True)
        return (slope.flatten(1).norm(dim=1) / PAPERS_RANGE - 1).square().mean()

    def _generator_losses(self) -> Losses:
        fakes = self.generator(self.images, self.targets)
        fake_scores, fake_logits = self.critic(fakes)
        terms = self.consistency_losses(self.images, fakes, self.labels)
        class_loss = F.cross_entropy(fake_logits, self.targets)
        return {"generator": class_loss - fake_scores.mean() + sum(terms.values()), **terms}


def _adam(network: nn.Module, rate: float) -> Adam:
    return Adam(network.parameters(), rate, BETAS, fused=True)
