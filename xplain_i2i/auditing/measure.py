"""Measure the full frame of each image."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from skimage.color import rgb2lab
from torch import Tensor
from tqdm.auto import tqdm

from xplain_i2i.auditing import duplicates
from xplain_i2i.auditing.attributes import GENERAL, SKIN, Function
from xplain_i2i.auditing.detector import ARTIFACTS, SIZE, load_detector
from xplain_i2i.data.decode import to_array
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.pixels import resize, with_channels
from xplain_i2i.errors import ImageError, XplainError
from xplain_i2i.runtime.devices import choose_device

_BATCH = 8
_COLOUR_SIDE = 56
_LEAST_SKIN = 0.15
_MOST_DOUBT = 8.0  # Degrees of ITA.


def framed(image: Tensor) -> Tensor:
    return with_channels(resize(image, SIZE), 3).clamp(0, 1)


def measure_set(data: ImageSet, functions: Mapping[str, Function], progress: bool) -> pd.DataFrame:
    """A row for each image. One that cannot be read has NaN, and its `error` says why."""
    errors: dict[int, str] = {}
    parts: list[dict[str, Any]] = []
    with tqdm(desc="measuring", total=len(data), leave=False, disable=not progress) as bar:
        for indices, batch in data.batches(framed, lambda _: _BATCH, errors, at_least=2 * SIZE):
            images = torch.stack(batch)
            parts += [
                row | {"position": i, "hash": h}
                for i, row, h in zip(indices, measure(images), duplicates.hashes(images), strict=True)
            ]
            bar.update(len(batch))
    for row in parts if functions else ():
        row |= apply(functions, data.read(row["position"]), data.names[row["position"]])
    table = pd.DataFrame(parts, columns=["position", *SKIN, "little_skin", "skin", *GENERAL, *functions, "hash"])
    table = table.set_index("position").reindex(range(len(data))).rename_axis(None)
    return table.assign(little_skin=table["little_skin"].ne(False), error=[errors.get(i, "") for i in range(len(data))])


def apply(functions: Mapping[str, Function], image: Tensor, name: str) -> dict[str, float]:
    values = {}
    for attribute, function in functions.items():
        try:
            values[attribute] = float(function(to_array(image)))
        except Exception as error:
            raise XplainError(
                f"The attribute {attribute!r} failed on {name} ({error!r:.200}). It gets an array, height × width × "
                "channels, and must return one number."
            ) from error
    return values


@torch.no_grad()
def measure(images: Tensor) -> list[dict[str, Any]]:
    """The built-in attributes of a batch of `framed` images."""
    device = choose_device(None)
    found = load_detector(device).detect(images.to(device))
    images = images.cpu()
    lab = rgb2lab(to_array(resize(images, _COLOUR_SIDE))).reshape(len(images), -1, 3)
    lesions = resize(found.lesion, _COLOUR_SIDE).flatten(1).numpy()
    grey = with_channels(images, 1)
    fine, coarse = (grey - F.avg_pool2d(grey, side, 1, side // 2, count_include_pad=False) for side in (3, 9))
    # A ratio, so that it does not merely follow contrast or brightness.
    sharpness = (fine.abs().mean((1, 2, 3)) / (coarse.abs().mean((1, 2, 3)) + 1e-4)).tolist()
    return [
        dict(zip(ARTIFACTS, found.artifacts[row].double().sigmoid().tolist(), strict=True))
        | _skin(lab[row], lesions[row])
        | dict(zip(GENERAL, [*lab[row].mean(0).tolist(), sharpness[row]], strict=True))
        | {"skin": float(found.is_skin[row].sigmoid())}
        for row in range(len(images))
    ]


def skin_colour(lab: np.ndarray) -> tuple[float, float, float]:
    """ITA, lightness and redness of the pixels outside a lesion, less those far darker than the rest.

    The angle passes 90° where skin is bluer than neutral, which a plain arctangent would call very dark.
    """
    lightness, red, yellow = np.median(lab[_lit(lab)], axis=0).tolist()
    return float(np.degrees(np.arctan2(lightness - 50, yellow))), lightness, red


def _lit(lab: np.ndarray) -> np.ndarray:
    return lab[:, 0] >= 0.5 * np.quantile(lab[:, 0], 0.9)


def _skin(lab: np.ndarray, lesion: np.ndarray) -> dict[str, Any]:
    """The estimate is in doubt if little skin shows, or if it depends on where the lesion is taken to end."""
    least = np.quantile(lesion, 0.02)
    outside, strict, lenient = (lab[lesion <= max(logit, least)] for logit in (0, -2, 1.5))
    ita, lightness, red = skin_colour(outside)
    doubt = abs(skin_colour(strict)[0] - skin_colour(lenient)[0])
    little = _lit(outside).sum() < _LEAST_SKIN * len(lab) or doubt > _MOST_DOUBT or ita < -90
    return {"ita": ita, "skin_lightness": lightness, "skin_redness": red, "little_skin": bool(little)}


def require_readable(measurements: pd.DataFrame) -> None:
    if (measurements["error"] != "").all():
        raise ImageError(" ".join(measurements["error"][:5]))
