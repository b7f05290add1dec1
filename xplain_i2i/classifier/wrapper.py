"""`Classifier`: any model behind one interface."""

import copy
import inspect
import warnings
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.classifier import fingerprints, models, outputs, precision
from xplain_i2i.classifier.dry_run import DryRun, dry_run
from xplain_i2i.classifier.feeding import Feed, Normalisation, PerChannel
from xplain_i2i.classifier.framing import Framing, Size
from xplain_i2i.classifier.hugging_face import ImageProcessor
from xplain_i2i.classifier.loading import ModelSource, describe
from xplain_i2i.classifier.models import Model
from xplain_i2i.classifier.selection import Selection, absent_and_present, finding_classes
from xplain_i2i.data.framed import FramedTensor
from xplain_i2i.data.imageset import class_names
from xplain_i2i.data.masks import read_mask
from xplain_i2i.data.pixels import resize, size_of, with_channels
from xplain_i2i.data.sources import ImageSource, as_images
from xplain_i2i.data.stored import ImageLike
from xplain_i2i.data.words import composed
from xplain_i2i.errors import ImageError, XplainError, XplainWarning, check_choice, check_count, listing
from xplain_i2i.runtime.devices import choose_device
from xplain_i2i.stats import log_odds
from xplain_i2i.storage import PathLike

GRADIENT_HINT = "Gradient methods need a torch model from end to end. Use 'occlusion', 'lime' or either backend."
MAX_FOLDING_DRIFT = 0.01  # In a log-probability. It lies well above rounding.
FRAMING_ARGUMENTS = {"size", "crop", "squash", "interpolation"}


