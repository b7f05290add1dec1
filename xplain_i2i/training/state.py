"""Weights and optimiser states as one flat set of tensors, and back."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from xplain_i2i import storage

Optimizers = Mapping[str, Mapping[str, Optimizer]]
"""By phase, then by loss."""


def tensors(networks: nn.Module, optimizers: Optimizers) -> dict[str, Tensor]:
    found = {f"weights/{key}": value for key, value in networks.state_dict().items()}
    for optimizer, prefix in _prefixes(optimizers).items():
        for index, state in optimizer.state_dict()["state"].items():
            found |= {f"{prefix}{index}/{key}": value for key, value in state.items()}
    return found


def restore(networks: nn.Module, optimizers: Optimizers, saved: dict[str, Tensor]) -> None:
    networks.load_state_dict(storage.under("weights/", saved))
    for optimizer, prefix in _prefixes(optimizers).items():
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in storage.under(prefix, saved).items():
            index, name = key.split("/")
            weight = weights[int(index)]
            # Fused optimisers walk memory in order, so a moment needs the same layout as its weight.
            state.setdefault(int(index), {})[name] = torch.empty_like(weight).copy_(value) if value.ndim else value
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def _prefixes(optimizers: Optimizers) -> dict[Optimizer, str]:
    """Each once, though phases may share one."""
    return {optimizer: f"{phase}/{name}/" for phase, own in optimizers.items() for name, optimizer in own.items()}
