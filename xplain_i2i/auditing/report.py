"""`Audit`: what an audit found, as tables that save and draw themselves."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from xplain_i2i import shards, storage
from xplain_i2i.auditing.attributes import Attribute
from xplain_i2i.auditing.dataset import balancing_weights
from xplain_i2i.display import html
from xplain_i2i.display.sheet import Sheet, Tile
from xplain_i2i.errors import XplainError, check_choice

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    measurements: pd.DataFrame
    """A row for each image, in the input's order."""
    findings: pd.DataFrame
    """A row for each test: the flagged ones first, strongest first."""
    predictability: pd.Series
    """The AUROC with which the measured attributes alone predict the label, and its interval."""
    duplicates: pd.DataFrame
    subgroups: pd.DataFrame
    """The classifier's error rates."""
    translations: pd.DataFrame
    """The measurements of each translation."""
    notes: list[str]
    attributes: list[Attribute]
    examples: dict[tuple[str, str], list[Tile]]
    settings: dict[str, Any]

    def attribute(self, name: str) -> Attribute:
        known = {attribute.name: attribute for attribute in self.attributes}
        check_choice("attribute", name, known)
        return known[name]

    def weights(self, attribute: str) -> pd.Series:
        """A training weight for each image, under which the attribute no longer goes with the label."""
        if "label" not in self.measurements:
            raise XplainError("Balancing weights need labels, and these images have none.")
        values = balancing_weights(self.attribute(attribute), self.measurements["label"].to_numpy())
        return pd.Series(values, self.measurements["image"], name=attribute)

    def sheet(self) -> Sheet:
        from xplain_i2i.auditing.page import sheet

        return sheet(self)

    def plot(self) -> "Figure":
        from xplain_i2i.auditing.page import overview

        return overview(self)

    def save(self, out: storage.PathLike) -> Path:
        """Write `index.html` and the tables. A folder that holds an audit of other data or settings is refused."""
        with storage.JobFolder(out, "audit") as job:
            job.require(self.settings)
            return shards.once(lambda: self._write(job.path))

    def _write(self, folder: Path) -> Path:
        weights = self.measurements[["image"]].copy()
        for name in (
            self.findings.loc[self.findings["flagged"], "attribute"].unique() if "label" in self.measurements else ()
        ):
            weights[name] = self.weights(name).to_numpy()
        storage.write_table(folder / "weights.csv", weights)
        for name in ("measurements", "findings", "duplicates", "subgroups", "translations"):
            if (table := getattr(self, name)).shape[1]:
                storage.write_table(folder / f"{name}.csv", table)
        storage.write_file(folder / "index.html", html.page("Audit", [self.sheet()]).encode())
        return folder

    def __repr__(self) -> str:
        from xplain_i2i.auditing.page import sentences

        return "\n".join([f"<Audit of {len(self.measurements)} images>", *(sentences(self) or ["No findings."])])

    def _repr_html_(self) -> str:
        return html.fragment(self.sheet())
