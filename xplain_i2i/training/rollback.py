"""Keep the last sound state of a phase, and return to it when training goes wrong."""

import math
from collections.abc import Mapping, Sequence

from torch import nn

from xplain_i2i.runtime.processes import on_first_process
from xplain_i2i.storage import Tensors
from xplain_i2i.training.phase import Learner, Phase
from xplain_i2i.training.run import PhaseProgress
from xplain_i2i.training.state import TrainingState

# These three were chosen by eye.
SLOWING = 0.7  # Each rollback lowers the learning rates by this factor, so that the fit takes another path.
MIN_RATE = 0.2
MAX_BROKEN_STEPS = 5  # If this many steps in a row are not finite, even from a sound state, going on is useless.


class Guard:
    sound_state: Tensors

    def __init__(self, phase: Phase, learners: Sequence[Learner], progress: PhaseProgress, saved: Tensors) -> None:
        """`saved` is the sound state from a checkpoint. If it is empty, the present state is taken as sound."""
        self.phase, self.progress = phase, progress
        trained = [learner.network for learner in learners] + [pair.average for pair in phase.moving_averages]
        self.state = TrainingState(nn.ModuleList(trained), {learner.name: learner.optimizer for learner in learners})
        self.sound_state = saved or self.state.copy()
        self.broken_steps = 0

    @property
    def rate(self) -> float:
        return max(MIN_RATE, SLOWING**self.progress.rollbacks)

    @property
    def has_given_up(self) -> bool:
        return self.broken_steps >= MAX_BROKEN_STEPS

    def accepts(self, losses: Mapping[str, float]) -> bool:
        """Roll back at once after a step whose losses are not finite."""
        if all(map(math.isfinite, losses.values())):
            self.broken_steps = 0
            return True
        self.broken_steps += 1
        self._roll_back()
        return False

    def review(self) -> None:
        """Remember the present state if it is sound, and otherwise leave it."""
        is_sound = self.state.is_finite() and self.phase.review()
        if on_first_process(lambda: is_sound):  # Rounding must not let the processes decide differently.
            self.sound_state = self.state.copy()
        else:
            self._roll_back()

    def _roll_back(self) -> None:
        self.state.restore(self.sound_state)
        self.progress.rollbacks += 1
