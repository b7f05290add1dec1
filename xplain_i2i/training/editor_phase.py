"""Train an editor against critics. A `Task` says which edits it should learn."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import Adam

from xplain_i2i.edits.edit import Edit
from xplain_i2i.nets.backbone import Backbone, Features
from xplain_i2i.nets.critics import Critics, critic_loss
from xplain_i2i.nets.editor import Editor, Steering
from xplain_i2i.nets.layers import channels_last
from xplain_i2i.nets.views import jitter
from xplain_i2i.training.collapse import has_collapsed
from xplain_i2i.training.penalties import penalty
from xplain_i2i.training.phase import Learner, Losses, MovingAverage, Phase
from xplain_i2i.training.pool import Pool

# These were chosen by trial, on validation images.
CPU_BATCH, GPU_BATCH = 8, 32
EDITOR_RATE, CRITIC_RATE = 1e-3, 2e-3

MAX_IMAGE_GRADIENT_RATIO = 2.0  # To the batch's median, so that one runaway edit cannot steer the whole step.
MAX_LOGIT_NORM = 6.0  # Real images of blood cells reach about 3.5, and a colour cast can push that past 90.
REVIEWED_IMAGES = 8


class Sources(NamedTuple):
    """Real images to edit."""

    images: Tensor
    labels: Tensor
    features: Features

    def rows(self, rows: slice) -> "Sources":
        return Sources(self.images[rows], self.labels[rows], self.features.rows(rows))


class Aim(NamedTuple):
    """What a task wants of each image."""

    steering: Steering
    strength: Tensor
    classes: Tensor
    """The class that each edited image should pass for."""


class Attempt(NamedTuple):
    """What the editor made of the images."""

    edited: Tensor
    shown: Tensor
    """The same, shifted and turned. An edit must survive that, so it cannot be mere noise."""
    features: Features
    """What the backbone makes of the shown images."""
    scores: Tensor
    """For each class, from the backbone or from a teacher."""

    def rows(self, rows: slice) -> "Attempt":
        return Attempt(self.edited[rows], self.shown[rows], self.features.rows(rows), self.scores[rows])


class Task(ABC):
    def enter(self, frozen_backbone: Backbone, editor: Editor) -> None:  # noqa: B027
        """Prepare, once the backbone is trained. `editor` is the copy that learns."""

    @abstractmethod
    def aim(self, sources: Sources) -> Aim: ...

    @abstractmethod
    def goal_loss(self, sources: Sources, aim: Aim, attempt: Attempt) -> Tensor:
        """Return the loss for not reaching the aim that was last set."""

    @abstractmethod
    def change_loss(self, images: Tensor, aim: Aim, edited: Tensor) -> Tensor:
        """Return the loss for changing the images at all."""


class EditorPhase(Phase):
    """Several tasks may share the editor and its critics. Each then gets an equal part of every batch."""

    name = "editor"
    share = 1.0
    allows_mixed_precision = True
    training_modules: nn.ModuleDict

    def __init__(self, backbone: Backbone, editor: Editor, pool: Pool, tasks: Sequence[Task]) -> None:
        """`editor` receives the moving average of a copy that is trained."""
        self.backbone, self.pool, self.tasks = backbone, pool, tasks
        self.editor = copy.deepcopy(editor)
        self.critics = channels_last(Critics(pool.channels, backbone, len(pool.classes), editor.spec.widths[0]))
        self.training_modules = nn.ModuleDict({"editor": self.editor, "critics": self.critics})
        self.moving_averages = [MovingAverage(self.editor, editor)]

    def learners(self) -> list[Learner]:
        for_editor = Adam(self.editor.parameters(), EDITOR_RATE, (0.5, 0.99), fused=True)
        for_critics = Adam(self.critics.parameters(), CRITIC_RATE, (0.0, 0.99), fused=True)
        return [
            Learner("editor", self.editor, for_editor, self._editor_losses, bounded=True),
            Learner("critics", self.critics, for_critics, self._critic_losses),
        ]

    def enter(self) -> None:
        self.frozen_backbone = self.backbone.frozen()
        self.editor.train()
        for task in self.tasks:
            task.enter(self.frozen_backbone, self.editor)

    def begin_step(self) -> None:
        self.sources = self.draw_sources(CPU_BATCH if self.pool.device.type == "cpu" else GPU_BATCH)

    def draw_sources(self, count: int) -> Sources:
        return self.sources_of(*self.pool.batch(count))

    def judge(self, edit: Edit, shown: Tensor, features: Features) -> Tensor:
        """Return each edited image's score for each class."""
        return bounded_logits(features.logits)

    @torch.no_grad()
    def review(self) -> bool:
        sources = self.sources_of(*self.pool.take(self.pool.validation[:REVIEWED_IMAGES].repeat(len(self.tasks))))
        aim = _joined(self._aims(sources))
        edit = self.editor(sources.images, sources.features, aim.steering)
        return not has_collapsed(sources.images, edit.apply(sources.images, aim.strength))

    def sources_of(self, images: Tensor, labels: Tensor) -> Sources:
        return Sources(images, labels, self.frozen_backbone(images))

    def _task_rows(self, count: int) -> list[slice]:
        each = count // len(self.tasks)
        return [slice(index * each, (index + 1) * each) for index in range(len(self.tasks))]

    def _aims(self, sources: Sources) -> list[Aim]:
        rows = self._task_rows(len(sources.images))
        return [task.aim(sources.rows(own)) for task, own in zip(self.tasks, rows, strict=True)]

    def _editor_losses(self) -> Losses:
        sources, aims = self.sources, self._aims(self.sources)
        self.aim = _joined(aims)
        edit = self.editor(sources.images, sources.features, self.aim.steering)
        edited = edit.apply(sources.images, self.aim.strength)
        judged = edited.clone()  # Only the judges' gradient is bounded, so it cannot drown the cost of changing.
        judged.register_hook(_bound_each_image)
        shown = jitter(judged, self.pool.views)
        features = self.frozen_backbone(shown)
        self.attempt = Attempt(edited, shown, features, self.judge(edit, shown, features))

        goal_losses, change_losses = [], []
        for task, aim, rows in zip(self.tasks, aims, self._task_rows(len(edited)), strict=True):
            goal_losses.append(task.goal_loss(sources.rows(rows), aim, self.attempt.rows(rows)))
            change_losses.append(task.change_loss(sources.images[rows], aim, edited[rows]))
        goal_loss, change_loss = torch.stack(goal_losses).mean(), torch.stack(change_losses).mean()
        fooling = critic_loss(self.critics(shown, features), self.aim.classes, real=True).mean()
        return {"editor": fooling + goal_loss + change_loss + penalty(edit), "goal": goal_loss, "change": change_loss}

    def _critic_losses(self) -> Losses:
        images, labels, features = self.sources
        both = Features.joined([features, self.attempt.features.detached()])
        scores = self.critics(torch.cat([images, self.attempt.shown.detach()]), both)
        real_scores = [score[: len(images)] for score in scores]
        fake_scores = [score[len(images) :] for score in scores]

        # Clear examples count most, so that edits aim at what is typical of a class and not at its border.
        clarity = features.logits.softmax(1).gather(1, labels[:, None])[:, 0].square() + 1e-4
        on_real = (critic_loss(real_scores, labels, real=True) * clarity).sum() / clarity.sum()
        wrong_labels = other_classes(labels, len(self.pool.classes))
        on_mislabelled = critic_loss(real_scores, wrong_labels, real=False).mean()
        on_fake = critic_loss(fake_scores, self.aim.classes, real=False).mean()
        return {"critics": on_real + (on_mislabelled + on_fake) / 2}


