"""Files, the saved format with its migrations, and the folders that jobs write to."""

from xplain_i2i.storage.files import PathLike, as_path, write_file, write_table
from xplain_i2i.storage.jobs import JobFolder
from xplain_i2i.storage.saves import VERSION, Json, Tensors, check_folder, holds, opened, packed, save, under

__all__ = [
    "VERSION",
    "JobFolder",
    "Json",
    "PathLike",
    "Tensors",
    "as_path",
    "check_folder",
    "holds",
    "opened",
    "packed",
    "save",
    "under",
    "write_file",
    "write_table",
]
