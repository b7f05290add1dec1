"""What a named preset decides, and the two that both backends have."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from xplain_i2i.nets.backbone import TINY
from xplain_i2i.nets.pretrained import MOBILENET


@dataclass(frozen=True)
class Preset:
    backbone: str | None
    backbone_share: float
    """The backbone's part of the budget, where the editor's is 1."""
    usual_sizes: Sequence[int]
    """The working size follows the images' own, among these."""
    sizes: Sequence[int] = range(32, 513, 16)
    editor_widths: Sequence[int] = ()
    probe_sizes: Sequence[int] = ()
    """The size of the backbone's probe follows the images' own, among these. Without any, it has no probe."""
    options: Mapping[str, float] = field(default_factory=dict)
    """Its own settings, with their defaults."""
    erases: bool = False
    most_classes: float = math.inf
    on_gpu: Mapping[str, Any] = field(default_factory=dict)
    """The fields that differ for a run that starts on a GPU."""

    def on(self, device: torch.device) -> "Preset":
        return replace(self, **self.on_gpu) if device.type == "cuda" else self


EDITOR_PRESETS = {
    "fast": Preset(
        MOBILENET,
        0.45,
        (64, 80, 96),
        editor_widths=(96, 64, 48, 24),
        on_gpu={"backbone": "efficientnet_b3.ra2_in1k", "usual_sizes": range(64, 225, 32)},
    ),
    "tiny": Preset(TINY, 0.2, (32, 48, 64), editor_widths=(48, 32, 24, 16)),
}
