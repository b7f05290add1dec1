"""Recognise a feature map in a layer's output, whether it holds pixels or a transformer's tokens."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from xplain_i2i.classifier.framing import Size
from xplain_i2i.data.pixels import size_of

MAX_PREFIX_TOKENS = 8  # Class and register tokens, which come before the patches. Chosen by eye.


@dataclass(frozen=True)
class Layout:
    """How an output holds a map. If not channels first, its last positions are the grid's cells, row by row."""

    grid: Size
    channels_first: bool = False

    def to_map(self, output: Tensor) -> Tensor:
        """Return batch × channels × rows × columns."""
        if self.channels_first:
            return output
        rows, columns = self.grid
        patches = output.flatten(1, -2)[:, -rows * columns :]
        return patches.unflatten(1, self.grid).movedim(-1, 1)

    def restore(self, maps: Tensor, output: Tensor) -> Tensor:
        """Undo `to_map`, taking any tokens that are not patches from the original output."""
        if self.channels_first:
            return maps.clone()  # The next layer may work in place.
        patches = maps.flatten(2).transpose(1, 2)
        prefix = output.flatten(1, -2)[:, : -patches.shape[1]]
        return torch.cat([prefix, patches], 1).view(output.shape)


def layout_of(layer: nn.Module, output: Tensor, image_size: Size) -> Layout | None:
    """Return how the layer's output holds a map of the image, or None if it holds none."""
    if output.ndim == 4 and _is_grid_of(size_of(output), image_size):
        return Layout(size_of(output), channels_first=True)
    # Only after a normalisation layer is it certain that the last axis holds the channels.
    if not isinstance(layer, nn.LayerNorm | nn.RMSNorm) and "Norm" not in type(layer).__name__:
        return None
    if output.ndim == 4:
        grid = output.shape[1], output.shape[2]
        return Layout(grid) if _is_grid_of(grid, image_size) else None
    if output.ndim == 3:
        return _token_layout(output.shape[1], image_size)
    return None


def _is_grid_of(grid: Size, image_size: Size) -> bool:
    """Say whether the grid is no finer than the image, and has its proportions to within one cell."""
    rows, columns = grid
    height, width = image_size
    has_proportions = abs(rows * width - columns * height) < max(height, width)
    return has_proportions and 1 < rows * columns <= height * width


def _token_layout(tokens: int, image_size: Size) -> Layout | None:
    """Find the smallest square patch that would cut the image into about this many tokens."""
    height, width = image_size
    for patch in range(2, min(height, width)):
        rows, columns = height // patch, width // patch
        prefix_tokens = tokens - rows * columns
        if rows * columns > 1 and 0 <= prefix_tokens <= MAX_PREFIX_TOKENS:
            return Layout((rows, columns))
    return None
