"""`fit`: a translator and an autoencoder from one run. They share the backbone, the editor and the critics."""

from dataclasses import dataclass, replace
from pathlib import Path

from torch import nn

from xplain_i2i.abele.autoencoder import Autoencoder
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.sources import ImageSource
from xplain_i2i.nets.editor import Editor
from xplain_i2i.nets.layers import channels_last
from xplain_i2i.storage import PathLike, Tensors
from xplain_i2i.training import fit as training
from xplain_i2i.training.budget import Budget
from xplain_i2i.training.fitted import FittedModel
from xplain_i2i.training.loop import Plan
from xplain_i2i.training.model_recipe import DrawingRecipe, ModelChoices
from xplain_i2i.training.networks import EditorNetworks
from xplain_i2i.training.pictures import Samples
from xplain_i2i.training.run import Run
from xplain_i2i.translation.translator import Translator

DEFAULT_MINUTES = 10


@dataclass(frozen=True)
class Models:
    translator: Translator
    autoencoder: Autoencoder


def fit(
    data: ImageSource,
    out: PathLike,
    classifier: Classifier | None = None,
    minutes: float | None = None,
    *,
    steps: int | None = None,
    preset: str = "fast",
    backbone: PathLike | FittedModel | None = None,
    size: int | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: bool = True,
) -> Models:
    """Fit both backends in one run. Repeat the call to resume or extend it.

    `Translator.load(out)` and `Autoencoder.load(out)` open the results later.

    Args:
        data: an image set, or anything that `load_images` opens. With a classifier it needs no labels.
        classifier: the model that you will explain, which teaches the fit through queries alone. Leave it out to
            describe the data, as an audit needs.
        minutes, steps: the whole budget, queries included: 10 minutes by default. Only a `steps` run is repeatable.
        preset: "fast", or "tiny", which downloads nothing.
        backbone: a timm name or folder, or a fitted model whose backbone is reused.
        size: the working size, a multiple of 16.
    """
    options = training.FitOptions.of(Budget.of(minutes, steps, DEFAULT_MINUTES), seed, device, progress)
    shared_presets = {name: Translator.PRESETS[name] for name in ("fast", "tiny")}
    recipe = BothRecipe(data, options, shared_presets, ModelChoices(preset, backbone, size, classifier))
    return training.fit(recipe, out)


class BothRecipe(DrawingRecipe[Models]):
    """One editor learns both tasks. Classes and codes both steer it, and each model keeps its own inputs."""

    def settings(self) -> dict[str, object]:
        return {"kind": "both"} | super().settings()

    def plan(self, run: Run, checkpoint: Tensors) -> Plan:
        spec = self.prepare(run, checkpoint)
        translator = self.build(Translator, spec)
        autoencoder = self.build(Autoencoder, replace(spec, architecture=replace(spec.architecture, method="editing")))
        self.models: list[FittedModel] = [translator, autoencoder]
        self.networks = [model.networks for model in self.models if isinstance(model.networks, EditorNetworks)]
        translating, decoding = self.networks
        decoding.backbone = translating.backbone

        goal_width = sum(networks.editor.goal.in_features for networks in self.networks)
        self.editor = channels_last(Editor(translating.editor_spec, translating.backbone, spec.channels, goal_width))
        tasks = [networks.task(self.pool) for networks in self.networks]
        phases = self.editing_phases(translating.backbone, decoding.phases(self.pool), self.editor, tasks)
        return Plan(
            nn.ModuleDict({"editor": self.editor, "autoencoder": decoding}),  # The latter holds the backbone.
            phases,
            self.pool,
            samples=self._samples,
            checking_seconds=lambda: sum(model.assessing_seconds(self.judges) for model in self.models),
            also_saved=self.kept_in_checkpoints(),
        )

    def finish(self, run: Run) -> None:
        self._share_out_editor()
        for model in self.models:
            self.finish_model(model, run)

    def load(self, folder: Path) -> Models:
        return Models(self.open_model(Translator, folder), self.open_model(Autoencoder, folder))

    def _samples(self) -> dict[str, Samples]:
        self._share_out_editor()
        translator, autoencoder = self.models
        return {"samples.png": translator.samples(self.pool), "autoencoder-samples.png": autoencoder.samples(self.pool)}

    def _share_out_editor(self) -> None:
        """Give each model the shared editor's weights, with only its own inputs."""
        start = 0
        for networks in self.networks:
            inputs = slice(start, start + networks.editor.goal.in_features)
            weights = self.editor.state_dict()
            for embedding in ("goal.weight", "change.weight"):
                weights[embedding] = weights[embedding][:, inputs]
            networks.editor.load_state_dict(weights)
            start = inputs.stop
