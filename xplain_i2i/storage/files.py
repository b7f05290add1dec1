"""Write single files so that a crash never leaves half of one."""

import os
import re
from contextlib import suppress
from pathlib import Path

import pandas as pd

from xplain_i2i.errors import XplainError

PARTIAL_FILES = ".*.partial"
"""The names that files have while they are being written."""

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")  # OWASP's list for CSV injection.
PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise XplainError(f"Expected a path, but got {type(path).__name__}.")
    return Path(path).expanduser()


def write_file(path: Path, content: bytes | str) -> None:
    """Replace one file atomically. Text is written as UTF-8."""
    if isinstance(content, str):
        # A file name in an old encoding reaches Python with characters that UTF-8 cannot hold.
        content = content.encode(errors="backslashreplace")
    partial = path.with_name(PARTIAL_FILES.replace("*", path.name))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise cannot_write(path, error) from error


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a CSV file in which a spreadsheet will not run any text as a formula."""
    safe = table.map(_as_plain_text).rename(columns=_as_plain_text)
    write_file(path, safe.to_csv(index=False))


def cannot_write(path: Path, error: OSError) -> XplainError:
    return XplainError(f"Cannot write {path}: {error.strerror}. Free some space or use another folder.")


def _as_plain_text(cell: object) -> object:
    if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) and not PLAIN_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
