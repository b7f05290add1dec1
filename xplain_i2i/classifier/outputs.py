"""Turn whatever a model returns into one probability for each class."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.errors import XplainError, listing

KINDS = ("logits", "probabilities", "sigmoid-logits", "labels")
_KEYS = ("logits", "probabilities", "probs", "scores", "out", "output", "labels")
_ROUNDING = 1e-2  # Half precision.


def scores_in(result: Any, count: int) -> Any:
    """Find the scores in a tensor, tuple, dict or output object."""
    if isinstance(result, Mapping):
        keys = [key for key in _KEYS if result.get(key) is not None] or list(result)
        if len(keys) != 1 and keys[:1] != ["logits"]:
            raise XplainError(f"The model returned {listing(result)}. Wrap it in a function that returns the scores.")
        result = result[keys[0]]
    result = getattr(result, "logits", result)
    return result[0] if isinstance(result, tuple | list) and result and _is_batch(result, count) else result


def unwrap(result: Any, count: int) -> np.ndarray:
    """The scores as an array: `count` rows, one column or more."""
    result = scores_in(result, count)
    if isinstance(result, Tensor):
        result = (result.double() if result.is_floating_point() else result).detach().cpu().numpy()
    try:
        values = np.asarray(result)
    except (ValueError, TypeError, RuntimeError) as error:
        raise XplainError(f"The model's output is not an array ({error}). Return images × classes.") from error
    if count == 1 and values.ndim <= 1:  # The model squeezed the batch axis away.
        values = values.reshape(1, -1)
    if values.shape[:1] != (count,) or sum(side > 1 for side in values.shape[1:]) > 1:
        raise XplainError(f"The model returned shape {values.shape} for {count} images. Return images × classes.")
    return values.reshape(count, -1)


def _is_batch(result: tuple[Any, ...] | list[Any], count: int) -> bool:
    """Whether the sequence holds whole outputs, such as (scores, features), rather than one row for each image."""
    dimensions = getattr(result[0], "ndim", 0)
    return dimensions >= 2 or (dimensions == 1 and (isinstance(result, tuple) or len(result) != count))


def is_bounded(values: np.ndarray) -> bool:
    return bool(((values >= -_ROUNDING) & (values <= 1 + _ROUNDING)).all())


def is_softmax(values: np.ndarray) -> bool:
    return values.shape[1] > 1 and is_bounded(values) and np.allclose(values.sum(1), 1, atol=_ROUNDING)


def infer(values: np.ndarray) -> str | None:
    """The kind of output that these values show, or None if they could be logits or sigmoids."""
    if values.dtype.kind != "f" and values.shape[1] == 1:
        return "labels"
    if is_softmax(values):
        return "probabilities"
    return None if is_bounded(values) else "logits"


def check_width(values: np.ndarray, kind: str | None, classes: list[str]) -> None:
    width = values.shape[1]
    if kind == "labels" and width != 1:
        raise XplainError(
            f"output='labels', but the model returns {width} values an image. Pass 'logits' or 'probabilities'."
        )
    if kind != "labels" and width != len(classes) and (width, len(classes)) != (1, 2):
        raise XplainError(
            f"The model returns {width} values an image, but there are {len(classes)} classes ({listing(classes)}). "
            "Pass one name for each output as classes=, or output='labels' if it returns the class itself."
        )


def to_probabilities(values: np.ndarray, kind: str, classes: list[str]) -> np.ndarray:
    check_width(values, kind, classes)
    if kind == "labels":
        return np.eye(len(classes))[_label_indices(values[:, 0].tolist(), classes)]
    if values.dtype.kind not in "fiu" or (values.dtype.kind != "f" and values.shape[1] == 1):
        raise XplainError(f"output={kind!r}, but the model returns {values.dtype} values. Pass output='labels'.")
    scores = torch.tensor(values, dtype=torch.float64)
    if kind == "probabilities":
        if not is_bounded(values):
            raise XplainError(
                f"output='probabilities', but the model returned values from {values.min():.3g} to {values.max():.3g}. "
                "Pass output='logits' for logits or log-probabilities."
            )
        scores = scores.clamp(0, 1)
    else:
        scores = scores.softmax(1) if kind == "logits" and scores.shape[1] > 1 else scores.sigmoid()
    return (torch.cat([1 - scores, scores], 1) if scores.shape[1] == 1 else scores).numpy()


def _label_indices(labels: list[Any], classes: list[str]) -> list[int]:
    """A label is a class's name. A number is its position, unless the names are numbers themselves."""
    index = {name: position for position, name in enumerate(classes)}
    if not all(name.lstrip("-").isdecimal() for name in classes):
        index = {str(position): position for position in range(len(classes))} | index
    texts = [str(label if isinstance(label, str) or not _is_whole(label) else int(label)) for label in labels]
    if unknown := sorted(set(texts) - set(index)):
        raise XplainError(
            f"output='labels', but the model returned {listing(unknown, 5)}. Expected one of {listing(classes)} or its "
            "position. If the model returns scores, pass output='logits' or 'probabilities'."
        )
    return [index[text] for text in texts]


def _is_whole(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, float) and value.is_integer())
