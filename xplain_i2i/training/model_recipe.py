"""The recipe for a translator or an autoencoder."""

import os
import sys
import warnings
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

from xplain_i2i.data.sources import ImageSource, images_to_fit
from xplain_i2i.data.splits import class_positions
from xplain_i2i.errors import XplainError, XplainWarning
from xplain_i2i.nets.backbone import Backbone
from xplain_i2i.nets.layers import channels_last, digest
from xplain_i2i.runtime.processes import on_first_process, process_rank
from xplain_i2i.storage import PathLike, Tensors
from xplain_i2i.training import presets
from xplain_i2i.training.backbone_phase import BackbonePhase
from xplain_i2i.training.editor_phase import EditorPhase
from xplain_i2i.training.fit import FitOptions, Recipe
from xplain_i2i.training.fitted import FittedModel
from xplain_i2i.training.loop import Plan
from xplain_i2i.training.networks import EditorNetworks
from xplain_i2i.training.phase import Phase
from xplain_i2i.training.pool import Pool, usual_size
from xplain_i2i.training.probing import ProbePhase
from xplain_i2i.training.quality import Quality
from xplain_i2i.training.reuse import reused_backbone
from xplain_i2i.training.run import Run
from xplain_i2i.training.spec import Architecture, Spec

REUSED = "fitted "
"""How a run's `backbone` setting starts if the backbone was borrowed, and so is not trained again."""

Model = TypeVar("Model", bound=FittedModel)


class ModelRecipe(Recipe[Model]):
    def __init__(
        self,
        kind: type[Model],
        data: ImageSource,
        options: FitOptions,
        known_presets: Mapping[str, presets.Preset],
        preset: str,
        backbone: PathLike | FittedModel | None,
        size: int | None,
        preset_options: Mapping[str, float | None] | None = None,
    ) -> None:
        self.kind, self.preset_name = kind, preset
        self.preset = presets.choose_preset(known_presets, preset, options.device)
        self.size = presets.checked_size(self.preset, preset, size)
        self.preset_options = presets.checked_options(self.preset, preset, preset_options or {})
        super().__init__(images_to_fit(data), options)
        class_positions(self.data)
        presets.check_classes(self.preset, preset, self.data.classes)
        if backbone is not None and self.preset.backbone is None:
            raise XplainError("This preset has no backbone. Leave backbone= out.")
        self.reused_backbone = None if backbone is None else reused_backbone(backbone, self.data.classes, self.size)
        self.backbone_name = os.fspath(backbone) if isinstance(backbone, str | os.PathLike) else None
        if self.reused_backbone is not None:
            self.backbone_name = REUSED + digest(self.reused_backbone)

    def settings(self) -> dict[str, object]:
        choices = {"preset": self.preset_name, "size": self.size, "backbone": self.backbone_name}
        return {"kind": self.kind.KIND, **choices, **self.preset_options}

    def plan(self, run: Run, checkpoint: Tensors) -> Plan:
        # A checkpoint has the backbone's weights, so a resumed run downloads nothing.
        first_backbone = None if run.has_started else self._settle(run)
        settings = run.settings
        self.pool = pool = Pool(self.data, settings["size"], self.options.device, run)
        architecture = Architecture.from_json(settings["architecture"])
        options = {name: settings[name] for name in self.preset_options}
        self.model = self.kind(
            Spec(self.preset_name, architecture, pool.classes, pool.size, pool.channels, pool.views, options)
        )
        networks = self.model.networks
        if first_backbone is not None:
            networks.backbone = channels_last(first_backbone)
        self.model.to(self.options.device)

        phases = networks.phases(pool)
        if isinstance(networks, EditorNetworks):
            editing = EditorPhase(networks.backbone, networks.editor, pool, [networks.task(pool)])
            phases = [*self._backbone_phases(networks.backbone, run), *phases, editing]
        return Plan(
            networks, phases, pool, lambda: self.model.samples(pool), lambda: self.model.assessing_seconds(pool)
        )

    def finish(self, run: Run) -> None:
        self.model.conclude(self.pool)
        self.model.quality = on_first_process(lambda: self.model.assess(self.pool))
        self.model.write(run.job)

    def load(self, folder: Path) -> Model:
        model = self.kind.load(folder, self.options.device)
        announce(model.quality, self.options.progress)
        return model

    def _settle(self, run: Run) -> Backbone | None:
        """Make the choices that the user left to a new run, and return the backbone to start from."""
        settings, preset = run.settings, self.preset
        if self.reused_backbone is not None:
            settings["size"] = self.reused_backbone.size
        elif self.size is None:
            settings["size"] = usual_size(self.data, preset.usual_sizes)
        for name, given in self.preset_options.items():
            settings[name] = preset.options[name] if given is None else given
        settings["backbone"] = self.backbone_name or preset.backbone

        backbone = self.reused_backbone
        if backbone is None and settings["backbone"] is not None:
            size = settings["size"]
            probe_size = max(size, usual_size(self.data, preset.probe_sizes)) if preset.probe_sizes else None
            backbone = Backbone.create(settings["backbone"], len(self.data.classes), size, probe_size)
        backbone_spec = None if backbone is None else backbone.spec
        settings["architecture"] = asdict(Architecture(preset.method, backbone_spec, preset.editor))
        return backbone

    def _backbone_phases(self, backbone: Backbone, run: Run) -> list[Phase]:
        if run.settings["backbone"].startswith(REUSED):
            return []
        phases: list[Phase] = [BackbonePhase(backbone, self.pool, self.preset.backbone_share)]
        if backbone.probe is not None:
            phases.append(ProbePhase(backbone, backbone.probe, self.pool))
        return phases


def announce(quality: Quality, progress: bool) -> None:
    if progress and process_rank() == 0:
        print(quality, file=sys.stderr)
    if not quality.learned:
        warnings.warn(quality.verdict, XplainWarning, stacklevel=5)  # The user's own call is that far up.
