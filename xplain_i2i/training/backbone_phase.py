"""Fine-tune the backbone on the labels."""

import torch.nn.functional as F
from torch import nn
from torch.optim import AdamW

from xplain_i2i.nets.backbone import TINY, Backbone
from xplain_i2i.nets.views import jitter
from xplain_i2i.training.phase import Learner, Losses, Phase, rise_and_fall
from xplain_i2i.training.pool import Pool
from xplain_i2i.training.teacher import Teacher

# These were chosen by trial, on validation images.
BATCH = 32
PRETRAINED_RATE, FROM_SCRATCH_RATE = 2e-3, 5e-3
MAX_PASSES = 20  # More passes only memorise the images.
MIN_STEP_LIMIT = 300  # A small set needs this many steps, however many passes that makes.
LABEL_SMOOTHING = 0.1
MIN_VARIANCE_SHARE = 0.01  # Of a layer's median. On cells and skin, it moved real images' logits by under 0.04.


class BackbonePhase(Phase):
    name = "backbone"
    allows_mixed_precision = True

    def __init__(self, backbone: Backbone, pool: Pool, share: float, teacher: Teacher | None = None) -> None:
        """A teacher's probabilities take the place of the labels."""
        self.backbone, self.pool, self.share = backbone, pool, share
        self.teacher = teacher

    def learners(self) -> list[Learner]:
        rate = FROM_SCRATCH_RATE if self.backbone.spec.architecture == TINY else PRETRAINED_RATE
        optimizer = AdamW(self.backbone.net.parameters(), rate, weight_decay=0.02, fused=True)
        return [Learner("loss", self.backbone.net, optimizer, self._losses)]

    def max_steps(self, extensions: int) -> float:
        images = len(self.pool.training) + self.pool.unread
        return max(MIN_STEP_LIMIT, MAX_PASSES * images / BATCH)

    def rate(self, fraction: float) -> float:
        return rise_and_fall(fraction, start=0.02)

    def enter(self) -> None:
        self.backbone.net.train()

    def leave(self) -> None:
        """Give every batch norm's variance a floor.

        A channel that the data never excites ends with a variance near 0. An edit that does excite it would be
        amplified hundreds of times, and the features and their gradients would explode.
        """
        for layer in self.backbone.net.modules():
            if isinstance(layer, nn.BatchNorm2d) and layer.running_var is not None:
                layer.running_var.clamp_(min=MIN_VARIANCE_SHARE * layer.running_var.median())

    def _losses(self) -> Losses:
        positions = self.pool.draw(BATCH)
        images, labels = self.pool.take(positions)
        logits = self.backbone(jitter(images, self.pool.views)).logits
        if self.teacher is None:
            loss = F.cross_entropy(logits, labels, label_smoothing=LABEL_SMOOTHING)
        else:
            loss = F.cross_entropy(logits, self.teacher.answers_for(self.pool, positions).softmax(1))
        return {"loss": loss, "accuracy": (logits.argmax(1) == labels).float().mean()}
