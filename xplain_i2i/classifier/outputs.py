"""Turn whatever a model returns into one probability for each class."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.data.words import composed
from xplain_i2i.errors import XplainError, listing

KINDS = ("logits", "probabilities", "sigmoid-logits", "proportions", "labels")
SCORE_KEYS = ("logits", "probabilities", "probs", "scores", "out", "output", "labels")
MAX_ROUNDING_ERROR = 1e-2  # Of a probability. It is just above the spacing of bfloat16 numbers near 1, which is 1/128.
USUAL_TOTALS = (100, 255)  # Of percentages, and of probabilities that were quantised to 8 bits.
MAX_TOTAL_ERROR = 0.03  # As a share of the total, for rounding to whole numbers. Chosen by eye.
MIN_DOUBTFUL_PERCENTAGE = 10  # Chosen by eye. Smaller values are common among logits that are all positive.
MIN_PROBABILITY_TO_LOG = 1e-30  # Its reciprocal, which is the logarithm's gradient, still fits in float32.


def scores_in(result: object, count: int) -> object:
    """Find the scores of `count` images in a tensor, a tuple, a dict or an object with `.logits`."""
    if isinstance(result, Mapping):
        keys = [key for key in SCORE_KEYS if result.get(key) is not None] or list(result)
        if len(keys) != 1 and "logits" not in keys:
            raise XplainError(f"The model returned {listing(result)}. Wrap it in a function that returns the scores.")
        result = result[keys[0]]
    result = getattr(result, "logits", result)
    if isinstance(result, tuple | list) and _holds_whole_outputs(result, count):
        return result[0]
    return result


def as_array(scores: object, count: int) -> np.ndarray:
    """Return a copy with `count` rows and one column or more. A runtime may write to the original in its next call."""
    if isinstance(scores, Tensor):
        on_cpu = scores.detach().cpu()  # First, since Apple's GPUs have no float64.
        on_cpu = on_cpu.dequantize() if on_cpu.is_quantized else on_cpu
        scores = (on_cpu.double() if on_cpu.is_floating_point() else on_cpu).numpy()
    try:
        values = np.asarray(scores).copy()
    except (ValueError, TypeError, RuntimeError) as error:
        raise XplainError(f"The model's output is not an array ({error}). Return images × classes.") from error
    if count == 1 and values.ndim <= 1:  # The model squeezed the batch axis away.
        values = values.reshape(1, -1)
    long_axes = [length for length in values.shape[1:] if length > 1]
    if values.shape[:1] != (count,) or len(long_axes) > 1:
        raise XplainError(f"The model returned shape {values.shape} for {count} images. Return images × classes.")
    return values.reshape(count, -1)


def broken_rows(values: np.ndarray) -> np.ndarray:
    """Mark the rows with NaN or infinity. Minus infinity is a valid log-probability, so long as some class is left."""
    if not _is_float(values):
        return np.zeros(len(values), bool)
    return np.isnan(values).any(1) | np.isposinf(values).any(1) | np.isneginf(values).all(1)


def is_bounded(values: np.ndarray) -> bool:
    """Say whether all values lie in [0, 1], up to rounding."""
    return bool(values.min() >= -MAX_ROUNDING_ERROR and values.max() <= 1 + MAX_ROUNDING_ERROR)


def is_softmax(values: np.ndarray) -> bool:
    if values.shape[1] == 1 or not is_bounded(values):
        return False
    return np.allclose(values.sum(1), 1, atol=MAX_ROUNDING_ERROR)


def are_independent(values: np.ndarray, kind: str) -> bool:
    """Say whether each class has a probability of its own, as in a multi-label model."""
    if values.shape[1] == 1:
        return False
    return kind == "sigmoid-logits" or (kind == "probabilities" and not is_softmax(values))


def infer_kind(values: np.ndarray) -> str | None:
    """Return the kind of output that these values show, or None if they leave doubt."""
    if _are_labels(values):
        return "labels"
    if is_softmax(values):
        return "probabilities"
    if _have_usual_total(values):
        return "proportions"
    if is_bounded(values) or not _is_float(values) or _share_a_total(values):
        return None
    return "logits"


def may_be_percentages(values: np.ndarray) -> bool:
    """Say whether what looks like logits could as well be a percentage for each class, or for the second of two."""
    return infer_kind(values) == "logits" and values.min() > 0 and MIN_DOUBTFUL_PERCENTAGE <= values.max() <= 100


def settle_kind(values: np.ndarray, stated: str | None) -> str:
    """Return the stated kind of output unless the values contradict it, or else the kind that they show."""
    shown = infer_kind(values)
    kind = stated or shown
    if kind is None and is_bounded(values):
        raise XplainError(
            "The model's outputs lie in [0, 1] but do not sum to 1, so they could be sigmoids or logits. "
            "Pass output='probabilities' or output='logits'."
        )
    if kind is None:
        raise XplainError(
            f"The model's outputs, such as {listing(values[0], 5)} ({values.dtype}), could be votes, quantised scores "
            "or logits. Pass output='proportions' or output='logits', or wrap the model in a function that scales them."
        )
    if kind.endswith("logits") and shown == "probabilities" and _is_float(values):
        raise XplainError(
            f"output={kind!r}, but the model returns probabilities that sum to 1. Pass output='probabilities'."
        )
    # Where one class has the whole total, both readings give it all the probability.
    if kind.endswith("logits") and shown == "proportions" and np.count_nonzero(values) > len(values):
        raise XplainError(
            f"output={kind!r}, but the model's outputs always sum to about {values[0].sum():.0f}. "
            "Pass output='proportions'."
        )
    return kind


def check_width(values: np.ndarray, kind: str | None, classes: list[str]) -> None:
    width = values.shape[1]
    if kind == "labels":
        if width != 1:
            raise XplainError(
                f"output='labels', but the model returns {width} values an image. Pass 'logits' or 'probabilities'."
            )
        return
    is_one_score_for_two = width == 1 and len(classes) == 2
    if width != len(classes) and not is_one_score_for_two:
        raise XplainError(
            f"The model returns {width} values an image, but there are {len(classes)} classes ({listing(classes)}). "
            "Pass one name for each output as classes=, or output='labels' if it returns the class itself."
        )


def to_probabilities(values: np.ndarray, kind: str, classes: list[str]) -> np.ndarray:
    """Return images × classes. A single score is that of the second of two classes."""
    check_width(values, kind, classes)
    if kind == "labels":
        return np.eye(len(classes))[_label_positions(values[:, 0].tolist(), classes)]
    if _are_labels(values):
        raise XplainError(f"output={kind!r}, but the model returns {values.dtype} values. Pass output='labels'.")
    if kind == "probabilities" and not is_bounded(values):
        raise XplainError(
            f"output='probabilities', but the model returned values from {values.min():.3g} to {values.max():.3g}. "
            "Pass output='logits' for logits or log-probabilities, or output='proportions' for percentages."
        )
    if kind == "proportions" and (values.shape[1] == 1 or values.min() < 0):
        raise XplainError(
            "output='proportions' needs a value for each class, and none below 0. Wrap the model in a function that "
            "scales its output to probabilities."
        )

    scores = torch.tensor(values, dtype=torch.float64)
    if kind == "probabilities":
        probabilities = scores.clamp(0, 1)
    elif kind == "proportions":
        # If every share was rounded down to 0, no class leads.
        shares = torch.where(scores.any(1, keepdim=True), scores, 1)
        probabilities = shares / shares.sum(1, keepdim=True)
    elif kind == "logits" and scores.shape[1] > 1:
        probabilities = scores.softmax(1)
    else:
        probabilities = scores.sigmoid()
    return _with_both_classes(probabilities).numpy()


def to_logits(scores: Tensor, kind: str, independent: bool = False) -> Tensor:
    """Return a logit for each class, and keep the gradient."""
    if kind == "probabilities" and independent:
        return _log(scores) - _log(1 - scores)
    if kind in ("probabilities", "proportions"):
        return _log(_with_both_classes(scores))
    if scores.shape[1] == 1:
        return torch.cat([torch.zeros_like(scores), scores], 1)
    return scores


def _with_both_classes(probabilities: Tensor) -> Tensor:
    if probabilities.shape[1] == 1:
        return torch.cat([1 - probabilities, probabilities], 1)
    return probabilities


def _log(probabilities: Tensor) -> Tensor:
    return probabilities.clamp_min(MIN_PROBABILITY_TO_LOG).log()


def _are_labels(values: np.ndarray) -> bool:
    is_one_whole_number = values.dtype.kind in "iu" and values.shape[1] == 1
    return is_one_whole_number or values.dtype.kind not in "fiu"


def _have_usual_total(values: np.ndarray) -> bool:
    if values.shape[1] == 1 or values.min() < 0:
        return False
    return any(np.allclose(values.sum(1), total, rtol=MAX_TOTAL_ERROR) for total in USUAL_TOTALS)


def _share_a_total(values: np.ndarray) -> bool:
    """Say whether rows that differ still have one sum, as votes do."""
    totals = values.sum(1)
    return bool(values.min() >= 0 and np.allclose(totals, totals[0]) and not np.allclose(values, values[0]))


def _is_float(values: np.ndarray) -> bool:
    return values.dtype.kind == "f"


def _holds_whole_outputs(result: Sequence[object], count: int) -> bool:
    """Tell a sequence such as (scores, features) from a list with one row for each image."""
    dimensions = getattr(result[0], "ndim", 0) if result else 0
    if dimensions == 1:
        return isinstance(result, tuple) or len(result) != count
    return dimensions > 1


def _label_positions(labels: list[object], classes: list[str]) -> list[int]:
    """Read each label as a class's name. A number is a position, unless the names are numbers themselves."""
    positions = {name: position for position, name in enumerate(classes)}
    names_are_numbers = all(name.lstrip("-").isdecimal() for name in classes)
    if not names_are_numbers:
        for position in range(len(classes)):
            positions.setdefault(str(position), position)
    texts = [label_text(label) for label in labels]
    unknown = sorted(set(texts) - set(positions))
    if unknown:
        raise XplainError(
            f"output='labels', but the model returned {listing(unknown, 5)}. Expected one of {listing(classes)} or its "
            "position. If the model returns scores, pass output='logits' or 'probabilities'."
        )
    return [positions[text] for text in texts]


def label_text(label: object) -> str:
    """Write a label as text, in which 1, 1.0 and True are the same."""
    if isinstance(label, int) or (isinstance(label, float) and label.is_integer()):
        return str(int(label))
    return composed(label)
