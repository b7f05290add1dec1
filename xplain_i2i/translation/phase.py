"""Training the editor to translate."""

import torch.nn.functional as F
from torch import Tensor

from xplain_i2i.nets.backbone import Features
from xplain_i2i.training.phases import Attempt, EditorPhase


def steering(logits: Tensor, targets: Tensor, rivals: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The editor's goal, and the change from the classes that the backbone sees now."""
    goal = F.one_hot(targets, logits.shape[1]).float()
    now = logits.softmax(1)
    if rivals is not None:
        now = now * (1 - goal) + (now * goal).sum(1, keepdim=True) * F.one_hot(rivals, logits.shape[1])
    return goal, goal - now


class TranslationPhase(EditorPhase):
    def attempt(self, images: Tensor, labels: Tensor, features: Features) -> Attempt:
        targets = self.other_than(labels)
        edit = self.editor(images, features, *steering(features.logits, targets))
        return Attempt(edit, edit.apply(images, images.new_ones(len(images))), targets)

    def miss(self, attempt: Attempt, shown: Tensor, features: Features) -> Tensor:
        return 0.2 * F.cross_entropy(features.logits, attempt.classes, label_smoothing=0.05)


class UngatedPhase(TranslationPhase):
    """Without a gate, the editor must itself learn to leave an image of the target's class alone."""

    IDENTITY = 20

    def attempt(self, images: Tensor, labels: Tensor, features: Features) -> Attempt:
        targets = self.other_than(labels)
        goal, own = (F.one_hot(classes, len(self.pool.classes)).float() for classes in (targets, labels))
        edit, whole = self.editor(images, features, goal, goal), images.new_ones(len(images))
        self.kept = F.l1_loss(self.editor(images, features, own, own).apply(images, whole), images)
        return Attempt(edit, edit.apply(images, whole), targets)

    def miss(self, attempt: Attempt, shown: Tensor, features: Features) -> Tensor:
        return super().miss(attempt, shown, features) + self.IDENTITY * self.kept
