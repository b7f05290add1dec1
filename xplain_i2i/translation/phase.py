"""Training the editor to translate."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from xplain_i2i.data.decode import to_array
from xplain_i2i.nets.backbone import Features
from xplain_i2i.training.phases import Attempt, EditorPhase
from xplain_i2i.training.pool import Pool


def steering(logits: Tensor, targets: Tensor, rivals: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The editor's goal, and the change from the classes that the backbone sees now."""
    goal = F.one_hot(targets, logits.shape[1]).float()
    now = logits.softmax(1)
    if rivals is not None:
        now = now * (1 - goal) + (now * goal).sum(1, keepdim=True) * F.one_hot(rivals, logits.shape[1])
    return goal, goal - now


class TranslationPhase(EditorPhase):
    def __init__(self, networks: Any, pool: Pool, translations: Callable[[Tensor], Tensor]) -> None:
        super().__init__(networks.backbone, networks.editor, pool, share=1)
        self.translations = translations

    def attempt(self, images: Tensor, labels: Tensor, features: Features) -> Attempt:
        targets = self.other_than(labels)
        edit = self.editor(images, features, *steering(features.logits, targets))
        return Attempt(edit, edit.apply(images, images.new_ones(len(images))), targets)

    def miss(self, attempt: Attempt, shown: Tensor, features: Features) -> Tensor:
        return 0.2 * F.cross_entropy(features.logits, attempt.classes, label_smoothing=0.05)

    def samples(self) -> tuple[np.ndarray, list[str]]:
        images, _ = self.pool.take(self.pool.validation[:6])
        grid = torch.cat([images[:, None], self.translations(images)], 1)
        return to_array(grid), ["input", *self.pool.classes]
