"""A small network that learns how the black box responds to edits, and lends the editor its gradient."""

import torch
from torch import Tensor, nn

from xplain_i2i.nets.backbone import Backbone
from xplain_i2i.nets.description import Describer

HIDDEN_WIDTH = 192
MAX_DEVIATIONS = 6.0  # Statistics are softly held within this, so that no answer rests on one wild value.


class StandIn(Describer):
    """It corrects the backbone's logits, from the description of an image. Untrained, it leaves them as they are."""

    def __init__(self, backbone: Backbone, class_count: int) -> None:
        super().__init__(backbone, class_count)
        self.class_count = class_count
        self.hidden = nn.Sequential(nn.Linear(self.width, HIDDEN_WIDTH), nn.SiLU())
        self.correction = nn.Linear(HIDDEN_WIDTH, class_count)
        for weights in self.correction.parameters():
            nn.init.zeros_(weights)

    def forward(self, descriptions: Tensor) -> Tensor:
        """Return a score for each class. Each row has a mean of 0."""
        with torch.autocast(descriptions.device.type, enabled=False):  # Small differences between scores matter.
            bounded = MAX_DEVIATIONS * torch.tanh(self.standardised(descriptions.float()) / MAX_DEVIATIONS)
            backbone_logits = (bounded * self.spread + self.centre)[:, -self.class_count :]
            scores = backbone_logits + self.correction(self.hidden(bounded))
            return scores - scores.mean(1, keepdim=True)
