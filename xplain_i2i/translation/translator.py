"""`Translator`: redraw an image as each class."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.decode import ImageLike, decode, name_of
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.pixels import batch_size, distance, shrink, with_channels
from xplain_i2i.data.sources import ImageSource, as_images
from xplain_i2i.edits.edit import Edit
from xplain_i2i.edits.warping import Edited
from xplain_i2i.errors import ImageError, XplainWarning, check_count
from xplain_i2i.nets.backbone import Features
from xplain_i2i.runtime.devices import batch_factor, full_precision
from xplain_i2i.runtime.processes import map_images
from xplain_i2i.storage import PathLike
from xplain_i2i.training.budget import Budget
from xplain_i2i.training.fit import FitOptions, fit
from xplain_i2i.training.fitted import Fitted, FittedModel
from xplain_i2i.training.inspection import Judges
from xplain_i2i.training.model_recipe import ModelChoices, ModelRecipe
from xplain_i2i.training.networks import EditorNetworks
from xplain_i2i.training.pictures import Samples
from xplain_i2i.training.pool import Pool
from xplain_i2i.translation import quality
from xplain_i2i.translation.methods import METHODS, TranslatorNetworks
from xplain_i2i.translation.presets import PRESETS
from xplain_i2i.translation.quality import TranslatorQuality

MEASURED_SIDE = 512  # Larger images are shrunk to this, which bounds the cost of measuring one.
DEFAULT_MINUTES = 10
SAMPLE_ROWS, MAX_SAMPLE_CLASSES = 6, 12


class Measurements(NamedTuple):
    distances: pd.DataFrame
    backbone_probabilities: pd.DataFrame | None


class _Row(NamedTuple):
    distances: np.ndarray
    probabilities: np.ndarray
    error: str = ""


class Translator(Fitted[TranslatorNetworks, TranslatorQuality]):
    KIND = "translator"
    METHODS = METHODS
    PRESETS = PRESETS
    QUALITY = TranslatorQuality

    @classmethod
    def fit(
        cls,
        data: ImageSource,
        out: PathLike,
        minutes: float | None = None,
        *,
        classifier: Classifier | None = None,
        steps: int | None = None,
        preset: str = "fast",
        backbone: PathLike | FittedModel | None = None,
        size: int | None = None,
        seed: int = 0,
        device: str | None = None,
        progress: bool = True,
        identity: float | None = None,
        cycle: float | None = None,
        width: int | None = None,
    ) -> "Translator":
        """Learn to translate between classes. Repeat the call to resume or extend the run.

        Args:
            data: an image set, or anything that `load_images` opens.
            out: the run's folder.
            classifier: the model that you will explain, which teaches the fit through queries alone. The images then
                need no labels. Leave it out to describe the data, as an audit needs.
            minutes, steps: the whole budget, 10 minutes by default. Only a `steps` run is repeatable.
            preset: "fast"; "tiny", which downloads nothing; "ungated", whose editor is not told the backbone's
                probabilities; or the paper's "cyclegan" or "stargan".
            backbone: a timm name or folder, or a fitted model whose backbone is reused.
            size: the working size, a multiple of 16.
            identity, cycle: for the paper's presets, the independent weights of those two losses.
            width: for the paper's presets, the first layer's filters: 64 in the paper.
        """
        options = FitOptions.of(Budget.of(minutes, steps, DEFAULT_MINUTES), seed, device, progress)
        width = None if width is None else check_count("width", width)
        preset_options = {"identity": identity, "cycle": cycle, "width": width}
        choices = ModelChoices(preset, backbone, size, classifier, preset_options)
        return fit(ModelRecipe(cls, data, options, choices), out)

    def translate(self, image: ImageLike) -> dict[str, np.ndarray]:
        """Return the image as each class, at its own size."""
        translations = self.translations(decode(image, name_of(image))[None])[0]
        return dict(zip(self.classes, translations.movedim(1, -1).cpu().numpy(), strict=True))

    def distances(self, images: ImageSource) -> pd.DataFrame:
        """Return the mean absolute difference from each translation: a row for each image, a column for each class.

        An image is measured at its own size, up to 512 px. One that cannot be read gets NaN and a warning, and
        `attrs["errors"]` says why.
        """
        return self.measure(as_images(images)).distances

    def measure(self, data: ImageSet) -> Measurements:
        """Return the distances, and the probabilities that the backbone gave on the way, if there is a backbone."""
        rows = list(map_images(lambda own: self._measure(data[own]), range(len(data)), "distances"))
        reasons = [row.error for row in rows if row.error]
        if reasons and len(reasons) == len(rows):
            raise ImageError(" ".join(reasons[:5]))
        if reasons:
            message = f"{len(reasons)} of the images have NaN distances. {' '.join(reasons[:5])}"
            warnings.warn(message, XplainWarning, stacklevel=2)

        names = pd.Index(data.names, name="image")
        distances = pd.DataFrame([row.distances for row in rows], names, self.classes, dtype=float)
        distances.attrs["errors"] = {name: row.error for name, row in zip(names, rows, strict=True) if row.error}
        if not isinstance(self.networks, EditorNetworks):
            return Measurements(distances, None)
        return Measurements(distances, pd.DataFrame([row.probabilities for row in rows], names, self.classes, float))

    def backbone_classifier(self) -> Classifier | None:
        """Return the backbone as a classifier, to set beside the distances. The paper's presets have none."""
        networks = self.networks
        if not isinstance(networks, EditorNetworks):
            return None

        def logits(images: Tensor) -> Tensor:
            return networks.frozen_backbone.read(shrink(images, MEASURED_SIDE).to(self.device), self.spec.views).logits

        return Classifier(logits, self.classes, output="logits")

    @torch.no_grad()
    def edit(self, images: Tensor, targets: Tensor, rivals: Tensor | None = None) -> Edit:
        """Return one pass of the editor toward each target. `rivals` are the classes to leave."""
        return self.networks.edit(images, targets, rivals)

    @torch.no_grad()
    def quick_logits(self, images: Tensor) -> Tensor:
        """Return the backbone's logits from one look, without its probe. The paper's presets have no backbone."""
        assert isinstance(self.networks, EditorNetworks)
        return self.networks.frozen_backbone(images).logits

    def translations(self, images: Tensor, features: Features | None = None) -> Tensor:
        """Return images × classes × channels × height × width, on the translator's device."""
        return self.translations_with_flows(images, features).images.unflatten(0, (len(images), -1))

    @torch.no_grad()
    @full_precision()
    def translations_with_flows(self, images: Tensor, features: Features | None = None) -> Edited:
        """Return the first image as each class, then the second, and so on."""
        images = with_channels(images.to(self.device), max(images.shape[1], self.spec.channels))
        translate = self.networks.translate_fn(images, features)
        image_count, channels, height, width = images.shape
        class_count = len(self.classes)
        # They are stored with channels last, so that `translate` need not copy a large result.
        results = images.new_empty(image_count * class_count, height, width, channels).movedim(-1, 1)
        flows = []
        for pairs in torch.arange(len(results), device=self.device).split(batch_size(images[0])):
            results[pairs], own_flows = translate(pairs // class_count, pairs % class_count)
            flows.append(own_flows)
        return Edited(results, torch.cat(flows))

    def samples(self, pool: Pool) -> Samples:
        images = pool.take(pool.validation[:SAMPLE_ROWS]).images
        translate = self.networks.translate_fn(images, None)
        rows = torch.arange(len(images), device=self.device)
        shown = self.classes[:MAX_SAMPLE_CLASSES]
        columns = [translate(rows, torch.full_like(rows, target)).images for target in range(len(shown))]
        return Samples(torch.stack([images, *columns], dim=1), ["input", *shown])

    def assess(self, judges: Judges) -> TranslatorQuality:
        return quality.assess(self.networks, judges)

    def assessing_seconds(self, judges: Judges) -> float:
        return quality.assessing_seconds(self.networks, judges)

    def _measure(self, data: ImageSet) -> Iterator[_Row]:
        """Yield a row for each image in turn, an unreadable one included."""
        unknown = np.full(len(self.classes), np.nan)
        errors: dict[int, str] = {}
        done = 0
        for indices, images in data.batches(lambda image: shrink(image, MEASURED_SIDE), self._batch_size, errors):
            for index, row in zip(indices, self._measure_batch(torch.stack(images)), strict=True):
                yield from (_Row(unknown, unknown, errors[skipped]) for skipped in range(done, index))
                yield row
                done = index + 1
        yield from (_Row(unknown, unknown, errors[skipped]) for skipped in range(done, len(data)))

    @torch.no_grad()
    @full_precision()
    def _measure_batch(self, images: Tensor) -> list[_Row]:
        images = images.to(self.device)
        features = self.networks.read(images)
        distances = distance(self.translations(images, features), images[:, None])
        probabilities = torch.full_like(distances, torch.nan) if features is None else features.logits.softmax(1)
        return [_Row(*row) for row in zip(distances.cpu().numpy(), probabilities.cpu().numpy(), strict=True)]

    def _batch_size(self, image: Tensor) -> int:
        return max(1, batch_factor(self.device) * batch_size(image) // len(self.classes))
