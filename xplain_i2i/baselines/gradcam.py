"""Grad-CAM on any torch model, with no layer named."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

import torch
from captum.attr import LayerGradCam
from torch import Tensor, nn

from xplain_i2i.baselines.layouts import Layout, layout_of
from xplain_i2i.data.pixels import resize, size_of
from xplain_i2i.errors import XplainError

Score = Callable[[Tensor], Tensor]


class FeatureMap(NamedTuple):
    layer: nn.Module
    layout: Layout
    output: Tensor


class _Trace(NamedTuple):
    """One pass through the model, with every feature map in the order in which it was made."""

    score: Tensor
    maps: list[FeatureMap]


def grad_cam(model: nn.Module, score: Score, image: Tensor) -> Tensor:
    chosen = last_useful_map(model, score, image)
    tap = nn.Identity()  # Captum wants channels first, so it reads the map here.

    def pass_through_tap(_layer: nn.Module, _inputs: object, output: Tensor) -> Tensor:
        return chosen.layout.restore(tap(chosen.layout.to_map(output)), output)

    with chosen.layer.register_forward_hook(pass_through_tap):
        attributions = LayerGradCam(score, tap).attribute(image[None].requires_grad_(), relu_attributions=True)
    return resize(attributions[0].detach().float().cpu(), size_of(image))[0]


def last_useful_map(model: nn.Module, score: Score, image: Tensor) -> FeatureMap:
    """Find the last feature map that the score depends on. A ViT's very last patch tokens are not one."""
    trace = _trace(model, score, image)
    calls = Counter(feature_map.layer for feature_map in trace.maps)
    for feature_map in reversed(trace.maps):
        if calls[feature_map.layer] == 1 and _affects(feature_map, trace.score):
            return feature_map
    raise XplainError("Grad-CAM found no feature map in this model. Use 'integrated-gradients' or 'occlusion'.")


def _trace(model: nn.Module, score: Score, image: Tensor) -> _Trace:
    maps = []

    def record(layer: nn.Module, _inputs: object, output: object) -> Tensor | None:
        if not isinstance(output, Tensor) or not output.requires_grad:
            return None
        layout = layout_of(layer, output, size_of(image))
        if layout is None:
            return None
        maps.append(FeatureMap(layer, layout, output))
        return output.clone()  # The next layer may work in place.

    with ExitStack() as hooks:
        for layer in model.modules():
            if not isinstance(layer, nn.Dropout | torch.jit.ScriptModule):
                hooks.enter_context(layer.register_forward_hook(record))
        return _Trace(score(image[None].requires_grad_()).sum(), maps)


def _affects(feature_map: FeatureMap, score: Tensor) -> bool:
    (gradient,) = torch.autograd.grad(score, feature_map.output, retain_graph=True, allow_unused=True)
    return gradient is not None and bool(feature_map.layout.to_map(gradient).any())
