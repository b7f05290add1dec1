"""The part of a timm model's interface that this package uses. timm's models have no common base class."""

from collections.abc import Callable

from torch import Tensor, nn

from xplain_i2i.storage import Json


class TimmModel(nn.Module):
    """For type annotations only."""

    pretrained_cfg: Json
    get_classifier: Callable[[], nn.Module]
    reset_classifier: Callable[[int], None]
    forward_intermediates: Callable[[Tensor], tuple[Tensor, list[Tensor]]]
    forward_head: Callable[[Tensor], Tensor]
