"""Deletion and insertion: the classifier's probability as a map's top pixels are taken away, or put back."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.decode import decode
from xplain_i2i.data.pixels import blur
from xplain_i2i.edits.fills import FILL_BLUR
from xplain_i2i.errors import check_choice
from xplain_i2i.results import Explanation

STEPS = 16
FILLS: dict[str, Callable[[Tensor], Tensor]] = {
    "blur": lambda image: blur(image, FILL_BLUR).clamp(0, 1),
    "flat": lambda image: image.mean((1, 2), keepdim=True).expand_as(image),  # No method of ours uses this one.
}


class Curves(NamedTuple):
    """The target's probability at each of `STEPS` + 1 even shares of the pixels, from none to all."""

    deletion: np.ndarray
    insertion: np.ndarray

    @property
    def areas(self) -> tuple[float, float]:
        return float(np.trapezoid(self.deletion, dx=1 / STEPS)), float(np.trapezoid(self.insertion, dx=1 / STEPS))


def deletion_insertion(classifier: Classifier, explanation: Explanation, fill: str = "blur") -> Curves:
    check_choice("fill", fill, FILLS)
    image = decode(explanation.image, explanation.name)
    filled = FILLS[fill](image)
    tops = ranks(explanation.saliency) < torch.linspace(0, image[0].numel(), STEPS + 1).round().view(-1, 1, 1, 1)
    shown = torch.cat([tops[:-1], ~tops[1:-1]])
    said = [
        classifier.query(torch.where(part, image, filled), [explanation.name] * len(part))
        for part in shown.split(classifier.batch_size(image))
    ]
    found = np.concatenate(said)[:, classifier.classes.index(explanation.target)]
    whole = explanation.probabilities[explanation.target]
    return Curves(np.r_[whole, found[STEPS:], found[0]], np.r_[found[:STEPS], whole])


def ranks(saliency: np.ndarray) -> Tensor:
    """0 for the highest pixel. Ties follow a fixed smooth noise: single scattered pixels would upset any model."""
    noise = torch.randn(saliency.shape, generator=torch.Generator().manual_seed(0))
    order = np.lexsort((blur(noise, 0.04).flatten().numpy(), -saliency.ravel()))
    return torch.from_numpy(order.argsort().reshape(saliency.shape))
