"""A fit's folder: what was asked for, how much of the budget is spent, and the checkpoint."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from xplain_i2i import storage
from xplain_i2i.storage import JobFolder, Json, Tensors
from xplain_i2i.training.budget import Budget, now

KIND = "run"


@dataclass
class PhaseProgress:
    seconds: float = 0.0
    steps: int = 0
    rollbacks: int = 0
    typical_gradients: dict[str, float] = field(default_factory=dict)
    """A running median of the gradient's norm, for each learner whose steps are bounded."""


@dataclass
class Progress:
    budget: Json
    """The budget under which `phase` was reached."""
    phase: int = 0
    extensions: int = 0
    """How often the budget has changed."""
    seconds: float = 0.0
    """All the time spent, set-up included."""
    spent: dict[str, PhaseProgress] = field(default_factory=dict)
    history: list[Json] = field(default_factory=list)
    """The mean losses of every few steps, for the curves."""


class Run:
    """A new fit, or one that the same call began."""

    settings: Json
    """What was asked for, and what the fit then settled, such as its size and its networks."""

    def __init__(self, job: JobFolder, budget: Budget) -> None:
        self.job, self.budget = job, budget
        self.settings = dict(job.record.get("settings", {}))
        self.progress = Progress(asdict(budget))
        self._finished: dict[str, float] = job.record.get("finished", {})
        self.has_started = storage.holds(job.path, "checkpoint") or bool(self._finished)
        self._opened_at = now()
        self._seconds_before = 0.0

    @property
    def folder(self) -> Path:
        return self.job.path

    @property
    def is_finished(self) -> bool:
        return self._finished.get(self.budget.unit, 0) >= self.budget.total

    @property
    def seconds(self) -> float:
        return self._seconds_before + now() - self._opened_at

    @property
    def steps(self) -> int:
        return sum(phase.steps for phase in self.progress.spent.values())

    @property
    def used(self) -> float:
        """How much of the budget is spent, in the budget's unit."""
        return self.seconds if self.budget.is_timed else self.steps

    def require(self, asked: Mapping[str, object]) -> None:
        """Hold a started run to its settings. Asking for None accepts what the run has."""
        if self.has_started:
            self.job.check({name: value for name, value in asked.items() if value is not None})
            self.settings = dict(asked) | self.settings
        else:
            self.settings = dict(asked)

    def record(self) -> None:
        self.job.update(settings=self.settings, finished=self._finished)

    def restore(self) -> Tensors:
        """Read the checkpoint, if there is one. Under a new budget every phase is entered again."""
        if not self.has_started:
            return {}
        with storage.opened(self.folder, "checkpoint") as (content, tensors):
            self.progress = Progress(**content)
            self.progress.spent = {name: PhaseProgress(**saved) for name, saved in content["spent"].items()}
        self._seconds_before = self.progress.seconds
        if self.progress.budget != asdict(self.budget):
            self.progress.budget = asdict(self.budget)
            self.progress.phase = 0
            self.progress.extensions += 1
        return tensors

    def save_checkpoint(self, tensors: Tensors) -> None:
        self.progress.seconds = self.seconds
        self.job.save("checkpoint", asdict(self.progress), tensors)

    def finish(self) -> None:
        self._finished = {"seconds": self.seconds, "steps": self.steps}
        self._finished[self.budget.unit] = self.budget.total  # So that the same call is not begun again.
        self.record()
