"""The metrics that a benchmark can be asked for, and the columns that they fill."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from xplain_i2i.errors import XplainError, check_choice
from xplain_i2i.evaluation import generated, maps
from xplain_i2i.evaluation.trial import Trial

METRICS: dict[str, Callable[[Trial], dict[str, float]]] = {
    "blur": partial(maps.faithfulness, fill="blur"),
    "flat": partial(maps.faithfulness, fill="flat"),
    "counterfactuals": generated.counterfactuals,
    "rules": generated.rules,
    "localisation": maps.localisation,
    "transfer": generated.transfer,
    "infidelity": maps.infidelity,
    "sensitivity": maps.sensitivity,
    "stability": maps.stability,
    "randomisation": maps.randomisation,
    "realism": generated.realism,
}
_DEFAULT = ("blur", "flat", "counterfactuals", "rules", "localisation", "transfer")
_NEEDS = {"localisation": "masks", "transfer": "judge"}


class Column(NamedTuple):
    higher_is_better: bool
    meaning: str


COLUMNS = {
    "gain_blur": Column(True, "Insertion less deletion, with blur in place of hidden pixels"),
    "gain_flat": Column(True, "The same with the image's mean colour, which no method uses"),
    "deletion_blur": Column(False, "Mean probability as top pixels are blurred"),
    "insertion_blur": Column(True, "Mean probability as top pixels are put back into a blur"),
    "deletion_flat": Column(False, "Mean probability as top pixels take the mean colour"),
    "insertion_flat": Column(True, "Mean probability as top pixels are put back into the mean colour"),
    "localisation": Column(True, "Share of the top pixels that lie in the mask"),
    "infidelity": Column(False, "Squared error of the map as a predictor of changes in log-odds"),
    "sensitivity": Column(False, "Largest relative change of the map under faint noise"),
    "stability": Column(True, "Rank correlation with the map from another seed"),
    "randomisation": Column(False, "Size of the rank correlation with a scrambled model's map; under 0.5 passes"),
    "flip_rate": Column(True, "Share of the other classes that an edit reaches"),
    "distance": Column(False, "Mean change of a pixel in the edits that flip"),
    "survives_jpeg": Column(True, "Share of flips that hold after saving as JPEG"),
    "transfer": Column(True, "Share of flips that a second model accepts"),
    "diversity": Column(True, "Mean difference between an image's edits"),
    "realism": Column(False, "Kernel distance between edits and real images"),
    "fidelity": Column(True, "Balanced accuracy of the rule on held-out points"),
    "rule_length": Column(False, "Conditions in the rule"),
    "seconds": Column(False, "Time for one explanation"),
    "queries": Column(False, "Images sent to the classifier"),
}


def chosen_metrics(asked: str | Sequence[str] | None, **given: object) -> list[str]:
    """Expand "default" and "all". `given` has the arguments that some metrics need."""
    possible = [name for name in METRICS if given.get(_NEEDS.get(name, ""), True) is not None]
    groups = {"default": [name for name in possible if name in _DEFAULT], "all": possible}
    names: set[str] = set()
    for name in ["default"] if asked is None else [asked] if isinstance(asked, str) else asked:
        check_choice("metrics", name, [*groups, *METRICS])
        if name not in groups and name not in possible:
            raise XplainError(f"The metric {name!r} needs {_NEEDS[name]}=. Pass it, or leave the metric out.")
        names |= set(groups.get(name, [name]))
    return [name for name in METRICS if name in names]
