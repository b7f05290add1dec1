"""Open a timm model with its real weights. timm is imported on first use, since that takes seconds."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn

from xplain_i2i.errors import XplainError
from xplain_i2i.nets.timm_model import TimmModel
from xplain_i2i.storage import PathLike, as_path

MOBILENET = "mobilenetv3_large_100.ra_in1k"
TIMM_PREFIXES = ("local-dir:", "hf-hub:")


@contextmanager
def fetching(name: str, hint: str) -> Iterator[None]:
    """Turn any failure of a library's loader into an `XplainError`. Each library has exceptions of its own."""
    try:
        yield
    except XplainError:
        raise
    except Exception as error:
        raise XplainError(f"Could not load or download {name!r}: {error!s:.300} {hint}") from error


def open_timm(source: PathLike, hint: str, **options: object) -> TimmModel:
    """Open a folder, a name that timm knows, or a name with one of `TIMM_PREFIXES`. `hint` ends an error's message."""
    import timm

    name = os.fspath(source)
    if as_path(name).is_dir():
        name = f"local-dir:{as_path(name)}"
    elif not name.startswith(TIMM_PREFIXES) and not timm.is_model(name):
        raise XplainError(f"{name!r} is neither a model folder nor a timm name. Check the path or the spelling.")
    with fetching(name, hint):
        return timm.create_model(name, pretrained=True, **options)


def with_new_head(source: PathLike, classes: int, hint: str, pretrained: bool = True) -> TimmModel:
    """Return a model that its architecture's name is enough to rebuild. A pretrained one gets a head of zeros."""
    import timm

    if not pretrained:
        name = os.fspath(source)
        if not timm.is_model(name):
            raise XplainError(f"{name!r} is not a timm name. Check the spelling.")
        return timm.create_model(name, num_classes=classes)

    original = open_timm(source, hint)
    original.reset_classifier(classes)
    config = original.pretrained_cfg
    channels = input_channels(original)
    model = timm.create_model(config["architecture"], num_classes=classes, in_chans=channels)
    try:
        model.load_state_dict(original.state_dict())
    except RuntimeError as error:
        raise XplainError(f"{source} is not a plain {config['architecture']}. Choose another model.") from error

    head = model.get_classifier()
    if not isinstance(head, nn.Module):
        raise XplainError(f"{source} has more than one head. Choose another model.")
    for weights in head.parameters():
        nn.init.zeros_(weights)
    model.pretrained_cfg = config | {"mean": list(config["mean"])[:channels], "std": list(config["std"])[:channels]}
    return model


def input_channels(model: nn.Module) -> int:
    """Return how many channels the model's images have.

    The first convolution tells best, since `in_chans` goes stale when a user replaces that layer. But some models, such
    as TResNet, first move blocks of pixels into the channels.
    """
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            if layer.in_channels in (1, 3):
                return layer.in_channels
            return getattr(model, "in_chans", layer.in_channels)
    return getattr(model, "in_chans", 3)
