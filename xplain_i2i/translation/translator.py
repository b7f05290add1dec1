"""`Translator`: redraw an image as each class."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm.auto import tqdm

from xplain_i2i import storage
from xplain_i2i.data.decode import ImageLike, decode, name_of
from xplain_i2i.data.pixels import batch_size, distance, resize, shrink, with_channels
from xplain_i2i.data.sources import as_images
from xplain_i2i.errors import ImageError, XplainWarning
from xplain_i2i.nets.backbone import Features
from xplain_i2i.nets.editor import Edit, Editor
from xplain_i2i.training.fit import EDITOR_PRESETS, fit
from xplain_i2i.training.fitted import Fitted
from xplain_i2i.training.loop import Phase
from xplain_i2i.training.pool import Pool
from xplain_i2i.training.run import Budget
from xplain_i2i.translation.phase import TranslationPhase, steering
from xplain_i2i.translation.quality import TranslatorQuality, assess

MEASURED_SIDE = 512


class Translator(Fitted):
    KIND = "translator"
    QUALITY = TranslatorQuality
    quality: TranslatorQuality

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
    ) -> "Translator":
        """Learn to translate between the classes of labelled images. Repeat the call to resume or extend the run.

        Args:
            data: an image set, or anything that `load_images` opens.
            out: the run's folder.
            minutes, steps: the whole budget, 10 minutes by default. Only a `steps` run is repeatable.
            preset: "fast", or "tiny", which downloads nothing.
            backbone: a timm name or folder, or a fitted model whose backbone is reused.
            size: the working size, a multiple of 16.
        """
        budget = Budget.of(minutes, steps, 10)
        return fit(cls, EDITOR_PRESETS, data, out, budget, preset, backbone, size, seed, device, progress)

    def _build(self) -> dict[str, nn.Module]:
        widths = EDITOR_PRESETS[self.spec.preset].editor_widths
        return {"editor": Editor(self.networks.backbone, self.spec.channels, len(self.classes), widths)}

    def phases(self, pool: Pool) -> list[Phase]:
        return [TranslationPhase(self.networks.backbone, self.networks.editor, pool, share=1)]

    def samples(self, pool: Pool) -> tuple[Tensor, list[str]]:
        images, _ = pool.take(pool.validation[:6])
        return torch.cat([images[:, None], self.translations(images)], 1), ["input", *self.classes]

    def assess(self, pool: Pool) -> TranslatorQuality:
        return assess(self.backbone, self.translations, pool)

    def translate(self, image: ImageLike) -> dict[str, np.ndarray]:
        """The image as each class, at its own size."""
        translations = self.translations(decode(image, name_of(image))[None])[0]
        return dict(zip(self.classes, translations.movedim(1, -1).cpu().numpy(), strict=True))

    def distances(self, images: Any) -> pd.DataFrame:
        """The mean absolute difference from each translation: a row for each image, a column for each class.

        An image is measured at its own size, up to 512 px. One that cannot be read gets NaN and a warning, and
        `attrs["errors"]` says why.
        """
        data = as_images(images)
        table = np.full((len(data), len(self.classes)), np.nan)
        errors: dict[int, str] = {}
        with tqdm(desc="distances", total=len(data), leave=False, disable=None, delay=2) as bar:
            for indices, batch in data.batches(lambda image: shrink(image, MEASURED_SIDE), self._batch_size, errors):
                stacked = torch.stack(batch).to(self.device)
                table[indices] = distance(self.translations(stacked), stacked[:, None]).cpu().numpy()
                bar.update(len(batch))
        if errors:
            message = " ".join(list(errors.values())[:5])
            if len(errors) == len(data):
                raise ImageError(message)
            warnings.warn(f"{len(errors)} of the images have NaN distances. {message}", XplainWarning, 2)
        frame = pd.DataFrame(table, pd.Index(data.names, name="image"), self.classes)
        frame.attrs["errors"] = {data.names[index]: reason for index, reason in errors.items()}
        return frame

    @torch.no_grad()
    def translations(self, images: Tensor) -> Tensor:
        """Images × classes × channels × height × width, on the translator's device.

        The editor goes over each image twice. The backbone sets the strength of each pass: next to none for a class
        that the image already has.
        """
        images = with_channels(images.to(self.device), max(images.shape[1], self.spec.channels))
        small = resize(images, self.size)
        features = self.backbone.read(small, self.spec.views)
        count = len(self.classes)
        # Stored channels last, so that `translate` need not copy a large result.
        results = images.new_empty(len(images) * count, *images.shape[2:], images.shape[1]).movedim(-1, 1)
        for pairs in torch.arange(len(results), device=self.device).split(batch_size(images[0])):
            rows, targets = pairs // count, pairs % count
            need = _need(features.logits[rows], targets)
            once = self.edit(small[rows], targets, features.rows(rows)).apply(images[rows], need)
            seen = self.backbone(once)
            still = need * (0.4 + 0.6 * _need(seen.logits, targets))
            results[pairs] = self.edit(once, targets, seen).apply(once, still)
        return results.unflatten(0, (len(images), count))

    def edit(self, images: Tensor, targets: Tensor, features: Features, rivals: Tensor | None = None) -> Edit:
        """One pass toward each target. Where the backbone already sees the target, `rivals` are what to leave."""
        return self.networks.editor(images, features, *steering(features.logits, targets, rivals))

    def _batch_size(self, image: Tensor) -> int:
        return max(1, batch_size(image) // len(self.classes))


def _need(logits: Tensor, targets: Tensor) -> Tensor:
    """Near 1 where another class leads the target, and near 0 where the target leads."""
    rival = logits.masked_fill(F.one_hot(targets, logits.shape[1]).bool(), -torch.inf).amax(1)
    # Steep near a tie, but with long tails, so that distances still rank the images that the backbone is sure of.
    lag = 4 * (rival - logits.gather(1, targets[:, None])[:, 0])
    return 0.5 + 0.5 * lag * (1 + lag**2).rsqrt()
