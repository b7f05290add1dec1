"""A benchmark's folder holds a saved row for each image and method. This module writes one, and reads them all."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from xplain_i2i import storage
from xplain_i2i.errors import XplainError
from xplain_i2i.evaluation import curves, realism
from xplain_i2i.evaluation.catalogue import BUILT_IN, COSTS
from xplain_i2i.evaluation.metric import Column
from xplain_i2i.stats import Interval
from xplain_i2i.storage import Json, Tensors

KIND = "benchmark"
ROW_KIND = "row"
IMAGES_PER_FOLDER = 1000
PICTURE_NAME = "picture"


@dataclass
class Row:
    prediction: str = ""
    values: dict[str, float] = field(default_factory=dict)
    error: str = ""
    tensors: Tensors = field(default_factory=dict)

    def save(self, place: Path) -> None:
        content = {"prediction": self.prediction, "values": self.values, "error": self.error}
        storage.save(place, ROW_KIND, content, self.tensors)

    @classmethod
    def load(cls, place: Path) -> "Row":
        with storage.opened(place, ROW_KIND) as saved:
            return cls(**saved.content, tensors=saved.tensors)


@dataclass(frozen=True, eq=False, repr=False)
class BenchmarkTables:
    rows: pd.DataFrame
    """One for each image and method, indexed by the image's position. `error` says why values are missing."""
    columns: dict[str, Column]
    """The direction and meaning of each metric that has values."""
    groups: np.ndarray
    """Each image's group. Intervals resample whole groups."""
    intervals: dict[tuple[str, str], Interval]
    """For a metric and method, an interval that the rows alone cannot give."""
    curves: dict[str, dict[str, np.ndarray]]
    """For each fill and method, the mean deletion and insertion curves."""
    pictures: dict[int, dict[str, np.ndarray]]
    """For the first few images and each method, the image with its map as a last channel."""

    @property
    def methods(self) -> list[str]:
        return list(self.rows["method"].unique())

    @property
    def metrics(self) -> list[str]:
        return list(self.columns)


def row_place(folder: Path, image: int, method: int) -> Path:
    return folder / "rows" / f"{image // IMAGES_PER_FOLDER:03d}" / f"{image:06d}-{method}"


def is_finished(place: Path) -> bool:
    """Tell whether a row is saved whole and has no error."""
    try:
        return not Row.load(place).error
    except XplainError:
        return False


def read_tables(folder: Path) -> BenchmarkTables:
    with storage.opened(folder, KIND) as saved:
        record = saved.content
        names = record.get("images", [])
        groups = np.array(record.get("groups") or range(len(names)))
        columns = _columns_of(record)

    lines = []
    collected = _Collected()
    for position, method, row in _saved_rows(folder, record):
        line = {"position": position, "image": names[position], "method": method, "prediction": row.prediction}
        lines.append(line | row.values | {"error": row.error})
        collected.add(len(lines) - 1, position, method, row.tensors)

    table = pd.DataFrame(lines, columns=["position", "image", "method", "prediction", *columns, "error"])
    intervals = {}
    for method, features in collected.features.items():
        of_method = list(features)
        positions = table.loc[of_method, "position"].to_numpy()
        estimate = realism.estimate(list(features.values()), groups[positions])
        table.loc[of_method, "realism"] = estimate.scores
        intervals["realism", method] = estimate.interval
    unmeasured = [name for name in columns if table[name].isna().all()]
    return BenchmarkTables(
        rows=table.drop(columns=unmeasured).set_index("position"),
        columns={name: column for name, column in columns.items() if name not in unmeasured},
        groups=groups,
        intervals=intervals,
        curves=collected.mean_curves(),
        pictures=dict(collected.pictures),
    )


class _Collected:
    """What is kept of the rows' tensors. It stays small however many rows there are."""

    def __init__(self) -> None:
        self.pictures: dict[int, dict[str, np.ndarray]] = defaultdict(dict)
        self.features: dict[str, dict[int, Tensor]] = defaultdict(dict)
        """For each method, by line of the table."""
        self._feature_counts: Counter[str] = Counter()
        self._curve_sums: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
        self._curve_counts: Counter[tuple[str, str]] = Counter()

    def add(self, line: int, position: int, method: str, tensors: Tensors) -> None:
        for fill, pair in storage.under(curves.SAVED_PREFIX, tensors).items():
            self._curve_sums[fill][method] = self._curve_sums[fill].get(method, 0) + pair.numpy()
            self._curve_counts[fill, method] += 1
        if PICTURE_NAME in tensors:
            self.pictures[position][method] = tensors[PICTURE_NAME].movedim(0, -1).numpy()
        if realism.SAVED_NAME in tensors and self._feature_counts[method] < realism.MAX_FEATURES:
            self.features[method][line] = tensors[realism.SAVED_NAME]
            self._feature_counts[method] += len(tensors[realism.SAVED_NAME])

    def mean_curves(self) -> dict[str, dict[str, np.ndarray]]:
        means = {}
        for fill, sums in sorted(self._curve_sums.items()):
            means[fill] = {method: total / self._curve_counts[fill, method] for method, total in sums.items()}
        return means


def _columns_of(record: Json) -> dict[str, Column]:
    """Return every column that a row may have: the built-in metrics, the user's own, and the costs."""
    own = record.get("settings", {}).get("own metrics", {})
    columns = {metric.name: metric.column for metric in BUILT_IN}
    for name, higher_is_better in own.items():
        columns[name] = Column(higher_is_better, record.get("meanings", {}).get(name, ""))
    return columns | {metric.name: metric.column for metric in COSTS}


def _saved_rows(folder: Path, record: Json) -> Iterator[tuple[int, str, Row]]:
    """Yield the image's position, the method's name and the row, for each row that has been saved."""
    for position in range(len(record.get("images", []))):
        for number, method in enumerate(record.get("methods", {})):
            place = row_place(folder, position, number)
            if storage.holds(place, ROW_KIND):
                yield position, method, Row.load(place)
