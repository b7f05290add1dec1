"""Training the paper's two translators. Their L1 terms are on the paper's scale, where images span [-1, 1]."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from xplain_i2i.nets.layers import channels_last
from xplain_i2i.nets.paper import PatchCritic, StarCritic
from xplain_i2i.training.loop import Phase
from xplain_i2i.training.pool import Pool

_HISTORY = 50
_CRITIC_STEPS = 5
_GRADIENT_PENALTY = 10


class _PaperPhase(Phase):
    name = "generator"
    share = 1.0
    RATE: float
    scaffold: nn.Module

    def __init__(self, generator: nn.Module, pool: Pool, options: Mapping[str, float]) -> None:
        self.generator, self.pool, self.options = generator, pool, options

    def optimizers(self) -> dict[str, Optimizer]:
        networks = {"critics": self.scaffold, "generator": self.generator}
        return {name: Adam(net.parameters(), self.RATE, (0.5, 0.999), fused=True) for name, net in networks.items()}

    def rate(self, fraction: float) -> float:
        return min(1.0, 2 * (1 - fraction))

    def enter(self) -> None:
        self.generator.train()

    def consistency(self, images: Tensor, fakes: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """The weighted identity and cycle terms. One whose weight is 0 is not computed."""
        return {
            name: 2 * self.options[name] * F.l1_loss(self.generator(start, labels), images)
            for name, start in (("identity", images), ("cycle", fakes))
            if self.options[name]
        }


class _CycleCritics(nn.Module):
    history: Tensor

    def __init__(self, pool: Pool, width: int) -> None:
        super().__init__()
        self.of = channels_last(nn.ModuleList(PatchCritic(pool.channels, width) for _ in range(2)))
        self.register_buffer("history", torch.zeros(_HISTORY, 2, pool.channels, pool.size, pool.size))

    def error(self, pair: Tensor, wanted: float) -> Tensor:
        """The least-squares loss on one image of each class."""
        return torch.stack([(self.of[label](pair[label, None]) - wanted).square().mean() for label in (0, 1)]).sum()

    def recall(self, pair: Tensor, step: int) -> Tensor:
        """Store the fakes. Once the store is full, half of the time an older pair is shown in their place."""
        if step >= _HISTORY and torch.rand(()) < 0.5:
            return pair
        slot = step if step < _HISTORY else int(torch.randint(_HISTORY, ()))
        older, self.history[slot] = self.history[slot].clone(), pair
        return pair if step < _HISTORY else older


class CyclePhase(_PaperPhase):
    RATE = 2e-4

    def __init__(self, generator: nn.Module, pool: Pool, options: Mapping[str, float]) -> None:
        super().__init__(generator, pool, options)
        self.scaffold = self.critics = _CycleCritics(pool, int(options["width"]))

    def losses(self, fraction: float) -> dict[str, Tensor]:
        images = torch.cat([self.pool.batch(1, label=label)[0] for label in (0, 1)])
        labels = torch.arange(2, device=images.device)
        fakes = self.generator(images, 1 - labels)
        by_class = fakes.flip(0)
        terms = self.consistency(images, fakes, labels)
        recalled = self.critics.recall(by_class.detach(), self.steps)
        critics = self.critics.error(images, 1) + self.critics.error(recalled, 0)
        # The terms are means over both directions, which the paper adds.
        return {"generator": self.critics.error(by_class, 1) + 2 * sum(terms.values()), "critics": critics / 2, **terms}


class StarPhase(_PaperPhase):
    RATE = 1e-4
    BATCH = 16

    def __init__(self, generator: nn.Module, pool: Pool, options: Mapping[str, float]) -> None:
        super().__init__(generator, pool, options)
        critic = StarCritic(pool.channels, len(pool.classes), int(options["width"]), pool.size)
        self.scaffold = channels_last(critic)

    def losses(self, fraction: float) -> dict[str, Tensor]:
        images, labels = self.pool.batch(self.BATCH)
        targets = labels[torch.randperm(len(labels))]
        generators_turn = self.steps % _CRITIC_STEPS == _CRITIC_STEPS - 1
        with torch.set_grad_enabled(generators_turn):
            fakes = self.generator(images, targets)
        (real, told), (fake, taken) = self.scaffold(images), self.scaffold(fakes)
        between = torch.lerp(images, fakes.detach().to(images), torch.rand_like(images[:, :1, :1, :1])).requires_grad_()
        (slope,) = torch.autograd.grad(self.scaffold(between)[0].sum(), between, create_graph=True)
        penalty = (slope.flatten(1).norm(dim=1) / 2 - 1).square().mean()
        losses = {"critics": fake.mean() - real.mean() + F.cross_entropy(told, labels) + _GRADIENT_PENALTY * penalty}
        if generators_turn:
            terms = self.consistency(images, fakes, labels)
            losses |= {"generator": F.cross_entropy(taken, targets) - fake.mean() + sum(terms.values()), **terms}
        return losses
