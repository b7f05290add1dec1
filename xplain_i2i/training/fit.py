"""From a call to `fit` to a saved model: the steps that every kind of model shares."""

import math
import os
import sys
import warnings
from collections.abc import Mapping
from dataclasses import asdict
from numbers import Real
from typing import Any, TypeVar

import torch
from torch import nn

from xplain_i2i import shards, storage
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.sources import load_images
from xplain_i2i.data.splits import class_positions
from xplain_i2i.errors import XplainError, XplainWarning, check_choice, check_count, listing
from xplain_i2i.nets.backbone import Backbone, BackboneSpec
from xplain_i2i.nets.layers import digest
from xplain_i2i.runtime.devices import choose_device, seeded
from xplain_i2i.training.fitted import Fitted, Spec
from xplain_i2i.training.loop import train
from xplain_i2i.training.phases import BackbonePhase
from xplain_i2i.training.pool import Pool, usual_size
from xplain_i2i.training.presets import Preset
from xplain_i2i.training.probing import ProbePhase
from xplain_i2i.training.run import Budget, Run

_REUSED = "fitted "
_LENDERS = ("translator", "autoencoder")

Model = TypeVar("Model", bound=Fitted)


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
    **options: float | None,
) -> Model:
    run = Run(out, budget)
    check_choice("preset", preset, presets)
    chosen = choose_device(device)
    recipe = presets[preset].on(chosen)
    seed = check_count("seed", seed, 0)
    if size is not None and (size := check_count("size", size)) not in recipe.sizes:
        raise XplainError(f"size={size} does not suit preset={preset!r}. Choose one of {listing(recipe.sizes, 40)}.")
    data = load_images(data)
    class_positions(data)
    if len(data.classes) > recipe.most_classes:
        raise XplainError(
            f"preset={preset!r} takes {recipe.most_classes} classes, but the data has {len(data.classes)} "
            f"({listing(data.classes)}). Use preset='stargan' or the default."
        )
    given = _checked(options, recipe, preset)
    donor = _donor(backbone, recipe, data, size)
    source = _REUSED + digest(donor) if donor else backbone and os.fspath(backbone)
    run.require(kind=kind.KIND, data=data.fingerprint(), preset=preset, seed=seed, size=size, backbone=source, **given)

    if not run.finished:
        with seeded(seed, chosen):
            size = run.settings["size"] or (donor.size if donor else usual_size(data, recipe.usual_sizes))
            source = run.settings["backbone"] or recipe.backbone
            network = _backbone(run, source, donor, data, size, recipe)
            own = {
                name: usual if run.settings[name] is None else run.settings[name]
                for name, usual in recipe.options.items()
            }
            pool = Pool(data, size, chosen, run)
            erases = run.settings.get("erases", recipe.erases and not run.started)
            spec = Spec(
                preset, data.classes, size, pool.channels, pool.views, network.spec if network else None, own, erases
            )
            settled = {"backbone_spec": asdict(spec)["backbone"], "erases": erases, "first_images": pool.first_images}
            run.record(size=size, backbone=source, **settled, **own)
            model = kind(spec, network).to(chosen)
            phases = list(model.phases(pool))
            if network and not str(source).startswith(_REUSED):
                probing = [ProbePhase(network, network.probe, pool)] if network.probe else []
                phases = [BackbonePhase(network, pool, recipe.backbone_share), *probing, *phases]
            networks = nn.ModuleDict({"model": model.networks} | {p.name: p.scaffold for p in phases if p.scaffold})
            train(run, networks, phases, chosen, progress, pool, model)
            model.networks.eval()
            with torch.no_grad():
                model.quality = shards.gather(lambda: model.to(chosen).assess(pool))[0]
            shards.once(lambda: model.write(run.folder))
            run.finish()
    else:
        model = kind.load(run.folder, device)
    if progress and shards.rank() == 0:
        print(model.quality, file=sys.stderr)
    if model.quality.problems:
        warnings.warn(model.quality.verdict, XplainWarning, 3)
    return model


def _checked(options: Mapping[str, float | None], recipe: Preset, preset: str) -> dict[str, float | None]:
    for name, value in options.items():
        if value is not None and name not in recipe.options:
            raise XplainError(f"preset={preset!r} has no {name}=. Leave it out, or choose one of the paper's presets.")
        if value is not None and (not isinstance(value, Real) or not 0 <= value < math.inf):
            raise XplainError(f"{name}= must be a number of at least 0, not {value!r}.")
    return {name: None if (value := options.get(name)) is None else float(value) for name in recipe.options}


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
    with seeded(0):
        donor = Backbone(spec.backbone, len(spec.classes), spec.size)
        donor.load_state_dict(storage.under("backbone.", weights))
    return donor


def _backbone(
    run: Run, source: str | None, donor: Backbone | None, data: ImageSet, size: int, recipe: Preset
) -> Backbone | None:
    if source is None:
        return None
    if run.started:  # The checkpoint has the weights, so nothing is downloaded again.
        return Backbone(BackboneSpec(**run.settings["backbone_spec"]), len(data.classes), size)
    probe_size = max(size, usual_size(data, recipe.probe_sizes)) if recipe.probe_sizes else None
    return donor or Backbone.create(source, len(data.classes), size, probe_size)
