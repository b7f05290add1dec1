"""What every explanation has."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from torch import Tensor

from xplain_i2i import storage
from xplain_i2i.display import html, maps
from xplain_i2i.display.sheet import Bar, Section, Sheet, Slider, Tile
from xplain_i2i.results import codec

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_KIND = "explanation"


@codec.saveable
@dataclass(frozen=True, eq=False, repr=False)
class Counterfactual:
    """An edited image, and what the classifier said of exactly that image."""

    image: np.ndarray
    target: str
    prediction: str
    probabilities: pd.Series
    distance: float
    """The mean absolute difference from the explained image."""

    @property
    def flipped(self) -> bool:
        return self.prediction == self.target

    def __repr__(self) -> str:
        return f"Counterfactual(target={self.target!r}, flipped={self.flipped}, distance={self.distance:.4f})"


@codec.saveable
@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """An edit toward one class at rising strengths. Its counterfactual is among them."""

    images: list[np.ndarray]
    probabilities: np.ndarray
    """Images × classes. NaN for an image that the classifier did not see."""


@dataclass(frozen=True)
class Failure:
    """Stands in a batch's results for an image that could not be explained."""

    name: str
    reason: str


@codec.saveable
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation:
    name: str
    image: np.ndarray
    """As the classifier saw it, before normalisation."""
    prediction: str
    probabilities: pd.Series
    target: str
    saliency: np.ndarray
    """Height × width. Higher supports `target`."""
    queries: int
    """The number of images sent to the classifier."""
    warnings: list[str]
    """Plain statements of what did not work or does not agree."""
    sweeps: dict[str, Sweep] = field(default_factory=dict)
    """For each class that has one, what its strength slider shows."""

    def __init_subclass__(cls) -> None:
        codec.saveable(cls)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.name!r}: {' '.join([*self.summary(), *self.warnings])}>"

    def _repr_html_(self) -> str:
        return html.fragment(self.sheet())

    def plot(self) -> "Figure":
        from xplain_i2i.display.figure import draw

        return draw(self.sheet())

    def save(self, path: storage.PathLike) -> Path:
        """Write to a folder that is new, is empty, or holds an earlier explanation."""
        folder = storage.check_folder(path, _KIND)
        tensors: dict[str, Tensor] = {}
        storage.save(folder, _KIND, codec.encode(self, tensors), tensors)
        return folder

    @staticmethod
    def load(path: storage.PathLike) -> Any:
        """Return the explanation, of the class that was saved."""
        with storage.opened(path, _KIND) as (content, tensors):
            return codec.decode(content, tensors)

    def to_frame(self) -> pd.DataFrame:
        """The numbers, with a row for each class."""
        return self.probabilities.to_frame("probability")

    def edits(self) -> list[Counterfactual] | None:
        """Its attempts at other classes, or None for a method that generates no images."""
        return None

    def summary(self) -> list[str]:
        return [f"The classifier says {self.prediction} ({self.probabilities[self.prediction]:.0%})."]

    def sheet(self) -> Sheet:
        return Sheet(Path(self.name).name, self.summary(), self.warnings, self._sections())

    def _sections(self) -> list[Section]:
        return [Section("Saliency", self._saliency_key(), [self._input_tile()])]

    def _slider_sections(self) -> list[Section]:
        sliders = [self._slider(item) for item in self.edits() or [] if item.target in self.sweeps]
        caption = "Drag to weaken or strengthen each edit. The heading is blue where the classifier chooses its class."
        return [Section("Strength", caption, sliders=sliders)] if sliders else []

    def _slider(self, edit: Counterfactual) -> Slider:
        sweep, name = self.sweeps[edit.target], edit.target
        images = [self.image, *sweep.images]
        distances = np.array([np.abs(image - self.image).mean() for image in images])
        frames = []
        for image, distance, row in zip(images, distances, [self.probabilities, *sweep.probabilities], strict=True):
            said = pd.Series(row, self.probabilities.index)
            bars = [Bar("distance", distance / max(distances.max(), 1e-6), f"{distance:.3f}")]
            if said.isna().any():
                frames.append(Tile(name, [image], [*bars, Bar("probability", 0, "?")], "Not shown to the classifier"))
            else:
                bars.append(self._probability_bar(name, said))
                caption = f"Classifier says {said.idxmax()}"
                frames.append(Tile(name, [image], bars, caption, "focus" if said.idxmax() == name else "plain"))
        return Slider(frames, int(np.abs(distances - edit.distance).argmin()))

    def _saliency_key(self) -> str:
        return f"Under the input, red supports {self.target} and blue opposes it."

    def _input_tile(self) -> Tile:
        bars = [Bar(str(name), p, f"{p:.0%}") for name, p in self.probabilities.nlargest(3).items()]
        return Tile("Input", [self.image, maps.overlay(self.image, self.saliency)], bars)

    def _changes(self, edited: list[np.ndarray]) -> tuple[list[np.ndarray], str]:
        """Heat maps of what each edit changed, on one scale, and the words for that scale."""
        changes = [np.abs(image - self.image).mean(-1) for image in edited]
        top = max([0.02, *(float(np.quantile(change, 0.99)) for change in changes)])
        key = f"what changed (black: nothing; yellow: {top:.0%} of the brightness range or more)"
        return [maps.heat(change, top) for change in changes], key

    def _probability_bar(self, name: str, after: pd.Series) -> Bar:
        return Bar("probability", after[name], f"{100 * self.probabilities[name]:.0f} → {after[name]:.0%}")

    def _counterfactual_section(
        self, title: str, caption: str, found: list[Counterfactual], notes: list[str]
    ) -> Section:
        heats, key = self._changes([item.image for item in found])
        largest = max([1e-6, *(item.distance for item in found)])
        tiles = [
            Tile(
                item.target,
                [item.image, heat],
                [
                    Bar("distance", item.distance / largest, f"{item.distance:.3f}"),
                    self._probability_bar(item.target, item.probabilities),
                ],
                note,
                "plain" if item.flipped else "failed",
            )
            for item, heat, note in zip(found, heats, notes, strict=True)
        ]
        return Section(title, f"{caption} Below each, {key}.", [Tile("Input", [self.image]), *tiles])
