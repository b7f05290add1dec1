"""`Classifier`: any model behind one interface."""

import copy
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.classifier import models, outputs
from xplain_i2i.classifier.framing import Framing
from xplain_i2i.classifier.loading import describe
from xplain_i2i.data.imageset import class_names
from xplain_i2i.data.pixels import resize, with_channels
from xplain_i2i.data.sources import as_images
from xplain_i2i.errors import ImageError, XplainError, check_choice, check_count
from xplain_i2i.lockstep import batched
from xplain_i2i.runtime.devices import batch_factor, choose_device
from xplain_i2i.storage import PathLike

_BATCH_PIXELS = 6 * 224 * 224  # On a CPU, larger batches fall out of the cache and run slower.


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
        model: Any,
        classes: Sequence[str] | None = None,
        *,
        size: int | tuple[int, int] | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        output: str | None = None,
        crop: float | None = None,
        squash: bool = False,
        interpolation: str = "bilinear",
        channels: int | None = None,
        batch_size: int | None = None,
    ) -> None:
        self.model = model
        self._function = models.as_function(model)
        self.framing = Framing.of(size, crop, squash, interpolation)
        self._mean, self._std = _normalisation(model, mean, std)
        if output is not None:
            check_choice("output", output, outputs.KINDS)
        elif not callable(model) and hasattr(model, "predict"):
            output = "probabilities" if hasattr(model, "predict_proba") else "labels"
        self.output = output
        if batch_size is None and models.is_onnx(model) and model.get_inputs()[0].shape[0] == 1:
            batch_size = 1
        self._batch_size = None if batch_size is None else check_count("batch_size", batch_size)
        if channels not in (None, 1, 3):
            raise XplainError(f"channels= must be 1 or 3, not {channels!r}.")
        self.channels = channels or (1 if np.shape(np.asarray(mean)) == (1,) else 3)
        self._layout = torch.contiguous_format
        self._gives_logits = False

        probed = None if size is None else self._dry_run(try_grey=channels is None)
        classes = getattr(model, "classes_", None) if classes is None else classes
        if classes is None:
            if probed is None or self.output == "labels":
                raise XplainError("The model's classes are not known. Pass their names, in its order, as classes=.")
            classes = [str(index) for index in range(max(2, probed.shape[1]))]
        self.classes = class_names(classes)
        if len(self.classes) < 2:
            raise XplainError("A classifier needs two classes or more. For one logit, pass [negative, positive].")
        if probed is not None:
            outputs.check_width(probed, self.output, self.classes)

    @classmethod
    def load(cls, source: Any, **overrides: Any) -> "Classifier":
        """Wrap a timm, torchvision or Hugging Face model with its own preprocessing and class names.

        `source` is a folder, a timm name, a Hugging Face id, "torchvision:resnet50", a torchvision weights object,
        or a model already in memory. Pass `weights=` with a torchvision module and `processor=` with a Hugging Face
        one. Any other keyword replaces what the model states.
        """
        model, stated = describe(source, overrides.pop("weights", None), overrides.pop("processor", None))
        names = stated.pop("classes", None)
        classifier = cls(model, **stated | overrides)
        # Names that do not fit the dry run were left behind by an earlier head.
        if "classes" not in overrides and names and len(names) == len(classifier.classes):
            classifier.classes = names
        return classifier

    @classmethod
    def fit(
        cls,
        data: Any,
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
        from xplain_i2i.fitting.classifier import fit_folder

        classifier = cls.load(fit_folder(data, arch, out, minutes, steps, preset, size, seed, device, progress))
        classifier.model.to(choose_device(device))
        return classifier

    def __repr__(self) -> str:
        return f"Classifier({type(self.model).__name__}, {len(self.classes)} classes, size={self.framing.size})"

    def prepare(self, image: Tensor) -> Tensor:
        """A decoded image as the model sees it, before normalisation."""
        return with_channels(self.framing(image), self.channels)

    def predict_proba(self, images: Any) -> np.ndarray:
        """Images × classes. Independent sigmoids are kept as they are, and a bare label counts as certain."""
        data = as_images(images)
        rows = [
            self.query(torch.stack(batch), [data.names[index] for index in indices])
            for indices, batch in data.batches(self.prepare, self.batch_size)
        ]
        return np.concatenate(rows) if rows else np.empty((0, len(self.classes)))

    def query(self, batch: Tensor, names: Sequence[str]) -> np.ndarray:
        """The probabilities of images that are already prepared. `names` are for error messages."""
        values = batched(self._call, batch)
        if values.dtype.kind == "f":
            # Minus infinity is a valid log-probability, so long as some class is left.
            broken = (np.isnan(values) | (values == np.inf)).any(1) | np.isinf(values).all(1)
            if broken.any():
                raise ImageError(
                    f"The model returned NaN or infinity for {names[int(broken.argmax())]}. "
                    "Check its weights and precision, and the mean and std."
                )
        return outputs.to_probabilities(values, self._kind(values), self.classes)

    def differentiable(self, batch: Tensor) -> Tensor:
        """Logits of prepared images, a column for each class, that carry a gradient back to them."""
        cure = "Gradient methods need a torch model from end to end. Use 'occlusion', 'lime' or either backend."
        try:
            scores = outputs.scores_in(self._function(self._normalised(batch)), len(batch))
        except (RuntimeError, TypeError) as error:
            raise XplainError(f"The model gives no gradients ({error!s:.150}). {cure}") from error
        if self.output == "labels" or not isinstance(scores, Tensor) or not scores.requires_grad:
            raise XplainError(f"The model gives no gradients. {cure}")
        scores = scores.reshape(len(batch), -1).float().cpu()
        if self.output == "probabilities":
            return (torch.cat([1 - scores, scores], 1) if scores.shape[1] == 1 else scores).clamp_min(1e-30).log()
        return torch.cat([torch.zeros_like(scores), scores], 1) if scores.shape[1] == 1 else scores

    def fingerprint(self) -> list[Any]:
        """What tells this classifier from another: its settings, and roughly its weights and what it says of noise."""
        noise = torch.rand(2, 3, 8, 8, generator=torch.Generator().manual_seed(0))
        batch = torch.stack([self.prepare(resize(image, 64)) for image in noise])
        module = models.module_of(self.model)
        weights = (
            sum(float(part.detach().double().abs().sum()) for part in module.parameters()) if module is not None else 0
        )
        said: list[Any] = []
        with suppress(XplainError):  # A model without size= may take only its own images' size.
            said = np.log(self.query(batch, ["noise"] * 2)[:, :8].clip(1e-9)).round(1).tolist()
        return [self.classes, repr(self.framing), self._mean.tolist(), self._std.tolist(), f"{weights:.6g}", said]

    def around(self, model: Any) -> "Classifier":
        """The same preprocessing and classes, around another model."""
        other = copy.copy(self)
        other.model, other._function = model, models.as_function(model)
        return other

    def batch_size(self, image: Tensor) -> int:
        factor = batch_factor(models.device_of(self.model))
        return self._batch_size or int(np.clip(factor * _BATCH_PIXELS // image[0].numel(), 1, 256))

    def _kind(self, values: np.ndarray) -> str:
        self.output = self.output or outputs.infer(values)
        if self.output is None:
            raise XplainError(
                "The model's outputs lie in [0, 1] but do not sum to 1, so they could be sigmoids or logits. "
                "Pass output='probabilities' or output='logits'."
            )
        if self.output.endswith("logits") and not self._gives_logits and values.dtype.kind == "f":
            if outputs.is_softmax(values):
                raise XplainError(
                    f"output={self.output!r}, but the model returns probabilities that sum to 1. "
                    "Pass output='probabilities'."
                )
            self._gives_logits = True
        return self.output

    def _normalised(self, batch: Tensor) -> Tensor:
        device = models.device_of(self.model)
        mean, std = (value.to(device, copy=True) for value in (self._mean, self._std))
        return ((batch.to(device) - mean) / std).contiguous(memory_format=self._layout)

    def _call(self, batch: Tensor) -> np.ndarray:
        parts = []
        for part in batch.tensor_split(math.ceil(len(batch) / self.batch_size(batch[0]))):  # Even, so none is tiny.
            inputs = self._normalised(part)
            try:
                with torch.no_grad():
                    result = self._function(inputs)
            except XplainError:
                raise
            except Exception as error:
                raise XplainError(
                    f"The model failed on a batch of shape {tuple(inputs.shape)}: {error!r:.300}. "
                    "Check size= and channels=."
                ) from error
            parts.append(outputs.unwrap(result, len(part)))
        return np.concatenate(parts)

    def _dry_run(self, try_grey: bool) -> np.ndarray:
        """Find the channels and the fastest memory layout that the model accepts, and see what it returns."""
        noise = torch.rand(2, 3, *self.framing.size or (), generator=torch.Generator().manual_seed(0))
        noise[0] *= 0.25
        try:
            values = self._call(noise[:, : self.channels])
        except XplainError as error:
            if not try_grey or self.channels == 1 or len(self._mean) == 3:
                raise
            try:
                self.channels, values = 1, self._call(noise[:, :1])
            except XplainError:
                raise error from error.__cause__
        noise = noise[:, : self.channels]
        if models.module_of(self.model) is not None:
            try:
                self._layout = torch.channels_last
                self._call(noise)
            except XplainError:  # A module that calls .view() on a feature map cannot take this layout.
                self._layout = torch.contiguous_format
            if self.output is None and outputs.infer(values) is None:
                with suppress(XplainError):  # Logits leave [0, 1] on extreme input, and sigmoids cannot.
                    values = np.concatenate([values, np.nan_to_num(self._call(1000 * (noise - 0.25)))])
        if values.dtype.kind != "f" or np.isfinite(values).all():
            self.output = self.output or outputs.infer(values)
            self._gives_logits = values.dtype.kind == "f" and not outputs.is_softmax(values)
        return values


def _normalisation(model: Any, mean: Any, std: Any) -> tuple[Tensor, Tensor]:
    if mean is None and std is None:
        if isinstance(model, torch.nn.Module) or models.is_onnx(model):
            raise XplainError(
                "The model's normalisation is not known. Pass the mean= and std= that it was trained with "
                "(mean=0, std=1 for none), or use Classifier.load for a timm, torchvision or Hugging Face model."
            )
        mean, std = 0.0, 1.0
    try:
        centre, spread = torch.broadcast_tensors(
            *(torch.as_tensor(value, dtype=torch.float32).reshape(-1, 1, 1).cpu() for value in (mean, std))
        )
        valid = len(centre) in (1, 3) and bool(centre.isfinite().all() and (spread > 0).all())
    except (TypeError, ValueError, RuntimeError):
        valid = False
    if not valid:
        raise XplainError(f"mean={mean!r} and std={std!r} must each be one number or three, with std above 0.")
    if centre.max() > 1:
        raise XplainError(f"mean={mean!r} is on the 0–255 scale, but images are in [0, 1]. Divide mean and std by 255.")
    return centre, spread
