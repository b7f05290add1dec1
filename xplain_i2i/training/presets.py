"""What a named preset decides, and the two presets that both backends start from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real

import torch

from xplain_i2i.errors import XplainError, check_choice, check_count, listing
from xplain_i2i.nets.backbone import TINY
from xplain_i2i.nets.editor import EditorSpec
from xplain_i2i.nets.pretrained import MOBILENET

GPU_BACKBONE = "efficientnet_b3.ra2_in1k"  # The translation paper's classifier. It has not been tuned here.
GPU_SIZES = range(64, 225, 32)


@dataclass(frozen=True)
class Preset:
    method: str
    usual_sizes: Sequence[int]
    """The working size follows the images' own size, among these."""
    allowed_sizes: Sequence[int] = range(32, 513, 16)
    backbone: str | None = None
    backbone_share: float = 0.0
    """The backbone's part of the budget, where the editor's is 1."""
    probe_sizes: Sequence[int] = ()
    """The size of the backbone's probe follows the images' own size, among these. Without any, there is no probe."""
    editor: EditorSpec | None = None
    options: Mapping[str, float] = field(default_factory=dict)
    """Its own settings, with their defaults."""
    max_classes: float = math.inf
    grows_on_gpu: bool = False
    """Whether a run that starts on a GPU gets a larger backbone and size."""


def fast_preset(method: str) -> Preset:
    editor = EditorSpec([96, 64, 48, 24], erases=True, finds_object=True, draws_texture=True)
    return Preset(method, (64, 80, 96), backbone=MOBILENET, backbone_share=0.45, editor=editor, grows_on_gpu=True)


def tiny_preset(method: str) -> Preset:
    editor = EditorSpec([48, 32, 24, 16], erases=True, finds_object=True, draws_texture=True)
    return Preset(method, (32, 48, 64), backbone=TINY, backbone_share=0.2, editor=editor)


def choose_preset(presets: Mapping[str, Preset], name: str, device: torch.device) -> Preset:
    check_choice("preset", name, presets)
    preset = presets[name]
    if preset.grows_on_gpu and device.type == "cuda":
        return replace(preset, backbone=GPU_BACKBONE, usual_sizes=GPU_SIZES)
    return preset


def checked_size(preset: Preset, name: str, size: int | None) -> int | None:
    if size is None:
        return None
    if check_count("size", size) not in preset.allowed_sizes:
        raise XplainError(
            f"size={size} does not suit preset={name!r}. Choose one of {listing(preset.allowed_sizes, 40)}."
        )
    return int(size)


def checked_options(preset: Preset, name: str, given: Mapping[str, float | None]) -> dict[str, float | None]:
    """Return a value for each of the preset's own options, or None where the user gave none."""
    checked: dict[str, float | None] = dict.fromkeys(preset.options)
    for option, value in given.items():
        if value is None:
            continue
        if option not in preset.options:
            raise XplainError(f"preset={name!r} has no {option}=. Leave it out, or choose one of the paper's presets.")
        if not isinstance(value, Real) or not 0 <= value < math.inf:
            raise XplainError(f"{option}= must be a number of at least 0, not {value!r}.")
        checked[option] = float(value)
    return checked


def check_classes(preset: Preset, name: str, classes: list[str]) -> None:
    if len(classes) > preset.max_classes:
        raise XplainError(
            f"preset={name!r} takes {preset.max_classes} classes, but the data has {len(classes)} "
            f"({listing(classes)}). Use preset='stargan' or the default."
        )
