"""Ask a classifier about many images of a set, so that a failure costs one image and finished work is kept."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.storage import JobFolder, Json
from xplain_i2i.storage.resuming import CHUNK_SIZE, errors_in, in_batches, resumed_rows

SPOT_CHECKS = 16  # The images on which a resumed job checks its model. So few cost less than one explanation.


def classify(
    classifier: Classifier,
    data: ImageSet,
    positions: Iterable[int],
    job: JobFolder | None = None,
    progress: bool = False,
) -> tuple[pd.DataFrame, dict[int, str]]:
    """Return the probabilities of the images that got an answer, and the errors of the others, both by position."""

    def ask(batch: list[int]) -> Iterator[Json]:
        for probabilities in classifier.predict_proba(data[batch]):
            yield {"probabilities": probabilities.tolist()}

    rows = resumed_rows(job, "classifying", in_batches(ask, CHUNK_SIZE), positions, progress)
    return table_of(rows, "probabilities", classifier.classes), errors_in(rows)


def table_of(rows: dict[int, Json], key: str, columns: Sequence[str]) -> pd.DataFrame:
    """Return the lists of numbers that the rows hold under this key, indexed by position."""
    answered = [position for position, row in rows.items() if key in row]
    values = [rows[position][key] for position in answered]
    return pd.DataFrame(values, index=pd.Index(answered, dtype=int), columns=columns, dtype=float)


def spot_positions(data: ImageSet) -> list[int]:
    """Return a few positions that are spread evenly over the set."""
    return np.unique(np.linspace(0, len(data) - 1, SPOT_CHECKS, dtype=int)).tolist()


def spot_answers(classifier: Classifier, data: ImageSet) -> np.ndarray:
    """Return the classifier's answers on a few of the images, for `require_same_answers`."""
    positions = spot_positions(data)
    probabilities, _ = classify(classifier, data, positions)
    return probabilities.reindex(positions).to_numpy()
