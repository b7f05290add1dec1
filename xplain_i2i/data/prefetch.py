"""Decode images on other threads while the caller works."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

# These bound the memory that reading takes, and were chosen by eye.
MAX_THREADS = 4  # Each may hold one full-size image.
MAX_IMAGES_AHEAD = 64
MAX_VALUES_AHEAD = 2**24  # 64 MiB of float32.

Result = TypeVar("Result")


def read_ahead(read: Callable[[int], Result], count: int) -> Iterator[Result]:
    """Yield `read` of each position in order. The smaller the images prove to be, the more are read ahead."""
    threads = min(MAX_THREADS, os.cpu_count() or 1)
    executor = ThreadPoolExecutor(threads, initializer=_use_one_core)
    pending: deque[Future[Result]] = deque()
    images_ahead = threads
    largest_image = 1
    try:
        for position in range(count):
            for later in range(position + len(pending), min(position + images_ahead, count)):
                pending.append(executor.submit(read, later))
            result = pending.popleft().result()
            if isinstance(result, Tensor):
                largest_image = max(largest_image, result.numel())
                images_that_fit = MAX_VALUES_AHEAD // largest_image
                images_ahead = min(max(images_that_fit, threads), MAX_IMAGES_AHEAD)
            yield result
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


@cache
def _openmp_runtimes() -> ThreadpoolController:
    """Return the runtimes in which a limit holds for one thread alone."""
    return ThreadpoolController().select(prefix=["libgomp", "libiomp", "libomp"])


def _use_one_core() -> None:
    """Keep this thread from starting a team of its own, which would slow the one that runs the networks."""
    torch.get_num_threads()  # Torch sets a thread's count on first use, and would undo the limit.
    _openmp_runtimes().limit(limits=1)
