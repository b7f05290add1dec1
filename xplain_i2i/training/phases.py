"""The phases that both backends use: fine-tuning a backbone, and training an editor against critics."""

import copy
from abc import abstractmethod
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Adam, AdamW, Optimizer

from xplain_i2i.data.pixels import distance
from xplain_i2i.edits.edit import Edit
from xplain_i2i.nets.backbone import TINY, Backbone, Features
from xplain_i2i.nets.critics import Critics, critic_loss
from xplain_i2i.nets.editor import Editor
from xplain_i2i.nets.layers import channels_last
from xplain_i2i.nets.views import jitter
from xplain_i2i.training.loop import Phase
from xplain_i2i.training.pool import Pool


class BackbonePhase(Phase):
    name = "backbone"
    mixed = True
    BATCH = 32

    def __init__(self, backbone: Backbone, pool: Pool, share: float) -> None:
        self.backbone, self.pool, self.share = backbone, pool, share

    def most_steps(self, extensions: int) -> float:
        images = len(self.pool.training) + self.pool.waiting
        return max(300, 20 * images / self.BATCH)  # More passes only memorise the images.

    def optimizers(self) -> dict[str, Optimizer]:
        rate = 5e-3 if self.backbone.spec.architecture == TINY else 2e-3
        return {"loss": AdamW(self.backbone.net.parameters(), rate, weight_decay=0.02, fused=True)}

    def rate(self, fraction: float) -> float:
        return min(0.02 + fraction / 0.1, (1 - fraction) / 0.9)

    def enter(self) -> None:
        self.backbone.net.train()

    def losses(self, fraction: float) -> dict[str, Tensor]:
        images, labels = self.pool.batch(self.BATCH)
        logits = self.backbone(images).logits
        accuracy = (logits.argmax(1) == labels).float().mean()
        return {"loss": F.cross_entropy(logits, labels, label_smoothing=0.1), "accuracy": accuracy}


def penalty(edit: Edit) -> Tensor:
    bending = sum((2 * edit.bend.diff(dim=axis).square().mean() for axis in (2, 3)), edit.bend.square().mean())
    return 10 * bending + edit.erase.square().sum(1).mean()


class Attempt(NamedTuple):
    """An editor's try at a batch."""

    edit: Edit
    edited: Tensor
    classes: Tensor
    """The class that each edited image should pass for."""


class EditorPhase(Phase):
    """A subclass says which edits to try, and how to tell whether they reached their goal."""

    name = "editor"
    mixed = True
    change_weight = 1.5

    def __init__(self, backbone: Backbone, editor: Editor, pool: Pool, share: float) -> None:
        """`editor` receives the moving average of a copy that is trained."""
        self.backbone, self.pool, self.share = backbone, pool, share
        self.editor = copy.deepcopy(editor)
        self.critics = channels_last(Critics(pool.channels, backbone, len(pool.classes), editor.widths[0]))
        self.scaffold = nn.ModuleDict({"editor": self.editor, "critics": self.critics})
        self.averaged = [(self.editor, editor)]

    @abstractmethod
    def attempt(self, images: Tensor, labels: Tensor, features: Features) -> Attempt: ...

    @abstractmethod
    def miss(self, attempt: Attempt, shown: Tensor, features: Features) -> Tensor:
        """The loss for not reaching the goal, from the edited images as they were shown and their features."""

    def optimizers(self) -> dict[str, Optimizer]:
        return {
            "editor": Adam(self.editor.parameters(), 1e-3, (0.5, 0.99), fused=True),
            "critics": Adam(self.critics.parameters(), 2e-3, (0.0, 0.99), fused=True),
        }

    def enter(self) -> None:
        self.frozen = self.backbone.frozen()

    def losses(self, fraction: float) -> dict[str, Tensor]:
        images, labels = self.pool.batch(8 if self.pool.device.type == "cpu" else 32)
        features = self.frozen(images)
        attempt = self.attempt(images, labels, features)
        shown = jitter(attempt.edited, self.pool.views)  # An edit must survive this, so it cannot be mere noise.
        seen = self.frozen(shown)
        real, fake = self.critics(images, features), self.critics(shown, seen)

        miss, change = self.miss(attempt, shown, seen), distance(attempt.edited, images).mean()
        fooling = critic_loss(fake, attempt.classes, real=True).mean()
        editor = fooling + miss + self.change_weight * change + penalty(attempt.edit)

        # Clear examples count most, so that edits aim at what is typical of a class and not at its border.
        clarity = features.logits.softmax(1).gather(1, labels[:, None])[:, 0].square() + 1e-4
        critics = (
            (critic_loss(real, labels, real=True) * clarity).sum() / clarity.sum()
            + 0.5 * critic_loss(real, self.other_than(labels), real=False).mean()
            + 0.5 * critic_loss(fake, attempt.classes, real=False).mean()
        )
        return {"editor": editor, "critics": critics, "miss": miss, "change": change}

    def other_than(self, labels: Tensor) -> Tensor:
        count = len(self.pool.classes)
        return (labels + torch.randint(1, count, labels.shape).to(labels.device)) % count
