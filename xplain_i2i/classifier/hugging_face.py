"""Open a Hugging Face model, and read the settings of its image processor."""

from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from xplain_i2i.classifier.description import (
    NETWORK_HINT,
    Description,
    describe_timm,
    distinct,
    in_order,
    output_of,
)
from xplain_i2i.classifier.framing import Framing
from xplain_i2i.errors import XplainError
from xplain_i2i.nets.pretrained import fetching
from xplain_i2i.storage import Json

PILLOW_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}
MIN_UNCROPPED_SIDE = 384  # From this size up, ConvNeXt's processor, which ResNet shares, does not crop.

# transformers is optional, so its types cannot be imported.
PreTrainedModel = Any
ImageProcessor = Any


def is_hugging_face(model: object) -> bool:
    return hasattr(getattr(model, "config", None), "id2label")


def open_hugging_face(name: str) -> Description:
    with fetching(name, NETWORK_HINT):
        model, loading_info = _transformers().AutoModelForImageClassification.from_pretrained(
            name, trust_remote_code=False, output_loading_info=True
        )
    missing = [key for key in loading_info["missing_keys"] if not key.endswith("num_batches_tracked")]
    if missing:
        raise XplainError(f"{name!r} has no trained classification head. Choose an image classification model.")
    return describe_hugging_face(model, _open_processor(name))


def describe_hugging_face(model: PreTrainedModel, processor: ImageProcessor | None) -> Description:
    if processor is None:
        if not model.name_or_path:
            raise XplainError("This Hugging Face model does not say where it came from. Pass its processor=.")
        processor = _open_processor(model.name_or_path)
    classes = distinct(in_order(model.config.id2label))
    output = output_of(model.config.problem_type)
    settings = processor.to_dict()
    if "data_config" in settings:  # A timm model inside transformers.
        return replace(describe_timm(model.timm_model), model=model, classes=classes, output=output)
    if settings.get("rescale_offset") or settings.get("include_top") or settings.get("do_flip_channel_order"):
        raise XplainError(f"{type(processor).__name__} has steps that Classifier lacks. Wrap it in a function.")

    mean, std = (settings["image_mean"], settings["image_std"]) if settings.get("do_normalize", True) else (0, 1)
    white = 255 * settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 255
    mean, std = np.divide(mean, white).tolist(), np.divide(std, white).tolist()
    return Description(model, classes, _framing(settings), mean, std, output)


def _transformers() -> ModuleType:
    try:
        import transformers
    except ImportError as error:
        raise XplainError("A Hugging Face model needs transformers: pip install transformers") from error
    return transformers


def _open_processor(name: str) -> ImageProcessor:
    with fetching(name, "Pass the model's image processor as processor=."):
        return _transformers().AutoImageProcessor.from_pretrained(name, trust_remote_code=False)


def _framing(settings: Json) -> Framing:
    interpolation = PILLOW_FILTERS.get(int(settings.get("resample", 2)), "bicubic")
    size = settings["size"]
    shortest_edge = size.get("shortest_edge")
    if settings.get("do_center_crop"):
        height, width = settings["crop_size"]["height"], settings["crop_size"]["width"]
        crop = height / (shortest_edge or size["height"])
        return Framing((height, width), crop, not shortest_edge, interpolation)
    if shortest_edge:
        crop = settings.get("crop_pct") if shortest_edge < MIN_UNCROPPED_SIDE else None
        return Framing((shortest_edge, shortest_edge), crop, False, interpolation)
    return Framing((size["height"], size["width"]), None, False, interpolation)
