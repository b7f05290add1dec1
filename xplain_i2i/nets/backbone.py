"""The small classifier whose features the generators and critics read. It is never the black box."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from xplain_i2i.data.pixels import resize, with_channels
from xplain_i2i.errors import XplainError
from xplain_i2i.nets.layers import folded
from xplain_i2i.nets.pretrained import with_new_head
from xplain_i2i.nets.timm_model import TimmModel
from xplain_i2i.nets.views import view
from xplain_i2i.storage import PathLike

TINY = "tiny"
STRIDES = (2, 4, 8, 16)


class Features(NamedTuple):
    stages: list[Tensor]
    """One map for each of `STRIDES`."""
    pooled: Tensor
    logits: Tensor

    @classmethod
    def joined(cls, parts: Sequence["Features"]) -> "Features":
        stages = [torch.cat(maps) for maps in zip(*(part.stages for part in parts), strict=True)]
        return cls(stages, torch.cat([part.pooled for part in parts]), torch.cat([part.logits for part in parts]))

    def rows(self, index: slice | Tensor) -> "Features":
        return Features([stage[index] for stage in self.stages], self.pooled[index], self.logits[index])

    def detached(self) -> "Features":
        return Features([stage.detach() for stage in self.stages], self.pooled.detach(), self.logits.detach())


@dataclass(frozen=True)
class BackboneSpec:
    """Enough to rebuild the network offline."""

    architecture: str
    mean: list[float]
    std: list[float]
    probe_size: int | None
    """The side at which a second, frozen copy sees the image, if there is one."""


class TinyNet(nn.Module):
    """A network that needs no download. It has the two methods that a backbone uses of a timm model."""

    WIDTHS = (3, 12, 24, 32, 48)

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(*self._layer(narrow, wide, stride=2), *self._layer(wide, wide, stride=1))
            for narrow, wide in pairwise(self.WIDTHS)
        )
        self.head = nn.Linear(self.WIDTHS[-1], class_count)

    @staticmethod
    def _layer(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.SiLU()]

    def forward_intermediates(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        maps = [images]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[-1], maps[1:]

    def forward_head(self, last: Tensor) -> Tensor:
        return self.head(last.mean((2, 3)))


class _Maps(NamedTuple):
    last: Tensor
    stages: list[Tensor]


class _Reader(nn.Module):
    """A network with its input's size and normalisation."""

    mean: Tensor
    std: Tensor

    def __init__(self, spec: BackboneSpec, class_count: int, size: int) -> None:
        super().__init__()
        self.spec, self.size = spec, size
        self.net: TinyNet | TimmModel
        self.net = TinyNet(class_count) if spec.architecture == TINY else _untrained_timm_model(spec, class_count)
        self.register_buffer("mean", torch.tensor(spec.mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(spec.std).view(-1, 1, 1), persistent=False)

    def maps(self, images: Tensor) -> _Maps:
        images = with_channels(resize(images, self.size), len(self.mean))
        normalised = ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        return _Maps(*self.net.forward_intermediates(normalised))

    def frozen(self) -> Self:
        """Return a faster copy that cannot learn."""
        ramp = torch.linspace(0, 1, self.size, device=self.mean.device).expand(1, 3, self.size, -1)

        def run_every_network(copy: _Reader) -> Tensor:
            readers = [part for part in copy.modules() if isinstance(part, _Reader)]
            return torch.cat([reader.maps(ramp).last.flatten() for reader in readers])

        return folded(self, run_every_network).requires_grad_(False)


class Probe(_Reader):
    """A linear head on the untouched pretrained network, which sees more pixels than the editor draws."""

    probe_weight: Tensor
    """Its share in the backbone's verdict."""

    def __init__(self, spec: BackboneSpec, class_count: int, size: int) -> None:
        super().__init__(spec, class_count, size)
        with torch.no_grad():
            width = self.eval().describe(torch.zeros(1, 3, size, size)).shape[1]
        self.head = nn.Linear(width, class_count)
        self.register_buffer("probe_weight", torch.zeros(()))
        self.requires_grad_(False)

    def describe(self, images: Tensor) -> Tensor:
        """Return the mean and the standard deviation of every channel of every stage."""
        maps = [stage.float().flatten(2) for stage in self.maps(images).stages]
        means = torch.cat([stage.mean(2) for stage in maps], dim=1)
        mean_squares = torch.cat([stage.square().mean(2) for stage in maps], dim=1)
        deviations = (mean_squares - means**2).clamp_min(0).sqrt()  # This is several times faster than `std`.
        return torch.cat([means, deviations], dim=1)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.describe(images))


