"""Let a taught translator's backbone stand in for the classifier, and rule out edits that are not worth a query."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from xplain_i2i.data.pixels import batch_size
from xplain_i2i.translation.tasks import lead
from xplain_i2i.translation.translator import Translator

# In 100 passes over training images of cells and skin, no variant that was expected to lose this much did better.
MAX_EXPECTED_LOSS = 1.5  # In log-odds.
MAX_DISAGREEMENT = 3.0  # Chosen by eye. It is the ratio of the two models' gains from the whole pass.


class JudgedPass(NamedTuple):
    """One pass of the editor that the classifier has judged, and variants of it that it has not."""

    before: Tensor
    after: Tensor
    gain: float
    """What the pass added to the classifier's lead."""
    variants: list[Tensor]
    target: int
    """In the translator's order of classes."""


def promising_variants(translator: Translator, passes: Sequence[JudgedPass]) -> list[list[bool]]:
    """Tell for each variant whether it may do better than its whole pass."""
    if not passes or not translator.taught:
        return [[True] * len(one.variants) for one in passes]
    runs = [[one.before, one.after, *one.variants] for one in passes]
    images = torch.stack([image for run in runs for image in run])
    targets = torch.tensor([one.target for one, run in zip(passes, runs, strict=True) for _ in run])
    logits = torch.cat([translator.quick_logits(batch) for batch in images.split(batch_size(images[0]))])
    leads = lead(logits.cpu(), targets).split([len(run) for run in runs])
    return [_verdicts(one.gain, *own.tolist()) for one, own in zip(passes, leads, strict=True)]


def _verdicts(true_gain: float, before: float, after: float, *variants: float) -> list[bool]:
    """The backbone is trusted only where it saw about what the classifier did in the whole pass."""
    scale = true_gain / (after - before) if after > before else 0.0
    is_trusted = 1 / MAX_DISAGREEMENT < scale < MAX_DISAGREEMENT
    return [not is_trusted or scale * (after - variant) < MAX_EXPECTED_LOSS for variant in variants]
