"""The one saved format: a manifest, `<kind>.json`, beside a safetensors file that it names.

The tensors go to a new file first, and the manifest replaces the old one last. So a save that is cut short leaves the
previous one whole.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from xplain_i2i.errors import XplainError, listing
from xplain_i2i.storage.files import PathLike, as_path, write_file
from xplain_i2i.storage.migrations import VERSION as VERSION
from xplain_i2i.storage.migrations import Json as Json
from xplain_i2i.storage.migrations import migrate

FORMAT = "xplain_i2i"
CHECKSUM_LENGTH = 16

Tensors = dict[str, Tensor]


class Saved(NamedTuple):
    content: Json
    tensors: Tensors


def holds(folder: Path, kind: str) -> bool:
    return (folder / f"{kind}.json").is_file()


def check_folder(folder: PathLike, kind: str) -> Path:
    """Return the folder if it is new, is empty or already holds this kind of save. Refuse any other."""
    path = as_path(folder)
    if holds(path, kind):
        _read_manifest(path, kind)
    elif path.is_dir():
        visible = sorted(item.name for item in path.iterdir() if not item.name.startswith("."))
        others = [name for name in visible if not _is_tensor_file(name, kind)]
        if others:
            raise XplainError(f"{path} already holds other files ({listing(others, 3)}). Use a new or empty folder.")
    elif path.exists():
        raise XplainError(f"{path} is a file. Use a new or empty folder.")
    return path


def save(folder: Path, kind: str, content: Mapping[str, object], tensors: Mapping[str, Tensor] | None = None) -> None:
    tensor_file = None
    if tensors:
        blob = packed(tensors)
        tensor_file = _tensor_file_name(kind, blob)
        write_file(folder / tensor_file, blob)
    manifest = {"format": FORMAT, "version": VERSION, "tensors": tensor_file, "content": content}
    write_file(folder / f"{kind}.json", json.dumps(manifest, indent=1))
    for path in folder.iterdir():
        if path.name != tensor_file and _is_tensor_file(path.name, kind):
            path.unlink()


@contextmanager
def opened(folder: PathLike, kind: str) -> Iterator[Saved]:
    """Yield what was saved, in today's format. If the block cannot build from it, the save is reported as damaged."""
    path = as_path(folder)
    manifest = _read_manifest(path, kind)
    try:
        tensors = _read_tensors(path, kind, manifest["tensors"])
        migrate(kind, manifest["version"], manifest["content"], tensors)
        yield Saved(manifest["content"], tensors)
    except (OSError, LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        if _is_out_of_memory(error):
            raise XplainError(
                f"Memory ran out while the {kind} in {path} was being opened. Free some, or pass device='cpu'."
            ) from error
        raise XplainError(f"The {kind} in {path} is damaged ({error!r:.200}). Copy it again or remake it.") from error


def packed(tensors: Mapping[str, Tensor]) -> bytes:
    """Return the bytes of a safetensors file. Each tensor is copied, since that format refuses shared memory."""
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    return safetensors.torch.save(copies)


def under(prefix: str, tensors: Mapping[str, Tensor]) -> Tensors:
    """Return the tensors whose names start with the prefix, named without it."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _read_manifest(folder: Path, kind: str) -> Json:
    path = folder / f"{kind}.json"
    if not path.is_file():
        hint = " If it is an unfinished run, repeat the fit to finish it." if holds(folder, "run") else ""
        raise XplainError(f"{folder} holds no saved {kind}: {path.name} is missing. Check the path.{hint}")
    try:
        manifest = json.loads(path.read_bytes())
        is_ours = manifest["format"] == FORMAT and isinstance(manifest["version"], int)
    except (OSError, ValueError, LookupError, TypeError):
        is_ours = False
    if not is_ours:
        raise XplainError(f"{path} is damaged or was not written by xplain_i2i. Copy it again or use another folder.")
    if manifest["version"] > VERSION:
        raise XplainError(
            f"{path} has format version {manifest['version']}, newer than this release's {VERSION}. Upgrade xplain_i2i."
        )
    return manifest


def _read_tensors(folder: Path, kind: str, name: str | None) -> Tensors:
    if name is None:
        return {}
    if not _is_tensor_file(name, kind):
        raise ValueError(f"{name} is not the name of a tensor file")
    blob = (folder / name).read_bytes()
    if _tensor_file_name(kind, blob) != name:
        raise ValueError(f"{name} does not match its checksum")
    return safetensors.torch.load(blob)


def _tensor_file_name(kind: str, blob: bytes) -> str:
    checksum = hashlib.sha256(blob).hexdigest()[:CHECKSUM_LENGTH]
    return f"{kind}-{checksum}.safetensors"


def _is_tensor_file(name: str, kind: str) -> bool:
    return re.fullmatch(rf"{kind}-[0-9a-f]{{{CHECKSUM_LENGTH}}}\.safetensors", name) is not None


def _is_out_of_memory(error: Exception) -> bool:
    """Torch has an exception for a full GPU, but reports a full main memory only in a RuntimeError's text."""
    return isinstance(error, torch.OutOfMemoryError) or "allocate memory" in str(error)
