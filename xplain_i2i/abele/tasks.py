"""What the editor must learn in order to decode: to move an image part or all of the way to another image's code."""

import torch
import torch.nn.functional as F
from torch import Tensor

from xplain_i2i.abele.codebook import Codebook
from xplain_i2i.abele.coder import Coder
from xplain_i2i.nets.backbone import Backbone
from xplain_i2i.nets.description import ring_colours
from xplain_i2i.nets.editor import Editor, Steering
from xplain_i2i.training.editor_phase import Aim, Attempt, Sources, Task
from xplain_i2i.training.pool import Pool

STRENGTH_GAIN = 1.5  # Saved autoencoders decode with this value.

# These were chosen by trial, on validation images.
MIN_SHARE_OF_WAY = 0.15
WAY_STRETCH = 1.8  # Shares are drawn up to this and cut at 1, so that nearly half of the goals are real codes.
CODE_WEIGHT, CLASS_WEIGHT, COLOUR_WEIGHT = 1.5, 0.3, 10
LARGE_CODE_ERROR = 2.0  # Past this, an error counts by its size and not by its square.


def code_steering(own_codes: Tensor, codes: Tensor) -> Steering:
    to_unit_length = codes.shape[1] ** -0.5
    return Steering(to_unit_length * codes, to_unit_length * (codes - own_codes))


def decoding_strength(steering: Steering) -> Tensor:
    """Return 0 for the image's own code, and nearly 1 for another image's."""
    return torch.tanh(STRENGTH_GAIN * steering.change.norm(dim=1))


class DecodingTask(Task):
    def __init__(self, coder: Coder, codebook: Codebook, pool: Pool) -> None:
        self.coder, self.codebook, self.pool = coder, codebook, pool

    def enter(self, frozen_backbone: Backbone, editor: Editor) -> None:
        self.coder.eval()
        self.codebook.fill(self.pool, lambda images: self.coder(images, frozen_backbone(images)))

    @torch.no_grad()
    def aim(self, sources: Sources) -> Aim:
        own_codes = self.coder(sources.images, sources.features)
        share_of_way = (WAY_STRETCH * torch.rand(len(own_codes), 1)).clamp(MIN_SHARE_OF_WAY, 1)
        real_codes = self.codebook.codes[torch.randint(len(self.codebook.codes), (len(own_codes),))]
        self.codes = own_codes.lerp(real_codes, share_of_way.to(own_codes.device))
        self.logits = self.coder.logits(self.codes).float()
        self.colours = ring_colours(sources.images) + self.coder.colour_change(own_codes, self.codes)
        steering = code_steering(own_codes, self.codes)
        return Aim(steering, decoding_strength(steering), self.logits.argmax(1))

    def goal_loss(self, sources: Sources, aim: Aim, attempt: Attempt) -> Tensor:
        reached = self.coder(attempt.shown, attempt.features)
        in_codes = 2 * F.huber_loss(reached, self.codes, delta=LARGE_CODE_ERROR)  # Near the goal, the squared error.
        log_probabilities = attempt.scores.log_softmax(1)
        in_classes = F.kl_div(log_probabilities, self.logits.softmax(1), reduction="batchmean")
        in_colours = F.l1_loss(ring_colours(attempt.edited), self.colours)
        return CODE_WEIGHT * in_codes + CLASS_WEIGHT * in_classes + COLOUR_WEIGHT * in_colours

    def change_loss(self, images: Tensor, aim: Aim, edited: Tensor) -> Tensor:
        return F.l1_loss(edited, images)
