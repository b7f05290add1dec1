"""The kinds of model that can be wrapped, and how each is called on a batch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor, nn

from xplain_i2i.errors import XplainError
from xplain_i2i.nets.layers import evaluating
from xplain_i2i.runtime.devices import CPU

ONNX_DTYPES = {"tensor(float16)": torch.float16, "tensor(double)": torch.float64}


class OnnxInput(Protocol):
    name: str
    type: str
    shape: Sequence[int | str | None]


@runtime_checkable
class OnnxSession(Protocol):
    def get_inputs(self) -> Sequence[OnnxInput]: ...

    def run(self, output_names: None, input_feed: Mapping[str, np.ndarray]) -> Sequence[object]: ...


@runtime_checkable
class Estimator(Protocol):
    """A scikit-learn estimator. Its `predict_proba` is used if it has one."""

    def predict(self, inputs: np.ndarray, /) -> object: ...


Model = Callable[[Tensor], object] | OnnxSession | Estimator
"""A torch module is a callable too."""


def check_model(model: object) -> None:
    if not callable(model) and not isinstance(model, OnnxSession | Estimator):
        raise XplainError(
            f"A {type(model).__name__} is not a model. Pass a torch module, a function, an ONNX session or a "
            "scikit-learn estimator. For a folder or a name, use Classifier.load."
        )


def call(model: Model, batch: Tensor) -> object:
    """Return the model's output. A module runs in eval mode at its own precision, and is left as it was found."""
    if callable(model):
        module = module_of(model)
        if module is None:
            return model(batch)
        with evaluating(module):
            return model(batch.to(_first_weights(module)))
    if isinstance(model, OnnxSession):
        return _call_session(model, batch)
    return _call_estimator(model, batch)


def module_of(model: Model) -> nn.Module | None:
    """Return the torch module that the model is, or is a method of."""
    owner = getattr(model, "__self__", model)
    return owner if isinstance(owner, nn.Module) else None


def device_of(model: Model) -> torch.device:
    module = module_of(model)
    return CPU if module is None else _first_weights(module).device


def declared_output(model: Model) -> str | None:
    """Return the kind of output, where the kind of model settles it."""
    if callable(model) or not isinstance(model, Estimator):
        return None
    return "probabilities" if hasattr(model, "predict_proba") else "labels"


def declared_shape(model: Model) -> list[int | None]:
    """Return the shape of input that an exported model takes, with None for each length that is free or not stated."""
    lengths: Sequence[object] = []
    if isinstance(model, OnnxSession):
        lengths = model.get_inputs()[0].shape
    elif isinstance(model, torch.fx.GraphModule):
        inputs = [node for node in model.graph.nodes if node.op == "placeholder"]
        lengths = getattr(inputs[0].meta.get("val"), "shape", [])
    return [length if isinstance(length, int) and length > 0 else None for length in lengths] or [None]


def estimator_labels(model: Model) -> list[object]:
    """Return the `classes_` of the estimator that the model is, or is a method of. Other models have none."""
    return list(getattr(getattr(model, "__self__", model), "classes_", []))


def _first_weights(module: nn.Module) -> Tensor:
    """Return a tensor that has the module's device and precision."""
    for weights in module.parameters():
        if weights.is_floating_point():
            return weights
    return torch.empty(0)


def _call_session(session: OnnxSession, batch: Tensor) -> object:
    entry = session.get_inputs()[0]
    inputs = batch.to(ONNX_DTYPES.get(entry.type, torch.float32)).numpy()
    return session.run(None, {entry.name: inputs})[0]


def _call_estimator(estimator: Estimator, batch: Tensor) -> object:
    takes_flat_pixels = batch[0].numel() == getattr(estimator, "n_features_in_", None)
    if takes_flat_pixels:
        if batch.shape[1] > 1:
            raise XplainError(
                "The estimator takes flat colour pixels, whose order cannot be known. Wrap it in a function such as "
                "lambda x: estimator.predict_proba(x.permute(0, 2, 3, 1).flatten(1).numpy())."
            )
        batch = batch.flatten(1)
    predict = getattr(estimator, "predict_proba", estimator.predict)
    return predict(batch.numpy())