class Backbone(_Reader):
    def __init__(self, spec: BackboneSpec, class_count: int, size: int) -> None:
        super().__init__(spec, class_count, size)
        try:
            with torch.no_grad():
                features = self.eval()(torch.zeros(1, 3, size, size))
        except (AttributeError, AssertionError, RuntimeError, ValueError) as error:
            raise XplainError(
                f"{spec.architecture} cannot give feature maps at {size} px ({error!s:.200}). "
                "Choose a convolutional backbone, such as 'resnet18'."
            ) from error
        self.widths: list[int] = [stage.shape[1] for stage in features.stages]
        self.pooled_width: int = features.pooled.shape[1]
        self.probe = None if spec.probe_size is None else Probe(spec, class_count, spec.probe_size)

    @classmethod
    def create(cls, source: PathLike, class_count: int, size: int, probe_size: int | None = None) -> "Backbone":
        """`source` is TINY, a timm name or a timm folder. Its head is left behind."""
        if source == TINY:
            return cls(BackboneSpec(TINY, [0.5] * 3, [0.25] * 3, probe_size=None), class_count, size)
        hint = "Connect once, pass a local timm folder as backbone=, or use preset='tiny', which needs no download."
        model = with_new_head(source, class_count, hint)
        config = model.pretrained_cfg
        spec = BackboneSpec(config["architecture"], config["mean"], config["std"], probe_size)
        backbone = cls(spec, class_count, size)
        backbone.net.load_state_dict(model.state_dict())
        if backbone.probe is not None:
            backbone.probe.net.load_state_dict(model.state_dict())
        return backbone

    def forward(self, images: Tensor) -> Features:
        last, maps = self.maps(images)
        stages = [_map_of_side(maps, self.size // stride) for stride in STRIDES]
        return Features(stages, last.mean((2, 3)), self.net.forward_head(last).float())

    def averaged(self, images: Tensor, views: list[int]) -> Features:
        """Return the features, with the logits averaged over the image and its most different harmless view."""
        both = self(_with_other_view(resize(images, self.size), views))
        return both.rows(slice(len(images)))._replace(logits=_mean_over_views(both.logits, len(images)))

    def read(self, images: Tensor, views: list[int]) -> Features:
        """Return the features with the backbone's best verdict, which includes its probe's. Pass full-size images."""
        features = self.averaged(images, views)
        if self.probe is None or not self.probe.probe_weight:
            return features
        probe_logits = self.probe(_with_other_view(resize(images, self.probe.size), views))
        mixed = torch.lerp(features.logits, _mean_over_views(probe_logits, len(images)), self.probe.probe_weight)
        return features._replace(logits=mixed)


def _untrained_timm_model(spec: BackboneSpec, class_count: int) -> TimmModel:
    import timm

    # A saved file names the architecture. Anything but a plain name could make timm fetch or read other files.
    if not timm.is_model(spec.architecture) or not spec.architecture.isidentifier():
        raise XplainError(f"This timm has no architecture {spec.architecture!r}. Upgrade timm.")
    return timm.create_model(spec.architecture, num_classes=class_count, in_chans=len(spec.mean))


def _map_of_side(maps: list[Tensor], side: int) -> Tensor:
    """Return the deepest of the maps that are nearest to this side, resized to it."""
    nearest = min(reversed(maps), key=lambda found: abs(found.shape[-1] - side))
    return resize(nearest, side)


def _with_other_view(images: Tensor, views: list[int]) -> Tensor:
    return torch.cat([images, view(images, views[-1])]) if len(views) > 1 else images


def _mean_over_views(logits: Tensor, image_count: int) -> Tensor:
    return logits.unflatten(0, (-1, image_count)).mean(0)
