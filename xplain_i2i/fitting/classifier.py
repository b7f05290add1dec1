"""Train a black box to explain, and save it as a timm folder. It shares no weights with an explainer."""

import copy
import json
import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from xplain_i2i import shards, storage
from xplain_i2i.classifier.loading import ONE_VS_REST
from xplain_i2i.data.pixels import with_channels
from xplain_i2i.data.sources import load_images
from xplain_i2i.data.splits import class_positions
from xplain_i2i.errors import XplainError, XplainWarning, check_choice, check_count
from xplain_i2i.fitting import augment
from xplain_i2i.nets.layers import channels_last
from xplain_i2i.nets.pretrained import input_channels, with_new_head
from xplain_i2i.runtime.devices import choose_device, seeded
from xplain_i2i.stats import balanced_accuracy, balanced_mean, beats_chance
from xplain_i2i.training.loop import Phase, train
from xplain_i2i.training.pool import Pool, usual_size
from xplain_i2i.training.run import Budget, Run

_PATIENCE = 10
_CURE = "Connect once, pass a local timm folder as arch=, or use preset='tiny', which needs no download."


@dataclass(frozen=True)
class Recipe:
    arch: str
    augment: Callable[[Tensor, bool], Tensor]
    one_vs_rest: bool = False
    pretrained: bool = True


PRESETS = {
    "efficientnet_b3": Recipe("efficientnet_b3.ra2_in1k", augment.distort),
    "resnet50": Recipe("resnet50.tv_in1k", augment.reframe, one_vs_rest=True),
    "tiny": Recipe("test_resnet", augment.reframe, pretrained=False),
}


class _Best(nn.Module):
    """The weights with the lowest validation loss so far."""

    loss: Tensor
    accuracy: Tensor
    step: Tensor

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = copy.deepcopy(network)
        for name, value in ("loss", 1e9), ("accuracy", 0.0), ("step", 0.0):
            self.register_buffer(name, torch.tensor(value))


