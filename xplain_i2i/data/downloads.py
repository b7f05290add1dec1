"""A public data set, fetched once and checked."""

from pathlib import Path

import pooch

from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.sources import load_images
from xplain_i2i.errors import XplainError

BLOODMNIST_URL = "https://zenodo.org/records/10519652/files/bloodmnist_64.npz?download=1"
BLOODMNIST_MD5 = "2b94928a2ae4916078ca51e05b6b800b"
BLOODMNIST_CREDIT = "BloodMNIST, from MedMNIST (Yang et al. 2023), with images by Acevedo et al. 2020. CC BY 4.0."
BLOODMNIST_CLASSES = (
    "basophil",
    "eosinophil",
    "erythroblast",
    "immature granulocyte",
    "lymphocyte",
    "monocyte",
    "neutrophil",
    "platelet",
)


def bloodmnist(split: str = "train") -> ImageSet:
    """Open eight kinds of blood cell at 64 px. `split` is "train", "val" or "test". The first call downloads them."""
    path = _fetch(BLOODMNIST_URL, BLOODMNIST_MD5, "bloodmnist_64.npz")
    return load_images(path, classes=BLOODMNIST_CLASSES, split=split)


def _fetch(url: str, md5: str, name: str) -> Path:
    cache = pooch.os_cache("xplain_i2i")
    try:
        return Path(pooch.retrieve(url, f"md5:{md5}", fname=name, path=cache, progressbar=True))
    except ValueError as error:
        raise XplainError(f"The download of {url} does not match its checksum, and was dropped. Try again.") from error
    except OSError as error:
        raise XplainError(
            f"Could not download {url} ({error!s:.200}). Try again, or fetch it another way as {cache / name}."
        ) from error
