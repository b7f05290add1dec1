"""The small classifier whose features the generators and critics read. It is never the black box."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from xplain_i2i.data.pixels import resize, with_channels
from xplain_i2i.errors import XplainError
from xplain_i2i.nets.layers import folded
from xplain_i2i.nets.pretrained import with_new_head
from xplain_i2i.nets.views import view

TINY = "tiny"
STRIDES = (2, 4, 8, 16)


class Features(NamedTuple):
    stages: list[Tensor]
    """One map for each of `STRIDES`."""
    pooled: Tensor
    logits: Tensor

    def rows(self, index: Any) -> "Features":
        return Features([stage[index] for stage in self.stages], self.pooled[index], self.logits[index])


@dataclass(frozen=True)
class BackboneSpec:
    """Enough to rebuild the network offline."""

    architecture: str
    mean: list[float]
    std: list[float]
    probe_size: int | None = None
    """The side at which a second, frozen copy sees the image, if there is one."""


class TinyNet(nn.Module):
    """Needs no download. It has the two methods that are used of a timm model."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        widths = (3, 12, 24, 32, 48)
        self.stages = nn.ModuleList(
            nn.Sequential(*self._layer(narrow, wide, 2), *self._layer(wide, wide, 1))
            for narrow, wide in pairwise(widths)
        )
        self.head = nn.Linear(widths[-1], classes)

    @staticmethod
    def _layer(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.SiLU()]

    def forward_intermediates(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        maps = []
        for stage in self.stages:
            maps.append(images := stage(images))
        return images, maps

    def forward_head(self, last: Tensor) -> Tensor:
        return self.head(last.mean((2, 3)))


class _Reader(nn.Module):
    """A network with its input's size and normalisation."""

    mean: Tensor
    std: Tensor

    def __init__(self, spec: BackboneSpec, classes: int, size: int) -> None:
        super().__init__()
        self.spec, self.size = spec, size
        self.net: Any
        if spec.architecture == TINY:
            self.net = TinyNet(classes)
        else:
            import timm

            if not timm.is_model(spec.architecture) or not spec.architecture.isidentifier():
                raise XplainError(f"This timm has no architecture {spec.architecture!r}. Upgrade timm.")
            self.net = timm.create_model(spec.architecture, num_classes=classes, in_chans=len(spec.mean))
        self.register_buffer("mean", torch.tensor(spec.mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(spec.std).view(-1, 1, 1), persistent=False)

    def maps(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The last feature map, and each stage's."""
        images = (with_channels(resize(images, self.size), len(self.mean)) - self.mean) / self.std
        return self.net.forward_intermediates(images.contiguous(memory_format=torch.channels_last))

    def frozen(self) -> Self:
        """A faster copy that cannot learn."""
        ramp = torch.linspace(0, 1, self.size, device=self.mean.device).expand(1, 3, self.size, -1)

        def probe(copy: _Reader) -> Tensor:
            readers = [part for part in copy.modules() if isinstance(part, _Reader)]
            return torch.cat([reader.maps(ramp)[0].flatten() for reader in readers])

        return folded(self, probe).requires_grad_(False)


class Probe(_Reader):
    """A linear head on the untouched pretrained network, which sees more pixels than the editor draws."""

    trust: Tensor
    """Its share in the backbone's verdict."""

    def __init__(self, spec: BackboneSpec, classes: int, size: int) -> None:
        super().__init__(spec, classes, size)
        with torch.no_grad():
            self.head = nn.Linear(self.eval().describe(torch.zeros(1, 3, size, size)).shape[1], classes)
        self.register_buffer("trust", torch.zeros(()))
        self.requires_grad_(False)

    def describe(self, images: Tensor) -> Tensor:
        """The mean and standard deviation of every channel of every stage."""
        maps = [stage.float().flatten(2) for stage in self.maps(images)[1]]
        means = [stage.mean(2) for stage in maps]
        squares = [stage.square().mean(2) for stage in maps]
        return torch.cat([*means, (torch.cat(squares, 1) - torch.cat(means, 1) ** 2).clamp_min(0).sqrt()], 1)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.describe(images))


class Backbone(_Reader):
    def __init__(self, spec: BackboneSpec, classes: int, size: int) -> None:
        super().__init__(spec, classes, size)
        try:
            with torch.no_grad():
                features = self.eval()(torch.zeros(1, 3, size, size))
        except (AttributeError, AssertionError, RuntimeError, ValueError) as error:
            raise XplainError(
                f"{spec.architecture} cannot give feature maps at {size} px ({error!s:.200}). "
                "Choose a convolutional backbone, such as 'resnet18'."
            ) from error
        self.widths = [stage.shape[1] for stage in features.stages]
        self.pooled_width = features.pooled.shape[1]
        self.probe = None if spec.probe_size is None else Probe(spec, classes, spec.probe_size)

    @classmethod
    def create(cls, source: Any, classes: int, size: int, probe_size: int | None = None) -> "Backbone":
        """`source` is TINY, a timm name or a timm folder. Its head is left behind."""
        if source == TINY:
            return cls(BackboneSpec(TINY, [0.5] * 3, [0.25] * 3), classes, size)
        cure = "Connect once, pass a local timm folder as backbone=, or use preset='tiny', which needs no download."
        model = with_new_head(source, classes, cure)
        config = model.pretrained_cfg
        backbone = cls(BackboneSpec(config["architecture"], config["mean"], config["std"], probe_size), classes, size)
        for reader in filter(None, (backbone, backbone.probe)):
            reader.net.load_state_dict(model.state_dict())
        return backbone

    def forward(self, images: Tensor) -> Features:
        last, maps = self.maps(images)
        stages = []
        for stride in STRIDES:
            side = self.size // stride
            stages.append(resize(min(reversed(maps), key=lambda found: abs(found.shape[-1] - side)), side))
        return Features(stages, last.mean((2, 3)), self.net.forward_head(last).float())

    def averaged(self, images: Tensor, views: list[int]) -> Features:
        """The features, with the logits averaged over the image and its most different harmless view."""
        both = self(_paired(resize(images, self.size), views))
        return both.rows(slice(len(images)))._replace(logits=both.logits.unflatten(0, (-1, len(images))).mean(0))

    def read(self, images: Tensor, views: list[int]) -> Features:
        """The features with the backbone's best verdict, which includes its probe's. Pass the full-size images."""
        features = self.averaged(images, views)
        if self.probe is None or not self.probe.trust:
            return features
        probed = self.probe(_paired(resize(images, self.probe.size), views)).unflatten(0, (-1, len(images))).mean(0)
        return features._replace(logits=torch.lerp(features.logits, probed, self.probe.trust))


def _paired(images: Tensor, views: list[int]) -> Tensor:
    return torch.cat([images, view(images, views[-1])]) if views[-1] else images
