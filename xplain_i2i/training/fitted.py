"""What a translator and an autoencoder have in common once fitted."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from xplain_i2i import storage
from xplain_i2i.errors import XplainError
from xplain_i2i.nets.backbone import Backbone, BackboneSpec
from xplain_i2i.nets.layers import channels_last, digest
from xplain_i2i.runtime.devices import choose_device, seeded
from xplain_i2i.training.loop import Phase
from xplain_i2i.training.pool import Pool


@dataclass(frozen=True)
class Spec:
    """Everything but the weights."""

    preset: str
    classes: list[str]
    size: int
    channels: int
    views: list[int]
    backbone: BackboneSpec | None
    options: dict[str, float] = field(default_factory=dict)
    """The settings that only some presets have."""
    erases: bool = False
    """Whether its editor can erase thin marks."""

    @classmethod
    def of(cls, saved: dict[str, Any]) -> "Spec":
        spec = cls(**saved)
        return replace(spec, backbone=BackboneSpec(**saved["backbone"])) if saved["backbone"] else spec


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


class Fitted(ABC):
    KIND: ClassVar[str]
    QUALITY: ClassVar[type]
    quality: Any

    def __init__(self, spec: Spec, backbone: Backbone | None = None) -> None:
        """Untrained networks. Use `fit` or `load`."""
        self.spec = spec
        self.device = torch.device("cpu")
        self.networks: Any = nn.ModuleDict()
        if spec.backbone is not None:
            self.networks["backbone"] = backbone or Backbone(spec.backbone, len(spec.classes), spec.size)
        self.networks.update(self._build())
        channels_last(self.networks).eval()

    @abstractmethod
    def _build(self) -> dict[str, nn.Module]:
        """The networks other than the backbone."""

    @abstractmethod
    def phases(self, pool: Pool) -> Sequence[Phase]:
        """The training that follows the backbone's."""

    @abstractmethod
    def samples(self, pool: Pool) -> tuple[Tensor, list[str]]:
        """A grid of images for the run folder, with its column headings."""

    @abstractmethod
    def assess(self, pool: Pool) -> Quality: ...

    def assessing_seconds(self, pool: Pool) -> float:
        """About how long `assess` will take, if that can be more than a few seconds."""
        return 0.0

    @property
    def classes(self) -> list[str]:
        return list(self.spec.classes)

    @property
    def size(self) -> int:
        """The side at which the networks see an image."""
        return self.spec.size

    @cached_property
    def backbone(self) -> Backbone:
        return self.networks.backbone.frozen()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.spec.preset!r}, {len(self.classes)} classes, {self.size} px>"

    def fingerprint(self) -> str:
        """Return a digest of the weights, which tells this model from any other."""
        return digest(self.networks)

    def to(self, device: str | torch.device | None) -> Self:
        self.device = choose_device(device)
        self.networks.to(self.device)
        self.__dict__.pop("backbone", None)
        return self

    def save(self, path: storage.PathLike) -> Path:
        """Write the model alone, without its training state, to a new or empty folder."""
        folder = storage.check_folder(path, self.KIND)
        if storage.holds(folder, self.KIND) and digest(self.load(folder, "cpu").networks) != digest(self.networks):
            raise XplainError(f"{folder} holds another {self.KIND}. Use a new or empty folder.")
        self.write(folder)
        return folder

    def write(self, folder: Path) -> None:
        content = {"spec": asdict(self.spec), "quality": asdict(self.quality)}
        storage.save(folder, self.KIND, content, self.networks.state_dict())

    @classmethod
    def load(cls, path: storage.PathLike, device: str | None = None) -> Self:
        """Open a finished run or a saved model. This needs no network."""
        with storage.opened(path, cls.KIND) as (content, tensors), seeded(0):
            model = cls(Spec.of(content["spec"]))
            model.networks.load_state_dict(tensors)
            model.quality = cls.QUALITY(**content["quality"])
            return model.to(device)