class _FineTuning(Phase):
    name = "classifier"
    share = 1.0
    mixed = True
    BATCH = 16

    def __init__(self, network: Any, recipe: Recipe, pool: Pool) -> None:
        self.network, self.recipe, self.pool = network, recipe, pool
        self.scaffold = self.best = _Best(network)
        self.pass_steps = max(25, min(len(pool.training), 20 * len(pool.validation)) // self.BATCH)
        config = network.pretrained_cfg
        self.mean, self.std = (torch.tensor(config[key]).view(-1, 1, 1).to(pool.device) for key in ("mean", "std"))

    def optimizers(self) -> dict[str, Optimizer]:
        weights = list(self.network.parameters())
        if not self.recipe.pretrained:
            return {"loss": AdamW(weights, 3e-3, weight_decay=0.02, fused=True)}
        # The first layers stay as they are: they transfer well, and their large maps make gradients dear.
        for early in weights[: len(weights) // 3]:
            early.requires_grad_(False)
        head = set(self.network.get_classifier().parameters())
        body = [weight for weight in weights if weight.requires_grad and weight not in head]
        # Pretraining recipes leave weights of very different sizes, and the step that suits them follows that size.
        scale = torch.stack([weight.detach().std() for weight in body if weight.ndim > 1]).median().item()
        groups: Any = [
            {"params": body, "lr": 0.01 * scale},
            {"params": list(self.network.get_classifier().parameters())},
        ]
        return {"loss": AdamW(groups, 1e-3, weight_decay=0.02, fused=True)}

    def rate(self, fraction: float) -> float:
        return min(0.05 + fraction / 0.1, (1 - fraction) / 0.9)

    def losses(self, fraction: float) -> dict[str, Tensor]:
        if self.steps and self.steps % self.pass_steps == 0:
            self.leave()
        images, labels = self.pool.batch(self.BATCH)
        logits = self._logits(self.recipe.augment(images, len(self.pool.views) == 8), training=True)
        return {"loss": self._loss(logits, labels).mean(), "accuracy": (logits.argmax(1) == labels).float().mean()}

    def done(self) -> bool:
        return self.steps - self.best.step.item() > _PATIENCE * self.pass_steps

    @torch.no_grad()
    def leave(self) -> None:
        parts = self.pool.validation.split(self.BATCH)
        logits = torch.cat([self._logits(self.pool.take(part)[0], training=False) for part in parts]).float().cpu()
        labels = self.pool.labels[self.pool.validation]
        loss = balanced_mean(labels.numpy(), self._loss(logits, labels).numpy())
        if loss < self.best.loss:
            self.best.network.load_state_dict(self.network.state_dict())
            self.best.loss.fill_(loss)
            self.best.accuracy.fill_(balanced_accuracy(labels.numpy(), logits.argmax(1).numpy()))
            self.best.step.fill_(self.steps)

    def _logits(self, images: Tensor, training: bool) -> Tensor:
        images = (with_channels(images, len(self.mean)) - self.mean) / self.std
        return self.network.train(training)(images.contiguous(memory_format=torch.channels_last))

    def _loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        if not self.recipe.one_vs_rest:
            return F.cross_entropy(logits, labels, reduction="none", label_smoothing=0.1)
        wanted = 0.03 + 0.94 * F.one_hot(labels, logits.shape[1])
        return F.binary_cross_entropy_with_logits(logits, wanted, reduction="none").sum(1)


def fit_folder(
    data: Any,
    arch: storage.PathLike | None,
    out: storage.PathLike,
    minutes: float | None,
    steps: int | None,
    preset: str | None,
    size: int | None,
    seed: int,
    device: str | None,
    progress: bool,
) -> Path:
    run, chosen = Run(out, Budget.of(minutes, steps, 10)), choose_device(device)
    arch = None if arch is None else os.fspath(storage.as_path(arch) if not isinstance(arch, str) else arch)
    if preset is None:
        preset = "resnet50" if (arch or "").partition(".")[0] == "resnet50" else "efficientnet_b3"
    check_choice("preset", preset, PRESETS)
    recipe, seed = PRESETS[preset], check_count("seed", seed, 0)
    size = None if size is None else check_count("size", size, 16)
    data = load_images(data)
    class_positions(data)
    arch = arch or recipe.arch
    run.require(kind="classifier", data=data.fingerprint(), preset=preset, arch=arch, size=size, seed=seed)
    if run.finished:
        return run.folder

    with seeded(seed, chosen):
        network = channels_last(with_new_head(arch, len(data.classes), _CURE, recipe.pretrained))
        size = _size(network, run.settings["size"], lambda: usual_size(data, range(32, 225, 16)))
        pool = Pool(data, size, chosen, run)
        run.record(size=size, first_images=pool.first_images)
        phase = _FineTuning(network, recipe, pool)
        train(run, nn.ModuleDict({"network": network, "best": phase.best}), [phase], chosen, progress, pool)
    shards.once(lambda: _write(run.folder, phase.best.network, data.classes, size, recipe))
    run.finish()

    accuracy, labels = phase.best.accuracy.item(), pool.labels[pool.validation].numpy()
    report = f"On {len(labels)} validation images, the classifier has {accuracy:.1%} balanced accuracy."
    if not beats_chance(accuracy, labels, len(data.classes)):
        warnings.warn(f"The classifier has not learned. {report} Give it a larger budget.", XplainWarning, 3)
    elif progress:
        print(report, file=sys.stderr)
    return run.folder


def _size(network: Any, asked: int | None, usual: Callable[[], int]) -> int:
    config = network.pretrained_cfg
    if not config.get("fixed_input_size"):
        return asked or usual()
    if asked not in (None, fixed := config["input_size"][-1]):
        raise XplainError(f"{config['architecture']} takes only {fixed} px images. Leave size= out.")
    return int(fixed)


def _write(folder: Path, network: Any, classes: list[str], size: int, recipe: Recipe) -> None:
    stated, channels = network.pretrained_cfg, input_channels(network)
    config = {
        "architecture": stated["architecture"],
        "num_classes": len(classes),
        "label_names": classes,
        "model_args": {"in_chans": channels},
        "problem_type": ONE_VS_REST if recipe.one_vs_rest else "single_label_classification",
        "pretrained_cfg": {
            **{key: stated.get(key) for key in ("mean", "std", "first_conv", "classifier")},
            "num_classes": len(classes),
            "input_size": [channels, size, size],
            "interpolation": "bilinear",
            "crop_pct": 1.0,
            "crop_mode": "squash",
        },
    }
    storage.write_file(folder / "model.safetensors", storage.packed(network.state_dict()))
    storage.write_file(folder / "config.json", json.dumps(config, indent=1).encode())
