"""What a model from timm, torchvision or Hugging Face says about itself."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

from torch import nn

from xplain_i2i.classifier.feeding import PerChannel
from xplain_i2i.classifier.framing import Framing
from xplain_i2i.errors import XplainError
from xplain_i2i.nets.pretrained import TimmModel

ONE_VS_REST = "multi_label_classification"
"""The `problem_type` in the configuration of a model whose outputs are independent."""

NETWORK_HINT = "A name needs the network on first use; a local folder does not."


@dataclass(frozen=True)
class Description:
    model: nn.Module
    classes: list[str]
    """It is empty if the model names none, and stale if the model has been given a new head."""
    framing: Framing
    mean: PerChannel
    std: PerChannel
    output: str = "logits"
    channels: int = 3


def describe_timm(model: TimmModel) -> Description:
    config = model.pretrained_cfg
    if config.get("crop_mode") == "border":
        raise XplainError("This model pads its input, which Classifier cannot. Wrap it with Classifier(...) yourself.")
    # The configuration keeps the pretrained size, even where a transformer was built for another.
    built_for = getattr(getattr(model, "patch_embed", None), "img_size", None)
    height, width = built_for or config["input_size"][1:]
    squash = config.get("crop_mode") == "squash"
    framing = Framing((height, width), config.get("crop_pct") or 1.0, squash, config["interpolation"])
    return Description(model, _timm_classes(model), framing, config["mean"], config["std"])


def describe_torchvision(model: nn.Module, weights: object) -> Description:
    if not isinstance(weights, Enum) or not hasattr(weights, "transforms"):
        raise XplainError("weights= must be a torchvision weights object, such as ResNet50_Weights.IMAGENET1K_V2.")
    preset = weights.transforms()
    side = preset.crop_size[0]
    framing = Framing((side, side), side / preset.resize_size[0], False, preset.interpolation.value)
    classes = getattr(weights, "meta", {}).get("categories", [])
    return Description(model, distinct(classes), framing, preset.mean, preset.std)


def output_of(problem_type: object) -> str:
    return "sigmoid-logits" if problem_type == ONE_VS_REST else "logits"


def in_order(names: Mapping[int | str, str]) -> list[str]:
    """List names that are keyed by their positions. JSON stores those as text."""
    return [names[position] for position in sorted(names, key=int)]


def distinct(names: Sequence[str]) -> list[str]:
    """Add its position to each name that repeats. ImageNet has two classes called "crane"."""
    counts = Counter(names)
    return [f"{name} ({position})" if counts[name] > 1 else str(name) for position, name in enumerate(names)]


def _timm_classes(model: TimmModel) -> list[str]:
    from timm.data import ImageNetInfo, infer_imagenet_subset

    names = model.pretrained_cfg.get("label_names")
    if names:
        return distinct(in_order(names) if isinstance(names, dict) else names)
    subset = infer_imagenet_subset(model)
    if subset is None:
        return []
    synonym_lists = ImageNetInfo(subset).label_descriptions()
    return distinct([synonyms.split(",")[0] for synonyms in synonym_lists])
