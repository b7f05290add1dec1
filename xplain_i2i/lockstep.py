"""Batch the network calls of several jobs, each of which is written as if it ran alone.

The jobs take turns on one thread, so their order is fixed and none of them needs a lock.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import torch
from greenlet import getcurrent, greenlet
from torch import Tensor

_T = TypeVar("_T")


class _Lane(greenlet):
    pass


def batched(function: Callable[..., _T], *batches: Tensor) -> _T:
    """`function(*batches)`, which must treat each row alone and return rows, or a named tuple of them.

    Within `together`, this waits for the other jobs, and shares one call with those that ask for the same.
    """
    lane: Any = getcurrent()
    return lane.parent.switch((function, batches)) if isinstance(lane, _Lane) else function(*batches)


@torch.no_grad()
def together(jobs: Sequence[Callable[[], _T]]) -> list[_T]:
    """The jobs' results. An error in a shared call is raised in every job that took part."""
    lanes = [_Lane(job) for job in jobs]
    latest: dict[_Lane, Any] = {}  # A request, or the result once the job has ended.
    try:
        latest |= {lane: lane.switch() for lane in lanes}
        while waiting := [lane for lane in lanes if not lane.dead]:
            alike: Any = defaultdict(dict)
            for lane in waiting:
                function, batches = latest[lane]
                alike[function, *(batch.shape[1:] for batch in batches)][lane] = batches
            for (function, *_), asked in alike.items():
                latest |= _answer(function, asked)
    finally:
        for lane in lanes:  # Left to the garbage collector, a job would restore its gradient mode at some later time.
            lane.throw()
    return [latest[lane] for lane in lanes]


def _answer(function: Callable[..., Any], asked: dict[_Lane, tuple[Tensor, ...]]) -> dict[_Lane, Any]:
    try:
        result = function(*map(torch.cat, zip(*asked.values(), strict=True)))
    except Exception as error:
        return {lane: lane.throw(error) for lane in asked}
    bounds = pairwise(accumulate((len(batches[0]) for batches in asked.values()), initial=0))
    return {lane: lane.switch(_rows(result, slice(*rows))) for lane, rows in zip(asked, bounds, strict=True)}


def _rows(result: Any, rows: slice) -> Any:
    return type(result)(*(part[rows] for part in result)) if isinstance(result, tuple) else result[rows]
