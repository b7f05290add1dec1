"""The small network that finds artifacts and lesions. benchmarks/train_detector.py makes its weights."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from xplain_i2i import storage
from xplain_i2i.nets.layers import folded
from xplain_i2i.runtime.devices import seeded

SIZE = 224
ARTIFACTS = ("vignette", "ruler", "ink", "patches")
WEIGHTS = Path(__file__).parent / "weights"
KIND = "detector"


class Detection(NamedTuple):
    """Logits."""

    artifacts: Tensor
    """A column for each of `ARTIFACTS`."""
    is_skin: Tensor
    lesion: Tensor
    """A map, an eighth of `SIZE` wide."""


class Detector(nn.Module):
    """The first five stages of MobileNetV3-Large, with three heads."""

    def __init__(self, trunk: Any = None) -> None:
        import timm

        super().__init__()
        trunk = trunk or timm.create_model("mobilenetv3_large_100")
        self.early = nn.Sequential(trunk.conv_stem, trunk.bn1, *trunk.blocks[:2])
        self.middle, self.late = trunk.blocks[2], nn.Sequential(*trunk.blocks[3:5], _layer(112, 128, 1))
        self.local, self.whole = nn.Conv2d(128, len(ARTIFACTS), 1), nn.Linear(128, len(ARTIFACTS) + 1)
        self.outline = nn.Sequential(_layer(40 + 128, 32, 1), _layer(32, 32, 3), nn.Conv2d(32, 1, 1))

    def forward(self, images: Tensor) -> Detection:
        middle = self.middle(self.early(((images - 0.45) / 0.226).contiguous(memory_format=torch.channels_last)))
        late = self.late(middle)
        whole = self.whole(late.mean((2, 3)))
        # A soft maximum over places, since a ruler in one corner is enough.
        artifacts = self.local(late).flatten(2).logsumexp(2) - 5 + whole[:, 1:]
        lesion = self.outline(torch.cat([middle, F.interpolate(late, middle.shape[2:], mode="bilinear")], 1))
        return Detection(artifacts, whole[:, 0], lesion)

    def detect(self, images: Tensor) -> Detection:
        """The mean over the images as they are and turned half round."""
        first, second = self(images), self(images.flip(2, 3))
        second = second._replace(lesion=second.lesion.flip(2, 3))
        return Detection(*((a + b).float().cpu() / 2 for a, b in zip(first, second, strict=True)))


def _layer(inputs: int, outputs: int, kernel: int) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())


@cache
def load_detector(device: torch.device, folder: Path = WEIGHTS) -> Any:
    with storage.opened(folder, KIND) as (_, weights), seeded(0):
        detector = Detector()
        detector.load_state_dict(weights)
        noise = torch.rand(1, 3, SIZE, SIZE)
        return folded(detector, lambda copy: copy(noise).lesion).requires_grad_(False).to(device)
