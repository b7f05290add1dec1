"""What every explanation has."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from xplain_i2i import storage
from xplain_i2i.display import html
from xplain_i2i.display.letters import printable
from xplain_i2i.display.sheet import Section, Sheet, Tile
from xplain_i2i.errors import check_choice
from xplain_i2i.results import codec
from xplain_i2i.results.counterfactual import Counterfactual, Sweep
from xplain_i2i.results.pictures import HasPictures
from xplain_i2i.results.reasons import Breakdown, Neighbour, neighbour_section, reasons_table
from xplain_i2i.results.tiles import Tiles

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KIND = "explanation"


@dataclass(frozen=True)
class Failure:
    """Stands in a batch's results for an image that could not be explained."""

    name: str
    reason: str


@codec.saveable
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(HasPictures):
    """The classifier's decision on one image, with a saliency map. Each method adds its own fields."""

    PICTURES: ClassVar[tuple[str, ...]] = ("image",)

    name: str
    image: np.ndarray
    """The image as the classifier saw it, before normalisation."""
    prediction: str
    probabilities: pd.Series
    target: str
    saliency: np.ndarray
    """Height × width. Higher values support `target`."""
    queries: int
    """The number of images that were sent to the classifier."""
    warnings: list[str]
    """Plain statements of what did not work or does not agree."""
    sweeps: dict[str, Sweep] = field(default_factory=dict)
    """What the strength slider shows, for each class that has one."""
    label: str | None = None
    """The true class, if it is known."""
    breakdowns: dict[str, Breakdown] = field(default_factory=dict)
    """For each class that has reasons, the edit and its parts. The sentence is about the first."""
    mask: np.ndarray | None = None
    """Height × width, and true on the object that the reasons speak of. It is None where there is no object."""
    artifacts: list[str] = field(default_factory=list)
    neighbours: list[Neighbour] = field(default_factory=list)
    """For a mistake, the nearest training images of the chosen class and of the true one."""

    def __init_subclass__(cls) -> None:
        codec.saveable(cls)

    def __repr__(self) -> str:
        sentences = " ".join([*self.summary(), *self.warnings])
        return f"<{type(self).__name__} of {self.name!r}: {sentences}>"

    def _repr_html_(self) -> str:
        return html.fragment(self.sheet())

    @property
    def is_mistake(self) -> bool:
        return self.label not in (None, self.prediction)

    @property
    def reasons(self) -> pd.DataFrame:
        """A row for each part of each edit, with the columns `toward`, `part`, `effect` and `words`."""
        return reasons_table(self.breakdowns.values())

    @property
    def sentence(self) -> str:
        """The decision, and what would change it."""
        verdict = f"Called {self.prediction} ({self.probabilities[self.prediction]:.2f})"
        if self.is_mistake:
            verdict += f" and not {self.label} ({self.probabilities[str(self.label)]:.2f}), its true class"
        outcomes = [breakdown.outcome for breakdown in self.breakdowns.values()]
        return " ".join([f"{verdict}.", *outcomes[:1]])

    @property
    def leading_edit(self) -> Counterfactual | None:
        """The edit that the sentence is about, or else the smallest of those that did best."""
        for breakdown in self.breakdowns.values():
            return breakdown.edit
        edits = self.edits() or []
        return min(edits, key=lambda edit: (not edit.flipped, edit.sound is False, edit.distance), default=None)

    def plot(self, brief: bool = False) -> "Figure":
        """Draw the whole explanation. A brief figure leaves out what a page folds away."""
        from xplain_i2i.display.figure import draw  # Matplotlib takes a second to import.

        return draw(self.sheet().without_folded() if brief else self.sheet())

    def save(self, path: storage.PathLike) -> Path:
        """Write to a folder that is new, is empty, or holds an earlier explanation."""
        return save_explanation(self, path)

    @staticmethod
    def load(path: storage.PathLike) -> "Explanation":
        """Return the explanation, of the class that was saved."""
        with storage.opened(path, KIND) as saved:
            explanation = codec.decode(saved.content, saved.tensors)
            if not isinstance(explanation, Explanation):
                raise TypeError(f"it holds a {type(explanation).__name__}")
            return explanation

    def to_frame(self) -> pd.DataFrame:
        """Return the numbers, with a row for each class."""
        return self.probabilities.to_frame("probability")

    def edits(self) -> list[Counterfactual] | None:
        """Return its attempts at other classes, or None for a method that generates no images."""
        return None

    def edit_map(self, toward: str | None = None) -> np.ndarray:
        """Return where its own edits change the image: height × width, as the mean absolute change of a pixel.

        Args:
            toward: one class's edit. By default it is the mean over all the edits that flip the classifier.
        """
        edits = self.edits() or []
        if toward is not None:
            check_choice("toward", toward, [edit.target for edit in edits])
        chosen = [edit for edit in edits if (edit.flipped if toward is None else edit.target == toward)]
        changes = [np.abs(np.asarray(edit.image - self.image)).mean(axis=-1) for edit in chosen]
        return np.mean(changes, axis=0) if changes else np.zeros(self.image.shape[:2], np.float32)

    def summary(self) -> list[str]:
        lines = [self.sentence, *(breakdown.outcome for breakdown in list(self.breakdowns.values())[1:])]
        if self.is_mistake:
            lines[0] = f"{self._question} {lines[0]}"
        if self.is_mistake and self.artifacts:
            lines.append(f"Artifacts in this image: {', '.join(self.artifacts)}.")
        return lines

    def sheet(self) -> Sheet:
        """It reads from the top: the sentence, the image beside its counterfactual, and then the reasons."""
        remarks = self.summary()[1:]
        reasons = [
            breakdown.section(self.image, self.mask, with_whole_edit=breakdown.edit is not self.leading_edit)
            for breakdown in self.breakdowns.values()
        ]
        details = reasons[1:]
        if self.neighbours:
            details.append(neighbour_section(self.image, self.neighbours))
        details += self._sections()

        sections = reasons[:1]
        if remarks:
            sections.append(Section("More on this decision", "\n".join(remarks)))
        sections += [section.folded() for section in details]
        title = printable(Path(self.name).name)
        if self.is_mistake:
            title += f": {self._question}"
        return Sheet(title, [], self.warnings, sections, self.sentence, self._lead())

    def _lead(self) -> list[Tile]:
        if self.leading_edit is None:
            return self._tiles.beside_saliency(self.saliency, self._saliency_key)
        return self._tiles.beside_edit(self.leading_edit)

    def _sections(self) -> list[Section]:
        """Return the method's own sections, which a page folds away. Without edits, the map is already shown."""
        if self.leading_edit is None:
            return []
        return [Section("Saliency", self._saliency_key, [self._tiles.input(self.saliency)])]

    @property
    def _question(self) -> str:
        return f"Why {self.prediction} and not {self.label}?"

    @property
    def _tiles(self) -> Tiles:
        return Tiles(self.image, self.probabilities)

    @property
    def _saliency_key(self) -> str:
        if not self.saliency.any():
            return "There is no saliency map."
        return f"In the saliency map, red supports {self.target} and blue opposes it."


def save_explanation(explanation: Explanation, path: storage.PathLike, origin: str | None = None) -> Path:
    """Save it, together with `origin`: a digest of the image, models and settings that it came from, if it is known."""
    folder = storage.check_folder(path, KIND)
    tensors: storage.Tensors = {}
    content = codec.encode(explanation, tensors)
    storage.save(folder, KIND, content | {"origin": origin}, tensors)
    return folder


def origin_of(path: storage.PathLike) -> str | None:
    """Return the origin that an explanation was saved with."""
    with storage.opened(path, KIND) as saved:
        return saved.content.get("origin")
