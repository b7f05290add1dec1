"""Store a float32 image in few bytes, without changing any value."""

import zlib
from typing import NamedTuple

import numpy as np

STORED_TYPES = {"uint8": "u1", "float16": "<f2", "float32": "<f4"}


class Packed(NamedTuple):
    stored_as: str
    content: bytes


def pack(image: np.ndarray) -> Packed:
    """Take the narrowest type that holds the image exactly, and compress each byte's change from the row above."""
    for stored_as in STORED_TYPES:
        narrow = _narrowed(image, stored_as)
        if np.array_equal(_widened(narrow), image):
            break
    # Each byte of a number gets its own plane, since the leading bytes vary slowly and the last are noise.
    planes = np.moveaxis(narrow[..., None].view(np.uint8), -1, 0)
    changes = np.diff(planes, axis=1, prepend=np.uint8(0))
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)  # Photographs have no repeats that would pay for a search.
    return Packed(stored_as, compressor.compress(changes.tobytes()) + compressor.flush())


def unpack(packed: Packed, shape: list[int]) -> np.ndarray:
    stored_type = np.dtype(STORED_TYPES[packed.stored_as])
    changes = np.frombuffer(zlib.decompress(packed.content), np.uint8).reshape(stored_type.itemsize, *shape)
    planes = changes.cumsum(axis=1, dtype=np.uint8)
    narrow = np.ascontiguousarray(np.moveaxis(planes, 0, -1)).view(stored_type)[..., 0]
    return _widened(narrow)


def _narrowed(image: np.ndarray, stored_as: str) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):  # A value that does not fit is noticed by the comparison.
        values = (255 * image).round() if stored_as == "uint8" else image
        return np.ascontiguousarray(values, dtype=STORED_TYPES[stored_as])


def _widened(narrow: np.ndarray) -> np.ndarray:
    values = narrow.astype(np.float32)
    return values / 255 if narrow.dtype == np.uint8 else values
