"""Which of a model's outputs a classifier reports: all of them, a few, or one against its absence."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.classifier.outputs import label_text
from xplain_i2i.data.words import composed
from xplain_i2i.errors import XplainError, listing


@dataclass(frozen=True)
class Selection:
    model_classes: list[str]
    """What the model calls each of its outputs."""
    columns: list[int]
    """The outputs that are kept, in the classifier's order."""
    finding: int | None = None
    """A position in `columns`. If there is one, the two classes are its absence and its presence."""

    @classmethod
    def of_all(cls, classes: list[str]) -> "Selection":
        return cls(classes, list(range(len(classes))))

    @classmethod
    def of_estimator(cls, labels: list[object], classes: list[str]) -> "Selection":
        """Match the user's names with an estimator's `classes_`: by name if they are the same, or else by position."""
        model_classes = [label_text(label) for label in labels]
        own = [composed(label).casefold() for label in labels]
        given = [name.casefold() for name in classes]
        if given != own and sorted(given) == sorted(set(own)):
            return cls(model_classes, [own.index(name) for name in given])
        are_positions = own == [str(position) for position in range(len(own))]
        moved = [name for name, own_name in zip(given, own, strict=True) if name != own_name and name in own]
        if moved and not are_positions:
            raise XplainError(
                f"classes= ({listing(classes)}) has {listing(moved)} at another place than the estimator's classes_ "
                f"({listing(labels)}). List the names in the estimator's order, or leave classes= out."
            )
        return cls.of_all(model_classes)

    def probabilities(self, probabilities: np.ndarray, independent: bool) -> np.ndarray:
        """Select from the model's probabilities. A row is NaN if rival classes that were left out took all of it."""
        kept = probabilities[:, self.columns]
        if not independent and len(self.columns) < len(self.model_classes):
            with np.errstate(invalid="ignore"):
                kept /= kept.sum(1, keepdims=True)
        return kept if self.finding is None else absent_and_present(kept, self.finding, independent)

    def log_odds(self, logits: Tensor, target: int, independent: bool) -> Tensor:
        """Return the log-odds of one of the classifier's classes from the model's logits, and keep the gradient."""
        kept = logits[:, self.columns]
        if self.finding is None:
            return _log_odds(kept, target, independent)
        presence = _log_odds(kept, self.finding, independent)
        return presence if target == 1 else -presence


def finding_classes(name: str) -> list[str]:
    return [f"no {name}", name]


def absent_and_present(probabilities: np.ndarray, column: int, independent: bool) -> np.ndarray:
    """Return images × 2. Where the classes are rivals, their sum keeps more digits than 1 less the class does."""
    present = probabilities[:, column]
    absent = 1 - present if independent else np.delete(probabilities, column, axis=1).sum(1)
    return np.stack([absent, present], 1)


def _log_odds(logits: Tensor, column: int, independent: bool) -> Tensor:
    if independent:
        return logits[:, column]
    is_rival = torch.arange(logits.shape[1]) != column
    return logits[:, column] - logits[:, is_rival].logsumexp(1)
