"""Share work among the processes that torchrun started, through Lightning Fabric.

Every process must make the same calls in the same order. A lone process does all the work itself. So does each process
of a program that has set up `torch.distributed` for its own ends.
"""

import atexit
import gc
import os
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from datetime import timedelta
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

import torch

from xplain_i2i.errors import XplainError
from xplain_i2i.runtime.devices import Precision, choose_device
from xplain_i2i.runtime.progress import progress_bar

if TYPE_CHECKING:
    from lightning_fabric import Fabric

MAX_WAIT = timedelta(days=2)  # A process may wait this long for the others to finish their images.

Result = TypeVar("Result")

_working_alone = ContextVar("working_alone", default=False)
"""True inside work that one process was given. Such work must not wait for the others."""


def process_rank() -> int:
    """Return this process's number, from 0."""
    group = _group()
    return 0 if group is None else int(group.global_rank)


def process_count() -> int:
    group = _group()
    return 1 if group is None else int(group.world_size)


def on_first_process(work: Callable[[], Result]) -> Result:
    """Do the work in the first process alone, and give every process its result."""
    group = _group()
    if group is None:
        return work()
    outcome = _attempt(work) if group.global_rank == 0 else None
    shared: Result | XplainError = group.broadcast(outcome)
    return _unless_error(shared)


def map_images(
    work: Callable[[list[int]], Iterable[Result]],
    positions: Iterable[int],
    description: str | None = None,
    streaming: bool = False,
) -> Iterator[Result]:
    """Share out the images among the processes. Yield every result in every process, in the order of `positions`.

    Args:
        work: takes this process's positions, and yields one result for each in turn. It may batch them as it likes.
        description: the label of a progress bar, if there should be one.
        streaming: exchange results after every image, and not once at the end. Use it where they are too large to keep.
    """
    wanted = [int(position) for position in positions]
    group, count, rank = _group(), process_count(), process_rank()
    own_positions = wanted[rank::count]
    label = description if rank == 0 else None
    own_results = _with_progress(work, own_positions, label)
    if group is None:
        yield from own_results
        return

    largest_share = len(wanted[::count])
    per_round = 1 if streaming else max(1, largest_share)
    for _ in range(0, largest_share, per_round):
        own = _attempt(lambda: list(islice(own_results, per_round)))
        shares: list[list[Result] | XplainError] = [group.broadcast(own, src=sender) for sender in range(count)]
        results = [_unless_error(share) for share in shares]
        for turn in range(per_round):
            yield from (share[turn] for share in results if turn < len(share))


def training_fabric(device: torch.device, precision: Precision) -> "Fabric":
    """Return the Fabric for a fit: data-parallel under torchrun, and otherwise on the one device."""
    from lightning_fabric import Fabric
    from lightning_fabric.plugins.environments import LightningEnvironment

    if _group() is not None:
        return _launch(device, precision)
    devices = [device.index or 0] if device.type == "cuda" else 1
    # Left to find its own environment, Fabric would take a SLURM job's other tasks for part of this fit.
    return Fabric(accelerator=device.type, devices=devices, precision=precision, plugins=LightningEnvironment())


def _group() -> "Fabric | None":
    """Return the Fabric that links the processes, or None if this one works alone."""
    return None if _working_alone.get() else _torchrun_group()


@cache
def _torchrun_group() -> "Fabric | None":
    distributed = torch.distributed
    if not distributed.is_available() or not distributed.is_torchelastic_launched() or distributed.is_initialized():
        return None
    if int(os.environ["WORLD_SIZE"]) == 1:
        return None
    atexit.register(_leave_group)
    return _launch(choose_device(None), "32-true")


def _leave_group() -> None:
    """Stop the group's threads while Python still runs. One that outlives it can abort a process that had succeeded."""
    gc.collect()  # The data-parallel wrappers of finished fits would keep the group alive.
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def _launch(device: torch.device, precision: Precision) -> "Fabric":
    from lightning_fabric import Fabric
    from lightning_fabric.plugins.environments import TorchElasticEnvironment
    from lightning_fabric.strategies import DDPStrategy

    # Both backends, since a fit on a machine with GPUs may still ask for the CPU.
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
    # A network that grows in stages leaves its later layers unused at first.
    strategy = DDPStrategy(process_group_backend=backend, timeout=MAX_WAIT, find_unused_parameters=True)
    per_machine = int(os.environ["LOCAL_WORLD_SIZE"])
    fabric = Fabric(
        accelerator=device.type,
        strategy=strategy,
        devices=per_machine,
        num_nodes=int(os.environ["WORLD_SIZE"]) // per_machine,
        precision=precision,
        plugins=TorchElasticEnvironment(),
    )
    fabric.launch()
    return fabric


def _with_progress(
    work: Callable[[list[int]], Iterable[Result]], positions: list[int], description: str | None
) -> Iterator[Result]:
    if not positions:
        return
    with progress_bar(description, len(positions)) as bar:
        for result in work(positions):
            bar.update()
            yield result


def _attempt(work: Callable[[], Result]) -> Result | XplainError:
    """Return a user's error instead of raising it. It is then sent to every process, so that none is left waiting."""
    token = _working_alone.set(True)
    try:
        return work()
    except XplainError as error:
        return error
    finally:
        _working_alone.reset(token)


def _unless_error(outcome: Result | XplainError) -> Result:
    if isinstance(outcome, XplainError):
        raise outcome
    return outcome
