"""Call each kind of model on a batch, and leave it as it was found."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from xplain_i2i.errors import XplainError
from xplain_i2i.nets.layers import evaluating
from xplain_i2i.runtime.devices import CPU


def module_of(model: Any) -> nn.Module | None:
    """The torch module that the model is, or is a method of."""
    owner = getattr(model, "__self__", model)
    return owner if isinstance(owner, nn.Module) else None


def is_onnx(model: Any) -> bool:
    return hasattr(model, "get_inputs") and hasattr(model, "run")


def as_function(model: Any) -> Callable[[Tensor], Any]:
    if (module := module_of(model)) is not None:
        return lambda batch: _call_module(model, module, batch)
    if is_onnx(model):
        entry = model.get_inputs()[0]
        dtype = {"tensor(float16)": torch.float16, "tensor(double)": torch.float64}.get(entry.type, torch.float32)
        return lambda batch: model.run(None, {entry.name: batch.to(dtype).numpy()})[0]
    if callable(model):
        return model  # type: ignore[no-any-return, unused-ignore]
    if hasattr(model, "predict"):
        return lambda batch: _call_estimator(model, batch)
    raise XplainError(
        f"A {type(model).__name__} is not a model. Pass a torch module, a function, an ONNX session or a "
        "scikit-learn estimator. For a folder or a name, use Classifier.load."
    )


def device_of(model: Any) -> torch.device:
    module = module_of(model)
    return CPU if module is None else _weights_of(module).device


def _weights_of(module: nn.Module) -> Tensor:
    return next((weights for weights in module.parameters() if weights.is_floating_point()), torch.empty(0))


def _call_module(model: Any, module: nn.Module, batch: Tensor) -> Any:
    with evaluating(module):
        return model(batch.to(_weights_of(module)))


def _call_estimator(estimator: Any, batch: Tensor) -> Any:
    if batch[0].numel() == getattr(estimator, "n_features_in_", None):
        if batch.shape[1] > 1:
            raise XplainError(
                "The estimator takes flat colour pixels, whose order cannot be known. Wrap it in a function such as "
                "lambda x: estimator.predict_proba(x.permute(0, 2, 3, 1).flatten(1).numpy())."
            )
        batch = batch.flatten(1)
    return getattr(estimator, "predict_proba", estimator.predict)(batch.numpy())
