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
