"""`Autoencoder`: images to codes, and codes to images."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from xplain_i2i import storage
from xplain_i2i.abele import progressive
from xplain_i2i.abele.codebook import Codebook
from xplain_i2i.abele.methods import Decoder, Drawing, Editing, Method
from xplain_i2i.abele.quality import AutoencoderQuality, assess
from xplain_i2i.data.decode import ImageLike, decode, name_of, to_array
from xplain_i2i.data.pixels import batch_size, resize, with_channels
from xplain_i2i.data.sources import as_images
from xplain_i2i.errors import XplainError
from xplain_i2i.results.rules import as_codes
from xplain_i2i.training.fit import fit
from xplain_i2i.training.fitted import Fitted
from xplain_i2i.training.loop import Phase
from xplain_i2i.training.pool import Pool
from xplain_i2i.training.presets import EDITOR_PRESETS, Preset
from xplain_i2i.training.run import Budget

PRESETS = {
    "fast": replace(EDITOR_PRESETS["fast"], backbone_share=0.53),
    "tiny": EDITOR_PRESETS["tiny"],
    "pgaae": Preset(None, 0, progressive.SIZES[2:], progressive.SIZES),
}


class Autoencoder(Fitted):
    KIND = "autoencoder"
    QUALITY = AutoencoderQuality
    quality: AutoencoderQuality

    @classmethod
    def fit(
        cls,
        data: Any,
        out: storage.PathLike,
        minutes: float | None = None,
        *,
        steps: int | None = None,
        preset: str = "fast",
        backbone: storage.PathLike | Fitted | None = None,
        size: int | None = None,
        seed: int = 0,
        device: str | None = None,
        progress: bool = True,
    ) -> "Autoencoder":
        """Learn a latent space of labelled images. Repeat the call to resume or extend the run.

        The arguments are those of `Translator.fit`, with 12 minutes by default. `preset="pgaae"` is the paper's
        network, which grows from 7 px up to `size`: 14, 28, 56, 112 or 224.
        """
        budget = Budget.of(minutes, steps, 12)
        return fit(cls, PRESETS, data, out, budget, preset, backbone, size, seed, device, progress)

    @property
    def edits(self) -> bool:
        """Whether decoding edits a given image, rather than drawing one from the code alone."""
        return self.spec.backbone is not None

    @cached_property
    def method(self) -> Method:
        return Editing(self) if self.edits else Drawing(self)

    @property
    def latents(self) -> int:
        return self.method.latents

    @property
    def codebook(self) -> Codebook:
        return self.networks.codebook

    def _build(self) -> dict[str, nn.Module]:
        return self.method.build() | {"codebook": Codebook(self.latents)}

    def phases(self, pool: Pool) -> Sequence[Phase]:
        return self.method.phases(pool)

    def assess(self, pool: Pool) -> AutoencoderQuality:
        if not self.edits:
            self.networks.codebook.fill(pool, self.codes_of)
        return assess(self, pool)

    def samples(self, pool: Pool) -> tuple[Tensor, list[str]]:
        images, _ = pool.take(pool.validation[:7])
        codes = self.codes_of(images)
        ways = torch.linspace(0, 1, 5, device=self.device)[:, None]
        rows = [
            torch.cat([image[None], self.decoder(image)[1](code.lerp(goal, ways)), other[None]])
            for image, code, other, goal in zip(images, codes, images.roll(-1, 0), codes.roll(-1, 0), strict=True)
        ]
        return torch.stack(rows), ["input", "own code", "25%", "50%", "75%", "other's code", "other image"]

    def encode(self, images: Any) -> np.ndarray:
        """Images × latents."""
        batches = as_images(images).batches(lambda image: resize(image, self.size), batch_size)
        codes = [self.codes_of(torch.stack(batch)).cpu().numpy() for _, batch in batches]
        return np.concatenate(codes) if codes else np.empty((0, self.latents), np.float32)

    def decode(self, codes: Any, like: ImageLike | None = None) -> np.ndarray:
        """An image for each code, at the size of `like`. The default presets edit that image, and so need it."""
        points = torch.from_numpy(as_codes(codes, self.latents)).float()
        if like is None and self.edits:
            raise XplainError("This autoencoder decodes by editing an image. Pass it: decode(codes, like=image).")
        blank = torch.zeros(self.spec.channels, self.size, self.size)
        return to_array(self.decoder(blank if like is None else decode(like, name_of(like)))[1](points))

    @torch.no_grad()
    def codes_of(self, images: Tensor) -> Tensor:
        return self.method.encode(resize(images.to(self.device), self.size))

    @torch.no_grad()
    def decoder(self, image: Tensor) -> tuple[Tensor, Decoder]:
        """The image's code, and a function from codes to images of its size. The image is read only once."""
        images = with_channels(image[None].to(self.device), max(len(image), self.spec.channels))
        own, draw = self.method.decoder(images)

        @torch.no_grad()
        def draw_all(codes: Tensor) -> Tensor:
            parts = codes.to(self.device).split(batch_size(images[0])) if len(codes) else []
            return torch.cat([images[:0], *map(draw, parts)])

        return own[0], draw_all

    @torch.no_grad()
    def validity(self, codes: Tensor) -> Tensor:
        """The discriminator's logit for each code, whatever else is in the batch."""
        return self.method.validity(codes.to(self.device)).cpu()
