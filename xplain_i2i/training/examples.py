"""Find a fit's training files again, so that an explanation can show the nearest.

File names often identify patients, and a run's folder gets shared. So it records neither names nor pixels: only the
data's folder, and the size, digest and label of some of its files.
"""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from xplain_i2i import storage
from xplain_i2i.data.depth import BitDepth
from xplain_i2i.data.folders import image_files
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.splits import interleave_classes
from xplain_i2i.errors import XplainError
from xplain_i2i.storage import JobFolder

KIND = "examples"

# These were chosen by eye.
MAX_IMAGES = 1200  # Each is read once more, for its digest.
MAX_DEPTH = 4  # Files that lie deeper below their common folder are too scattered to be searched for.


def write_examples(job: JobFolder, data: ImageSet) -> None:
    """Record some labelled files of each class. Images that are not files cannot be found again."""
    if data.labels is None or not isinstance(data.source, list):
        return
    positions = np.unique(data.labels, return_inverse=True)[1]
    chosen = interleave_classes(positions, np.random.default_rng(0))[:MAX_IMAGES].tolist()
    paths = {index: path.absolute() for index in chosen if isinstance(path := data.undecoded(index), Path)}
    with suppress(ValueError, OSError):  # There are no files, they lie on several drives, or one has gone.
        folder = Path(os.path.commonpath([path.parent for path in paths.values()]))
        if all(len(path.relative_to(folder).parts) <= MAX_DEPTH for path in paths.values()):
            sizes = sorted({path.stat().st_size for path in paths.values()})
            labels = {data.image_digest(index): data.labels[index] for index in paths}
            job.save(KIND, {"folder": str(folder), "sizes": sizes, "labels": labels, "bits": data.depth.stated_bits})


def read_examples(run: Path) -> ImageSet | None:
    """Return the recorded files that are still in their folder and unchanged, if there are any."""
    with suppress(XplainError), storage.opened(run, KIND) as (content, _):
        sizes = set(content["sizes"])
        paths = [path for path in image_files(Path(content["folder"])) if path.stat().st_size in sizes]
        images = ImageSet.of(paths, [str(path) for path in paths])
        if content["bits"] is not None:
            images = replace(images, depth=BitDepth(content["bits"]))
        index_of = {images.image_digest(index): index for index in range(len(images))}
        known = [digest for digest in content["labels"] if digest in index_of]
        if known:
            return images[[index_of[digest] for digest in known]].relabelled([content["labels"][one] for one in known])
    return None
