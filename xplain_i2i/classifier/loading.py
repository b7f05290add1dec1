"""Read the preprocessing and class names that timm, torchvision and Hugging Face models state."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from xplain_i2i.classifier.outputs import unwrap
from xplain_i2i.errors import XplainError
from xplain_i2i.nets.layers import folded
from xplain_i2i.nets.pretrained import fetching, input_channels, open_timm
from xplain_i2i.runtime.devices import choose_device
from xplain_i2i.storage import as_path

ONE_VS_REST = "multi_label_classification"
_CURE = "A name needs the network on first use; a local folder does not."
_RESAMPLING = {0: "nearest", 2: "bilinear", 3: "bicubic"}

Described = tuple[nn.Module, dict[str, Any]]


def describe(source: Any, weights: Any, processor: Any) -> Described:
    """The model, and the `Classifier` arguments that it states.

    A model that is opened here is nobody else's, so it is made faster and goes to the GPU if there is one.
    """
    given = isinstance(source, nn.Module)
    model, settings = _from_module(source, weights, processor) if given else _open(source)
    channels = input_channels(model)
    if not given:
        size = np.broadcast_to(settings["size"], 2)
        noise = torch.randn(1, channels, *size, generator=torch.Generator().manual_seed(0))
        model = folded(model.float(), lambda copy: torch.from_numpy(unwrap(copy(noise), 1))).to(choose_device(None))
    if channels == 1:  # Colour statistics are stale on a model that was given one input channel.
        settings |= {key: [float(np.mean(settings[key]))] for key in ("mean", "std")}
    return model, settings | {"channels": channels, "classes": _distinct(settings.get("classes") or [])}


def _open(source: Any) -> Described:
    if isinstance(source, Enum):
        return _open_torchvision(type(source).__name__.removesuffix("_Weights"), source.name)
    if not isinstance(source, str | os.PathLike):
        raise XplainError(f"Classifier.load cannot open a {type(source).__name__}. Use Classifier(model, classes=...).")
    name, path = os.fspath(source), as_path(source)
    if name.startswith("torchvision:"):
        architecture, _, version = name.removeprefix("torchvision:").partition(".")
        return _open_torchvision(architecture, version or "DEFAULT")
    if path.is_file():
        raise XplainError(
            f"{path} is a file. Pass the model's folder, or build the model yourself and wrap it with Classifier(...)."
        )
    if path.is_dir():
        if "model_type" in (config := _config(path)):
            return _open_hugging_face(str(path))
        model, settings = _from_timm(open_timm(name, _CURE))
        return model, settings | {"output": "sigmoid-logits" if config.get("problem_type") == ONE_VS_REST else "logits"}
    if name.startswith("timm/"):
        name = f"hf-hub:{name}"
    elif name.count("/") == 1 and ":" not in name and isinstance(source, str) and not path.parent.exists():
        return _open_hugging_face(name)
    return _from_timm(open_timm(name, _CURE))


def _config(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / "config.json").read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise XplainError(f"{folder} has no readable config.json. Pass a timm or Hugging Face model folder.") from error


def _from_module(model: Any, weights: Any, processor: Any) -> Described:
    if weights is not None:
        return model, _torchvision_settings(weights)
    if hasattr(model, "pretrained_cfg"):
        return _from_timm(model)
    if hasattr(getattr(model, "config", None), "id2label"):
        if processor is None and not model.name_or_path:
            raise XplainError("This Hugging Face model does not say where it came from. Pass its processor=.")
        return _from_hugging_face(model, processor or _open_processor(model.name_or_path))
    raise XplainError(
        "This module does not state its preprocessing. For a torchvision model pass weights=, such as "
        "ResNet50_Weights.IMAGENET1K_V2. For any other, use Classifier(model, classes=, size=, mean=, std=)."
    )


def _from_timm(model: Any) -> Described:
    from timm.data import ImageNetInfo, infer_imagenet_subset

    config = model.pretrained_cfg
    names = config.get("label_names")
    if isinstance(names, dict):
        names = [names[key] for key in sorted(names, key=int)]
    if not names and (subset := infer_imagenet_subset(model)):
        names = [description.split(",")[0] for description in ImageNetInfo(subset).label_descriptions()]
    if config.get("crop_mode") == "border":
        raise XplainError("This model pads its input, which Classifier cannot. Wrap it with Classifier(...) yourself.")
    built_for = getattr(getattr(model, "patch_embed", None), "img_size", None)
    return model, {
        "classes": names,
        "size": tuple(built_for or config["input_size"][1:]),
        "mean": config["mean"],
        "std": config["std"],
        "crop": min(1.0, config.get("crop_pct") or 1.0),
        "squash": config.get("crop_mode") == "squash",
        "interpolation": config["interpolation"],
        "output": "logits",
    }


def _open_torchvision(architecture: str, version: str) -> Described:
    from torchvision.models import get_model, get_model_weights

    with fetching(f"torchvision:{architecture}.{version}", _CURE):
        weights = get_model_weights(architecture)[version]
        return get_model(architecture, weights=weights), _torchvision_settings(weights)


def _torchvision_settings(weights: Any) -> dict[str, Any]:
    if not isinstance(weights, Enum) or not hasattr(weights, "transforms"):
        raise XplainError("weights= must be a torchvision weights object, such as ResNet50_Weights.IMAGENET1K_V2.")
    preset = weights.transforms()
    return {
        "classes": getattr(weights, "meta", {}).get("categories"),
        "size": preset.crop_size[0],
        "mean": preset.mean,
        "std": preset.std,
        "crop": min(1.0, preset.crop_size[0] / preset.resize_size[0]),
        "interpolation": preset.interpolation.value,
        "output": "logits",
    }


def _transformers() -> Any:
    try:
        import transformers
    except ImportError as error:
        raise XplainError("A Hugging Face model needs transformers: pip install transformers") from error
    return transformers


def _open_processor(name: str) -> Any:
    with fetching(name, "Pass the model's image processor as processor=."):
        return _transformers().AutoImageProcessor.from_pretrained(name, trust_remote_code=False)


def _open_hugging_face(name: str) -> Described:
    with fetching(name, _CURE):
        model, loaded = _transformers().AutoModelForImageClassification.from_pretrained(
            name, trust_remote_code=False, output_loading_info=True
        )
    if any(not key.endswith("num_batches_tracked") for key in loaded["missing_keys"]):
        raise XplainError(f"{name!r} has no trained classification head. Choose an image classification model.")
    return _from_hugging_face(model, _open_processor(name))


def _from_hugging_face(model: Any, processor: Any) -> Described:
    stated = processor.to_dict()
    if "data_config" in stated:  # A timm model inside transformers.
        settings = _from_timm(model.timm_model)[1]
    else:
        # Unscaled, the processor would normalise values in 0–255.
        scale = 255 * (stated.get("rescale_factor", 1 / 255) if stated.get("do_rescale", True) else 1)
        mean, std = (stated["image_mean"], stated["image_std"]) if stated.get("do_normalize", True) else (0, 1)
        if stated.get("rescale_offset") or stated.get("include_top") or stated.get("do_flip_channel_order"):
            raise XplainError(f"{type(processor).__name__} has steps that Classifier lacks. Wrap it in a function.")
        settings = _hugging_face_framing(stated) | {
            "mean": np.divide(mean, scale).tolist(),
            "std": np.divide(std, scale).tolist(),
            "interpolation": _RESAMPLING.get(int(stated.get("resample", 2)), "bicubic"),
        }
    labels = model.config.id2label
    independent = model.config.problem_type == ONE_VS_REST
    return model, settings | {
        "classes": [labels[key] for key in sorted(labels, key=int)],
        "output": "sigmoid-logits" if independent else "logits",
    }


def _hugging_face_framing(stated: dict[str, Any]) -> dict[str, Any]:
    size = stated["size"]
    side = size.get("shortest_edge")
    if stated.get("do_center_crop"):
        height, width = stated["crop_size"]["height"], stated["crop_size"]["width"]
        return {"size": (height, width), "crop": min(1.0, height / (side or size["height"])), "squash": not side}
    if side:  # ConvNeXt's processor, which ResNet shares, crops only below 384 px.
        return {"size": side, "crop": stated.get("crop_pct") if side < 384 else None}
    return {"size": (size["height"], size["width"])}


def _distinct(names: Sequence[str]) -> list[str]:
    """ImageNet has two classes called "crane"."""
    counts = Counter(names)
    return [f"{name} ({index})" if counts[name] > 1 else str(name) for index, name in enumerate(names)]
