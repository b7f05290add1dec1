"""A reader for each format that `load_images` opens."""

from xplain_i2i.data.readers import datasets, folders, huggingface, memory, npz, tables
from xplain_i2i.data.readers.reader import Reader, ReadOptions

__all__ = ["READERS", "ReadOptions", "Reader"]

READERS: list[Reader] = [
    tables.TABLE,
    folders.FOLDER,
    npz.NPZ,
    memory.IMAGE_SET,
    huggingface.HUGGING_FACE,
    datasets.TORCH_DATASET,
    memory.PAIR,
    memory.ARRAY,
    memory.ONE_IMAGE,
    memory.LIST,
]
"""The first reader that accepts a source opens it."""
