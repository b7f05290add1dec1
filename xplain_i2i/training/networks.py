"""The typed modules that hold a fitted model's networks. Each method of each backend has a subclass."""

from abc import ABC, abstractmethod
from functools import cached_property

from torch import nn

from xplain_i2i.nets.backbone import Backbone
from xplain_i2i.nets.editor import Editor
from xplain_i2i.training.editor_phase import Task
from xplain_i2i.training.phase import Phase
from xplain_i2i.training.pool import Pool
from xplain_i2i.training.spec import Spec


class Networks(nn.Module, ABC):
    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec = spec

    @abstractmethod
    def phases(self, pool: Pool) -> list[Phase]:
        """Return the training that is this model's own, apart from any backbone's and editor's."""


class EditorNetworks(Networks):
    """Networks that draw by editing an image, from the features of a backbone. A fit may share both among models."""

    editor: Editor

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        backbone, editor = spec.architecture.backbone, spec.architecture.editor
        if backbone is None or editor is None:
            raise ValueError(f"the method {spec.architecture.method!r} needs a backbone and an editor")
        self.backbone = Backbone(backbone, len(spec.classes), spec.size)
        self.editor_spec = editor

    @abstractmethod
    def task(self, pool: Pool) -> Task:
        """Return what the editor must learn for this model."""

    def phases(self, pool: Pool) -> list[Phase]:
        return []

    @cached_property
    def frozen_backbone(self) -> Backbone:
        """A faster copy, which is made on first use. Do not use it before the backbone is trained."""
        return self.backbone.frozen()

    def forget_frozen_backbone(self) -> None:
        self.__dict__.pop("frozen_backbone", None)
