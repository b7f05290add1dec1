"""Decode images on other threads while the caller works."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

_READERS = min(4, os.cpu_count() or 1)  # Each may hold one full-size image.
_MOST_AHEAD = 64
_MOST_VALUES_AHEAD = 2**24

_T = TypeVar("_T")


def read_ahead(read: Callable[[int], _T], count: int) -> Iterator[_T]:
    """Yield `read` of each position in order."""
    readers = ThreadPoolExecutor(_READERS, initializer=_one_core)
    ahead: deque[Future[_T]] = deque()
    window, largest = _READERS, 1
    try:
        for index in range(count):
            ahead += [readers.submit(read, later) for later in range(index + len(ahead), min(index + window, count))]
            if isinstance(item := ahead.popleft().result(), Tensor):
                largest = max(largest, item.numel())
                window = min(max(_MOST_VALUES_AHEAD // largest, _READERS), _MOST_AHEAD)
            yield item
    finally:
        readers.shutdown(wait=False, cancel_futures=True)


@cache
def _openmp() -> Any:
    """The runtimes in which a limit holds for one thread alone."""
    return ThreadpoolController().select(prefix=["libgomp", "libiomp", "libomp"])


def _one_core() -> None:
    """Keep this thread from starting a team of its own, which would slow the one that runs the networks."""
    torch.get_num_threads()  # Torch sets a thread's count on first use, and would undo the limit.
    _openmp().limit(limits=1)
