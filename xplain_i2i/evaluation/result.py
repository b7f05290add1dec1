"""A benchmark's rows, and the statistics that compare its methods."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from xplain_i2i import storage
from xplain_i2i.display import html
from xplain_i2i.errors import check_choice
from xplain_i2i.evaluation.catalogue import COLUMNS
from xplain_i2i.evaluation.generated import kernel_terms
from xplain_i2i.stats import mean_interval

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KIND = "benchmark"
SHOWN = 6
_MOST_FEATURES = 4000


def row_folder(folder: Path, image: int, method: int) -> Path:
    return folder / "rows" / f"{image // 1000:03d}" / f"{image:06d}-{method}"


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark:
    rows: pd.DataFrame
    """One for each image and method, indexed by the image's position. `error` says why values are missing."""
    groups: np.ndarray
    """Each image's group. Intervals resample whole groups."""
    curves: dict[str, dict[str, np.ndarray]]
    """Fill → method → its mean deletion and insertion curves."""
    pictures: dict[int, dict[str, np.ndarray]]
    """For the first images, method → the image with its map as a last channel."""

    @classmethod
    def load(cls, path: storage.PathLike) -> "Benchmark":
        """Read the rows that a benchmark has finished, whether or not it ran to its end."""
        folder = storage.as_path(path)
        with storage.opened(folder, KIND) as (content, _):
            images, methods, groups = content.get("images", []), list(content.get("methods", [])), content.get("groups")
        rows = []
        features: Any = defaultdict(list)
        sums: Any = defaultdict(dict)
        pictures: Any = defaultdict(dict)
        for index, image in enumerate(images):
            for position, method in enumerate(methods):
                if not storage.holds(place := row_folder(folder, index, position), "row"):
                    continue
                with storage.opened(place, "row") as (row, arrays):
                    known = {
                        "position": index,
                        "image": image,
                        "method": method,
                        "prediction": row.get("prediction", ""),
                    }
                    rows.append(known | row.get("values", {}) | {"error": row["error"]})
                for fill, curve in storage.under("curves ", arrays).items():
                    total, count = sums[fill].get(method, (0, 0))
                    sums[fill][method] = total + curve.numpy(), count + 1
                if "picture" in arrays:
                    pictures[index][method] = arrays["picture"].movedim(0, -1).numpy()
                if "features" in arrays and len(features[method]) * len(arrays["features"]) < _MOST_FEATURES:
                    features[method].append((rows[-1], arrays["features"]))
        for pairs in (pairs for pairs in features.values() if len(pairs) > 1):
            for (row, _), term in zip(pairs, kernel_terms([pair[1] for pair in pairs]), strict=True):
                row["realism"] = term
        measured = [name for name in COLUMNS if any(name in row for row in rows)]
        table = pd.DataFrame(rows, columns=["position", "image", "method", "prediction", *measured, "error"])
        curves = {
            fill: {name: total / count for name, (total, count) in own.items()} for fill, own in sorted(sums.items())
        }
        return cls(table.set_index("position"), np.array(groups or range(len(images))), curves, dict(pictures))

    @property
    def methods(self) -> list[str]:
        return list(self.rows["method"].unique())

    @property
    def metrics(self) -> list[str]:
        return [name for name in COLUMNS if name in self.rows]

    def summary(self) -> pd.DataFrame:
        """A row for each metric and method: its mean with a 95% interval, and a verdict.

        `difference` is from the method with the best mean, on the images that both have. That method is "best" only if
        every other is "worse"; otherwise it and those that cannot be told from it are a "tie".
        """
        return self._summary.copy()

    def compare(self, first: str, second: str, metric: str = "gain_blur") -> pd.Series:
        """The first's mean less the second's on the same images, with its 95% interval and the first's verdict."""
        check_choice("metric", metric, self.metrics)
        for name in (first, second):
            check_choice("method", name, self.methods)
        differences = (self._values(first, metric) - self._values(second, metric)).dropna()
        mean, low, high = self._interval(differences)
        verdict = "better" if (mean > 0) == COLUMNS[metric].higher_is_better else "worse"
        clear = low > 0 or high < 0
        return pd.Series(
            {
                "difference": mean,
                "low": low,
                "high": high,
                "images": len(differences),
                "verdict": verdict if clear else "tie",
            }
        )

    def table(self) -> pd.DataFrame:
        """The means: a row for each method, a column for each metric."""
        return self.rows.groupby("method", sort=False)[self.metrics].mean()

    def plot(self) -> "Figure":
        from xplain_i2i.evaluation.page import cost_chart

        return cost_chart(self)

    def write(self, folder: Path) -> "Benchmark":
        from xplain_i2i.evaluation.page import sheet

        storage.write_table(folder / "rows.csv", self.rows)
        storage.write_table(folder / "summary.csv", self.summary())
        storage.write_file(folder / "index.html", html.page("Benchmark", [sheet(self)]).encode())
        return self

    def __repr__(self) -> str:
        return f"<Benchmark of {self.rows.index.nunique()} images>\n{self.table().round(3)}"

    def _repr_html_(self) -> str:
        from xplain_i2i.evaluation.page import sheet

        return html.fragment(sheet(self))

    @cached_property
    def _summary(self) -> pd.DataFrame:
        lines: list[dict[str, Any]] = []
        for metric, means in self.table().items():
            means = means.dropna().sort_values(ascending=not COLUMNS[metric].higher_is_better, kind="stable")
            gaps = {name: self.compare(name, means.index[0], metric) for name in means.index}
            verdicts = {name: "worse" if gap["verdict"] == "worse" else "tie" for name, gap in gaps.items()}
            if list(verdicts.values()).count("tie") == 1:
                verdicts[means.index[0]] = "best" if len(means) > 1 else "alone"
            for name, gap in gaps.items():
                values = self._values(name, metric).dropna()
                own = dict(zip(("mean", "low", "high"), self._interval(values), strict=True))
                paired = {"difference": gap["difference"], "difference_low": gap["low"], "difference_high": gap["high"]}
                lines.append(
                    {
                        "metric": metric,
                        "method": name,
                        **own,
                        "images": len(values),
                        **paired,
                        "verdict": verdicts[name],
                    }
                )
        columns = ["metric", "method", "mean", "low", "high", "images"]
        return pd.DataFrame(lines, columns=[*columns, "difference", "difference_low", "difference_high", "verdict"])

    def _values(self, method: str, metric: str) -> pd.Series:
        return self.rows.loc[self.rows["method"] == method, metric]

    def _interval(self, values: pd.Series) -> tuple[float, float, float]:
        return mean_interval(values.to_numpy(float), self.groups[values.index.to_numpy(int)])
