"""Open a timm model with its real weights."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

from xplain_i2i.errors import XplainError
from xplain_i2i.storage import PathLike, as_path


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


def input_channels(model: nn.Module) -> int:
    return next((layer.in_channels for layer in model.modules() if isinstance(layer, nn.Conv2d)), 3)
