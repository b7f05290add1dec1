"""Grad-CAM on any torch model, with no layer named."""

import sys
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from typing import NamedTuple

import torch
from captum.attr import LayerGradCam
from torch import Tensor, nn
from torch.autograd.graph import Node

from xplain_i2i.baselines.layouts import Layout, layout_of
from xplain_i2i.data.pixels import resize, size_of
from xplain_i2i.errors import XplainError

HINT = "Use 'integrated-gradients' or 'occlusion'."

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
    # Compiled code skips new hooks. Nothing is compiled unless torch's compiler is loaded, and loading it is slow.
    may_be_compiled = "torch._dynamo" in sys.modules
    with torch.compiler.set_stance("force_eager") if may_be_compiled else nullcontext():
        return _attribute(last_useful_map(model, score, image), score, image)


def _attribute(chosen: FeatureMap, score: Score, image: Tensor) -> Tensor:
    tap = nn.Identity()  # Captum wants channels first, so it reads the map here.

    def pass_through_tap(_layer: nn.Module, _inputs: object, output: Tensor) -> Tensor:
        return chosen.layout.restore(tap(chosen.layout.to_map(output)), output)

    with chosen.layer.register_forward_hook(pass_through_tap):
        attributions = LayerGradCam(score, tap).attribute(image[None].requires_grad_(), relu_attributions=True)
    return resize(attributions[0].detach().float().cpu(), size_of(image))[0]


def last_useful_map(model: nn.Module, score: Score, image: Tensor) -> FeatureMap:
    """Find the last feature map that the score depends on. A ViT's very last patch tokens are not one.

    Grad-CAM reads one map, so it is refused where that would show only part of the evidence, or misplace it.
    """
    trace = _trace(model, score, image)
    calls = Counter(feature_map.layer for feature_map in trace.maps)
    for position, feature_map in reversed(list(enumerate(trace.maps))):
        is_reused = calls[feature_map.layer] > 1
        is_shared_activation = is_reused and not list(feature_map.layer.parameters())
        if is_shared_activation or not _affects(feature_map, trace.score):
            continue
        if is_reused or len(feature_map.output) > 1:
            raise XplainError(
                "Grad-CAM cannot place its map: the model runs its layers on several views or tiles of the image, or "
                f"on a batch of a fixed size. Wrap the network inside it instead. {HINT}"
            )
        if _scripted_filters(model) > _scripted_filters(feature_map.layer):
            break
        if _is_bypassed(feature_map, trace.maps[:position], trace.score):
            raise XplainError(
                "Grad-CAM reads one feature map, but this model's answer draws on several branches, as an ensemble's "
                f"does. Wrap one branch at a time. {HINT}"
            )
        return feature_map
    raise XplainError(f"Grad-CAM found no feature map. {_why_no_map(model)} {HINT}")


def _why_no_map(model: nn.Module) -> str:
    if any(isinstance(layer, torch.jit.ScriptModule) for layer in model.modules()):
        return "TorchScript hides the model's layers, so wrap the module as it was before torch.jit."
    if any(isinstance(layer, torch.fx.GraphModule) for layer in model.modules()):
        return "An exported program hides the model's layers, so wrap the module as it was before the export."
    return "Either the model has none, or no gradient reaches it: it may be quantised, detached or run under no_grad."


def _scripted_filters(module: nn.Module) -> int:
    """Count the convolutions inside scripted parts, which no hook can reach."""
    scripted = [part for part in module.modules() if isinstance(part, torch.jit.ScriptModule)]
    return sum(weights.ndim == 4 for part in scripted for weights in part.parameters(recurse=False))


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


def _is_bypassed(chosen: FeatureMap, earlier: list[FeatureMap], score: Tensor) -> bool:
    """Say whether an earlier map affects the score along a path that avoids the chosen one."""
    beside = _nodes_behind(score, stop=chosen.output.grad_fn)
    if not chosen.layout.channels_first:  # A class token always gathers from earlier blocks of its own transformer.
        beside -= _nodes_behind(chosen.output)
    suspects = [feature_map.output for feature_map in earlier if feature_map.output.grad_fn in beside]
    if not suspects:
        return False
    # A path may exist and carry nothing, as from the head of another finding.
    with chosen.output.register_hook(torch.zeros_like):
        gradients = torch.autograd.grad(score, suspects, retain_graph=True, allow_unused=True)
    return any(gradient is not None and gradient.any() for gradient in gradients)


def _nodes_behind(tensor: Tensor, stop: Node | None = None) -> set[Node]:
    """Return the steps that led to the tensor, without going back through `stop`."""
    seen: set[Node] = set()
    waiting = [tensor.grad_fn]
    while waiting:
        node = waiting.pop()
        if node is not None and node is not stop and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return seen
