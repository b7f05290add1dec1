"""The phase that teaches a model to give an image the same answer, whatever its named attributes are."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import AdamW

from xplain_i2i.auditing.variables import Variable
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.fitting.fine_tuning import freeze_early_layers, rate_for
from xplain_i2i.repairing.lessons import Lessons
from xplain_i2i.repairing.variation import new_generator
from xplain_i2i.training.phase import Learner, Losses, Phase, rise_and_fall

# These were chosen by trial, with shortcuts that were planted in training images.
PAIRS_PER_STEP = 8
RATE_FACTOR = 0.15  # Of the rate for fine-tuning on a new task.
HEAD_FACTOR = 10
# At the rate that suits a ResNet-18, a network of 15,000 weights kept half of its shortcut.
LARGE_NETWORK_WEIGHTS, MAX_SMALL_NETWORK_FACTOR = 10_000_000, 10
AGREEMENT_WEIGHT = 2.0
MIN_VARIANCE = 0.05  # Of the log-odds in a batch. It guards a division.
LABEL_SMOOTHING = 0.03


class RepairPhase(Phase):
    """The network stays in eval mode. Its batch statistics are kept, and dropout cannot make a pair disagree."""

    name = "repair"
    share = 1.0

    def __init__(self, classifier: Classifier, network: nn.Module, lessons: Lessons) -> None:
        """`classifier` wraps the network that learns."""
        self.classifier, self.network, self.lessons = classifier, network, lessons

    def learners(self) -> list[Learner]:
        weights = freeze_early_layers(self.network)
        smallness = (LARGE_NETWORK_WEIGHTS / sum(weight.numel() for weight in weights)) ** (1 / 3)
        rate = RATE_FACTOR * rate_for(weights) * float(np.clip(smallness, 1, MAX_SMALL_NETWORK_FACTOR))
        # The last weight and bias are nearly always the head's, which can drop a shortcut without harming any feature.
        groups = [{"params": weights[:-2], "lr": rate}, {"params": weights[-2:], "lr": HEAD_FACTOR * rate}]
        optimizer = AdamW(groups, weight_decay=0.0, fused=True)
        return [Learner("loss", self.network, optimizer, self._losses, bounded=True)]

    def rate(self, fraction: float) -> float:
        return rise_and_fall(fraction, start=0.05)

    def _losses(self) -> Losses:
        lessons, rng = self.lessons, new_generator()
        positions = lessons.draw(PAIRS_PER_STEP)
        images: list[Tensor] = []
        for position in positions:
            pair = lessons.pair(position, self._choose_variables(rng), rng)
            images += pair if lessons.edited else [pair.original]
        log_odds = self._log_odds(images).unflatten(0, (len(positions), -1))

        of_labels = self._label_loss(log_odds, lessons.truth[positions][:, None].expand_as(log_odds))
        disagreement = _disagreement(log_odds)
        return {"loss": of_labels + AGREEMENT_WEIGHT * disagreement, "disagreement": disagreement}

    def _choose_variables(self, rng: np.random.Generator) -> list[Variable]:
        """Every matter of degree changes. Of several artifacts, only some do, which saves time."""
        shuffled = [self.lessons.edited[index] for index in rng.permutation(len(self.lessons.edited))]
        return shuffled[:1] + [variable for variable in shuffled[1:] if not variable.binary or rng.random() < 0.5]

    def _log_odds(self, images: list[Tensor]) -> Tensor:
        """A model without size= sees each image at its own size, so they may not stack."""
        batches = [images] if len({image.shape for image in images}) == 1 else [[image] for image in images]
        return torch.cat([self.classifier.all_log_odds_with_gradient(torch.stack(batch)) for batch in batches])

    def _label_loss(self, log_odds: Tensor, truth: Tensor) -> Tensor:
        """Among rival classes, the true class's log-odds against the rest give the usual cross-entropy."""
        counts = truth.isfinite() if self.classifier.is_multi_label else truth == 1
        wanted = LABEL_SMOOTHING + (1 - 2 * LABEL_SMOOTHING) * truth[counts]
        return F.binary_cross_entropy_with_logits(log_odds[counts], wanted)


def _disagreement(log_odds: Tensor) -> Tensor:
    """Return how far the pairs differ, as a share of how far all the answers do.

    A plain difference would be smallest for a model that gives every image the same answer.
    """
    within_pairs = (log_odds[:, 0] - log_odds[:, -1]).square().mean()
    return within_pairs / (log_odds.flatten(0, 1).var(0).mean() + MIN_VARIANCE)
