"""From a call to `fit` to a saved model: the steps that every kind of model shares."""

import math
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

import torch
from torch import nn

from xplain_i2i import storage
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.sources import load_images
from xplain_i2i.errors import XplainError, XplainWarning, check_choice, check_count, listing
from xplain_i2i.nets.backbone import TINY, Backbone, BackboneSpec
from xplain_i2i.training.fitted import Fitted, Spec
from xplain_i2i.training.loop import choose_device, seeded, train
from xplain_i2i.training.phases import BackbonePhase
from xplain_i2i.training.pool import Pool, class_positions
from xplain_i2i.training.run import Budget, Run

_REUSED = "fitted "
_LENDERS = ("translator", "autoencoder")

Model = TypeVar("Model", bound=Fitted)


@dataclass(frozen=True)
class Preset:
    backbone: str | None
    backbone_share: float
    """The backbone's part of the budget, where the editor's is 1."""
    usual_sizes: tuple[int, int]
    """The working size follows the images' own, within these limits."""
    sizes: Sequence[int] = range(32, 513, 16)
    editor_widths: Sequence[int] = ()


EDITOR_PRESETS = {
    "fast": Preset("mobilenetv3_large_100.ra_in1k", 0.45, (64, 96), editor_widths=(96, 64, 48, 24)),
    "tiny": Preset(TINY, 0.2, (32, 64), editor_widths=(48, 32, 24, 16)),
}


def fit(
    kind: type[Model],
    presets: Mapping[str, Preset],
    data: Any,
    out: storage.PathLike,
    budget: Budget,
    preset: str,
    backbone: Any,
    size: int | None,
    seed: int,
    device: str | None,
    progress: bool,
) -> Model:
    run = Run(out, budget)
    check_choice("preset", preset, presets)
    recipe, chosen = presets[preset], choose_device(device)
    seed = check_count("seed", seed, 0)
    if size is not None and (size := check_count("size", size)) not in recipe.sizes:
        raise XplainError(f"size={size} does not suit preset={preset!r}. Choose one of {listing(recipe.sizes, 40)}.")
    data = load_images(data)
    class_positions(data)
    donor = _donor(backbone, recipe, data, size)
    source = _REUSED + donor.digest() if donor else backbone and os.fspath(backbone)
    run.require(kind=kind.KIND, data=data.fingerprint(), preset=preset, seed=seed, size=size, backbone=source)

    if not run.finished:
        with seeded(seed, chosen):
            size = run.settings["size"] or (donor.size if donor else _usual_size(data, recipe))
            source = run.settings["backbone"] or recipe.backbone
            network = _backbone(run, source, donor, len(data.classes), size)
            pool = Pool.of(data, size, chosen)
            spec = Spec(preset, data.classes, size, pool.channels, pool.views, network.spec if network else None)
            run.record(size=size, backbone=source, backbone_spec=asdict(spec)["backbone"])
            model = kind(spec, network).to(chosen)
            phases = list(model.phases(pool))
            if network and not str(source).startswith(_REUSED):
                phases.insert(0, BackbonePhase(network, pool, recipe.backbone_share))
            networks = nn.ModuleDict({"model": model.networks} | {p.name: p.scaffold for p in phases if p.scaffold})
            train(run, networks, phases, chosen, progress, lambda: model.samples(pool))
            model.networks.eval()
            with torch.no_grad():
                model.quality = model.to(chosen).assess(pool)
            model.write(run.folder)
            run.finish()
    else:
        model = kind.load(run.folder, device)
    if progress:
        print(model.quality, file=sys.stderr)
    if model.quality.problems:
        warnings.warn(model.quality.verdict, XplainWarning, 3)
    return model


def _usual_size(data: ImageSet, recipe: Preset) -> int:
    sample = data[:: math.ceil(len(data) / 8)].stream(lambda image: torch.tensor(max(image.shape[1:])), at_least=512)
    side = max((int(found) for found in sample if isinstance(found, torch.Tensor)), default=0)
    least, most = recipe.usual_sizes
    return next((size for size in recipe.sizes if max(side, least) <= size <= most), most)


def _donor(backbone: Any, recipe: Preset, data: ImageSet, size: int | None) -> Backbone | None:
    """A copy of the backbone to reuse, if `backbone` is a fitted model or its folder."""
    if backbone is None:
        return None
    if recipe.backbone is None:
        raise XplainError("This preset has no backbone. Leave backbone= out.")
    if isinstance(backbone, Fitted):
        spec, weights = backbone.spec, backbone.networks.state_dict()
    elif kind := next((kind for kind in _LENDERS if storage.holds(storage.as_path(backbone), kind)), None):
        with storage.opened(backbone, kind) as (content, weights):
            spec = Spec.of(content["spec"])
    else:
        return None
    if spec.backbone is None or spec.classes != data.classes or size not in (None, spec.size):
        raise XplainError(
            f"To lend its backbone, a model must have one, with this fit's size and classes ({listing(data.classes)}). "
            f"This {spec.preset!r} model has {spec.size} px and {listing(spec.classes)}. Leave backbone= out."
        )
    with seeded(0, torch.device("cpu")):
        donor = Backbone(spec.backbone, len(spec.classes), spec.size)
        donor.load_state_dict(storage.under("backbone.", weights))
    return donor


def _backbone(run: Run, source: str | None, donor: Backbone | None, classes: int, size: int) -> Backbone | None:
    if source is None:
        return None
    if run.started:  # The checkpoint has the weights, so nothing is downloaded again.
        return Backbone(BackboneSpec(**run.settings["backbone_spec"]), classes, size)
    return donor or Backbone.create(source, classes, size)
