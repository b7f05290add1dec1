"""`Spec`: everything about a fitted model but its weights. It is saved with them, so presets are free to change."""

from dataclasses import asdict, dataclass, replace

from xplain_i2i.nets.backbone import BackboneSpec
from xplain_i2i.nets.editor import EditorSpec
from xplain_i2i.storage import Json


@dataclass(frozen=True)
class Architecture:
    method: str
    """Which networks it has, and how they draw: a key of its backend's `METHODS`."""
    backbone: BackboneSpec | None = None
    editor: EditorSpec | None = None
    taught: bool = False
    """Whether a classifier taught it. If not, it describes the data's own labels."""

    @classmethod
    def from_json(cls, saved: Json) -> "Architecture":
        backbone = BackboneSpec(**saved["backbone"]) if saved["backbone"] else None
        editor = EditorSpec(**saved["editor"]) if saved["editor"] else None
        return replace(cls(**saved), backbone=backbone, editor=editor)


@dataclass(frozen=True)
class Spec:
    preset: str
    """The name of the preset that it was fitted with. Nothing is looked up by it."""
    architecture: Architecture
    classes: list[str]
    size: int
    channels: int
    views: list[int]
    """The mirrorings and turns that leave every class looking like itself."""
    options: dict[str, float]
    """The settings that only some presets have."""

    @classmethod
    def from_json(cls, saved: Json) -> "Spec":
        return replace(cls(**saved), architecture=Architecture.from_json(saved["architecture"]))

    def to_json(self) -> Json:
        return asdict(self)
