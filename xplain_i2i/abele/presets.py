"""The autoencoder's presets."""

from dataclasses import replace

from xplain_i2i.abele import progressive
from xplain_i2i.nets.editor import EditorSpec
from xplain_i2i.training.presets import FAST, FAST_EDITOR_WIDTHS, OFFLINE, OFFLINE_EDITOR_WIDTHS, Preset

PRESETS = {
    # The codes take a share too, so the backbone's is raised to keep its 30% of the whole.
    "fast": replace(FAST, method="editing", editor=EditorSpec(FAST_EDITOR_WIDTHS, erases=False), backbone_share=0.53),
    "tiny": replace(OFFLINE, method="editing", editor=EditorSpec(OFFLINE_EDITOR_WIDTHS, erases=False)),
    "pgaae": Preset("drawing", usual_sizes=progressive.SIZES[2:], allowed_sizes=progressive.SIZES),
}
