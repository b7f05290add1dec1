"""Grad-CAM on any torch model, with no layer named."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from captum.attr import LayerGradCam
from torch import Tensor, nn

from xplain_i2i.data.pixels import resize, size_of
from xplain_i2i.errors import XplainError

_MOST_PREFIX_TOKENS = 8

Score = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class _Layout:
    """How a layer's output holds a map: channels first, channels last, or tokens after some that are no patches."""

    grid: tuple[int, int]
    channels_first: bool = False

    def to_map(self, output: Tensor) -> Tensor:
        if self.channels_first:
            return output
        return output.flatten(1, -2)[:, -self.grid[0] * self.grid[1] :].unflatten(1, self.grid).movedim(-1, 1)

    def restore(self, maps: Tensor, output: Tensor) -> Tensor:
        if self.channels_first:
            return maps.clone()  # The next layer may work in place.
        patches = maps.flatten(2).transpose(1, 2)
        return torch.cat([output.flatten(1, -2)[:, : -patches.shape[1]], patches], 1).view(output.shape)


def grad_cam(model: nn.Module, score: Score, image: Tensor) -> Tensor:
    layer, layout = _last_map(model, score, image)
    tap = nn.Identity()  # Captum wants channels first, so it reads the map here.
    with layer.register_forward_hook(lambda _, __, output: layout.restore(tap(layout.to_map(output)), output)):
        found: Any = LayerGradCam(score, tap).attribute(image[None].requires_grad_(), relu_attributions=True)
    return resize(found[0].detach().float().cpu(), size_of(image))[0]


def _last_map(model: nn.Module, score: Score, image: Tensor) -> tuple[nn.Module, _Layout]:
    """The last layer whose output is a map that the score depends on. A ViT's very last patch tokens are not one."""
    seen: list[tuple[nn.Module, _Layout, Tensor]] = []

    def note(layer: nn.Module, _: Any, output: Any) -> Tensor | None:
        if isinstance(output, Tensor) and output.requires_grad and (layout := _layout(layer, output, size_of(image))):
            seen.append((layer, layout, output))
            return output.clone()
        return None

    layers = [layer for layer in model.modules() if not isinstance(layer, nn.Dropout | torch.jit.ScriptModule)]
    hooks = [layer.register_forward_hook(note) for layer in layers]
    try:
        total = score(image[None].requires_grad_()).sum()
    finally:
        for hook in hooks:
            hook.remove()
    calls = Counter(layer for layer, _, _ in seen)
    for layer, layout, output in reversed(seen):
        if calls[layer] == 1:
            (slope,) = torch.autograd.grad(total, output, retain_graph=True, allow_unused=True)
            if slope is not None and layout.to_map(slope).any():
                return layer, layout
    raise XplainError("Grad-CAM found no feature map in this model. Use 'integrated-gradients' or 'occlusion'.")


def _layout(layer: nn.Module, output: Tensor, size: tuple[int, int]) -> _Layout | None:
    def fits(rows: int, columns: int) -> bool:
        return 1 < rows * columns <= size[0] * size[1] and abs(rows * size[1] - columns * size[0]) < max(size)

    normalises = isinstance(layer, nn.LayerNorm | nn.RMSNorm) or "Norm" in type(layer).__name__
    if output.ndim == 4 and fits(*output.shape[2:]):
        return _Layout(size_of(output), channels_first=True)
    if output.ndim == 4 and normalises and fits(*output.shape[1:3]):
        return _Layout((output.shape[1], output.shape[2]))
    if output.ndim == 3 and normalises:
        for patch in range(2, min(size)):
            rows, columns = size[0] // patch, size[1] // patch
            if rows * columns > 1 and 0 <= output.shape[1] - rows * columns <= _MOST_PREFIX_TOKENS:
                return _Layout((rows, columns))
    return None
