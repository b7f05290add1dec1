"""`Phase`: one stretch of training. A fit is a list of them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn
from torch.optim import Optimizer

Losses = dict[str, Tensor]


@dataclass(frozen=True)
class Learner:
    """A network with its own optimiser and its own forward pass."""

    name: str
    network: nn.Module
    optimizer: Optimizer
    losses: Callable[[], Losses]
    """The forward pass. The loss under the learner's name is minimised, and any others are only logged."""
    every: int = 1
    """It learns on one step in this many."""
    bounded: bool = False
    """Whether a gradient that is far larger than usual is scaled down."""

    @property
    def weights(self) -> list[Tensor]:
        return [weight for group in self.optimizer.param_groups for weight in group["params"]]


class MovingAverage(NamedTuple):
    trained: nn.Module
    average: nn.Module


class Phase(ABC):
    """Any randomness must come from torch's global generator, which the loop seeds before each step."""

    name: str
    share: float
    """Its part of the budget, relative to the other phases' parts."""
    training_modules: nn.Module | None = None
    """Networks and buffers that only training needs. Checkpoints hold them."""
    moving_averages: Sequence[MovingAverage] = ()
    allows_mixed_precision = False
    steps_between_reviews = 20  # A few seconds' work, so that a rollback loses little.
    steps = 0
    """How many steps it has taken, in this call and earlier ones. The loop keeps the count."""

    @abstractmethod
    def learners(self) -> list[Learner]:
        """Return what learns in each step, in order. It is called once."""

    def enter(self) -> None:  # noqa: B027
        """Prepare, once the earlier phases are done."""

    def begin_step(self) -> None:  # noqa: B027
        """Do what the learners of a step have in common, such as drawing a batch."""

    def review(self) -> bool:
        """Look at the networks as they are now. If this returns False, the loop rolls them back."""
        return True

    def leave(self) -> None:  # noqa: B027
        """Conclude. A resumed or extended run may call this again."""

    def is_done(self) -> bool:
        """Tell whether to stop early."""
        return False

    def max_steps(self, extensions: int) -> float:
        """Return the step at which the phase ends even with budget left. Later phases get that budget."""
        return math.inf

    def rate(self, fraction: float) -> float:
        """Return the factor on the learning rates, when this fraction of the phase is over."""
        warming_up = 0.05 + fraction / 0.02
        cooling_down = 0.03 + (1 - fraction) / 0.4
        return min(1.0, warming_up, cooling_down)


def rise_and_fall(fraction: float, start: float, peak_at: float = 0.1) -> float:
    """Return a learning-rate factor that rises from `start` to about 1, and then falls to 0."""
    return min(start + fraction / peak_at, (1 - fraction) / (1 - peak_at))
