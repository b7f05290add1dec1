"""Bring a save from any earlier format version up to today's. No other module knows the old formats.

The values here are what the code of each version used. They must never follow today's presets.
"""

import unicodedata
from collections.abc import Callable
from typing import Any

from torch import Tensor

VERSION = 5

Json = dict[str, Any]

MODELS = ("translator", "autoencoder")
POOL_BYTES_IN_VERSION_1 = 600_000_000


def migrate(kind: str, version: int, content: Json, tensors: dict[str, Tensor]) -> None:
    """Change the content and the tensors in place."""
    for newer in range(version + 1, VERSION + 1):
        _STEPS[newer](kind, content, tensors)


def _to_version_2(kind: str, content: Json, tensors: dict[str, Tensor]) -> None:
    """Models gained a probe, an eraser and options."""
    if kind in MODELS:
        described, backbone = content["spec"], content["spec"]["backbone"]
        described.setdefault("options", {})
    elif kind == "run":
        described, backbone = content["settings"], content["settings"].get("backbone_spec")
    else:
        return
    described.setdefault("erases", False)
    if backbone:
        backbone.setdefault("probe_size", None)


def _to_version_3(kind: str, content: Json, tensors: dict[str, Tensor]) -> None:
    """Runs began to record how many images they read first, and explanations gained sliders."""
    if kind == "run" and content["settings"].get("size"):
        settings = content["settings"]
        settings.setdefault("first_images", POOL_BYTES_IN_VERSION_1 // (3 * settings["size"] ** 2))
    if kind == "explanation":
        content["fields"].setdefault("sweeps", {"type": "dict", "items": {}})


def _to_version_4(kind: str, content: Json, tensors: dict[str, Tensor]) -> None:
    """Models and runs began to hold their architecture, which the preset's name had stood for."""
    if kind in MODELS:
        spec = content["spec"]
        spec["architecture"] = _architecture(kind, spec["preset"], spec.pop("backbone"), spec.pop("erases"))
        content["quality"]["failed_classes"] = {}
    if kind == "translator":
        content["quality"]["classifier_flip_rate"] = None
    if kind == "run" and content["settings"]["kind"] in MODELS:
        settings = content["settings"]
        backbone, erases = settings.pop("backbone_spec"), settings.pop("erases")
        settings["architecture"] = _architecture(settings["kind"], settings["preset"], backbone, erases)
        settings["classifier"] = False
    if kind == "checkpoint":
        for spent in content["spent"].values():
            spent |= {"rollbacks": 0, "typical_gradients": {}}
        _rename(tensors, "weights/network.", "weights/model.")
        _rename(tensors, "weights/best.", "weights/classifier.")
    if kind == "benchmark":
        for method in content.get("methods", {}).values():
            if any(model in method for model in MODELS):
                method["odds"] = 1.0  # Searches stopped at the boundary.
    if kind in (*MODELS, "checkpoint"):
        _rename(tensors, "backbone.probe.trust", "backbone.probe.probe_weight")
        _rename(tensors, "weights/model.backbone.probe.trust", "weights/model.backbone.probe.probe_weight")


def _to_version_5(kind: str, content: Json, tensors: dict[str, Tensor]) -> None:
    """Class names began to have their accents joined to their letters, and rules to bound measures."""
    if kind == "audit" and "settings" in content:
        content["settings"]["measures"] = 1  # Skin colour was read outside the lesion, even in a clinical photograph.
    if kind == "explanation" and "surrogate" in content["fields"]:
        tree = content["fields"]["surrogate"]["fields"]
        tree |= {"curve": None, "units": ["latent"] * len(tree["names"])}
    if kind in MODELS:
        spec, quality = content["spec"], content["quality"]
        joined = {name: unicodedata.normalize("NFC", name) for name in spec["classes"]}
        if len(set(joined.values())) == len(joined):  # Two classes that differ only in this must stay two.
            spec["classes"] = list(joined.values())
            quality["failed_classes"] = {joined[name]: why for name, why in quality["failed_classes"].items()}


def _architecture(kind: str, preset: str, backbone: Json | None, erases: bool) -> Json:
    if preset in ("cyclegan", "stargan", "ungated"):
        method = preset
    elif kind == "translator":
        method = "gated"
    else:
        method = "drawing" if preset == "pgaae" else "editing"
    widths = [48, 32, 24, 16] if preset == "tiny" else [96, 64, 48, 24]
    editor = {"widths": widths, "erases": erases, "finds_object": False, "draws_texture": False} if backbone else None
    return {"method": method, "backbone": backbone, "editor": editor, "taught": False}


def _rename(tensors: dict[str, Tensor], old_start: str, new_start: str) -> None:
    for name in [name for name in tensors if name.startswith(old_start)]:
        tensors[new_start + name.removeprefix(old_start)] = tensors.pop(name)


_STEPS: dict[int, Callable[[str, Json, dict[str, Tensor]], None]] = {
    2: _to_version_2,
    3: _to_version_3,
    4: _to_version_4,
    5: _to_version_5,
}
