"""The small classifier whose features the generators and critics read. It is never the black box."""

import hashlib
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from xplain_i2i.data.pixels import resize, with_channels
from xplain_i2i.errors import XplainError
from xplain_i2i.nets.layers import folded
from xplain_i2i.nets.pretrained import input_channels, open_timm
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


class Backbone(nn.Module):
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

    @classmethod
    def create(cls, source: Any, classes: int, size: int) -> "Backbone":
        """`source` is TINY, a timm name or a timm folder. Its head is left behind."""
        if source == TINY:
            return cls(BackboneSpec(TINY, [0.5] * 3, [0.25] * 3), classes, size)
        cure = "Connect once, pass a local timm folder as backbone=, or use preset='tiny', which needs no download."
        model = open_timm(source, cure)
        config, channels = model.pretrained_cfg, input_channels(model)
        spec = BackboneSpec(config["architecture"], list(config["mean"])[:channels], list(config["std"])[:channels])
        backbone = cls(spec, classes, size)
        model.reset_classifier(classes)
        for weights in model.get_classifier().parameters():
            nn.init.zeros_(weights)
        try:
            backbone.net.load_state_dict(model.state_dict())
        except RuntimeError as error:
            raise XplainError(f"{source} is not a plain {spec.architecture}. Choose another backbone=.") from error
        return backbone

    def forward(self, images: Tensor) -> Features:
        images = (with_channels(resize(images, self.size), len(self.mean)) - self.mean) / self.std
        last, maps = self.net.forward_intermediates(images.contiguous(memory_format=torch.channels_last))
        stages = []
        for stride in STRIDES:
            side = self.size // stride
            stages.append(resize(min(reversed(maps), key=lambda found: abs(found.shape[-1] - side)), side))
        return Features(stages, last.mean((2, 3)), self.net.forward_head(last))

    def read(self, images: Tensor, views: list[int]) -> Features:
        """The features, with the logits averaged over the image and its most different harmless view."""
        if views[-1] == 0:
            return self(images)
        images = resize(images, self.size)
        both = self(torch.cat([images, view(images, views[-1])]))
        return both.rows(slice(len(images)))._replace(logits=both.logits.unflatten(0, (2, -1)).mean(0))

    def digest(self) -> str:
        digest = hashlib.sha256()
        for weights in self.parameters():
            digest.update(weights.detach().cpu().numpy().tobytes())
        return digest.hexdigest()[:16]

    def frozen(self) -> "Backbone":
        """A faster copy that cannot learn."""
        ramp = torch.linspace(0, 1, self.size, device=self.mean.device).expand(1, 3, self.size, -1)
        return folded(self, lambda backbone: backbone(ramp).pooled).requires_grad_(False)
