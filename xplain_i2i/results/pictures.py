"""Mark a result's pictures as already framed, so that a classifier does not crop them a second time."""

from typing import ClassVar

import numpy as np

from xplain_i2i.data.framed import FramedArray


class HasPictures:
    """The base of a frozen dataclass that holds images as the classifier saw them."""

    PICTURES: ClassVar[tuple[str, ...]] = ()
    """The fields that hold an image, or a list or dict of images."""

    def __post_init__(self) -> None:
        for name in self.PICTURES:
            object.__setattr__(self, name, _marked(getattr(self, name)))


def _marked(pictures: object) -> object:
    if isinstance(pictures, dict):
        return {name: _marked(picture) for name, picture in pictures.items()}
    if isinstance(pictures, list):
        return [_marked(picture) for picture in pictures]
    return pictures.view(FramedArray) if isinstance(pictures, np.ndarray) else pictures
