"""The one fit. A `Recipe` says what to train, and this does the rest: the folder, resuming, the budget and the loop."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import torch

from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.errors import check_count
from xplain_i2i.runtime.devices import choose_device, seeded
from xplain_i2i.storage import JobFolder, PathLike, Tensors
from xplain_i2i.training.budget import Budget
from xplain_i2i.training.loop import Plan, train
from xplain_i2i.training.run import KIND, Run
from xplain_i2i.training.same_images import require_same_images

Result = TypeVar("Result")


@dataclass(frozen=True)
class FitOptions:
    """The arguments that every fit takes."""

    budget: Budget
    seed: int
    device: torch.device
    progress: bool

    @classmethod
    def of(cls, budget: Budget, seed: int, device: str | None, progress: bool) -> "FitOptions":
        return cls(budget, check_count("seed", seed, 0), choose_device(device), progress)


class Recipe(ABC, Generic[Result]):
    def __init__(self, data: ImageSet, options: FitOptions) -> None:
        self.data, self.options = data, options

    @abstractmethod
    def settings(self) -> dict[str, object]:
        """Return what a repeated call must repeat, besides the data and the seed. None leaves a choice to the fit."""

    @abstractmethod
    def plan(self, run: Run, checkpoint: Tensors) -> Plan:
        """Build the networks and phases. Put in `run.settings` every choice that a resumed fit must keep."""

    @abstractmethod
    def finish(self, run: Run) -> None:
        """Check the trained networks, and write the result in the run's folder."""

    @abstractmethod
    def load(self, folder: Path) -> Result: ...


def fit(recipe: Recipe[Result], out: PathLike) -> Result:
    """Start, resume or extend the run in `out`, and return what it made."""
    options = recipe.options
    with JobFolder(out, KIND) as job:
        run = Run(job, options.budget)
        run.require(recipe.settings() | {"data": recipe.data.fingerprint(), "seed": options.seed})
        require_same_images(run, recipe.data)
        if not run.is_finished:
            with seeded(options.seed, options.device):
                checkpoint = run.restore()
                plan = recipe.plan(run, checkpoint)
                run.record()
                train(run, plan, checkpoint, options.device, options.progress)
                plan.networks.eval()
                with torch.no_grad():
                    recipe.finish(run)
            run.finish()
        return recipe.load(job.path)
