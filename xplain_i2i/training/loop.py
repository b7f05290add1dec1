"""The training loop. A fit is a list of phases that share one budget."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from tqdm.auto import tqdm

from xplain_i2i import shards, storage
from xplain_i2i.data.decode import to_array
from xplain_i2i.errors import XplainError
from xplain_i2i.runtime.devices import reseed, training_precision
from xplain_i2i.training import state
from xplain_i2i.training.pool import Pool
from xplain_i2i.training.run import Run, now

CHECKPOINT_SECONDS = 30.0
_LOG_STEPS = 10
_EMA_DECAY = 0.98
_READING_SHARE = 0.25


class Subject(Protocol):
    """The model that is being fitted."""

    def samples(self, pool: Pool) -> tuple[Tensor, list[str]]: ...
    def assessing_seconds(self, pool: Pool) -> float: ...


class Phase(ABC):
    """One stretch of training. Randomness must come from torch's global generator, which the loop seeds each step."""

    name: str
    share: float
    """Its part of the budget, relative to the other phases'."""
    scaffold: nn.Module | None = None
    """Networks that are needed only for training."""
    averaged: Sequence[tuple[nn.Module, nn.Module]] = ()
    """Pairs of a trained network and its moving average."""
    mixed = False
    """Whether it may run in mixed precision."""
    steps: int = 0
    """How many it has taken, in this call and earlier ones. The loop keeps the count."""

    @abstractmethod
    def optimizers(self) -> dict[str, Optimizer]:
        """Each is keyed by the loss that it minimises."""

    @abstractmethod
    def losses(self, fraction: float) -> dict[str, Tensor]:
        """Draw a batch and return the losses, and any other measures to log."""

    def enter(self) -> None:  # noqa: B027
        """Prepare, once the earlier phases are done."""

    def leave(self) -> None:  # noqa: B027
        """Conclude. A resumed or extended run may call this again."""

    def done(self) -> bool:
        """Whether to stop early."""
        return False

    def most_steps(self, extensions: int) -> float:
        """The phase ends here even with budget left, which then goes to later phases."""
        return float("inf")

    def rate(self, fraction: float) -> float:
        """The factor on the learning rates."""
        return min(1.0, 0.05 + fraction / 0.02, 0.03 + (1 - fraction) / 0.4)


def train(
    run: Run,
    networks: nn.Module,
    phases: Sequence[Phase],
    device: torch.device,
    progress: bool,
    pool: Pool | None = None,
    subject: Subject | None = None,
) -> None:
    """Spend the run's budget, starting from its checkpoint. `networks` holds every weight of every phase."""
    from lightning_fabric import Fabric

    devices = [device.index or 0] if device.type == "cuda" else 1
    fabric = Fabric(accelerator=device.type, devices=devices, precision=training_precision(device))
    fabric.to_device(networks)
    total = run.budget.total
    in_steps = run.budget.unit == "steps"
    layout = "{desc} {percentage:3.0f}%|{bar}| {n:.0f}/{total:.0f} {unit}{postfix}"
    with tqdm(
        total=total,
        unit="steps" if in_steps else "s",
        bar_format=layout,
        mininterval=1,
        disable=not progress or shards.rank() > 0,
    ) as bar:
        _Loop(run, networks, phases, fabric, bar, pool, subject).spend()
        bar.update(total - bar.n)


