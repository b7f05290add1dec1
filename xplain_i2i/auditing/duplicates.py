"""Find near copies by a perceptual hash, in time that grows about linearly with the number of images."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.fft import dctn
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from xplain_i2i.data.pixels import resize, with_channels

HASHED_SIDE = 64
HASHED_FREQUENCIES = slice(3, 19)  # That gives 16 × 16 bits. The lowest are alike in any two centred lesions.
BANDS = 16  # The hash is cut into this many parts of 16 bits.

# These were chosen by eye.
MAX_DIFFERENT_BITS = 26  # A tenth of the hash. Unrelated images differ in about half.
MAX_NEIGHBOURS = 12  # How many of the next hashes in sorted order each one is compared with.
MIN_AMPLITUDE = 1e-2  # With less, the image is blank and the signs are only rounding.


def perceptual_hashes(images: Tensor) -> list[str]:
    """Return the signs of each image's middle frequencies, in hexadecimal. A blank image gets an empty hash."""
    grey = resize(with_channels(images, 1), HASHED_SIDE)[:, 0].numpy()
    hashes = []
    for waves in dctn(grey, axes=(1, 2))[:, HASHED_FREQUENCIES, HASHED_FREQUENCIES]:
        is_blank = np.abs(waves).max() < MIN_AMPLITUDE
        hashes.append("" if is_blank else np.packbits(waves > 0).tobytes().hex())
    return hashes


def copies_table(hashes: Mapping[int, str], images: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each image that has a near copy. `images` has their names, and any `label` and `split`."""
    sets = _sets_of_copies(hashes)
    rows = images.loc[sets.index].assign(set=sets)
    for column in ("label", "split"):
        if column in rows:
            rows[f"across_{column}s"] = rows.groupby("set")[column].transform("nunique") > 1
        else:
            rows[f"across_{column}s"] = False
    return rows.sort_values("set", kind="stable")


def _sets_of_copies(hashes: Mapping[int, str]) -> pd.Series:
    """Number the sets of near copies from 1, and return the number of each image that is in one."""
    bands = np.frombuffer(bytes.fromhex("".join(hashes.values())), np.uint16).reshape(-1, BANDS)
    first, second = _near_pairs(bands)
    links = coo_array((np.ones(len(first)), (first, second)), shape=(len(bands), len(bands)))
    _, components = connected_components(links, directed=False)
    sets = pd.Series(components, index=pd.Index(list(hashes), dtype=int))
    return sets[sets.duplicated(keep=False)].rank(method="dense").astype(int)


def _near_pairs(bands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Near copies almost surely share one whole band, and so lie close together when sorted by it."""
    firsts, seconds = [], []
    for band in range(BANDS):
        order = np.lexsort((bands[:, band - 1], bands[:, band]))
        for step in range(1, MAX_NEIGHBOURS + 1):
            first, second = order[:-step], order[step:]
            is_near = np.bitwise_count(bands[first] ^ bands[second]).sum(axis=1) <= MAX_DIFFERENT_BITS
            firsts.append(first[is_near])
            seconds.append(second[is_near])
    return np.concatenate(firsts), np.concatenate(seconds)
