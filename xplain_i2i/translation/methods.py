"""The ways to translate, one class for each family of presets. Each turns images and targets into an `Edit`."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from xplain_i2i.data.pixels import resize, with_channels
from xplain_i2i.edits.edit import Edit
from xplain_i2i.nets.backbone import Features
from xplain_i2i.nets.editor import Editor
from xplain_i2i.nets.paper import CycleGenerators, StarGenerator
from xplain_i2i.training.fitted import Fitted
from xplain_i2i.training.loop import Phase
from xplain_i2i.training.pool import Pool
from xplain_i2i.training.presets import EDITOR_PRESETS
from xplain_i2i.translation.paper import CyclePhase, StarPhase
from xplain_i2i.translation.phase import TranslationPhase, UngatedPhase, steering

Drawer = Callable[[Tensor, Tensor], Tensor]
"""From rows of a batch and their targets to the translations."""


class Method(ABC):
    def __init__(self, model: Fitted) -> None:
        self.model = model

    @abstractmethod
    def build(self) -> dict[str, nn.Module]: ...

    @abstractmethod
    def phase(self, pool: Pool) -> Phase: ...

    @abstractmethod
    def edit(self, images: Tensor, targets: Tensor, rivals: Tensor | None = None) -> Edit:
        """One pass toward each target. `rivals` are what to leave where an image seems to have its target already."""

    def drawer(self, images: Tensor, read: Features | None) -> Drawer:
        """`read` is what the backbone makes of the images, if that is known already."""
        small = resize(images, self.model.size)
        return lambda rows, targets: self.edit(small[rows], targets).apply(images[rows], images.new_ones(len(rows)))


class Gated(Method):
    """The editor goes over each image twice, at a strength that the backbone sets."""

    def build(self) -> dict[str, nn.Module]:
        spec = self.model.spec
        widths = EDITOR_PRESETS.get(spec.preset, EDITOR_PRESETS["fast"]).editor_widths
        return {"editor": Editor(self.model.networks.backbone, spec.channels, len(spec.classes), widths, spec.erases)}

    def phase(self, pool: Pool) -> Phase:
        return TranslationPhase(self.model.networks.backbone, self.model.networks.editor, pool, share=1)

    def edit(self, images: Tensor, targets: Tensor, rivals: Tensor | None = None) -> Edit:
        return self._steered(images, targets, self.model.backbone(images), rivals)

    def drawer(self, images: Tensor, read: Features | None) -> Drawer:
        backbone, small = self.model.backbone, resize(images, self.model.size)
        features = read or backbone.read(images, self.model.spec.views)

        def draw(rows: Tensor, targets: Tensor) -> Tensor:
            need = _need(features.logits[rows], targets)
            shared = rows if len(images) > 1 else slice(None)  # The editor reads a lone image once for all targets.
            once = self._steered(small[shared], targets, features.rows(shared)).apply(images[rows], need)
            seen = backbone(once)
            return self._steered(once, targets, seen).apply(once, need * (0.4 + 0.6 * _need(seen.logits, targets)))

        return draw

    def _steered(self, images: Tensor, targets: Tensor, features: Features, rivals: Tensor | None = None) -> Edit:
        return self.model.networks.editor(images, features, *steering(features.logits, targets, rivals))


class Ungated(Gated):
    """The same editor, which is never told what class the backbone sees."""

    drawer = Method.drawer

    def phase(self, pool: Pool) -> Phase:
        return UngatedPhase(self.model.networks.backbone, self.model.networks.editor, pool, share=1)

    def _steered(self, images: Tensor, targets: Tensor, features: Features, rivals: Tensor | None = None) -> Edit:
        goal = F.one_hot(targets, len(self.model.classes)).float()
        return self.model.networks.editor(images, features, goal, goal)


class _Redrawing(Method):
    """What the generator changes at the working size is painted on the full-size image."""

    def edit(self, images: Tensor, targets: Tensor, rivals: Tensor | None = None) -> Edit:
        small = with_channels(resize(images, self.model.size), self.model.spec.channels)
        change = self.model.networks.generator(small, targets) - small
        still = change.new_zeros(len(change), 2, 2, 2)
        return Edit(still[:, :1, :1, :1], still, torch.cat([change, torch.zeros_like(change[:, :1])], 1), still[:, :0])


class CycleGan(_Redrawing):
    def build(self) -> dict[str, nn.Module]:
        return {"generator": CycleGenerators(self.model.spec.channels, int(self.model.spec.options["width"]))}

    def phase(self, pool: Pool) -> Phase:
        return CyclePhase(self.model.networks.generator, pool, self.model.spec.options)


class StarGan(_Redrawing):
    def build(self) -> dict[str, nn.Module]:
        spec = self.model.spec
        return {"generator": StarGenerator(spec.channels, len(spec.classes), int(spec.options["width"]))}

    def phase(self, pool: Pool) -> Phase:
        return StarPhase(self.model.networks.generator, pool, self.model.spec.options)


def _need(logits: Tensor, targets: Tensor) -> Tensor:
    """Near 1 where another class leads the target, and near 0 where the target leads."""
    rival = logits.masked_fill(F.one_hot(targets, logits.shape[1]).bool(), -torch.inf).amax(1)
    # Steep near a tie, but with long tails, so that distances still rank the images that the backbone is sure of.
    lag = 4 * (rival - logits.gather(1, targets[:, None])[:, 0])
    return 0.5 + 0.5 * lag * (1 + lag**2).rsqrt()
