"""Keep a job's finished work in its folder, so that a repeated or killed job does only what is left."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from xplain_i2i.errors import ImageError, XplainError
from xplain_i2i.runtime.processes import map_images, on_first_process
from xplain_i2i.storage import saves
from xplain_i2i.storage.jobs import JobFolder
from xplain_i2i.storage.saves import Json

FOLDER = "progress"
CHUNK_SIZE = 256  # A killed job loses at most this many images: under a minute of translating on a CPU.
MAX_DRIFT = 0.01  # Chosen by eye, to lie above the rounding by which devices and batch sizes differ.

Work = Callable[[list[int]], Iterable[Json]]
"""It takes the positions of some images and yields a row for each. The row of an image that failed has an "error"."""


def resumed_rows(
    job: JobFolder | None,
    name: str,
    work: Work,
    positions: Iterable[int],
    progress: bool = True,
    chunk_size: int = CHUNK_SIZE,
) -> dict[int, Json]:
    """Return a row for each position. Work on only those that the job has not saved under this name.

    A row with an error is not saved, so its image is tried again next time. Without a job, nothing is saved.
    """
    wanted = [int(position) for position in positions]
    description = name if progress else None
    if job is None:
        return dict(zip(wanted, map_images(work, wanted, description), strict=True))

    folder = job.path / FOLDER / name
    rows = on_first_process(lambda: _read_chunks(folder))
    missing = [position for position in wanted if position not in rows]
    unsaved: dict[int, Json] = {}
    for position, row in zip(missing, map_images(work, missing, description, streaming=True), strict=True):
        rows[position] = row
        if "error" not in row:
            unsaved[position] = row
        if unsaved and (len(unsaved) == chunk_size or position == missing[-1]):
            _save_chunk(folder, unsaved)
            unsaved = {}
    return {position: rows[position] for position in wanted}


def in_batches(work: Work, batch_size: int) -> Work:
    """Return work that goes batch by batch, and in which an `ImageError` costs only the image that caused it."""

    def attempt(batch: list[int]) -> list[Json]:
        try:
            return list(work(batch))
        except ImageError as error:
            if len(batch) == 1:
                return [{"error": str(error)}]
        middle = len(batch) // 2
        return attempt(batch[:middle]) + attempt(batch[middle:])

    def batched_work(positions: list[int]) -> Iterator[Json]:
        for start in range(0, len(positions), batch_size):
            yield from attempt(positions[start : start + batch_size])

    return batched_work


def errors_in(rows: Mapping[int, Json]) -> dict[int, str]:
    return {position: row["error"] for position, row in rows.items() if "error" in row}


def require_same_answers(job: JobFolder, answers: Mapping[str, np.ndarray]) -> None:
    """Refuse to resume if anything answers otherwise than it did before, and keep the answers for the next time.

    No digest shows that a function's code has changed, but its answers on a few of the job's images do. Each key names
    the function for a message. NaN stands for a call that failed, and agrees with everything.
    """
    folder = job.path / FOLDER

    def check_and_save() -> None:
        earlier: saves.Tensors = {}
        if saves.holds(folder, "answers"):
            with saves.opened(folder, "answers") as saved:
                earlier = saved.tensors
        for name, values in answers.items():
            if name in earlier and not _agree(earlier[name].numpy(), values):
                raise XplainError(
                    f"{job.path} holds another {job.kind}: {name} gave different answers for the same images. "
                    "Go back to the original to resume, or use a new folder."
                )
        new = {name: torch.tensor(values) for name, values in answers.items() if _lacks(earlier.get(name))}
        if new:
            saves.save(folder, "answers", {}, earlier | new)

    on_first_process(check_and_save)


def _lacks(answers: torch.Tensor | None) -> bool:
    return answers is None or bool(answers.isnan().all())


def _agree(earlier: np.ndarray, now: np.ndarray) -> bool:
    if earlier.shape != now.shape:
        return False
    failed = np.isnan(earlier) | np.isnan(now)
    return np.allclose(earlier[~failed], now[~failed], rtol=MAX_DRIFT, atol=MAX_DRIFT)


def _read_chunks(folder: Path) -> dict[int, Json]:
    rows: dict[int, Json] = {}
    for chunk in sorted(folder.glob("*")):
        # A chunk that a kill cut short, or that is damaged, is worked out again.
        with suppress(XplainError), saves.opened(chunk, "chunk") as saved:
            rows |= {int(position): row for position, row in saved.content.items()}
    return rows


def _save_chunk(folder: Path, rows: dict[int, Json]) -> None:
    content = {str(position): row for position, row in rows.items()}
    on_first_process(lambda: saves.save(folder / f"{min(rows):07d}", "chunk", content))
