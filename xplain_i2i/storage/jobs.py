"""`JobFolder`: the locked folder behind every `out=`."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

import pandas as pd
from filelock import BaseFileLock, FileLock, Timeout
from torch import Tensor

from xplain_i2i.errors import XplainError
from xplain_i2i.runtime.processes import on_first_process
from xplain_i2i.storage import files, saves
from xplain_i2i.storage.files import PathLike
from xplain_i2i.storage.saves import Json

LOCK_FILE = ".lock"
MAX_QUOTED_LENGTH = 60  # A longer setting is named in a message, but not shown.


class JobFolder:
    """A folder that one job at a time may write to, and that knows which job it holds.

    Use it in a `with` block. Entering refuses a folder that is in use, or that holds anything but this kind of job. A
    new folder is removed again if nothing was written to it.

    Under torchrun every process makes the same calls. The first process holds the lock and does the writing.
    """

    record: Json
    """What the folder's manifest says of its job. It is empty for a new job."""

    def __init__(self, out: PathLike, kind: str) -> None:
        self.path = files.as_path(out)
        self.kind = kind
        self._lock: BaseFileLock | None = None
        self._new_folders: list[Path] = []

    def __enter__(self) -> Self:
        self.record = on_first_process(self._open)
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def check(self, settings: Mapping[str, object], section: str = "settings", hint: str = "") -> None:
        """Refuse settings that differ from those in this section of the record. One that it lacks is allowed."""
        recorded = self.record.get(section, {})
        changes = [
            _describe_change(name, recorded[name], value)
            for name, value in _as_saved(settings).items()
            if name in recorded and recorded[name] != value
        ]
        if changes:
            advice = hint or "Repeat the original call to resume it, or use a new folder."
            raise XplainError(
                f"{self.path} holds another {self.kind}, with different {' and '.join(changes)}. {advice}"
            )

    def require(self, settings: Mapping[str, object], section: str = "settings", hint: str = "") -> None:
        """Check the settings, and record them so that a later call is held to them."""
        self.check(settings, section, hint)
        self.update(**{section: self.record.get(section, {}) | dict(settings)})

    def update(self, **content: object) -> None:
        """Add to the record, or replace parts of it."""
        record = self.record | _as_saved(content)
        if record != self.record:
            self.save(self.kind, record)
            self.record = record

    def save(self, kind: str, content: Mapping[str, object], tensors: Mapping[str, Tensor] | None = None) -> None:
        on_first_process(lambda: saves.save(self.path, kind, content, tensors))

    def write_file(self, name: str, content: bytes | str) -> None:
        on_first_process(lambda: files.write_file(self.path / name, content))

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        on_first_process(lambda: files.write_table(self.path / name, table))

    def _open(self) -> Json:
        saves.check_folder(self.path, self.kind)
        try:
            # A finished job may lie in a read-only folder, where it can be read and needs no lock.
            if not self.path.exists() or os.access(self.path, os.W_OK):
                self._take_lock()
            return self._read_record()
        except BaseException:
            self._close()
            raise

    def _take_lock(self) -> None:
        self._new_folders = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        lock = FileLock(self.path / LOCK_FILE)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
            self._lock = lock
            for left_by_a_crash in self.path.glob(files.PARTIAL_FILES):
                left_by_a_crash.unlink()
        except Timeout as error:
            raise XplainError(f"Another job is writing to {self.path}. Wait for it, or use a new folder.") from error
        except OSError as error:
            raise files.cannot_write(self.path, error) from error

    def _read_record(self) -> Json:
        if not saves.holds(self.path, self.kind):
            return {}
        with saves.opened(self.path, self.kind) as saved:
            return dict(saved.content)

    def _close(self) -> None:
        if self._lock is not None:
            with suppress(OSError):  # Windows cannot remove an open file. There, releasing the lock removes it.
                (self.path / LOCK_FILE).unlink()
            self._lock.release()
            self._lock = None
        with suppress(OSError):  # Only an empty folder can be removed.
            for folder in self._new_folders:
                folder.rmdir()


def _as_saved(content: Mapping[str, object]) -> Json:
    """Return the content as it would be read back, with tuples as lists, so that it can be compared with a record."""
    return json.loads(json.dumps(content))


def _describe_change(name: str, before: object, now: object) -> str:
    values = f"{before!r}, not {now!r}"
    return f"{name} ({values})" if len(values) <= MAX_QUOTED_LENGTH else name
