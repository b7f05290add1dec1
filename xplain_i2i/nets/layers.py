"""Operations on whole networks that leave what they compute as it is."""

import copy
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

_FEW_PIXELS = 512


class Pointwise(nn.Conv2d):
    """A plain 1 × 1 convolution. On a CPU's small maps, a matrix product does it without the costly set-up."""

    def forward(self, input: Tensor) -> Tensor:
        if input.is_cpu and input.ndim == 4 and input[:, 0].numel() <= _FEW_PIXELS:
            return F.linear(input.movedim(1, -1), self.weight.flatten(1), self.bias).movedim(-1, 1)
        return super().forward(input)


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Put the module in eval mode for the block. Afterwards, each of its parts has the mode that it had before."""
    # The flags are set directly, since an exported program refuses `eval()`.
    in_training = [part for part in module.modules() if getattr(part, "training", False)]
    for part in in_training:
        part.training = False
    try:
        yield
    finally:
        for part in in_training:
            part.training = True


def channels_last(network: Any) -> Any:
    return network.to(memory_format=torch.channels_last)


def digest(network: nn.Module) -> str:
    found = hashlib.sha256()
    for weights in network.parameters():
        found.update(weights.detach().cpu().numpy().tobytes())
    return found.hexdigest()[:16]


@torch.no_grad()
def folded(network: Any, probe: Callable[[Any], Tensor]) -> Any:
    """A copy in eval mode, with each batch norm folded into the convolution before it.

    `probe` runs a network on one input. Folding is wrong where a convolution also feeds a shortcut, as in
    pre-activation networks, so a copy whose output changes is returned unfolded.
    """
    fast = copy.deepcopy(network).eval()
    names = {layer: name for name, layer in fast.named_modules()}
    calls: list[tuple[Any, Tensor, Tensor]] = []
    hooks = [
        layer.register_forward_hook(lambda layer, inputs, output: calls.append((layer, inputs[0], output)))
        for layer in names
        if type(layer) is nn.Conv2d or (isinstance(layer, nn.BatchNorm2d) and layer.track_running_stats)
    ]
    before = probe(fast)
    for hook in hooks:
        hook.remove()
    for (conv, _, made), (norm, taken, _) in pairwise(calls):
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d) and made is taken:
            statistics: Any = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
            fast.set_submodule(names[norm], getattr(norm, "act", nn.Identity()))
    for conv in (layer for layer in fast.modules() if type(layer) is nn.Conv2d):
        if (conv.kernel_size, conv.stride, conv.padding, conv.groups) == ((1, 1), (1, 1), (0, 0), 1):
            conv.__class__ = Pointwise
    unchanged = (probe(fast) - before).abs().max() <= 1e-3 * before.abs().max()
    return channels_last(fast if unchanged else copy.deepcopy(network)).eval()
