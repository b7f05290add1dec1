"""Decide how many bits of a set's 16-bit images hold data."""

import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

import numpy as np

from xplain_i2i.data.stored import UndecodedImages, read_stored
from xplain_i2i.errors import ImageError, XplainError, XplainWarning, check_count

FULL_DEPTH = 16
SMALLER_DEPTHS = (8, 10, 12, 14)
STRETCH_FROM_8_BITS = 257  # 255 × 257 = 65,535.

# These three were chosen by eye.
MAX_SAMPLED = 32
MIN_SHARE_OF_RANGE = 0.95  # Values that come this close to the top of a smaller depth are taken to have that depth.
MIN_BRIGHTEST_OF_16_BITS = 2**12  # Anything dimmer would be almost black.

_DECIDING = threading.Lock()


class BitDepth:
    """One depth for all the 16-bit images of a source, so that a dim image stays dimmer than a bright one."""

    def __init__(self, bits: int | None = None, source: UndecodedImages = ()) -> None:
        if bits is not None and check_count("bits", bits) > FULL_DEPTH:
            raise XplainError(f"bits= must be at most {FULL_DEPTH}, not {bits}.")
        self.stated_bits = bits
        self._bits = bits
        self._source = source

    def white_level(self, pixels: np.ndarray, name: str) -> int:
        """Return the value that stands for white in this image. The first call looks at a sample of the source."""
        with _DECIDING:
            if self._bits is None:
                sample = self._sample()
                first = next(sample, pixels)  # A sample of a mixed source may have no 16-bit image.
                self._bits = _depth_of(chain([first], sample), name)
        white = 2**self._bits - 1
        if self._bits < FULL_DEPTH and pixels.max() > white:
            raise ImageError(
                f"{name} has values up to {pixels.max():,}, too large for the {self._bits} bits of its set. "
                "Give the true depth with load_images(..., bits=)."
            )
        return white

    def _sample(self) -> Iterator[np.ndarray]:
        for position in spread_over(len(self._source), MAX_SAMPLED):
            with suppress(ImageError):  # The job that reads such an image will name it.
                stored = read_stored(self._source[position], "an image")
                if stored.has_unknown_depth:
                    yield stored.pixels


def spread_over(length: int, count: int) -> list[int]:
    """Return at most `count` positions, evenly spaced from the first to the last."""
    if length <= count:
        return list(range(length))
    return np.linspace(0, length - 1, count, dtype=int).tolist()


def _depth_of(images: Iterable[np.ndarray], name: str) -> int:
    brightest = 0
    was_stretched = True
    for pixels in images:
        brightest = max(brightest, int(pixels.max()))
        if brightest >= 2 ** max(SMALLER_DEPTHS):
            return FULL_DEPTH
        was_stretched = was_stretched and not (pixels % STRETCH_FROM_8_BITS).any()
    if was_stretched:
        return FULL_DEPTH
    bits = next(bits for bits in SMALLER_DEPTHS if brightest < 2**bits)
    if brightest >= MIN_SHARE_OF_RANGE * 2**bits:
        message = f"These 16-bit images are read as {bits}-bit data. To change that, use load_images(..., bits=)."
        warnings.warn(message, XplainWarning, stacklevel=2)
        return bits
    if brightest >= MIN_BRIGHTEST_OF_16_BITS:
        return FULL_DEPTH
    raise XplainError(
        f"{name} is stored in 16 bits, but the brightest value found is {brightest:,}, so it is either almost black "
        f"or has fewer bits. Say which: load_images(..., bits={bits}) or bits={FULL_DEPTH}."
    )
