"""Check our preprocessing against a model's own processor, and use the processor where the two differ.

A processor frames an image and normalises it in one go. Explanations need the two steps apart: they edit the framed
image, and their edits are only normalised. So the normalisation is measured on plain colours, and is then undone on the
processor's output, which leaves the framed image.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from xplain_i2i.classifier.description import Description
from xplain_i2i.classifier.feeding import PerChannel
from xplain_i2i.data.pixels import resize, size_of, with_channels
from xplain_i2i.errors import XplainError

MAX_PIXEL_ERROR = 1 / 255  # One level of an 8-bit image, to which processors round.
MAX_STATISTICS_ERROR = 1e-5  # Chosen by eye, well above the rounding of a measured mean or standard deviation.
# Libraries round sizes and crops in different ways. Widths that rise in small steps make a pixel's difference show.
TEST_SIZES = ((403, 301), (150, 197), (150, 198), (150, 199), (150, 200), (150, 201), (150, 202))
PLAIN_SIZE = (256, 256)
TEST_COLOUR = (200 / 255, 120 / 255, 40 / 255)

Processor = Callable[[Image.Image], Tensor]
"""From an RGB picture to the model's input, channels × height × width."""


@dataclass(frozen=True)
class _FramedByProcessor:
    """Runs the processor, and undoes all of its work but the framing."""

    processor: Processor
    mean: Tensor
    std: Tensor
    reverses_channels: bool = False

    def __call__(self, image: Tensor) -> Tensor:
        framed = _process(self.processor, image) * self.std + self.mean
        if self.reverses_channels:
            framed = framed.flip(0)
        return with_channels(framed, len(image)).clamp(0, 1).to(image.device)


def following_processor(stated: Description, processor: Processor) -> Description:
    """Return a description under which the model gets what its own processor would give it."""
    try:
        theirs = _measure(processor)
        size = size_of(theirs(_plain(TEST_COLOUR)))
        framing = replace(stated.framing, size=size)
        if not all(_alike(framing(image), theirs(image)) for image in _test_images()):
            framing = replace(framing, processor=theirs)
    except XplainError:
        raise
    except Exception as error:
        raise XplainError(
            f"The model's image processor failed on a test picture ({error!r:.200}). Pass another as processor=, or "
            "wrap the model with Classifier(model, classes=, size=, mean=, std=)."
        ) from error

    description = replace(stated, framing=framing, reverses_channels=theirs.reverses_channels)
    mean, std = theirs.mean.flatten().tolist(), theirs.std.flatten().tolist()
    if _close(stated.mean, mean) and _close(stated.std, std):
        return description
    return replace(description, mean=mean, std=std)


def _measure(processor: Processor) -> _FramedByProcessor:
    """Find the mean, the std and the order of channels from what the processor makes of plain colours."""
    black = _middle(_process(processor, _plain((0, 0, 0))))
    white = _middle(_process(processor, _plain((1, 1, 1))))
    std = 1 / (white - black)
    colour = _plain(TEST_COLOUR)
    expected = with_channels(_middle(colour), len(std))
    for reverses_channels in (False, True):
        measured = _FramedByProcessor(processor, -black * std, std, reverses_channels)
        if _alike(_middle(measured(colour)), with_channels(expected, 3)):
            return measured
    raise XplainError(
        "The model's image processor changes colours in a way that no mean and std describe. Call the processor and "
        "the model inside one function, and wrap that with Classifier(function, classes=, size=)."
    )


def _process(processor: Processor, image: Tensor) -> Tensor:
    levels = (255 * with_channels(image, 3)).round().byte()
    return processor(Image.fromarray(levels.permute(1, 2, 0).cpu().numpy())).float()


def _plain(colour: tuple[float, float, float]) -> Tensor:
    return torch.tensor(colour, dtype=torch.float32)[:, None, None].expand(3, *PLAIN_SIZE)


def _middle(image: Tensor) -> Tensor:
    """Return the middle pixel, shaped channels × 1 × 1. The edges may be padding."""
    height, width = size_of(image)
    return image[:, height // 2, width // 2, None, None]


def _test_images() -> list[Tensor]:
    """Make grey pictures with broad patches, which show a wrong crop, and fine grain, which shows a wrong filter."""
    generator = torch.Generator().manual_seed(0)
    images = []
    for size in TEST_SIZES:
        patches = resize(torch.rand(1, 12, 12, generator=generator), size)
        grain = torch.rand(1, *size, generator=generator)
        images.append((patches + grain) / 2)
    return images


def _alike(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and bool((first - second).abs().mean() <= MAX_PIXEL_ERROR)


def _close(stated: PerChannel, measured: list[float]) -> bool:
    return np.allclose(stated, measured, rtol=0, atol=MAX_STATISTICS_ERROR)
