"""Find the model that a folder, a name or an object stands for."""

import json
import os
from dataclasses import replace
from enum import Enum
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from xplain_i2i.classifier.description import (
    NETWORK_HINT,
    Description,
    describe_timm,
    describe_torchvision,
    output_of,
)
from xplain_i2i.classifier.description import ONE_VS_REST as ONE_VS_REST
from xplain_i2i.classifier.hugging_face import (
    ImageProcessor,
    describe_hugging_face,
    is_hugging_face,
    open_hugging_face,
)
from xplain_i2i.classifier.outputs import unwrap
from xplain_i2i.errors import XplainError
from xplain_i2i.nets.layers import folded
from xplain_i2i.nets.pretrained import fetching, input_channels, open_timm
from xplain_i2i.runtime.devices import choose_device
from xplain_i2i.storage import Json, PathLike, as_path

ModelSource = PathLike | Enum | nn.Module
"""A folder or a name, a torchvision weights object, or a model in memory."""


def describe(source: ModelSource, weights: Enum | None, processor: ImageProcessor | None) -> Description:
    """Return the model with all that it states. One that is opened here is made faster, and goes to a GPU if any."""
    if isinstance(source, nn.Module):
        return _with_true_channels(_describe_module(source, weights, processor))
    return _sped_up(_with_true_channels(_open(source)))


def _describe_module(model: nn.Module, weights: Enum | None, processor: ImageProcessor | None) -> Description:
    if weights is not None:
        return describe_torchvision(model, weights)
    if hasattr(model, "pretrained_cfg"):
        return describe_timm(model)
    if is_hugging_face(model):
        return describe_hugging_face(model, processor)
    raise XplainError(
        "This module does not state its preprocessing. For a torchvision model pass weights=, such as "
        "ResNet50_Weights.IMAGENET1K_V2. For any other, use Classifier(model, classes=, size=, mean=, std=)."
    )


def _open(source: PathLike | Enum) -> Description:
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
        return _open_folder(path)
    if name.startswith("timm/"):
        return describe_timm(open_timm(f"hf-hub:{name}", NETWORK_HINT))
    if _is_hub_id(source):
        return open_hugging_face(name)
    return describe_timm(open_timm(name, NETWORK_HINT))


def _is_hub_id(source: PathLike) -> bool:
    """Tell "microsoft/resnet-50" from a mistyped path, whose parent folder exists."""
    if not isinstance(source, str):
        return False
    return source.count("/") == 1 and ":" not in source and not as_path(source).parent.exists()


def _open_folder(folder: Path) -> Description:
    config = _read_config(folder)
    if "model_type" in config:
        return open_hugging_face(str(folder))
    description = describe_timm(open_timm(folder, NETWORK_HINT))
    return replace(description, output=output_of(config.get("problem_type")))


def _read_config(folder: Path) -> Json:
    try:
        return dict(json.loads((folder / "config.json").read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise XplainError(f"{folder} has no readable config.json. Pass a timm or Hugging Face model folder.") from error


def _open_torchvision(architecture: str, version: str) -> Description:
    from torchvision.models import get_model, get_model_weights  # Importing it takes seconds.

    with fetching(f"torchvision:{architecture}.{version}", NETWORK_HINT):
        weights = get_model_weights(architecture)[version]
        return describe_torchvision(get_model(architecture, weights=weights), weights)


def _with_true_channels(description: Description) -> Description:
    """Count the channels on the model itself. One that was given a single channel still states colour statistics."""
    channels = input_channels(description.model)
    if channels != 1:
        return replace(description, channels=channels)
    mean, std = float(np.mean(description.mean)), float(np.mean(description.std))
    return replace(description, channels=1, mean=[mean], std=[std])


def _sped_up(description: Description) -> Description:
    assert description.framing.size is not None
    shape = 1, description.channels, *description.framing.size
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(0))

    def probe(model: nn.Module) -> Tensor:
        return torch.from_numpy(unwrap(model(noise), 1))

    model = folded(description.model.float(), probe)
    return replace(description, model=model.to(choose_device(None)))
