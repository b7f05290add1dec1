"""Where work runs, at what precision, and with what random state."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from xplain_i2i.errors import XplainError

CPU = torch.device("cpu")


def usual_device() -> str:
    """A GPU if there is one: under torchrun, this process's own."""
    if not torch.cuda.is_available():
        return "cpu"
    return f"cuda:{int(os.environ['LOCAL_RANK']) % torch.cuda.device_count()}" if "LOCAL_RANK" in os.environ else "cuda"


def choose_device(device: str | torch.device | None) -> torch.device:
    try:
        chosen = torch.device(device or usual_device())
        return torch.empty(0, device=chosen).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise XplainError(f"device={device!r} cannot be used ({error!s:.200}). Pass 'cpu', or leave it out.") from error


def batch_factor(device: torch.device) -> int:
    """How many times a CPU's batch this device takes."""
    return 1 if device.type == "cpu" else 16


def training_precision(device: torch.device) -> str:
    """Fabric's name for it. Only a GPU with bfloat16 units gains from mixing."""
    return "bf16-mixed" if device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8 else "32-true"


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Make work independent of its caller's random state and gradient mode, and leave both as they were."""
    gpus = range(torch.cuda.device_count()) if device.type == "cuda" else []
    with torch.random.fork_rng(gpus), torch.inference_mode(False), torch.enable_grad():
        reseed(seed, device)
        yield


def reseed(seed: int, device: torch.device) -> None:
    (torch.manual_seed if device.type == "cuda" else torch.default_generator.manual_seed)(seed)
