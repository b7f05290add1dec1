"""The recipe for a translator or an autoencoder."""

import os
import sys
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from torch import nn

from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.sources import ImageSource, images_to_fit
from xplain_i2i.data.splits import class_positions
from xplain_i2i.errors import XplainError, XplainWarning
from xplain_i2i.nets.backbone import Backbone
from xplain_i2i.nets.editor import Editor
from xplain_i2i.nets.layers import channels_last, digest
from xplain_i2i.runtime.processes import on_first_process, process_rank
from xplain_i2i.storage import PathLike, Tensors
from xplain_i2i.training import presets
from xplain_i2i.training.backbone_phase import BackbonePhase
from xplain_i2i.training.editor_phase import EditorPhase, Task
from xplain_i2i.training.examples import write_examples
from xplain_i2i.training.fit import FitOptions, Recipe
from xplain_i2i.training.fitted import FittedModel
from xplain_i2i.training.inspection import Judges
from xplain_i2i.training.loop import Plan
from xplain_i2i.training.networks import EditorNetworks
from xplain_i2i.training.phase import Phase
from xplain_i2i.training.pool import Pool, usual_size
from xplain_i2i.training.probing import ProbePhase
from xplain_i2i.training.reuse import reused_backbone
from xplain_i2i.training.run import Run
from xplain_i2i.training.spec import Architecture, Spec
from xplain_i2i.training.teacher import Teacher
from xplain_i2i.training.teaching import TaughtEditorPhase

REUSED = "fitted "
"""How a run's `backbone` setting starts if the backbone was borrowed, and so is not trained again."""
TAUGHT_BACKBONE_FACTOR = 0.6  # A taught fit gives more of its time to the editor. This was chosen by eye.

Result = TypeVar("Result")
Model = TypeVar("Model", bound=FittedModel)


@dataclass(frozen=True)
class ModelChoices:
    """What the user chose for the networks."""

    preset: str
    backbone: PathLike | FittedModel | None
    size: int | None
    classifier: Classifier | None
    preset_options: Mapping[str, float | None] = field(default_factory=dict)


