"""Try a model on made-up images, to learn what it takes and what it returns."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.classifier import models, outputs
from xplain_i2i.classifier.feeding import Feed
from xplain_i2i.classifier.framing import Size
from xplain_i2i.classifier.models import Model
from xplain_i2i.errors import XplainError, XplainWarning

COMMON_SIDES = (64, 224, 32, 28)  # Tried in turn on a model that was given no size.
DARK = 0.25  # The brightness of the first of the two noise images, so that the model answers them differently.
FAR_OUT_OF_RANGE = 1000

# How often the same images are shown again. Chosen by eye: a random label repeats by chance far more than a score does.
SCORE_REPEATS = 2
LABEL_REPEATS = 10

# Differences between logits of the same image.
MAX_UNNOTICED_DRIFT = 1e-3  # The least margin by which an explanation calls a flip confirmed.
MAX_DRIFT = 0.1  # Chosen by eye, above the rounding of half precision.
MAX_BATCH_EFFECT = 0.25  # Chosen by eye, as twice the spacing of bfloat16 numbers near 16.


@dataclass(frozen=True)
class DryRun:
    feed: Feed
    """A form of input that the model accepted."""
    images: Tensor
    values: np.ndarray
    """What the model returned for `images`."""
    last_alone: np.ndarray
    """What it returned for the last of them in a call of its own."""
    kind: str | None = None
    """The kind of output, or None if the run could not tell."""


def dry_run(model: Model, feed: Feed, size: Size | None, may_be_grey: bool, stated_kind: str | None) -> DryRun | None:
    """Find what the model takes and returns, and check that it repeats its answers.

    A model without a size may take none that is tried here, and still take the user's images. That gives None.
    """
    known_size = size or _declared_size(model)
    if known_size is None:
        run = _run_at_any_size(model, feed)
    else:
        run = _first_accepted(model, _forms(feed, may_be_grey), known_size)
    if run is None:
        return None
    if not outputs.broken_rows(run.values).any():
        run = replace(run, kind=_kind(model, run, stated_kind, must_settle=known_size is not None))
        _check_repeats(model, run)
        run = _without_batch_effect(run)
    return _with_fastest_memory_format(model, run)


def _declared_size(model: Model) -> Size | None:
    sides = [length for length in models.declared_shape(model)[1:] if length not in (None, 1, 3)]
    match sides:
        case [int(height), int(width)]:
            return height, width
    return None


def _run_at_any_size(model: Model, feed: Feed) -> DryRun | None:
    """Leave the channels alone, since a failure is more likely to come from the size."""
    for side in COMMON_SIDES:
        with suppress(XplainError):
            return _first_accepted(model, _batchings(feed), (side, side))
    return None


def _forms(feed: Feed, may_be_grey: bool) -> list[Feed]:
    """List the forms of input that a model may want, with the most usual first."""
    channel_counts = (3, 1) if may_be_grey and feed.channels == 3 else (feed.channels,)
    forms = []
    for moves_channels_last, channels in product((False, True), channel_counts):
        forms += _batchings(replace(feed, moves_channels_last=moves_channels_last, channels=channels))
    return forms


def _batchings(feed: Feed) -> list[Feed]:
    """An export may take only the batch size that it was traced with: the one that is stated, or else 1."""
    if feed.pads_batches or feed.max_batch_size == 1:
        return [feed]
    return [feed, replace(feed, max_batch_size=feed.max_batch_size or 1, pads_batches=True)]


def _first_accepted(model: Model, forms: list[Feed], size: Size) -> DryRun:
    """Return a run in the first form that works. If none does, raise the error of the first."""
    errors = []
    for feed in forms:
        images = _noise(size)[:, : feed.channels]
        try:
            return DryRun(feed, images, feed.scores(model, images), feed.scores(model, images[-1:]))
        except XplainError as error:
            if isinstance(error.__cause__, OSError):  # A lost connection says nothing about the form.
                raise
            errors.append(error)
    raise errors[0]


def _kind(model: Model, run: DryRun, stated: str | None, must_settle: bool) -> str | None:
    if stated is not None:
        return outputs.settle_kind(run.values, stated)
    values = run.values
    # On extreme images, logits leave the range that sigmoids and percentages keep to.
    if outputs.infer_kind(values) is None or _are_positive_logits(values):
        with suppress(XplainError):
            extreme_values = run.feed.scores(model, _extreme_images(model, run.images))
            values = np.concatenate([values, np.nan_to_num(extreme_values)])
    if outputs.may_be_percentages(values):
        raise XplainError(
            f"The model's outputs stayed between {values.min():.3g} and {values.max():.3g}, so they could be "
            "percentages or logits. Pass output='logits', or wrap the model in a function that divides them by 100 "
            "and pass output='probabilities'."
        )
    return outputs.settle_kind(values, None) if must_settle else outputs.infer_kind(values)


def _are_positive_logits(values: np.ndarray) -> bool:
    return outputs.infer_kind(values) == "logits" and values.min() > 0


def _check_repeats(model: Model, run: DryRun) -> None:
    repeats = LABEL_REPEATS if run.kind == "labels" else SCORE_REPEATS
    drift = max(_difference(run.values, run.feed.scores(model, run.images), run.kind) for _ in range(repeats))
    problem = "The model answers at random: the same image, shown twice, got different answers"
    hint = "Turn off dropout and random augmentation, with .eval() on any module inside a function, or fix their seed."
    if drift > MAX_DRIFT:
        raise XplainError(f"{problem}. No flip of such a model can be confirmed. {hint}")
    if drift > MAX_UNNOTICED_DRIFT:
        warnings.warn(f"{problem}, by {drift:.2g} in a logit. A narrow flip may not hold. {hint}", XplainWarning, 4)


def _without_batch_effect(run: DryRun) -> DryRun:
    """Show images one at a time to a model whose answer for an image depends on the others in its batch."""
    if _difference(run.values[-1:], run.last_alone, run.kind) <= MAX_BATCH_EFFECT or run.feed.pads_batches:
        return run
    warnings.warn(
        "The model's answer for an image depends on the others in its batch, so it will get one at a time. If a module "
        "inside a function was left in train mode, call .eval() on it. Otherwise pass batch_size=1.",
        XplainWarning,
        4,
    )
    return replace(run, feed=replace(run.feed, max_batch_size=1))


def _difference(first: np.ndarray, second: np.ndarray, kind: str | None) -> float:
    """Return the largest difference between the logits of two answers. Another label counts as an infinite one."""
    if np.array_equal(first, second):
        return 0.0
    if kind == "labels" or first.shape != second.shape or first.dtype.kind not in "fiu":
        return np.inf
    logits = [outputs.to_logits(torch.tensor(values.astype(float)), kind or "logits") for values in (first, second)]
    return float((logits[0] - logits[1]).nan_to_num().abs().max())


def _with_fastest_memory_format(model: Model, run: DryRun) -> DryRun:
    if models.module_of(model) is None or run.feed.moves_channels_last:
        return run
    faster = replace(run.feed, memory_format=torch.channels_last)
    try:
        faster.scores(model, run.images)
    except XplainError:  # A module that calls `.view()` on a feature map cannot take it.
        return run
    return replace(run, feed=faster)


def _noise(size: Size) -> Tensor:
    images = torch.rand(2, 3, *size, generator=torch.Generator().manual_seed(0))
    images[0] *= DARK
    return images


def _extreme_images(model: Model, noise: Tensor) -> Tensor:
    """A function may rightly refuse pixels outside [0, 1], so it gets black, white and each primary colour."""
    if models.module_of(model) is not None:
        return FAR_OUT_OF_RANGE * (noise - DARK)
    channels = noise.shape[1]
    colours = torch.cat([torch.zeros(1, channels), torch.ones(1, channels), torch.eye(channels)])
    return colours[:, :, None, None].repeat(1, 1, *noise.shape[2:])
