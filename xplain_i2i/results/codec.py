"""Turn results into JSON and tensors, and back. Only classes that were registered can be built."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch

from xplain_i2i.errors import XplainError
from xplain_i2i.results.packing import Packed, pack, unpack
from xplain_i2i.storage import Json, Tensors, packed

_saveable_classes: dict[str, type] = {}

Class = TypeVar("Class", bound=type)


def saveable(cls: Class) -> Class:
    """Register a dataclass. Its name and its fields' names are part of the saved format."""
    _saveable_classes[cls.__name__] = cls
    return cls


def encode(value: object, tensors: Tensors) -> Any:
    """Return the JSON for a value, and add its arrays to `tensors`. Every JSON object is a `type` with its parts.

    An array's key comes from its content, so one that a result holds twice is stored once.
    """
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [encode(item, tensors) for item in value]
    if isinstance(value, dict):
        return {"type": "dict", "items": {key: encode(item, tensors) for key, item in value.items()}}
    if isinstance(value, np.ndarray) and value.ndim == 3 and value.dtype == np.float32 and value.size:
        return _encode_image(np.asarray(value), tensors)
    if isinstance(value, np.ndarray):
        key = hashlib.sha256(f"{value.dtype}{value.shape}".encode() + value.tobytes()).hexdigest()
        tensors[key] = torch.from_numpy(value.copy())
        return {"type": "array", "key": key}
    if isinstance(value, pd.Series | pd.DataFrame):
        axes = [axis.tolist() for axis in value.axes]
        return {"type": "table", "axes": axes, "values": encode(value.to_numpy(), tensors)}
    if is_dataclass(value) and type(value) in _saveable_classes.values():
        parts = {field.name: encode(getattr(value, field.name), tensors) for field in fields(value)}
        return {"type": type(value).__name__, "fields": parts}
    raise XplainError(f"A {type(value).__name__} cannot be saved. Use arrays, tables, lists, dicts, text and numbers.")


def decode(content: object, tensors: Tensors) -> object:
    """Rebuild the value that `encode` was given."""
    match content:
        case list():
            return [decode(item, tensors) for item in content]
        case {"type": "dict", "items": items}:
            return {key: decode(item, tensors) for key, item in items.items()}
        case {"type": "array", "key": key}:
            return tensors[key].numpy()
        case {"type": "image", "key": key, "stored_as": stored_as, "shape": shape}:
            return unpack(Packed(stored_as, tensors[key].numpy().tobytes()), shape)
        case {"type": "table", "axes": axes, "values": values}:
            table_class = pd.Series if len(axes) == 1 else pd.DataFrame
            return table_class(decode(values, tensors), *axes)
        case {"type": name, "fields": parts}:
            if name not in _saveable_classes:
                raise XplainError(f"The file holds a {name!r}. Import the module that defines it, or upgrade.")
            arguments = {key: decode(part, tensors) for key, part in parts.items()}
            return _saveable_classes[name](**arguments)
    return content


def digest(value: object) -> str:
    """Return a digest that two values share only if they would be saved alike."""
    tensors: Tensors = {}
    content = json.dumps(encode(value, tensors), sort_keys=True)
    return hashlib.sha256(content.encode() + packed(tensors)).hexdigest()


def _encode_image(image: np.ndarray, tensors: Tensors) -> Json:
    stored_as, content = pack(image)
    key = hashlib.sha256(content).hexdigest()
    tensors[key] = torch.frombuffer(bytearray(content), dtype=torch.uint8)
    return {"type": "image", "key": key, "stored_as": stored_as, "shape": list(image.shape)}