class DrawingRecipe(Recipe[Result]):
    """What the recipes for one model and for both have in common."""

    def __init__(
        self, data: ImageSource, options: FitOptions, known_presets: Mapping[str, presets.Preset], choices: ModelChoices
    ) -> None:
        self.preset_name = choices.preset
        self.preset = presets.choose_preset(known_presets, choices.preset, options.device)
        self.size = presets.checked_size(self.preset, choices.preset, choices.size)
        self.preset_options = presets.checked_options(self.preset, choices.preset, choices.preset_options)
        super().__init__(images_to_fit(data), options)

        self.teacher = None if choices.classifier is None else Teacher(choices.classifier, self.data, options.budget)
        if self.teacher is None:
            class_positions(self.data)
        self.classes = self.teacher.classes if self.teacher else self.data.classes
        presets.check_classes(self.preset, choices.preset, self.classes)

        backbone = choices.backbone
        if backbone is not None and self.preset.backbone is None:
            raise XplainError("This preset has no backbone. Leave backbone= out.")
        self.reused_backbone = None if backbone is None else reused_backbone(backbone, self.classes, self.size)
        self.backbone_name = os.fspath(backbone) if isinstance(backbone, str | os.PathLike) else None
        if self.reused_backbone is not None:
            self.backbone_name = REUSED + digest(self.reused_backbone)

    def settings(self) -> dict[str, object]:
        return {
            "preset": self.preset_name,
            "size": self.size,
            "backbone": self.backbone_name,
            "classifier": self.teacher.fingerprint() if self.teacher else False,
            **self.preset_options,
        }

    @cached_property
    def judges(self) -> Judges:
        return Judges(self.pool, self.teacher)

    def prepare(self, run: Run, checkpoint: Tensors) -> Spec:
        """Fill the pool, and return what to build."""
        # A checkpoint has the backbone's weights, so a resumed run downloads nothing.
        self.first_backbone = None if run.has_started else self._settle(run)
        self.trains_backbone = not str(run.settings["backbone"]).startswith(REUSED)
        images: ImageSet = self.data
        if self.teacher is not None:
            images = self.teacher.labelled_images(checkpoint.get("weights/teacher.answers"))
        self.pool = pool = Pool(images, run.settings["size"], self.options.device, run)
        architecture = Architecture.from_json(run.settings["architecture"])
        options = {name: run.settings[name] for name in self.preset_options}
        return Spec(self.preset_name, architecture, pool.classes, pool.size, pool.channels, pool.views, options)

    def build(self, kind: type[Model], spec: Spec) -> Model:
        model = kind(spec)
        if self.first_backbone is not None:
            model.networks.backbone = channels_last(self.first_backbone)
        return model.to(self.options.device)

    def editing_phases(
        self, backbone: Backbone, between: list[Phase], editor: Editor, tasks: list[Task]
    ) -> list[Phase]:
        """Return the backbone's phases, those in between, and the editor's."""
        phases = self._backbone_phases(backbone) if self.trains_backbone else []
        if self.teacher is None:
            return [*phases, *between, EditorPhase(backbone, editor, self.pool, tasks)]
        return [*phases, *between, TaughtEditorPhase(backbone, editor, self.pool, tasks, self.teacher)]

    def kept_in_checkpoints(self) -> dict[str, nn.Module]:
        return {} if self.teacher is None else {"teacher": self.teacher}

    def finish_model(self, model: FittedModel, run: Run) -> None:
        model.conclude(self.pool)
        model.inspector = self.judges.inspector
        model.quality = on_first_process(lambda: model.assess(self.judges))
        write_examples(run.job, self.data)
        model.write(run.job)

    def open_model(self, kind: type[Model], folder: Path) -> Model:
        """Load a finished model, and tell the user how it did."""
        model = kind.load(folder, self.options.device)
        model.fitted_on, quality = self.data, model.quality
        if self.options.progress and process_rank() == 0:
            print(quality, file=sys.stderr)
        if quality.problems or quality.failed_classes:
            warnings.warn(quality.verdict, XplainWarning, stacklevel=5)  # The user's own call is that far up.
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
            backbone = Backbone.create(settings["backbone"], len(self.classes), size, probe_size)
        backbone_spec = None if backbone is None else backbone.spec
        architecture = Architecture(preset.method, backbone_spec, preset.editor, taught=self.teacher is not None)
        settings["architecture"] = asdict(architecture)
        return backbone

    def _backbone_phases(self, backbone: Backbone) -> list[Phase]:
        share = self.preset.backbone_share * (TAUGHT_BACKBONE_FACTOR if self.teacher else 1)
        phases: list[Phase] = [BackbonePhase(backbone, self.pool, share, self.teacher)]
        if backbone.probe is not None:
            phases.append(ProbePhase(backbone, backbone.probe, self.pool))
        return phases


class ModelRecipe(DrawingRecipe[Model]):
    """One translator, or one autoencoder."""

    def __init__(self, kind: type[Model], data: ImageSource, options: FitOptions, choices: ModelChoices) -> None:
        super().__init__(data, options, kind.PRESETS, choices)
        self.kind = kind

    def settings(self) -> dict[str, object]:
        return {"kind": self.kind.KIND} | super().settings()

    def plan(self, run: Run, checkpoint: Tensors) -> Plan:
        self.model = self.build(self.kind, self.prepare(run, checkpoint))
        networks = self.model.networks
        phases = networks.phases(self.pool)
        if isinstance(networks, EditorNetworks):
            phases = self.editing_phases(networks.backbone, phases, networks.editor, [networks.task(self.pool)])
        return Plan(
            networks,
            phases,
            self.pool,
            samples=lambda: {"samples.png": self.model.samples(self.pool)},
            checking_seconds=lambda: self.model.assessing_seconds(self.judges),
            also_saved=self.kept_in_checkpoints(),
        )

    def finish(self, run: Run) -> None:
        self.finish_model(self.model, run)

    def load(self, folder: Path) -> Model:
        return self.open_model(self.kind, folder)
