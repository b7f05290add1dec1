"""Try a model on made-up images, to learn what it takes and what it returns."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.classifier import models, outputs
from xplain_i2i.classifier.feeding import Feed
from xplain_i2i.classifier.framing import Size
from xplain_i2i.classifier.models import Model
from xplain_i2i.errors import XplainError

COMMON_SIDES = (64, 224, 32, 28)  # Tried in turn on a model that was given no size.
DARK = 0.25  # The brightness of the first of the two noise images, so that the model answers them differently.
FAR_OUT_OF_RANGE = 1000


@dataclass(frozen=True)
class DryRun:
    feed: Feed
    """A form of input that the model accepted."""
    images: Tensor
    values: np.ndarray
    """What the model returned for `images`."""


def dry_run(model: Model, feed: Feed, size: Size, may_be_grey: bool) -> DryRun:
    """Find the channels and the fastest memory format that the model accepts. If none, raise the first error."""
    candidates = [feed]
    if may_be_grey:
        candidates.append(replace(feed, channels=1))
    errors = []
    for candidate in candidates:
        images = _noise(size)[:, : candidate.channels]
        try:
            values = candidate.scores(model, images)
        except XplainError as error:
            errors.append(error)
        else:
            return DryRun(_with_fastest_memory_format(model, candidate, images), images, values)
    raise errors[0]


def dry_run_at_any_size(model: Model, feed: Feed) -> DryRun | None:
    """Return None for a model that takes no common size. It may still take the user's images."""
    for side in COMMON_SIDES:
        with suppress(XplainError):
            return dry_run(model, feed, (side, side), may_be_grey=False)
    return None


def telling_values(model: Model, run: DryRun) -> np.ndarray:
    """Return values that show the kind of output. Logits leave [0, 1] on extreme images, and sigmoids cannot."""
    if outputs.infer_kind(run.values) is not None:
        return run.values
    if models.module_of(model) is None:  # A function may rightly refuse pixels outside [0, 1].
        extreme = _black_white_and_primaries(run.images)
    else:
        extreme = FAR_OUT_OF_RANGE * (run.images - DARK)
    try:
        return np.concatenate([run.values, np.nan_to_num(run.feed.scores(model, extreme))])
    except XplainError:
        return run.values


def _noise(size: Size) -> Tensor:
    images = torch.rand(2, 3, *size, generator=torch.Generator().manual_seed(0))
    images[0] *= DARK
    return images


def _black_white_and_primaries(like: Tensor) -> Tensor:
    channels = like.shape[1]
    colours = torch.cat([torch.zeros(1, channels), torch.ones(1, channels), torch.eye(channels)])
    return colours[:, :, None, None].repeat(1, 1, *like.shape[2:])


def _with_fastest_memory_format(model: Model, feed: Feed, images: Tensor) -> Feed:
    if models.module_of(model) is None:
        return feed
    faster = replace(feed, memory_format=torch.channels_last)
    try:
        faster.scores(model, images)
    except XplainError:  # A module that calls `.view()` on a feature map cannot take it.
        return feed
    return faster
