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
    latest = {lane: lane.switch() for lane in lanes}  # A request, or the result once the job has ended.
    while waiting := [lane for lane in lanes if not lane.dead]:
        alike = defaultdict(list)
        for lane in waiting:
            function, batches = latest[lane]
            alike[function, *(batch.shape[1:] for batch in batches)].append(lane)
        for (function, *_), group in alike.items():
            asked = [latest[lane][1] for lane in group]
            try:
                result = function(*map(torch.cat, zip(*asked, strict=True)))
            except Exception as error:
                latest |= {lane: lane.throw(error) for lane in group}
                continue
            bounds = pairwise(accumulate((len(batches[0]) for batches in asked), initial=0))
            for lane, (start, end) in zip(group, bounds, strict=True):
                latest[lane] = lane.switch(_rows(result, slice(start, end)))
    return [latest[lane] for lane in lanes]


def _rows(result: Any, rows: slice) -> Any:
    return type(result)(*(part[rows] for part in result)) if isinstance(result, tuple) else result[rows]
