"""Turn weights and optimiser states into one flat set of tensors, and back."""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import nn
from torch.optim import Optimizer

from xplain_i2i import storage
from xplain_i2i.storage import Tensors

WEIGHTS = "weights/"


class TrainingState:
    def __init__(self, networks: nn.Module, optimizers: Mapping[str, Optimizer]) -> None:
        self.networks = networks
        # Phases may share an optimiser. It is then saved once, under its last name.
        self._prefixes = {optimizer: f"{name}/" for name, optimizer in optimizers.items()}

    def tensors(self) -> Tensors:
        """Return the live tensors, not copies."""
        found = {WEIGHTS + name: tensor for name, tensor in self.networks.state_dict().items()}
        for optimizer, prefix in self._prefixes.items():
            for index, moments in optimizer.state_dict()["state"].items():
                found |= {f"{prefix}{index}/{name}": tensor for name, tensor in moments.items()}
        return found

    def copy(self) -> Tensors:
        return {name: tensor.clone() for name, tensor in self.tensors().items()}

    def is_finite(self) -> bool:
        return all(tensor.sum().isfinite() for tensor in self.networks.state_dict().values())

    def restore(self, saved: Tensors) -> None:
        self.networks.load_state_dict(storage.under(WEIGHTS, saved))
        for optimizer, prefix in self._prefixes.items():
            _restore_optimizer(optimizer, storage.under(prefix, saved))


def _restore_optimizer(optimizer: Optimizer, saved: Tensors) -> None:
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    moments: dict[int, Tensors] = defaultdict(dict)
    for key, tensor in saved.items():
        index, name = key.split("/")
        # A fused optimiser walks memory in order, so a moment needs the same layout as its weight.
        layout = weights[int(index)] if tensor.ndim else tensor
        moments[int(index)][name] = torch.empty_like(layout).copy_(tensor)
    optimizer.load_state_dict(optimizer.state_dict() | {"state": dict(moments)})