class _Loop:
    def __init__(
        self,
        run: Run,
        networks: nn.Module,
        phases: Sequence[Phase],
        fabric: Any,
        bar: tqdm,
        pool: Pool | None,
        subject: Subject | None,
    ) -> None:
        self.pool, self.subject = pool, subject
        self.run, self.networks, self.phases, self.fabric, self.bar = run, networks, phases, fabric, bar
        self.optimizers = {phase.name: phase.optimizers() for phase in phases}
        if saved := run.restore():
            state.restore(networks, self.optimizers, saved)
        for phase in phases:
            run.progress.spent.setdefault(phase.name, {"seconds": 0.0, "steps": 0})
        self.drawn_at = self.next_read = now()
        self.next_checkpoint = self.drawn_at + CHECKPOINT_SECONDS

    def spend(self) -> None:
        for index in range(self.run.progress.phase, len(self.phases)):
            self.run.progress.phase = index
            self._train(index)
        self.run.progress.phase = len(self.phases)
        self._checkpoint()
        self._draw(self.phases[-1])

    def _used(self) -> float:
        return self.run.steps if self.run.budget.unit == "steps" else self.run.seconds

    def _allowance(self, index: int) -> float:
        """This phase's share of what the earlier ones and set-up have left, less time for the closing checks."""
        unit, total = self.run.budget.unit, self.run.budget.total
        ahead = self.phases[index:]
        closing = 0.0 if unit == "steps" else min(0.2 * total, 6 + 0.012 * total, 20)
        if closing and len(ahead) == 1 and self.pool and self.subject:
            with self._evaluating():
                closing = max(closing, min(0.3 * total, 4 + 1.2 * self.subject.assessing_seconds(self.pool)))
        left = total - closing - self._used() + sum(self.run.progress.spent[phase.name][unit] for phase in ahead)
        return left * ahead[0].share / sum(phase.share for phase in ahead)

    def _train(self, index: int) -> None:
        phase = self.phases[index]
        spent = self.run.progress.spent[phase.name]
        self.bar.set_description_str(phase.name)
        phase.enter()
        allowance = max(self._allowance(index), 1e-9)
        if self.run.budget.unit == "steps":
            allowance = max(round(allowance), 1e-9)
        most_steps = phase.most_steps(self.run.progress.extensions)
        started = now() - spent["seconds"]
        recent: list[dict[str, float]] = []
        phase.steps = int(spent["steps"])
        while (fraction := max(spent[self.run.budget.unit] / allowance, phase.steps / most_steps)) < 1:
            if phase.done():
                break
            step_seed = np.random.SeedSequence([self.run.settings["seed"], index, phase.steps, shards.rank()])
            reseed(int(step_seed.generate_state(1)[0]), self.fabric.device)
            recent.append(self._step(phase, fraction))
            spent["steps"] = phase.steps = phase.steps + 1
            spent["seconds"] = now() - started
            self.bar.update(min(self._used(), self.run.budget.total) - self.bar.n)
            if len(recent) >= max(_LOG_STEPS, phase.steps // 50):
                self._log(phase, recent)
            if self.pool and self.pool.waiting and (before := now()) >= self.next_read:
                self.pool.read_more()
                self.next_read = before + (now() - before) / _READING_SHARE
            if now() >= self.next_checkpoint:
                self._checkpoint()
            if now() - self.drawn_at >= 4 * CHECKPOINT_SECONDS:
                self._draw(phase)
        self._log(phase, recent)
        phase.leave()

    def _step(self, phase: Phase, fraction: float) -> dict[str, float]:
        with self.fabric.autocast() if phase.mixed else nullcontext():
            losses = phase.losses(fraction)
        measured = torch.tensor([loss.item() for loss in losses.values()])
        shards.average([measured])
        values = dict(zip(losses, measured.tolist(), strict=True))
        if not np.isfinite(list(values.values())).all():
            raise self._diverged()
        active = {name: optimizer for name, optimizer in self.optimizers[phase.name].items() if name in losses}
        for position, (name, optimizer) in enumerate(active.items(), 1):
            optimizer.zero_grad()
            weights = [weight for group in optimizer.param_groups for weight in group["params"]]
            self.fabric.backward(losses[name], inputs=weights, retain_graph=position < len(active))
        if shards.count() > 1:
            self._share(list(active.values()))
        for optimizer in active.values():
            for group in optimizer.param_groups:
                group["lr"] = group.setdefault("initial_lr", group["lr"]) * phase.rate(fraction)
            optimizer.step()
        with torch.no_grad():
            for live, average in phase.averaged:
                for new, old in zip(live.parameters(), average.parameters(), strict=True):
                    old.lerp_(new, max(1 - _EMA_DECAY, 9 / (10 + phase.steps)))
        return values

    def _share(self, optimizers: list[Optimizer]) -> None:
        """Average the gradients and the batch statistics, which keeps every process's networks equal."""
        weights = [weight for optimizer in optimizers for group in optimizer.param_groups for weight in group["params"]]
        statistics = [value for name, value in self.networks.named_buffers() if ".running_" in name]
        shards.average([weight.grad for weight in weights if weight.grad is not None] + statistics)

    def _diverged(self) -> XplainError:
        return XplainError(
            f"The fit diverged at step {self.run.steps}. Its last good checkpoint, if it made one, is still in "
            f"{self.run.folder}. Try another seed= in a new folder."
        )

    def _log(self, phase: Phase, recent: list[dict[str, float]]) -> None:
        if names := dict.fromkeys(name for row in recent for name in row):
            means = {name: round(float(np.mean([row[name] for row in recent if name in row])), 5) for name in names}
            self.run.progress.history.append({"phase": phase.name, "step": self.run.steps, **means})
            self.bar.set_postfix(dict(list(means.items())[:2]), refresh=False)
            recent.clear()

    def _draw(self, phase: Phase) -> None:
        shards.once(lambda: self._write_pictures(phase))
        self.drawn_at = now()

    def _write_pictures(self, phase: Phase) -> None:
        from xplain_i2i.display import figure

        if self.pool and self.subject and phase is self.phases[-1]:  # Before that, the model cannot draw.
            with self._evaluating():
                grid, headings = self.subject.samples(self.pool)
            storage.write_file(self.run.folder / "samples.png", figure.png(figure.montage(to_array(grid), headings)))
        if self.run.progress.history:
            storage.write_file(self.run.folder / "curves.png", figure.png(figure.curves(self.run.progress.history)))

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        modes = {module: module.training for module in self.networks.modules()}
        self.networks.eval()
        with torch.no_grad():
            yield
        for module, mode in modes.items():
            module.training = mode

    def _checkpoint(self) -> None:
        started = now()
        if not all(value.isfinite().all() for value in self.networks.state_dict().values()):
            raise self._diverged()
        self.run.checkpoint(state.tensors(self.networks, self.optimizers))
        # A large network is saved less often, so that saving stays a small part of the budget.
        self.next_checkpoint = now() + CHECKPOINT_SECONDS * max(1, now() - started)
