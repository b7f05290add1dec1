"""Marks for an image that a classifier has already resized and cropped, so that it is not cropped a second time."""

from typing import Any

import numpy as np
import torch


class FramedArray(np.ndarray):
    """An image in an explanation. Copies, stacks and arithmetic keep the mark; `np.array` and `np.asarray` drop it."""

    __array_priority__ = 1.0  # It makes `np.stack` keep the class.

    def __array_wrap__(self, array: np.ndarray, context: object = None, return_scalar: bool = False) -> Any:
        """Let a mean or a sum be a plain number, as it is for any array."""
        return array[()] if return_scalar else array.view(FramedArray)


class FramedTensor(torch.Tensor):
    """What decoding makes of a `FramedArray`. Any operation on it gives a plain tensor."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
