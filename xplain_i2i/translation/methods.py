"""The ways to translate. Each is a module of networks that turns images and targets into an `Edit`."""

from abc import abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn

from xplain_i2i.data.pixels import resize, with_channels
from xplain_i2i.edits.edit import Edit
from xplain_i2i.edits.warping import Edited, chained
from xplain_i2i.nets.backbone import Features
from xplain_i2i.nets.editor import Editor
from xplain_i2i.nets.paper import CycleGenerators, StarGenerator
from xplain_i2i.training.editor_phase import Task
from xplain_i2i.training.networks import EditorNetworks, Networks
from xplain_i2i.training.phase import Phase
from xplain_i2i.training.pool import Pool
from xplain_i2i.training.spec import Spec
from xplain_i2i.translation.paper import CyclePhase, StarPhase
from xplain_i2i.translation.tasks import (
    TaughtTask,
    TranslationTask,
    UngatedTask,
    gated_steering,
    lead,
    ungated_steering,
)

# Saved translators draw with these values, which were chosen by trial, on validation images.
GATE_STEEPNESS = 4
MIN_SECOND_PASS = 0.4  # As a share of the first pass's strength.
TAUGHT_LEAD = 1.4  # A taught translator edits until the target is four times as likely as the next class.

MIN_VISIBLE_STRENGTH = 1 / 255  # A weaker pass paints less than one grey level, so it is left out.

TranslateFn = Callable[[Tensor, Tensor], Edited]
"""It takes rows of a batch and a target for each, and returns their translations."""


class TranslatorNetworks(Networks):
    @abstractmethod
    def edit(self, images: Tensor, targets: Tensor, rivals: Tensor | None = None) -> Edit:
        """Return one pass toward each target. A rival is what to leave where an image seems to have its target."""

    def read(self, images: Tensor) -> Features | None:
        """Return what the backbone makes of full-size images, if there is a backbone."""
        return None

    def translate_fn(self, images: Tensor, features: Features | None) -> TranslateFn:
        """Do the work that all targets of these images share. Pass `features` if `read` has been called already."""
        small = resize(images, self.spec.size)

        def translate(rows: Tensor, targets: Tensor) -> Edited:
            return self.edit(small[rows], targets).applied(images[rows], images.new_ones(len(rows)))

        return translate


class _EditingTranslator(EditorNetworks, TranslatorNetworks):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.editor = Editor(self.editor_spec, self.backbone, spec.channels, goal_width=len(spec.classes))

    def read(self, images: Tensor) -> Features:
        return self.frozen_backbone.read(images, self.spec.views)


class Gated(_EditingTranslator):
    """The editor goes over each image twice, at a strength that the backbone sets."""

    def task(self, pool: Pool) -> Task:
        return TaughtTask(pool) if self.spec.architecture.taught else TranslationTask(pool)

    def edit(self, images: Tensor, targets: Tensor, rivals: Tensor | None = None) -> Edit:
        return self._edit(images, self.frozen_backbone(images), targets, rivals)

    def translate_fn(self, images: Tensor, features: Features | None) -> TranslateFn:
        small = resize(images, self.spec.size)
        before = features or self.read(images)
        wanted_lead, min_second_pass = (TAUGHT_LEAD, 0.0) if self.spec.architecture.taught else (0.0, MIN_SECOND_PASS)

        def translate(rows: Tensor, targets: Tensor) -> Edited:
            strength = edit_strength(before.logits[rows], targets, wanted_lead)
            read_rows = rows if len(images) > 1 else slice(None)  # The editor reads a lone image once for all targets.
            once = self._edit(small[read_rows], before.rows(read_rows), targets).applied(images[rows], strength)
            between = self.frozen_backbone(once.images)
            still_needed = min_second_pass + (1 - min_second_pass) * edit_strength(between.logits, targets, wanted_lead)
            return self._second_pass(once, between, targets, strength * still_needed)

        return translate

    def _second_pass(self, once: Edited, features: Features, targets: Tensor, strength: Tensor) -> Edited:
        rows = (strength >= MIN_VISIBLE_STRENGTH).nonzero()[:, 0]
        if not len(rows):
            return once
        images, flows = once.rows(rows)
        twice = self._edit(images, features.rows(rows), targets[rows]).applied(images, strength[rows])
        once.images[rows], once.flows[rows] = twice.images, chained(flows, twice.flows)
        return once

    def _edit(self, images: Tensor, features: Features, targets: Tensor, rivals: Tensor | None = None) -> Edit:
        return self.editor(images, features, gated_steering(features.logits, targets, rivals))


class Ungated(_EditingTranslator):
    """The same editor, which is never told what class the backbone sees, and makes one full pass."""

    def task(self, pool: Pool) -> Task:
        return UngatedTask(pool)

    def edit(self, images: Tensor, targets: Tensor, rivals: Tensor | None = None) -> Edit:
        return self.editor(images, self.frozen_backbone(images), ungated_steering(len(self.spec.classes), targets))


class _Redrawing(TranslatorNetworks):
    """What the generator changes at the working size is painted on the full-size image."""

    generator: nn.Module

    def edit(self, images: Tensor, targets: Tensor, rivals: Tensor | None = None) -> Edit:
        small = with_channels(resize(images, self.spec.size), self.spec.channels)
        return Edit.adding(self.generator(small, targets) - small)


class CycleGan(_Redrawing):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.generator = CycleGenerators(spec.channels, int(spec.options["width"]))

    def phases(self, pool: Pool) -> list[Phase]:
        return [CyclePhase(self.generator, pool, self.spec.options)]


class StarGan(_Redrawing):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.generator = StarGenerator(spec.channels, len(spec.classes), int(spec.options["width"]))

    def phases(self, pool: Pool) -> list[Phase]:
        return [StarPhase(self.generator, pool, self.spec.options)]


METHODS: dict[str, Callable[[Spec], TranslatorNetworks]] = {
    "gated": Gated,
    "ungated": Ungated,
    "cyclegan": CycleGan,
    "stargan": StarGan,
}


def edit_strength(logits: Tensor, targets: Tensor, wanted_lead: float) -> Tensor:
    """Return about 0 where the target class has the wanted lead, and about 1 where it falls short."""
    gap = GATE_STEEPNESS * (wanted_lead - lead(logits, targets))
    # Unlike a sigmoid, this saturates slowly, so distances still rank the images that the backbone is sure of.
    return 0.5 + 0.5 * gap / torch.sqrt(1 + gap**2)
