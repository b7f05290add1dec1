"""Digests of image sets, by which a resumed job knows that its data is the same."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

import numpy as np

from xplain_i2i.data.decode import decode
from xplain_i2i.data.depth import FULL_DEPTH, BitDepth, spread_over
from xplain_i2i.data.stored import UndecodedImages, read_stored
from xplain_i2i.errors import ImageError

# Saved jobs hold fingerprints, so neither number may change. Both were chosen by eye.
FINGERPRINT_SAMPLE = 64
DIGEST_LENGTH = 16


def digest_of(content: object) -> str:
    """Return a digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:DIGEST_LENGTH]


def fingerprint(labelling: object, source: UndecodedImages, positions: np.ndarray) -> str:
    digest = hashlib.sha256(json.dumps(labelling).encode())
    sample = set(spread_over(len(positions), FINGERPRINT_SAMPLE))
    may_hold_files = isinstance(source, list)
    for index in range(len(positions)) if may_hold_files else sorted(sample):
        with suppress(OSError, ImageError):  # The job that reads such an image will name it.
            item = source[int(positions[index])]
            if isinstance(item, Path):
                digest.update(item.read_bytes() if index in sample else str(item.stat().st_size).encode())
            elif index in sample and not _is_random(source):
                digest.update(decode(item, "an image", depth=BitDepth(FULL_DEPTH)).numpy().tobytes())
    return digest.hexdigest()[:DIGEST_LENGTH]


def image_digest(source: UndecodedImages, position: int, bits: int | None) -> str:
    if _is_random(source):
        return digest_of(["random", position])
    try:
        item = source[position]
        if isinstance(item, Path):
            return digest_of([hashlib.sha256(item.read_bytes()).hexdigest(), bits])
        pixels = read_stored(item, "an image").pixels
    except (OSError, ImageError):
        return digest_of("unreadable")
    return digest_of([hashlib.sha256(pixels.tobytes()).hexdigest(), pixels.shape, bits])


def _is_random(source: UndecodedImages) -> bool:
    """A Dataset that augments at random has no fixed content."""
    return getattr(source, "is_random", False)
