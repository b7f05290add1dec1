"""The translator's presets."""

from dataclasses import replace

from xplain_i2i.nets.editor import EditorSpec
from xplain_i2i.training.presets import FAST, FAST_EDITOR_WIDTHS, OFFLINE, OFFLINE_EDITOR_WIDTHS, Preset

_FAST_EDITOR = EditorSpec(FAST_EDITOR_WIDTHS, erases=True)

PRESETS = {
    "fast": replace(FAST, method="gated", editor=_FAST_EDITOR, probe_sizes=range(64, 225, 32)),
    "tiny": replace(OFFLINE, method="gated", editor=EditorSpec(OFFLINE_EDITOR_WIDTHS, erases=True)),
    "ungated": replace(FAST, method="ungated", editor=_FAST_EDITOR),
    # The weights are the paper's. Its StarGAN identity weight of 0.001 is on a sum, which makes 786 on a mean.
    "cyclegan": Preset("cyclegan", range(32, 257, 16), options={"identity": 5, "cycle": 0, "width": 64}, max_classes=2),
    "stargan": Preset("stargan", range(32, 129, 16), options={"identity": 786, "cycle": 10, "width": 64}),
}
