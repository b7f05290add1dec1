"""The translator's presets."""

from dataclasses import replace

from xplain_i2i.training.presets import Preset, fast_preset, tiny_preset

PRESETS = {
    "fast": replace(fast_preset("gated"), probe_sizes=range(64, 225, 32)),
    "tiny": tiny_preset("gated"),
    "ungated": fast_preset("ungated"),
    # The weights are the paper's. Its StarGAN identity weight of 0.001 is on a sum, which makes 786 on a mean.
    "cyclegan": Preset("cyclegan", range(32, 257, 16), options={"identity": 5, "cycle": 0, "width": 64}, max_classes=2),
    "stargan": Preset("stargan", range(32, 129, 16), options={"identity": 786, "cycle": 10, "width": 64}),
}
