"""The one saved format: `<kind>.json` beside a safetensors file that it names.

The tensors go to a new file first and the manifest replaces the old one last, so a save that is cut short leaves the
previous one whole.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
import safetensors.torch
from torch import Tensor

from xplain_i2i.errors import XplainError, listing

FORMAT = "xplain_i2i"
VERSION = 3

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise XplainError(f"Expected a path, but got {type(path).__name__}.")
    return Path(path).expanduser()


def write(path: Path, content: bytes) -> None:
    """Replace one file atomically."""
    partial = path.with_name(f".{path.name}.partial")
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
        raise XplainError(f"Cannot write {path}: {error.strerror}. Free some space or use another folder.") from error


def write_csv(path: Path, table: pd.DataFrame) -> None:
    write(path, table.map(_inert).rename(columns=_inert).to_csv(index=False).encode())


def _inert(cell: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def holds(folder: Path, kind: str) -> bool:
    return (folder / f"{kind}.json").is_file()


def claim(folder: PathLike, kind: str) -> Path:
    """Return the folder if it is new, empty or already holds this kind. Refuse any other."""
    path = as_path(folder)
    if holds(path, kind):
        _manifest(path, kind)
    elif path.is_dir():
        others = sorted(p.name for p in path.iterdir() if not p.name.startswith(".") and not _is_tensors(p.name, kind))
        if others:
            raise XplainError(f"{path} already holds other files ({listing(others, 3)}). Use a new or empty folder.")
    elif path.exists():
        raise XplainError(f"{path} is a file. Use a new or empty folder.")
    return path


def reserve(folder: PathLike, kind: str, **settings: Any) -> Path:
    """Claim a folder for work with these settings, and refuse one that holds such work with others."""
    path = claim(folder, kind)
    if not holds(path, kind):
        save(path, kind, {"settings": settings})
    with opened(path, kind) as (content, _):
        stored = content["settings"]
    require_same(path, stored, settings)
    return path


def require_same(folder: Path, stored: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    """Refuse what differs from the folder's record. What it has no record of is new, and so allowed."""
    if changed := [name for name, value in json.loads(json.dumps(asked)).items() if stored.get(name, value) != value]:
        raise XplainError(
            f"{folder} holds results that differ in {listing(changed)}. Repeat the original call, or use a new folder."
        )


def packed(tensors: Mapping[str, Tensor]) -> bytes:
    return safetensors.torch.save({key: value.detach().cpu().contiguous().clone() for key, value in tensors.items()})


def save(folder: Path, kind: str, content: Mapping[str, Any], tensors: Mapping[str, Tensor] | None = None) -> None:
    name = None
    if tensors:
        blob = packed(tensors)
        name = _tensors_name(kind, blob)
        write(folder / name, blob)
    manifest = {"format": FORMAT, "version": VERSION, "tensors": name, "content": content}
    write(folder / f"{kind}.json", json.dumps(manifest, indent=1).encode())
    for path in folder.iterdir():
        if path.name != name and _is_tensors(path.name, kind):
            path.unlink()


@contextmanager
def opened(folder: PathLike, kind: str) -> Iterator[tuple[dict[str, Any], dict[str, Tensor]]]:
    """Yield the saved content and tensors. If the block cannot build from them, the save is reported as damaged."""
    path = as_path(folder)
    manifest = _manifest(path, kind)
    try:
        tensors = {}
        if name := manifest["tensors"]:
            if not _is_tensors(name, kind) or _tensors_name(kind, blob := (path / name).read_bytes()) != name:
                raise ValueError(f"{name} does not match its checksum")
            tensors = safetensors.torch.load(blob)
        yield manifest["content"], tensors
    except (OSError, LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise XplainError(f"The {kind} in {path} is damaged ({error!r:.200}). Copy it again or remake it.") from error


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}


def _manifest(folder: Path, kind: str) -> dict[str, Any]:
    path = folder / f"{kind}.json"
    if not path.is_file():
        unfinished = " If it is an unfinished run, repeat the fit to finish it." if holds(folder, "run") else ""
        raise XplainError(f"{folder} holds no saved {kind}: {path.name} is missing. Check the path.{unfinished}")
    try:
        manifest = json.loads(path.read_bytes())
        ours, newer = manifest["format"] == FORMAT, manifest["version"] > VERSION
    except (OSError, ValueError, LookupError, TypeError):
        ours = newer = False
    if not ours:
        raise XplainError(f"{path} is damaged or was not written by xplain_i2i. Copy it again or use another folder.")
    if newer:
        raise XplainError(
            f"{path} has format version {manifest['version']}, newer than this release's {VERSION}. Upgrade xplain_i2i."
        )
    return manifest


def _tensors_name(kind: str, blob: bytes) -> str:
    return f"{kind}-{hashlib.sha256(blob).hexdigest()[:16]}.safetensors"


def _is_tensors(name: str, kind: str) -> bool:
    return re.fullmatch(rf"{kind}-[0-9a-f]{{16}}\.safetensors", name) is not None
