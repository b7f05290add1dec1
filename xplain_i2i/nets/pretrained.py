"""Open a timm model with its real weights."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

from xplain_i2i.errors import XplainError
from xplain_i2i.storage import PathLike, as_path

MOBILENET = "mobilenetv3_large_100.ra_in1k"


@contextmanager
def fetching(name: str, cure: str) -> Iterator[None]:
    """Report any failure of a library's loader, each of which has its own exceptions."""
    try:
        yield
    except XplainError:
        raise
    except Exception as error:
        raise XplainError(f"Could not load or download {name!r}: {str(error)[:300]} {cure}") from error


def open_timm(source: PathLike, cure: str, **options: Any) -> Any:
    """`source` is a folder, a registered name, or has timm's `local-dir:` or `hf-hub:` prefix."""
    import timm

    name = os.fspath(source)
    if as_path(name).is_dir():
        name = f"local-dir:{as_path(name)}"
    elif not name.startswith(("local-dir:", "hf-hub:")) and not timm.is_model(name):
        raise XplainError(f"{name!r} is neither a model folder nor a timm name. Check the path or the spelling.")
    with fetching(name, cure):
        return timm.create_model(name, pretrained=True, **options)


def with_new_head(source: PathLike, classes: int, cure: str, pretrained: bool = True) -> Any:
    """A model that its architecture's name is enough to rebuild. A pretrained one gets a head of zeros."""
    import timm

    if not pretrained:
        if not timm.is_model(name := os.fspath(source)):
            raise XplainError(f"{name!r} is not a timm name. Check the spelling.")
        return timm.create_model(name, num_classes=classes)
    opened = open_timm(source, cure)
    config, channels = opened.pretrained_cfg, input_channels(opened)
    opened.reset_classifier(classes)
    model = timm.create_model(config["architecture"], num_classes=classes, in_chans=channels)
    try:
        model.load_state_dict(opened.state_dict())
    except RuntimeError as error:
        raise XplainError(f"{source} is not a plain {config['architecture']}. Choose another model.") from error
    if not isinstance(model.get_classifier(), nn.Module):
        raise XplainError(f"{source} has more than one head. Choose another model.")
    for weights in model.get_classifier().parameters():
        nn.init.zeros_(weights)
    model.pretrained_cfg = config | {key: list(config[key])[:channels] for key in ("mean", "std")}
    return model


def input_channels(model: nn.Module) -> int:
    return next((layer.in_channels for layer in model.modules() if isinstance(layer, nn.Conv2d)), 3)
