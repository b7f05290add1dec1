"""Share work among the processes that torchrun started. Every process must make the same calls in the same order.

A lone process does all the work. So does one whose program has set up `torch.distributed` for its own ends.
"""

from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from xplain_i2i.errors import XplainError
from xplain_i2i.runtime.processes import process_count

_T = TypeVar("_T")
_PATIENCE = timedelta(days=2)  # A process may wait this long for the others to finish their images.


@cache
def count() -> int:
    return process_count()


def rank() -> int:
    return distributed.get_rank() if count() > 1 else 0


def own(total: int) -> list[int]:
    """This process's part of the positions."""
    return list(range(rank(), total, count()))


def gather(work: Callable[[], _T]) -> list[_T]:
    """Every process's result, in every process. A user's error in one is raised in all, so that none waits."""
    if count() == 1:
        return [work()]
    result: Any
    try:
        result = work()
    except XplainError as error:
        result = error
    results: list[Any] = [None] * count()
    distributed.all_gather_object(results, result)
    for failed in (result for result in results if isinstance(result, XplainError)):
        raise failed
    return results


def once(work: Callable[[], _T]) -> _T:
    """Do this in the first process alone, and give all of them its result."""
    results: list[Any] = gather(lambda: work() if rank() == 0 else None)
    return results[0]


def agreed(value: float) -> float:
    """The first process's value."""
    if count() == 1:
        return value
    shared = torch.tensor(value, dtype=torch.float64)
    distributed.broadcast(shared, 0)
    return shared.item()


@torch.no_grad()
def average(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor by its mean over the processes."""
    if count() > 1 and tensors:
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(flat)
        for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape) / count())