class Classifier:
    """A black box with its preprocessing.

    Args:
        model: a torch module, an ONNX session, a scikit-learn estimator, or a function. A function gets a float
            tensor, batch × channels × height × width, in [0, 1], normalised only if `mean` and `std` are given.
        classes: the names in the model's order; "0", "1", ... by default.
        size: the side, or (height, width), that the whole frame is resized to. By default images keep their size.
        mean, std: the normalisation. Modules and sessions must state it; 0 and 1 mean none.
        output: "logits", "probabilities", "sigmoid-logits", "proportions" or "labels"; by default read from the
            output where that leaves no doubt.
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
        self.processor_config: str | None = None
        self._is_rough_in_bfloat16: bool | None = None
        self._unfolded: torch.nn.Module | None = None
        self.framing = Framing.of(size, crop, squash, interpolation)
        feed = _stated_feed(model, mean, std, channels, batch_size)
        may_be_grey = channels is None and len(feed.normalisation.mean) == 1
        stated_output = output or models.declared_output(model)

        run = dry_run(model, feed, self.framing.size, may_be_grey, stated_output)
        self._feed = feed if run is None else run.feed
        self._settled_output = None if run is None else run.kind
        self.output = self._settled_output or stated_output
        self._has_independent_outputs = _has_independent_outputs(run, self.output)
        self._name_classes(_class_names(model, classes, run, self.output))
        if run is not None and self.framing.size is not None:
            outputs.check_width(run.values, self.output, self.classes)

    @classmethod
    def load(
        cls,
        source: ModelSource,
        *,
        classes: Sequence[str] | None = None,
        weights: Enum | None = None,
        processor: ImageProcessor | None = None,
        **overrides: Any,
    ) -> "Classifier":
        """Wrap a timm, torchvision or Hugging Face model with its own preprocessing and class names.

        Args:
            source: a folder, a timm name, a Hugging Face id, "torchvision:resnet50", a torchvision weights object, or
                a model in memory.
            classes: new names for all of its classes, or a few of its own names to compare only those.
            weights: the weights object of a torchvision model in memory.
            processor: the image processor of a Hugging Face model.
            overrides: arguments of `Classifier`, which replace what the model states.
        """
        for name in overrides:
            if name == "model" or name not in inspect.signature(cls).parameters:
                raise XplainError(
                    f"Classifier.load has no argument {name}=. If it is for timm or transformers, build the model with "
                    "it yourself, and pass that model."
                )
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
        classifier._feed = replace(classifier._feed, reverses_channels=stated.reverses_channels)
        classifier.processor_config, classifier._unfolded = stated.processor_config, stated.unfolded
        if FRAMING_ARGUMENTS.isdisjoint(overrides):
            classifier.framing = stated.framing
        elif "crop" not in overrides:  # A model may state a crop above 1, which from a user would be a slip.
            classifier.framing = replace(classifier.framing, crop=stated.framing.crop)
        # Names that do not fit the dry run were left behind by an earlier head.
        if len(stated.classes) == len(classifier.classes):
            classifier._name_classes([composed(name) for name in stated.classes])
        return classifier if classes is None else classifier._with_classes(class_names(classes))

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

    @property
    def normalisation(self) -> tuple[Tensor, Tensor]:
        """The mean and the standard deviation."""
        return self._feed.normalisation.mean, self._feed.normalisation.std

    @property
    def is_multi_label(self) -> bool:
        """Whether each class has a probability of its own, so that they need not sum to 1."""
        return self._has_independent_outputs and self._selection.finding is None

    def among(self, classes: Sequence[str]) -> "Classifier":
        """Return a classifier that compares only these classes, in this order.

        Their probabilities are scaled to sum to 1, unless they are independent. The model may favour another class.
        """
        names = class_names(classes)
        if names == self.classes:
            return self
        if len(names) < 2 or self._selection.finding is not None:
            raise XplainError("among() takes two or more of the model's own classes. For one, use finding(name).")
        if self.output == "labels" and len(names) < len(self.classes):
            raise XplainError(
                f"The model gives only labels, so it has no answer among {listing(names)} where it names another "
                "class. Wrap its scores instead, or use all of its classes."
            )
        columns = [self._selection.columns[self._position(name)] for name in names]
        return self._selecting(names, replace(self._selection, columns=columns))

    def finding(self, name: str) -> "Classifier":
        """Return a classifier of one finding, absent against present. Its classes are "no NAME" and "NAME"."""
        name = composed(name)
        if self.classes == finding_classes(name):
            return self
        if self._selection.finding is not None:
            raise XplainError(
                f"This classifier already has one finding, {self.classes[1]!r}. Start from the whole one."
            )
        return self._selecting(finding_classes(name), replace(self._selection, finding=self._position(name)))

    def whole(self) -> "Classifier":
        """Undo any `among` or `finding`."""
        if self._selection == Selection.of_all(self.classes):
            return self
        return self._selecting(self._selection.model_classes, Selection.of_all(self._selection.model_classes))

    def for_classes(self, classes: Sequence[str], owner: str = "fitted model") -> "Classifier":
        """Return whichever has these classes, in any order: this classifier, `among` them, or one `finding`.

        `owner` names what the classes belong to, for messages.
        """
        wanted = set(classes)
        if wanted == set(self.classes):
            return self
        if wanted < set(self.classes):
            narrowed = self.among([name for name in self.classes if name in wanted])
            warnings.warn(
                f"Only the {owner}'s {len(wanted)} classes are compared, out of the classifier's {len(self.classes)}, "
                "and the model itself may favour another. Pass classifier.among(classes) if that is what you want.",
                XplainWarning,
                3,
            )
            return narrowed
        for name in wanted & set(self.classes):
            if wanted == set(finding_classes(name)):
                return self.finding(name)
        raise XplainError(
            f"The classifier's classes ({listing(self.classes)}) differ from the {owner}'s ({listing(classes)}). "
            f"Give the classifier the same names with classes=, or fit the {owner} on images.labelled_by(classifier)."
        )

    def batch_size(self, image: Tensor) -> int:
        """Return how many such images go to the model in one call."""
        return self._feed.batch_size(self.model, image)

    def prepare(self, image: Tensor) -> Tensor:
        """Return a decoded image as the model sees it, before normalisation.

        What this returns, and every image in an explanation, is marked as framed, and is not cropped again.
        """
        is_framed = isinstance(image, FramedTensor) and size_of(image) == self.framing.size
        framed = image if is_framed else self.framing(image)
        return with_channels(framed, self.channels).as_subclass(FramedTensor)

    def prepare_mask(self, mask: ImageLike, name: str, image: Tensor) -> Tensor:
        """Line up a mask of a decoded image's full frame with what `prepare` makes of that image."""
        marked = read_mask(mask, name)
        (height, width), (mask_height, mask_width) = size_of(image), size_of(marked)
        if (height - width) * (mask_height - mask_width) < 0:
            raise ImageError(
                f"The mask {name} is {mask_width} × {mask_height} and its image is {width} × {height}, so one of "
                "them is turned. Make the mask cover the image's full frame."
            )
        over_whole_frame = resize(marked, (height, width)).as_subclass(type(image))
        return (with_channels(self.prepare(over_whole_frame), 1) > 0.5).float()

    def predict_proba(self, images: ImageSource) -> np.ndarray:
        """Return images × classes. Independent sigmoids are kept as they are, and a bare label counts as certain."""
        data = as_images(images)
        probabilities = np.empty((len(data), len(self.classes)))
        for indices, batch in data.batches(self.prepare, self.batch_size):
            names = [data.names[index] for index in indices]
            probabilities[indices] = self.query(torch.stack(batch), names)
        return probabilities

    def query(self, batch: Tensor, names: Sequence[str], rough: bool = False) -> np.ndarray:
        """Return the probabilities of images that are already prepared. `names` are for error messages.

        A call that fails is tried again. If it keeps failing, the error is an `ImageError`, so a batch job goes on.
        A `rough` answer may steer a search, but must never be shown.
        """
        return self._query(batch, names, in_bfloat16=rough and self.has_rough_answers)

    @property
    def has_rough_answers(self) -> bool:
        """Whether rough answers differ from exact ones. They can only after `choose_rough_precision`."""
        return bool(self._is_rough_in_bfloat16)

    def choose_rough_precision(self) -> None:
        """Let rough answers come in bfloat16, if a trial shows that to be faster here. It is tried only once."""
        if self._is_rough_in_bfloat16 is not None:
            return
        self._is_rough_in_bfloat16 = False
        gives_scores = self._settled_output in ("logits", "sigmoid-logits")  # Probabilities near 1 would round to it.
        if gives_scores and self.framing.size and precision.may_gain_from_bfloat16(models.module_of(self.model)):
            noise = torch.rand(precision.TRIAL_IMAGES, self.channels, 8, 8, generator=torch.Generator().manual_seed(0))
            self._is_rough_in_bfloat16 = precision.is_faster_and_close(
                lambda images, in_bfloat16: self._query(images, ["noise"] * len(images), in_bfloat16),
                resize(noise, self.framing.size),
            )

    def _query(self, batch: Tensor, names: Sequence[str], in_bfloat16: bool) -> np.ndarray:
        feed = replace(self._feed, in_bfloat16=True) if in_bfloat16 else self._feed
        try:
            values = feed.scores(self.model, batch)
        except ImageError as error:
            raise ImageError(f"No answer for {listing(dict.fromkeys(names), 3)}. {error}") from error.__cause__
        broken = outputs.broken_rows(values)
        if broken.any():
            raise ImageError(
                f"The model returned NaN or infinity for {names[int(broken.argmax())]}. "
                "Check its weights and precision, and the mean and std."
            )
        kind = self._kind_of(values)
        all_probabilities = outputs.to_probabilities(values, kind, self._selection.model_classes)
        probabilities = self._selection.probabilities(all_probabilities, self._are_independent(values, kind))
        unanswered = outputs.broken_rows(probabilities)
        if unanswered.any():
            raise ImageError(
                f"The model gives {names[int(unanswered.argmax())]} a probability of 0 for each of "
                f"{listing(self.classes)}, so they cannot be compared. Wrap its logits instead, or use more classes."
            )
        return probabilities

    def log_odds(self, probabilities: np.ndarray, target: int) -> np.ndarray:
        """Return each row's log-odds of a class: against its absence if it is independent, or else against the rest."""
        independent = self.is_multi_label or not outputs.is_softmax(probabilities)
        return log_odds(absent_and_present(probabilities, target, independent), 1)

    def log_odds_with_gradient(self, batch: Tensor, target: int) -> Tensor:
        """Return the same log-odds for prepared images, with a gradient back to them."""
        logits, independent = self._logits_with_gradient(batch)
        return self._selection.log_odds(logits, target, independent)

    def all_log_odds_with_gradient(self, batch: Tensor) -> Tensor:
        """Return those of every class, as images × classes."""
        logits, independent = self._logits_with_gradient(batch)
        columns = [self._selection.log_odds(logits, target, independent) for target in range(len(self.classes))]
        return torch.stack(columns, dim=1)

    def _logits_with_gradient(self, batch: Tensor) -> tuple[Tensor, bool]:
        """The second result tells whether the classes are independent."""
        try:
            scores = self._feed.call(self.model, batch)
        except (RuntimeError, TypeError) as error:
            raise XplainError(f"The model gives no gradients ({error!s:.150}). {GRADIENT_HINT}") from error
        if self.output == "labels" or not isinstance(scores, Tensor) or not scores.requires_grad:
            raise XplainError(f"The model gives no gradients. {GRADIENT_HINT}")
        scores = scores.reshape(self._feed.padded_length(batch), -1)[: len(batch)].float().cpu()
        values = scores.detach().numpy()
        kind = self._kind_of(values)
        independent = self._are_independent(values, kind)
        return outputs.to_logits(scores, kind, independent), independent

    def around(self, model: Model) -> "Classifier":
        """Return a classifier with the same preprocessing and classes, around another model."""
        other = copy.copy(self)
        other.model, other._unfolded, other._is_rough_in_bfloat16 = model, None, None
        return other

    def model_as_built(self) -> Model:
        """Return the model with the batch norms that `load` folded away, unless it has been changed since."""
        if self._unfolded is None:
            return self.model
        noise = torch.rand(2, 3, 8, 8, generator=torch.Generator().manual_seed(0))
        images = [resize(image, 64) for image in noise]
        own, unfolded = (np.log(one.predict_proba(images).clip(1e-9)) for one in (self, self.around(self._unfolded)))
        return self._unfolded if np.allclose(own, unfolded, atol=MAX_FOLDING_DRIFT) else self.model

    def fingerprint(self) -> list[object]:
        """Return what tells this classifier from another: its settings, and roughly its weights and its answers."""
        return fingerprints.fingerprint(self)

    def weights_digest(self) -> str:
        """Return a hash that changes with any weight of a torch module."""
        return fingerprints.weights_digest(self)

    def _kind_of(self, values: np.ndarray) -> str:
        """Where the dry run could not settle the kind of output, each answer must show it afresh."""
        return self._settled_output or outputs.settle_kind(values, self.output)

    def _are_independent(self, values: np.ndarray, kind: str) -> bool:
        return values.shape[1] > 1 and (self._has_independent_outputs or outputs.are_independent(values, kind))

    def _position(self, name: str) -> int:
        if name not in self.classes:
            raise XplainError(f"{name!r} is not a class of the classifier. Choose from {listing(self.classes)}.")
        return self.classes.index(name)

    def _selecting(self, classes: list[str], selection: Selection) -> "Classifier":
        other = copy.copy(self)
        other.classes, other._selection = classes, selection
        return other

    def _name_classes(self, names: list[str]) -> None:
        self.classes = names
        labels = models.estimator_labels(self.model)
        self._selection = (
            Selection.of_estimator(labels, names) if len(labels) == len(names) else Selection.of_all(names)
        )

    def _with_classes(self, names: list[str]) -> "Classifier":
        """Apply the `classes=` of `load`."""
        has_own_names = self.classes != [str(position) for position in range(len(self.classes))]
        if has_own_names and set(names) < set(self.classes):
            return self.among(names)
        if has_own_names and set(names) == set(self.classes) and names != self.classes:
            raise XplainError(
                f"classes= has the model's own names in another order than its own ({listing(self.classes)}). To "
                "reorder the columns, leave it out and call .among(classes). If the model's order is wrong, correct "
                "its configuration."
            )
        if len(names) != len(self.classes):
            raise XplainError(
                f"The model has {len(self.classes)} classes ({listing(self.classes)}), but classes= has {len(names)} "
                f"({listing(names)}). Pass a name for each, or some of its own names."
            )
        return self._selecting(names, Selection.of_all(names))


def _class_names(model: Model, given: Sequence[str] | None, run: DryRun | None, output: str | None) -> list[str]:
    names = class_names(models.estimator_labels(model) if given is None else given)
    if given is None and not names:
        if run is None or output == "labels":
            raise XplainError("The model's classes are not known. Pass their names, in its order, as classes=.")
        names = [str(position) for position in range(max(2, run.values.shape[1]))]
    if len(names) < 2:
        raise XplainError("A classifier needs two classes or more. For one logit, pass [negative, positive].")
    return names


def _has_independent_outputs(run: DryRun | None, output: str | None) -> bool:
    if run is None or run.kind is None:
        return output == "sigmoid-logits"
    return outputs.are_independent(run.values, run.kind)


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
    if batch_size is not None:
        batch_size = check_count("batch_size", batch_size)
    fixed_batch_size = models.declared_shape(model)[0]
    return Feed(normalisation, channels, fixed_batch_size or batch_size, pads_batches=fixed_batch_size is not None)
