"""Results to JSON and tensors, and back. Only classes that were registered can be built."""

from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from xplain_i2i.errors import XplainError

_CLASSES: dict[str, type] = {}
_T = TypeVar("_T", bound=type)


def saveable(cls: _T) -> _T:
    """Register a dataclass. Its name and its fields' names are part of the saved format."""
    _CLASSES[cls.__name__] = cls
    return cls


def encode(value: Any, tensors: dict[str, Tensor]) -> Any:
    """Return the JSON part, adding arrays to `tensors`. Every JSON object is a `type` with its parts."""
    if isinstance(value, np.ndarray):
        key = str(len(tensors))
        tensors[key] = torch.from_numpy(value.copy())
        return {"type": "array", "key": key}
    if isinstance(value, pd.Series | pd.DataFrame):
        axes = [axis.tolist() for axis in value.axes]
        return {"type": "table", "axes": axes, "values": encode(value.to_numpy(), tensors)}
    if isinstance(value, dict):
        return {"type": "dict", "items": {key: encode(item, tensors) for key, item in value.items()}}
    if isinstance(value, list):
        return [encode(item, tensors) for item in value]
    if is_dataclass(value) and type(value) in _CLASSES.values():
        parts = {field.name: encode(getattr(value, field.name), tensors) for field in fields(value)}
        return {"type": type(value).__name__, "fields": parts}
    if value is None or isinstance(value, str | int | float | np.generic):
        return value.item() if isinstance(value, np.generic) else value
    raise XplainError(f"A {type(value).__name__} cannot be saved. Use arrays, tables, lists, dicts, text and numbers.")


def decode(value: Any, tensors: dict[str, Tensor]) -> Any:
    match value:
        case list():
            return [decode(item, tensors) for item in value]
        case {"type": "array", "key": key}:
            return tensors[key].numpy()
        case {"type": "table", "axes": axes, "values": values}:
            return (pd.Series if len(axes) == 1 else pd.DataFrame)(decode(values, tensors), *axes)
        case {"type": "dict", "items": items}:
            return {key: decode(item, tensors) for key, item in items.items()}
        case {"type": name, "fields": parts}:
            if name not in _CLASSES:
                raise XplainError(f"The file holds a {name!r}. Import the module that defines it, or upgrade.")
            return _CLASSES[name](**{key: decode(part, tensors) for key, part in parts.items()})
    return value
