"""Find near copies by a perceptual hash, in time that grows about linearly."""

import numpy as np
import pandas as pd
from scipy.fft import dctn
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from xplain_i2i.data.pixels import resize, with_channels

_MOST_DIFFERENT_BITS = 26
_NEIGHBOURS = 12


def hashes(images: Tensor) -> list[bytes]:
    """256 bits an image: the signs of its middle frequencies. The lowest are alike in any two centred lesions."""
    waves = dctn(resize(with_channels(images, 1), 64)[:, 0].numpy(), axes=(1, 2))[:, 3:19, 3:19]
    blank = np.abs(waves).max((1, 2)) < 1e-2
    return [b"" if flat else np.packbits(signs).tobytes() for signs, flat in zip(waves > 0, blank, strict=True)]


def copies(found: pd.Series) -> pd.Series:
    """A number for each set of near copies, indexed like `found`, for the images that are in one."""
    found = found[found.map(lambda value: isinstance(value, bytes) and len(value) > 0).astype(bool)]
    bands = np.frombuffer(b"".join(found), np.uint16).reshape(-1, 16)
    pairs = [np.empty((2, 0), int)]
    # Near copies almost surely share one of the sixteen bands, and so lie close together when sorted by it.
    for band in range(16):
        order = np.lexsort((bands[:, band - 1], bands[:, band]))
        for step in range(1, _NEIGHBOURS + 1):
            first, second = order[:-step], order[step:]
            near = np.bitwise_count(bands[first] ^ bands[second]).sum(1) <= _MOST_DIFFERENT_BITS
            pairs.append(np.stack([first[near], second[near]]))
    links = np.concatenate(pairs, axis=1)
    sets = connected_components(coo_array((np.ones(links.shape[1]), tuple(links)), (len(found),) * 2), False)[1]
    numbers = pd.Series(sets, found.index)
    return numbers[numbers.duplicated(keep=False)].rank(method="dense").astype(int)


def table(found: pd.Series, about: pd.DataFrame) -> pd.DataFrame:
    """A row for each image that has a near copy. `about` has the images' names, and any `label` and `split`."""
    numbers = copies(found)
    rows = about.loc[numbers.index].assign(set=numbers)
    for column in ("label", "split"):
        crosses = rows.groupby("set")[column].transform("nunique") > 1 if column in rows else False
        rows[f"across_{column}s"] = crosses
    return rows.sort_values("set", kind="stable")
