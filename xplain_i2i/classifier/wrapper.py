"""`Classifier`: any model behind one interface."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.classifier import models, outputs
from xplain_i2i.classifier.dry_run import DryRun, dry_run, dry_run_at_any_size, telling_values
from xplain_i2i.classifier.feeding import Feed, Normalisation, PerChannel
from xplain_i2i.classifier.framing import Framing, Size
from xplain_i2i.classifier.hugging_face import ImageProcessor
from xplain_i2i.classifier.loading import ModelSource, describe
from xplain_i2i.classifier.models import Model
from xplain_i2i.data.imageset import class_names
from xplain_i2i.data.pixels import resize, with_channels
from xplain_i2i.data.sources import ImageSource, as_images
from xplain_i2i.errors import ImageError, XplainError, check_choice, check_count
from xplain_i2i.runtime.devices import choose_device
from xplain_i2i.storage import PathLike

GRADIENT_HINT = "Gradient methods need a torch model from end to end. Use 'occlusion', 'lime' or either backend."


class Classifier:
    """A black box with its preprocessing.

    Args:
        model: a torch module, an ONNX session, a scikit-learn estimator, or a function. A function gets a float
            tensor, batch × channels × height × width, in [0, 1], normalised only if `mean` and `std` are given.
        classes: the names in the model's order; "0", "1", ... by default.
        size: the side, or (height, width), that the whole frame is resized to. By default images keep their size.
        mean, std: the normalisation. Modules and sessions must state it; 0 and 1 mean none.
        output: "logits", "probabilities", "sigmoid-logits" or "labels"; by default read from the output where
            that leaves no doubt.
        crop: keep the proportions, and cut this central share of the shorter side.
        squash: with `crop`, cut that share of both sides instead.
        channels: 1 or 3; by default what the model accepts.
        batch_size: the most images in one call; by default chosen from their size.
    """

    def __init__(
        self,
        model: Model,
        classes: Sequence[str] | None = None,
        *,
        size: int | Size | None = None,
        mean: PerChannel | None = None,
        std: PerChannel | None = None,
        output: str | None = None,
        crop: float | None = None,
        squash: bool = False,
        interpolation: str = "bilinear",
        channels: int | None = None,
        batch_size: int | None = None,
    ) -> None:
        models.check_model(model)
        if output is not None:
            check_choice("output", output, outputs.KINDS)
        self.model: Any = model
        self.framing = Framing.of(size, crop, squash, interpolation)
        feed = _stated_feed(model, mean, std, channels, batch_size)

        run: DryRun | None
        if self.framing.size is None:
            run = dry_run_at_any_size(model, feed)
        else:
            may_be_grey = channels is None and len(feed.normalisation.mean) == 1
            run = dry_run(model, feed, self.framing.size, may_be_grey)
        self._feed = feed if run is None else run.feed

        stated_output = output or models.declared_output(model)
        self._settled_output = self._settle_output(run, stated_output)
        self.output = self._settled_output or stated_output
        self.classes = self._settle_classes(run, classes)

    @classmethod
    def load(
        cls,
        source: ModelSource,
        *,
        weights: Enum | None = None,
        processor: ImageProcessor | None = None,
        **overrides: Any,
    ) -> "Classifier":
        """Wrap a timm, torchvision or Hugging Face model with its own preprocessing and class names.

        Args:
            source: a folder, a timm name, a Hugging Face id, "torchvision:resnet50", a torchvision weights object, or
                a model in memory.
            weights: the weights object of a torchvision model in memory.
            processor: the image processor of a Hugging Face model in memory.
            overrides: arguments of `Classifier`, which replace what the model states.
        """
        stated = describe(source, weights, processor)
        arguments: dict[str, Any] = {
            "size": stated.framing.size,
            "squash": stated.framing.squash,
            "interpolation": stated.framing.interpolation,
            "mean": stated.mean,
            "std": stated.std,
            "output": stated.output,
            "channels": stated.channels,
        }
        classifier = cls(stated.model, **arguments | overrides)
        if "crop" not in overrides:  # A model may state a crop above 1, which from a user would be a slip.
            classifier.framing = replace(classifier.framing, crop=stated.framing.crop)
        # Names that do not fit the dry run were left behind by an earlier head.
        if "classes" not in overrides and len(stated.classes) == len(classifier.classes):
            classifier.classes = stated.classes
        return classifier

    @classmethod
    def fit(
        cls,
        data: ImageSource,
        arch: PathLike | None = None,
        out: PathLike = "runs/classifier",
        minutes: float | None = None,
        *,
        steps: int | None = None,
        preset: str | None = None,
        size: int | None = None,
        seed: int = 0,
        device: str | None = None,
        progress: bool = True,
    ) -> "Classifier":
        """Fine-tune a baseline black box, and save it in `out` as a timm folder. Repeat the call to resume.

        Args:
            arch: a timm name or folder; the preset's own by default.
            minutes, steps: the whole budget, 10 minutes by default.
            preset: "efficientnet_b3" (softmax; the translation paper's), "resnet50" (one-vs-rest sigmoids; the ABELE
                paper's, and the default for that `arch`), or "tiny", which trains from scratch and downloads nothing.
            size: by default the images' own, up to 224 px.
        """
        from xplain_i2i.fitting.classifier import fit_classifier

        classifier = cls.load(fit_classifier(data, arch, out, minutes, steps, preset, size, seed, device, progress))
        classifier.model.to(choose_device(device))
        return classifier

    def __repr__(self) -> str:
        return f"Classifier({type(self.model).__name__}, {len(self.classes)} classes, size={self.framing.size})"

    @property
    def channels(self) -> int:
        return self._feed.channels

    def batch_size(self, image: Tensor) -> int:
        """Return how many such images go to the model in one call."""
        return self._feed.batch_size(self.model, image)

    def prepare(self, image: Tensor) -> Tensor:
        """Return a decoded image as the model sees it, before normalisation."""
        return with_channels(self.framing(image), self.channels)

    def predict_proba(self, images: ImageSource) -> np.ndarray:
        """Return images × classes. Independent sigmoids are kept as they are, and a bare label counts as certain."""
        data = as_images(images)
        probabilities = np.empty((len(data), len(self.classes)))
        for indices, batch in data.batches(self.prepare, self.batch_size):
            names = [data.names[index] for index in indices]
            probabilities[indices] = self.query(torch.stack(batch), names)
        return probabilities

    def query(self, batch: Tensor, names: Sequence[str]) -> np.ndarray:
        """Return the probabilities of images that are already prepared. `names` are for error messages."""
        values = self._feed.scores(self.model, batch)
        broken = outputs.broken_rows(values)
        if broken.any():
            raise ImageError(
                f"The model returned NaN or infinity for {names[int(broken.argmax())]}. "
                "Check its weights and precision, and the mean and std."
            )
        kind = self._settled_output or outputs.settle_kind(values, self.output)
        return outputs.to_probabilities(values, kind, self.classes)

    def differentiable(self, batch: Tensor) -> Tensor:
        """Return the logits of prepared images, a column for each class, with a gradient back to those images."""
        try:
            scores = outputs.scores_in(self._feed.call(self.model, batch), len(batch))
        except (RuntimeError, TypeError) as error:
            raise XplainError(f"The model gives no gradients ({error!s:.150}). {GRADIENT_HINT}") from error
        if self.output == "labels" or not isinstance(scores, Tensor) or not scores.requires_grad:
            raise XplainError(f"The model gives no gradients. {GRADIENT_HINT}")
        scores = scores.reshape(len(batch), -1).float().cpu()
        kind = self.output or outputs.settle_kind(scores.detach().numpy(), None)
        return outputs.to_logits(scores, kind)

    def around(self, model: Model) -> "Classifier":
        """Return a classifier with the same preprocessing and classes, around another model."""
        other = copy.copy(self)
        other.model = model
        return other

    def fingerprint(self) -> list[object]:
        """Return what tells this classifier from another: its settings, and roughly its weights and its answers.

        Saved jobs hold this value, so the numbers that shape it must stay as they are.
        """
        module = models.module_of(self.model)
        parameters = [] if module is None else module.parameters()
        total_weight = sum(float(weights.detach().cpu().double().abs().sum()) for weights in parameters)

        coarse_noise = torch.rand(2, 3, 8, 8, generator=torch.Generator().manual_seed(0))
        noise = torch.stack([self.prepare(resize(image, 64)) for image in coarse_noise])
        answers = []
        with suppress(XplainError):  # A model without size= may take only its own images' size.
            first_classes = self.query(noise, ["noise"] * len(noise))[:, :8]
            answers = np.log(first_classes.clip(1e-9)).round(1).tolist()

        mean, std = self._feed.normalisation.mean.tolist(), self._feed.normalisation.std.tolist()
        return [self.classes, repr(self.framing), mean, std, f"{total_weight:.6g}", answers]

    def _settle_output(self, run: DryRun | None, stated: str | None) -> str | None:
        """Return the kind of output, or None if the dry run cannot tell. Each answer must then show its own kind."""
        if run is None or outputs.broken_rows(run.values).any():
            return None
        values = run.values if stated else telling_values(self.model, run)
        if self.framing.size is None and stated is None:  # The user's images may be nothing like the size tried.
            return outputs.infer_kind(values)
        return outputs.settle_kind(values, stated)

    def _settle_classes(self, run: DryRun | None, given: Sequence[str] | None) -> list[str]:
        classes = getattr(self.model, "classes_", None) if given is None else given
        if classes is None:
            if run is None or self.output == "labels":
                raise XplainError("The model's classes are not known. Pass their names, in its order, as classes=.")
            classes = [str(position) for position in range(max(2, run.values.shape[1]))]
        names = class_names(classes)
        if len(names) < 2:
            raise XplainError("A classifier needs two classes or more. For one logit, pass [negative, positive].")
        if run is not None and self.framing.size is not None:
            outputs.check_width(run.values, self.output, names)
        return names


def _stated_feed(
    model: Model, mean: PerChannel | None, std: PerChannel | None, channels: int | None, batch_size: int | None
) -> Feed:
    """Check a user's arguments, and return the form of input that the dry run should try first."""
    normalisation = Normalisation.of(model, mean, std)
    if channels is None:
        lists_one_mean = np.shape(np.asarray(mean)) == (1,)
        channels = 1 if lists_one_mean else 3
    elif channels not in (1, 3):
        raise XplainError(f"channels= must be 1 or 3, not {channels!r}.")
    if batch_size is None:
        return Feed(normalisation, channels, models.declared_batch_size(model))
    return Feed(normalisation, channels, check_count("batch_size", batch_size))
