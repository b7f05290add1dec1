"""Borrow the trained backbone of another fitted model."""

from xplain_i2i import storage
from xplain_i2i.errors import XplainError, listing
from xplain_i2i.nets.backbone import Backbone
from xplain_i2i.runtime.devices import seeded
from xplain_i2i.storage import PathLike
from xplain_i2i.training.fitted import Fitted, FittedModel
from xplain_i2i.training.spec import Spec

KINDS_WITH_A_BACKBONE = ("translator", "autoencoder")


def reused_backbone(source: PathLike | FittedModel, classes: list[str], size: int | None) -> Backbone | None:
    """Return a copy of the backbone of a fitted model or of its folder. Any other source gives None."""
    if isinstance(source, Fitted):
        spec, weights = source.spec, source.networks.state_dict()
    else:
        kinds = [kind for kind in KINDS_WITH_A_BACKBONE if storage.holds(storage.as_path(source), kind)]
        if not kinds:
            return None
        with storage.opened(source, kinds[0]) as (content, weights):
            spec = Spec.from_json(content["spec"])

    if spec.architecture.backbone is None or spec.classes != classes or size not in (None, spec.size):
        raise XplainError(
            f"To lend its backbone, a model must have one, with this fit's size and classes ({listing(classes)}). "
            f"This {spec.preset!r} model has {spec.size} px and {listing(spec.classes)}. Leave backbone= out."
        )
    with seeded(0):
        backbone = Backbone(spec.architecture.backbone, len(spec.classes), spec.size)
        backbone.load_state_dict(storage.under("backbone.", weights))
    return backbone
