"""What every fit's closing report has."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Quality:
    """What a fit measured on its validation part."""

    SUBJECT: ClassVar[str]
    SKILL: ClassVar[str]

    images: int
    problems: list[str]
    unreadable: list[str]
    """Why each image that was left out of the fit could not be read."""

    @property
    def learned(self) -> bool:
        return not self.problems

    @property
    def verdict(self) -> str:
        if self.learned:
            return f"{self.SUBJECT} has learned {self.SKILL}."
        return (
            f"{self.SUBJECT} has not learned {self.SKILL}: {'; '.join(self.problems)}. Repeat the fit with a larger "
            "budget, add images, or check the labels."
        )
