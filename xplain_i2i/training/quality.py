"""What every fit's closing report has."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

MAX_NAMED_CLASSES = 8


@dataclass(frozen=True)
class Quality:
    """What a fit measured on its validation part."""

    SUBJECT: ClassVar[str]
    SKILL: ClassVar[str]

    images: int
    problems: list[str]
    """What is wrong with the model as a whole."""
    failed_classes: dict[str, str]
    """What is wrong with the drawings of single classes."""
    unreadable: list[str]
    """Why each image that was left out of the fit could not be read."""

    @property
    def learned(self) -> bool:
        return not self.problems

    @property
    def verdict(self) -> str:
        if self.learned and not self.failed_classes:
            return f"{self.SUBJECT} has learned {self.SKILL}."
        return " ".join(self.warnings(self.failed_classes))

    def warnings(self, classes: Iterable[str]) -> list[str]:
        """Return what someone who relies on these classes should know."""
        lines = []
        if not self.learned:
            lines.append(
                f"{self.SUBJECT} has not learned {self.SKILL}: {'; '.join(self.problems)}. Repeat the fit with a "
                "larger budget, add images, or check the labels."
            )
        failed = [f"{name} ({self.failed_classes[name]})" for name in classes if name in self.failed_classes]
        if failed:
            others = f", and {len(failed) - MAX_NAMED_CLASSES} more" if len(failed) > MAX_NAMED_CLASSES else ""
            lines.append(f"{self.SUBJECT} has not learned to draw {', '.join(failed[:MAX_NAMED_CLASSES])}{others}.")
        return lines


def class_problems(failed_classes: dict[str, str], class_count: int) -> list[str]:
    """A model has not learned if half of its classes or more have failed."""
    if 2 * len(failed_classes) < class_count:
        return []
    return [f"{len(failed_classes)} of its {class_count} classes failed"]
