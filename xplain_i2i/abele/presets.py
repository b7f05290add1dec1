"""The autoencoder's presets."""

from dataclasses import replace

from xplain_i2i.abele import progressive
from xplain_i2i.training.presets import Preset, fast_preset, tiny_preset

PRESETS = {
    # The codes take a share too, so the backbone's is raised to keep its 30% of the whole.
    "fast": replace(fast_preset("editing"), backbone_share=0.53),
    "tiny": tiny_preset("editing"),
    "pgaae": Preset("drawing", usual_sizes=progressive.SIZES[2:], allowed_sizes=progressive.SIZES),
}
