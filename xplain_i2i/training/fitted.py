"""What a translator and an autoencoder have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import ClassVar, Generic, Self, TypeVar

import torch
from torch import Tensor

from xplain_i2i import storage
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.errors import XplainError
from xplain_i2i.nets.inspector import Inspector
from xplain_i2i.nets.layers import channels_last, digest
from xplain_i2i.runtime.devices import CPU, choose_device, seeded
from xplain_i2i.storage import JobFolder, PathLike
from xplain_i2i.training.examples import read_examples
from xplain_i2i.training.inspection import Judges
from xplain_i2i.training.networks import EditorNetworks, Networks
from xplain_i2i.training.pictures import Samples
from xplain_i2i.training.pool import Pool
from xplain_i2i.training.presets import Preset
from xplain_i2i.training.quality import Quality
from xplain_i2i.training.spec import Spec

INSPECTOR = "inspector."

OwnNetworks = TypeVar("OwnNetworks", bound=Networks, covariant=True)
OwnQuality = TypeVar("OwnQuality", bound=Quality, covariant=True)


class Fitted(ABC, Generic[OwnNetworks, OwnQuality]):
    KIND: ClassVar[str]
    METHODS: Mapping[str, Callable[[Spec], OwnNetworks]]
    PRESETS: ClassVar[Mapping[str, Preset]]
    QUALITY: type[OwnQuality]
    quality: OwnQuality

    def __init__(self, spec: Spec) -> None:
        """Build untrained networks. Use `fit` or `load` instead."""
        self.spec = spec
        self.device = CPU
        self.inspector: Inspector | None = None
        """It tells which images look like the fit's real ones. A model saved without one cannot tell."""
        self.fitted_on: ImageSet | Path | None = None
        """Its training images, or the folder that lists them."""
        self.networks = self.METHODS[spec.architecture.method](spec)
        channels_last(self.networks).eval()

    @abstractmethod
    def samples(self, pool: Pool) -> Samples:
        """Return pictures of what it draws, for the run's folder."""

    @abstractmethod
    def assess(self, judges: Judges) -> OwnQuality:
        """Make the closing checks."""

    @abstractmethod
    def assessing_seconds(self, judges: Judges) -> float:
        """Estimate how long `assess` will take."""

    def conclude(self, pool: Pool) -> None:
        """Do what is left once the networks are trained, before they are assessed."""

    @property
    def classes(self) -> list[str]:
        return list(self.spec.classes)

    @property
    def size(self) -> int:
        """The side at which the networks see an image."""
        return self.spec.size

    @property
    def taught(self) -> bool:
        """Whether a classifier taught it. If not, it describes the data's own labels."""
        return self.spec.architecture.taught

    def warnings(self, image: Tensor, classes: Iterable[str]) -> list[str]:
        """Return the reasons to doubt what it draws of this image as these classes."""
        lines = self.quality.warnings(classes)
        if self.inspector is not None and not self.inspector.is_familiar(image):
            lines.append(
                f"This image is unlike those that the {self.KIND} was fitted on, so its edits may mean little."
            )
        return lines

    def training_images(self) -> ImageSet | None:
        """Return labelled images that it was fitted on, if they can still be found."""
        if isinstance(self.fitted_on, Path):
            self.fitted_on = read_examples(self.fitted_on)
        return self.fitted_on

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.spec.preset!r}, {len(self.classes)} classes, {self.size} px>"

    def fingerprint(self) -> str:
        """Return a digest of the weights, which tells this model from any other."""
        return digest(self.networks)

    def to(self, device: str | torch.device | None) -> Self:
        self.device = choose_device(device)
        self.networks.to(self.device)
        if self.inspector is not None:
            self.inspector.to(self.device)
        if isinstance(self.networks, EditorNetworks):
            self.networks.forget_frozen_backbone()
        return self

    def save(self, path: PathLike) -> Path:
        """Write the model alone, without its training state, to a new or empty folder."""
        with JobFolder(path, self.KIND) as job:
            if job.record and self.load(job.path, "cpu").fingerprint() != self.fingerprint():
                raise XplainError(f"{job.path} holds another {self.KIND}. Use a new or empty folder.")
            self.write(job)
        return job.path

    def write(self, job: JobFolder) -> None:
        content = {"spec": self.spec.to_json(), "quality": asdict(self.quality)}
        inspector = {} if self.inspector is None else self.inspector.state_dict(prefix=INSPECTOR)
        job.save(self.KIND, content, self.networks.state_dict() | inspector)

    @classmethod
    def load(cls, path: PathLike, device: str | torch.device | None = None) -> Self:
        """Open a finished run or a saved model. This needs no network."""
        with storage.opened(path, cls.KIND) as (content, weights), seeded(0):
            model = cls(Spec.from_json(content["spec"]))
            model.networks.load_state_dict({name: w for name, w in weights.items() if not name.startswith(INSPECTOR)})
            if buffers := storage.under(INSPECTOR, weights):
                model.inspector = Inspector(model.size, **buffers)
            model.quality = cls.QUALITY(**content["quality"])
            model.fitted_on = storage.as_path(path).absolute()
            return model.to(device)


FittedModel = Fitted[Networks, Quality]
"""A translator or an autoencoder."""
