"""Turn one image, in any form that users have, into a float tensor: channels × height × width, in [0, 1]."""

import io
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from xplain_i2i.errors import ImageError

MAX_PIXELS = 80_000_000
SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)
_CHANNELS = (1, 2, 3, 4)
_ROUNDING = 1e-3

ImageLike = str | os.PathLike[str] | Image.Image | np.ndarray | Tensor


def name_of(image: object, default: str = "image") -> str:
    if isinstance(image, str | os.PathLike):
        return str(image)
    return str(getattr(image, "filename", "") or default)


def is_one_image(shape: tuple[int, ...]) -> bool:
    """Whether an array of this shape is one image rather than a stack of them."""
    return len(shape) == 2 or (len(shape) == 3 and (shape[0] in (1, 3, 4) or shape[2] in _CHANNELS))


def decode(image: ImageLike, name: str, at_least: int | None = None) -> Tensor:
    """Return the picture that a viewer shows, with 1 or 3 channels.

    With `at_least`, a large JPEG file may be decoded at a reduced scale that keeps both sides that long.
    """
    if isinstance(image, Tensor):
        image = image.detach().cpu()
        return _from_array((image.float() if image.is_floating_point() else image).numpy(), name)
    if isinstance(image, np.ndarray):
        return _from_array(image, name)
    try:
        if isinstance(image, Image.Image):
            return _from_picture(image, name)
        if isinstance(image, str | os.PathLike):
            with Image.open(Path(image).expanduser()) as picture:
                check_pixels(*picture.size, name)
                if at_least:
                    picture.draft(None, (at_least, at_least))
                return _from_picture(picture, name)
    except FileNotFoundError as error:
        raise ImageError(f"{name} does not exist. Check the path.") from error
    except IsADirectoryError as error:
        raise ImageError(f"{name} is a folder, not one image. Name a file, or use explain_many.") from error
    except Image.DecompressionBombError as error:
        raise _too_large(name) from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise ImageError(f"{name} cannot be read as an image ({error}). Replace or remove it.") from error
    raise ImageError(f"{name} is a {type(image).__name__}. Pass a path, a PIL image, a NumPy array or a tensor.")


def check_pixels(height: int, width: int, name: str) -> None:
    if height * width > MAX_PIXELS:
        raise _too_large(name)


def _too_large(name: str) -> ImageError:
    return ImageError(f"{name} is past the limit of {MAX_PIXELS:,} pixels. Shrink it or cut it into tiles.")


def _from_picture(picture: Image.Image, name: str) -> Tensor:
    check_pixels(*picture.size, name)
    picture = ImageOps.exif_transpose(picture)
    if not picture.mode.startswith(("I", "F")):
        mode = "L" if picture.mode in ("1", "L", "LA", "La") else "RGB"
        picture = picture.convert(mode + "A" * picture.has_transparency_data)
    pixels = np.asarray(picture)
    if picture.mode == "I" and pixels.min() >= 0 and pixels.max() <= 65535:
        pixels = pixels.astype(np.uint16)
    return _from_channels_last(np.atleast_3d(pixels), name)


def _from_array(pixels: np.ndarray, name: str) -> Tensor:
    if pixels.ndim == 4 and len(pixels) == 1:
        pixels = pixels[0]
    if not is_one_image(pixels.shape) or not pixels.size:
        raise ImageError(
            f"{name} has shape {pixels.shape}. Expected one image: height × width, with 1, 3 or 4 channels "
            "first or last."
        )
    if pixels.ndim == 3 and pixels.shape[2] not in _CHANNELS:
        pixels = pixels.transpose(1, 2, 0)
    check_pixels(pixels.shape[0], pixels.shape[1], name)
    return _from_channels_last(np.atleast_3d(pixels), name)


def _from_channels_last(pixels: np.ndarray, name: str) -> Tensor:
    full = _full_scale(pixels, name)
    image = torch.from_numpy(np.array(pixels.transpose(2, 0, 1), dtype=np.float32, order="C"))
    image = image.clamp_(0, 1) if full == 1 else image.div_(full)
    if len(image) in (2, 4):  # Transparent parts show as white, as on a page.
        image = image[:-1] * image[-1] + (1 - image[-1])
    return image


def _full_scale(pixels: np.ndarray, name: str) -> int:
    kind = pixels.dtype.kind
    if kind == "u" and pixels.itemsize <= 2:
        return int(np.iinfo(pixels.dtype).max)
    if kind not in "biuf":
        raise ImageError(f"{name} holds {pixels.dtype} values. Expected uint8, uint16, or floats in [0, 1].")
    low, high = float(pixels.min()), float(pixels.max())
    if not np.isfinite([low, high]).all():
        raise ImageError(f"{name} holds NaN or infinite values. Expected floats in [0, 1].")
    full = 255 if kind in "iu" else 1
    if low < -_ROUNDING or high > full + _ROUNDING:
        cure = (
            "Divide it by 255, or convert it to uint8."
            if kind == "f" and low >= 0 and 4 < high <= 255
            else "Pass it before normalisation: the Classifier applies mean and std itself."
        )
        raise ImageError(
            f"{name} has values from {low:.3g} to {high:.3g}. Expected uint8, uint16, or floats in [0, 1]. {cure}"
        )
    return full


def through_jpeg(image: Tensor, quality: int) -> Tensor:
    """The image as it is after being saved as a JPEG and opened again."""
    buffer = io.BytesIO()
    pixels = to_array(255 * image.expand(3, -1, -1)).round().astype(np.uint8)
    Image.fromarray(pixels).save(buffer, "jpeg", quality=quality)
    return decode(Image.open(buffer), "a JPEG copy")


def to_array(images: Tensor) -> np.ndarray:
    """The form in which images are handed back: float32 NumPy, channels last."""
    array: Any = images.detach().movedim(-3, -1).cpu().numpy()
    return np.array(array, dtype=np.float32, order="C")
