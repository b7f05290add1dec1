"""`Overview`: the mean effect of each part for each pair of classes, in words, a table and a page."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from xplain_i2i import storage
from xplain_i2i.display import html
from xplain_i2i.display.sheet import Section, Sheet, Tile
from xplain_i2i.stats import student_interval

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KIND = "overview"
TITLE = "Overview"
PAIR = ["prediction", "toward"]

# These were chosen by eye.
MAX_PAIRS_SHOWN = 12  # The commonest.
MAX_LEADING_PARTS = 2
MIN_LEADING_SHARE = 0.15  # Of the sum of a pair's mean effects.
MIN_SUSPECT_SHARE = 0.25
MIN_SUSPECT_EFFECT = 0.2  # In log-odds.

MARKS = r"ruler|thin dark marks"
SUSPECTS = {
    "background": "the background",
    "corners": "the corners",
    "tint": "a cast over the whole frame",
    "marks": "thin marks, such as rulers or hairs",
}


class Example(NamedTuple):
    name: str
    image: np.ndarray
    edited: np.ndarray
    sentence: str


@dataclass(frozen=True, eq=False, repr=False)
class Overview:
    effects: pd.DataFrame
    """Every explanation's reasons. `number` counts the explanations."""
    examples: dict[tuple[str, str], dict[str, list[Example]]]
    """For each pair of classes and each part, a few edits in which that part did most."""

    def __repr__(self) -> str:
        return "\n".join([*self.summary(), *self.warnings])

    def _repr_html_(self) -> str:
        return html.fragment(self.sheet())

    @cached_property
    def reasons(self) -> pd.DataFrame:
        """Each part's mean effect with its 95% interval. The commonest pairs come first, and their largest effects."""
        table = _means(self.effects)
        usual_words = self.effects[self.effects["effect"] > 0].groupby([*PAIR, "part"])["words"].agg(_commonest)
        return table.join(usual_words, on=[*PAIR, "part"]).fillna({"words": ""})

    @cached_property
    def warnings(self) -> list[str]:
        """Where the model clearly relies on something other than the object."""
        is_mark = (self.effects["part"] == "detail") & self.effects["words"].str.contains(MARKS)
        with_marks = self.effects.assign(part=self.effects["part"].mask(is_mark, "marks"))
        lines = []
        for (prediction, toward), rows in _means(with_marks).groupby(PAIR, sort=False):
            least = max(MIN_SUSPECT_EFFECT, MIN_SUSPECT_SHARE * rows["effect"].sum())
            suspects = rows[rows["part"].isin(SUSPECTS) & (rows["effect"] >= least) & (rows["low"] > 0)]
            for row in suspects.itertuples():
                lines.append(
                    f"From {prediction} to {toward}, the model relies on {SUSPECTS[row.part]} ({_interval(row)}). "
                    "That may be a shortcut."
                )
        return lines

    def summary(self) -> list[str]:
        lines = []
        for (prediction, toward), rows in self._shown_pairs():
            edits = self.effects[(self.effects[PAIR] == [prediction, toward]).all(axis=1)].drop_duplicates("number")
            heading = f"From {prediction} to {toward} ({_flips(edits['flipped'])})"
            usually = "most often " if len(edits) > 1 else ""
            leading = [f"{row.part} ({_interval(row)}; {usually}{row.words})" for row in _leading(rows).itertuples()]
            lines.append(f"{heading}: {', then '.join(leading) or 'no part moves the model'}.")
        others = self.reasons.groupby(PAIR).ngroups - len(lines)
        return [*lines, f"{others} rarer pairs of classes are only in the table of reasons."] if others else lines

    def plot(self) -> "Figure":
        """Draw a beeswarm for each pair of classes: a dot for each image, and a bar for the mean's interval."""
        from xplain_i2i.overviews.beeswarm import beeswarms  # Matplotlib takes a second to import.

        return beeswarms(self.effects, [rows for _, rows in self._shown_pairs()])

    def sheet(self) -> Sheet:
        caption = "A dot is one image's effect in log-odds. The bar is the mean with its 95% interval."
        sections = [Section("What moves the model", caption, charts=[self.plot()])]
        for (prediction, toward), rows in self._shown_pairs():
            examples = self.examples.get((prediction, toward), {})
            chosen = [example for part in _leading(rows)["part"] for example in examples.get(part, [])]
            tiles = [Tile(Path(one.name).name, [one.image, one.edited], caption=one.sentence) for one in chosen]
            if tiles:
                sections.append(Section(f"From {prediction} to {toward}", "Each image is above its edit.", tiles))
        return Sheet(TITLE, self.summary(), self.warnings, sections)

    def save(self, path: storage.PathLike) -> Path:
        """Write `index.html`, `reasons.csv` and `effects.csv` to a new or empty folder, or over an overview."""
        with storage.JobFolder(path, KIND) as job:
            job.update(title=TITLE)
            job.write_table("reasons.csv", self.reasons)
            job.write_table("effects.csv", self.effects)
            job.write_file("index.html", html.page("What moves the model", [self.sheet()]))
        return job.path

    def _shown_pairs(self) -> list[tuple[tuple[str, str], pd.DataFrame]]:
        return list(self.reasons.groupby(PAIR, sort=False))[:MAX_PAIRS_SHOWN]


def _means(effects: pd.DataFrame) -> pd.DataFrame:
    """A part that an edit lacks counts as an effect of 0."""
    rows = []
    for (prediction, toward), own in effects.groupby(PAIR):
        by_part = own.pivot_table("effect", index="number", columns="part", aggfunc="sum", fill_value=0.0)
        for part, values in by_part.items():
            rows.append([prediction, toward, part, *student_interval(values.to_numpy(float)), len(values)])
    table = pd.DataFrame(rows, columns=[*PAIR, "part", "effect", "low", "high", "images"])
    return table.sort_values(["images", *PAIR, "effect"], ascending=[False, True, True, False], ignore_index=True)


def _leading(rows: pd.DataFrame) -> pd.DataFrame:
    is_leading = (rows["effect"] > 0) & (rows["effect"] >= MIN_LEADING_SHARE * rows["effect"].sum())
    return rows[is_leading][:MAX_LEADING_PARTS]


def _commonest(words: pd.Series) -> str:
    """Count the words without their sizes, so that "a tenth smaller" and "a third smaller" agree."""
    plain = words.str.replace(r"\b(slightly|much) ", "", regex=True)
    plain = plain.str.replace(r"^an? (area|diameter) .*smaller$", r"a smaller \1", regex=True)
    plain = plain.str.replace(r"^an? (area|diameter) .*(larger|as large)$", r"a larger \1", regex=True)
    return str(plain.mode().iloc[0])


def _flips(flipped: pd.Series) -> str:
    if len(flipped) == 1:
        return "its one edit flips" if flipped.all() else "its one edit does not flip"
    return f"{flipped.sum()} of {len(flipped)} edits flip"


def _interval(row: NamedTuple) -> str:
    effect, low, high = (getattr(row, name) for name in ("effect", "low", "high"))
    return f"{effect:+.1f}, from {low:+.1f} to {high:+.1f}" if np.isfinite(low) else f"{effect:+.1f}"
