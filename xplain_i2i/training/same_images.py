"""Notice that an image was replaced since a run began, even by a file of the same size."""

import math
import time

import numpy as np

from xplain_i2i.data.digests import digest_of
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.errors import XplainError
from xplain_i2i.runtime.processes import on_first_process
from xplain_i2i.storage import Json
from xplain_i2i.training.run import Run

MAX_SECONDS = 3.0  # Enough for tens of thousands of small files. Of a larger set, a random part is checked.


def require_same_images(run: Run, data: ImageSet) -> None:
    """Record a digest of the images in a run that has none, and otherwise hold the run to it."""
    recorded = run.settings.get("images")
    if recorded is None:
        run.settings["images"] = on_first_process(lambda: _digest(data, len(data), MAX_SECONDS))
    elif on_first_process(lambda: _digest(data, recorded["count"], math.inf)) != recorded:
        raise XplainError(
            f"{run.folder} holds a run with different data: an image has changed since it began. Use a new folder."
        )


def _digest(data: ImageSet, count: int, seconds: float) -> Json:
    deadline = time.monotonic() + seconds
    digests = []
    for index in np.random.default_rng(0).permutation(len(data))[:count].tolist():
        digests.append(data.image_digest(index))
        if time.monotonic() > deadline:
            break
    return {"count": len(digests), "digest": digest_of(digests)}
