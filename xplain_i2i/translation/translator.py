"""`Translator`: redraw an image as each class."""

import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from xplain_i2i import shards, storage
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.decode import ImageLike, decode, name_of
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.pixels import batch_size, distance, shrink, with_channels
from xplain_i2i.data.sources import as_images
from xplain_i2i.edits.edit import Edit
from xplain_i2i.errors import ImageError, XplainWarning, check_count
from xplain_i2i.nets.backbone import Features
from xplain_i2i.runtime.devices import batch_factor
from xplain_i2i.training.fit import fit
from xplain_i2i.training.fitted import Fitted
from xplain_i2i.training.loop import Phase
from xplain_i2i.training.pool import Pool
from xplain_i2i.training.presets import EDITOR_PRESETS, Preset
from xplain_i2i.training.run import Budget, now
from xplain_i2i.translation.methods import CycleGan, Gated, Method, StarGan, Ungated
from xplain_i2i.translation.quality import TranslatorQuality, assess, assessed

MEASURED_SIDE = 512

_FAST = replace(EDITOR_PRESETS["fast"], erases=True)
PRESETS = {
    "fast": replace(_FAST, probe_sizes=range(64, 225, 32)),
    "tiny": replace(EDITOR_PRESETS["tiny"], erases=True),
    "ungated": _FAST,
    "cyclegan": Preset(None, 0, range(32, 257, 16), options={"identity": 5, "cycle": 0, "width": 64}, most_classes=2),
    "stargan": Preset(None, 0, range(32, 129, 16), options={"identity": 786, "cycle": 10, "width": 64}),
}
_METHODS: dict[str, type[Method]] = {"ungated": Ungated, "cyclegan": CycleGan, "stargan": StarGan}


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
        identity: float | None = None,
        cycle: float | None = None,
        width: int | None = None,
    ) -> "Translator":
        """Learn to translate between the classes of labelled images. Repeat the call to resume or extend the run.

        Args:
            data: an image set, or anything that `load_images` opens.
            out: the run's folder.
            minutes, steps: the whole budget, 10 minutes by default. Only a `steps` run is repeatable.
            preset: "fast"; "tiny", which downloads nothing; "ungated", whose editor is not told the backbone's
                probabilities; or the paper's "cyclegan" or "stargan".
            backbone: a timm name or folder, or a fitted model whose backbone is reused.
            size: the working size, a multiple of 16.
            identity, cycle: for the paper's presets, the independent weights of those two losses.
            width: for the paper's presets, the first layer's filters: 64 in the paper.
        """
        budget = Budget.of(minutes, steps, 10)
        options = {
            "identity": identity,
            "cycle": cycle,
            "width": None if width is None else check_count("width", width),
        }
        return fit(cls, PRESETS, data, out, budget, preset, backbone, size, seed, device, progress, **options)

    @cached_property
    def method(self) -> Method:
        return _METHODS.get(self.spec.preset, Gated)(self)

    def _build(self) -> dict[str, nn.Module]:
        return self.method.build()

    def phases(self, pool: Pool) -> list[Phase]:
        return [self.method.phase(pool)]

    def samples(self, pool: Pool) -> tuple[Tensor, list[str]]:
        images, _ = pool.take(pool.validation[:6])
        return torch.cat([images[:, None], self.translations(images)], 1), ["input", *self.classes]

    def assess(self, pool: Pool) -> TranslatorQuality:
        return self._assess(pool, assessed(pool, self.spec.backbone is not None))

    def assessing_seconds(self, pool: Pool) -> float:
        positions = assessed(pool, self.spec.backbone is not None)
        few = positions[: max(2, 24 // len(self.classes))]
        self._assess(pool, few[:2])  # The first call sets things up.
        started = now()
        self._assess(pool, few)
        return (now() - started) * len(positions) / len(few)

    def _assess(self, pool: Pool, positions: Tensor) -> TranslatorQuality:
        return assess(self.backbone if self.spec.backbone else None, self.translations, pool, positions)

    def translate(self, image: ImageLike) -> dict[str, np.ndarray]:
        """The image as each class, at its own size."""
        translations = self.translations(decode(image, name_of(image))[None])[0]
        return dict(zip(self.classes, translations.movedim(1, -1).cpu().numpy(), strict=True))

    def distances(self, images: Any) -> pd.DataFrame:
        """The mean absolute difference from each translation: a row for each image, a column for each class.

        An image is measured at its own size, up to 512 px. One that cannot be read gets NaN and a warning, and
        `attrs["errors"]` says why.
        """
        return self.measure(as_images(images))[0]

    def measure(self, data: ImageSet) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        """The distances, and the probabilities that the backbone gave on the way, if there is one."""
        table = np.full((len(data), 2, len(self.classes)), np.nan)
        errors: dict[int, str] = {}
        for rows, values, failed in shards.gather(lambda: self._measure(data, shards.own(len(data)))):
            table[rows] = values
            errors |= failed
        if errors:
            message = " ".join(list(errors.values())[:5])
            if len(errors) == len(data):
                raise ImageError(message)
            warnings.warn(f"{len(errors)} of the images have NaN distances. {message}", XplainWarning, 2)
        frame, said = (pd.DataFrame(table[:, i], pd.Index(data.names, name="image"), self.classes) for i in (0, 1))
        frame.attrs["errors"] = {data.names[index]: reason for index, reason in errors.items()}
        return frame, said if self.spec.backbone else None

    def edit(self, images: Tensor, targets: Tensor, rivals: Tensor | None = None) -> Edit:
        """Return one pass of the editor toward each target. `rivals` are the classes to leave."""
        return self.method.edit(images, targets, rivals)

    def backbone_classifier(self) -> Classifier | None:
        """The backbone as a classifier, to set beside the distances. The paper's presets have none."""
        if self.spec.backbone is None:
            return None

        def logits(images: Tensor) -> Tensor:
            return self.backbone.read(shrink(images, MEASURED_SIDE).to(self.device), self.spec.views).logits

        return Classifier(logits, self.classes, output="logits")

    @torch.no_grad()
    def translations(self, images: Tensor, read: Features | None = None) -> Tensor:
        """Images × classes × channels × height × width, on the translator's device."""
        images = with_channels(images.to(self.device), max(images.shape[1], self.spec.channels))
        draw = self.method.drawer(images, read)
        count = len(self.classes)
        # Stored channels last, so that `translate` need not copy a large result.
        results = images.new_empty(len(images) * count, *images.shape[2:], images.shape[1]).movedim(-1, 1)
        for pairs in torch.arange(len(results), device=self.device).split(batch_size(images[0])):
            results[pairs] = draw(pairs // count, pairs % count)
        return results.unflatten(0, (len(images), count))

    @torch.no_grad()
    def _measure(self, data: ImageSet, rows: list[int]) -> tuple[list[int], np.ndarray, dict[int, str]]:
        values = np.full((len(rows), 2, len(self.classes)), np.nan)
        errors: dict[int, str] = {}
        batches = data[rows].batches(lambda image: shrink(image, MEASURED_SIDE), self._batch_size, errors)
        with tqdm(desc="distances", total=len(rows), leave=False, disable=None, delay=2) as bar:
            for indices, batch in batches:
                stacked = torch.stack(batch).to(self.device)
                read = self.backbone.read(stacked, self.spec.views) if self.spec.backbone else None
                values[indices, 1] = np.nan if read is None else read.logits.softmax(1).cpu().numpy()
                values[indices, 0] = distance(self.translations(stacked, read), stacked[:, None]).cpu().numpy()
                bar.update(len(batch))
        return rows, values, {rows[index]: reason for index, reason in errors.items()}

    def _batch_size(self, image: Tensor) -> int:
        return max(1, batch_factor(self.device) * batch_size(image) // len(self.classes))