def other_classes(labels: Tensor, class_count: int) -> Tensor:
    """Draw another class for each label."""
    return (labels + torch.randint(1, class_count, labels.shape).to(labels.device)) % class_count


def bounded_logits(logits: Tensor) -> Tensor:
    """Scale down logits that are far larger than any real image's. Their gradient would swamp every other loss."""
    centred = logits - logits.mean(1, keepdim=True)
    return centred * (MAX_LOGIT_NORM / centred.norm(dim=1, keepdim=True).clamp_min(MAX_LOGIT_NORM))


def _joined(aims: Sequence[Aim]) -> Aim:
    """Each task has its own inputs of a shared editor, and leaves the other tasks' at zero."""
    steering = Steering(
        goal=torch.block_diag(*(aim.steering.goal for aim in aims)),
        change=torch.block_diag(*(aim.steering.change for aim in aims)),
    )
    return Aim(steering, torch.cat([aim.strength for aim in aims]), torch.cat([aim.classes for aim in aims]))


def _bound_each_image(gradient: Tensor) -> Tensor:
    norms = gradient.flatten(1).norm(dim=1)
    factors = (MAX_IMAGE_GRADIENT_RATIO * norms.median() / norms.clamp_min(1e-12)).clamp_max(1)
    return gradient * factors.view(-1, 1, 1, 1)
