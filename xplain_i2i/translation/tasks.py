"""What the editor must learn in order to translate."""

import torch
import torch.nn.functional as F
from torch import Tensor

from xplain_i2i.data.pixels import resize, size_of
from xplain_i2i.edits.objects import find_object
from xplain_i2i.nets.backbone import Backbone
from xplain_i2i.nets.editor import Editor, Steering
from xplain_i2i.training.editor_phase import Aim, Attempt, Sources, Task, other_classes
from xplain_i2i.training.pool import Pool
from xplain_i2i.training.repainting import RealImages

# These were chosen by trial, on validation images.
CHANGE_WEIGHT = 1.5
CLASS_WEIGHT = 0.2
LABEL_SMOOTHING = 0.05
IDENTITY_WEIGHT = 20
LEAD_WEIGHT = 0.45
TAUGHT_CHANGE_WEIGHT, BACKGROUND_WEIGHT, HUE_WEIGHT = 4, 6, 40
REPAINT_WEIGHT, FREE_REPAINT_RATIO = 1.5, 0.65  # Without this cost, edits of skin and of digits were repaints.
WANTED_LEAD = 2.0  # In log-odds: a little past odds of 4.


def gated_steering(logits: Tensor, targets: Tensor, rivals: Tensor | None = None) -> Steering:
    """Steer from the classes that the backbone sees toward the targets.

    Where the backbone already sees the target, that belief is moved to the rival, so that there is something to leave.
    """
    goal = F.one_hot(targets, logits.shape[1]).float()
    seen = logits.softmax(1)
    if rivals is not None:
        belief_in_target = (seen * goal).sum(1, keepdim=True)
        seen = seen * (1 - goal) + belief_in_target * F.one_hot(rivals, logits.shape[1])
    return Steering(goal, goal - seen)


def lead(logits: Tensor, targets: Tensor) -> Tensor:
    """Return how far each target's logit is ahead of the best other class's."""
    is_target = F.one_hot(targets, logits.shape[1]).bool()
    return logits[is_target] - logits.masked_fill(is_target, -torch.inf).amax(dim=1)


def ungated_steering(class_count: int, targets: Tensor) -> Steering:
    goal = F.one_hot(targets, class_count).float()
    return Steering(goal, goal)


class TranslationTask(Task):
    def __init__(self, pool: Pool) -> None:
        self.pool = pool

    def enter(self, frozen_backbone: Backbone, editor: Editor) -> None:
        self.real_images = RealImages(self.pool)

    def aim(self, sources: Sources) -> Aim:
        targets = other_classes(sources.labels, sources.features.logits.shape[1])
        return Aim(self._steering(sources, targets), sources.images.new_ones(len(targets)), targets)

    def goal_loss(self, sources: Sources, aim: Aim, attempt: Attempt) -> Tensor:
        return CLASS_WEIGHT * F.cross_entropy(attempt.scores, aim.classes, label_smoothing=LABEL_SMOOTHING)

    def change_loss(self, images: Tensor, aim: Aim, edited: Tensor) -> Tensor:
        ratio = self.real_images.repaint_ratio(images, edited, aim.classes)
        return self._size_loss(images, edited) + REPAINT_WEIGHT * F.relu(ratio - FREE_REPAINT_RATIO).mean()

    def _size_loss(self, images: Tensor, edited: Tensor) -> Tensor:
        return CHANGE_WEIGHT * F.l1_loss(edited, images)

    def _steering(self, sources: Sources, targets: Tensor) -> Steering:
        return gated_steering(sources.features.logits, targets)


class TaughtTask(TranslationTask):
    """The edit must win the teacher over, and should change no more than that takes."""

    def goal_loss(self, sources: Sources, aim: Aim, attempt: Attempt) -> Tensor:
        return LEAD_WEIGHT * F.softplus(WANTED_LEAD - lead(attempt.scores, aim.classes)).mean()

    def _size_loss(self, images: Tensor, edited: Tensor) -> Tensor:
        change = edited - images
        is_background = 1 - resize(find_object(images).cover, size_of(images))
        amount = ((TAUGHT_CHANGE_WEIGHT + BACKGROUND_WEIGHT * is_background) * change.abs()).mean()
        # The cheapest way to move a classifier is often a small, garish patch, which no real image has.
        change_of_hue = change - change.mean(1, keepdim=True)
        return amount + HUE_WEIGHT * change_of_hue.square().mean()

    def _steering(self, sources: Sources, targets: Tensor) -> Steering:
        return gated_steering(sources.features.logits, targets, rivals=sources.labels)


class UngatedTask(TranslationTask):
    """Without a gate, the editor must itself learn to leave an image of the target's class alone."""

    def enter(self, frozen_backbone: Backbone, editor: Editor) -> None:
        super().enter(frozen_backbone, editor)
        self.editor = editor

    def goal_loss(self, sources: Sources, aim: Aim, attempt: Attempt) -> Tensor:
        to_own_class = self.editor(sources.images, sources.features, self._steering(sources, sources.labels))
        identity_loss = F.l1_loss(to_own_class.apply(sources.images, aim.strength), sources.images)
        return super().goal_loss(sources, aim, attempt) + IDENTITY_WEIGHT * identity_loss

    def _steering(self, sources: Sources, targets: Tensor) -> Steering:
        return ungated_steering(sources.features.logits.shape[1], targets)
