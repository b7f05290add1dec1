"""The built-in metrics, and how `metrics=` chooses among them. To add one, write it in `BUILT_IN`."""

from collections.abc import Collection, Iterable, Sequence
from functools import partial

from xplain_i2i.errors import XplainError, check_choice
from xplain_i2i.evaluation import curves, generated, maps, nearest, realism
from xplain_i2i.evaluation.metric import Metric

HIGHER, LOWER = True, False
"""Which values are better."""

_blur = partial(Metric, family="blur")
_flat = partial(Metric, family="flat")
_of_edits = partial(Metric, family="counterfactuals")
_of_rules = partial(Metric, family="rules")

BUILT_IN = [
    _blur("gain_blur", curves.gain("blur"), HIGHER, "Insertion less deletion, with blur in place of hidden pixels"),
    _flat("gain_flat", curves.gain("flat"), HIGHER, "The same with the image's mean colour, which no method uses"),
    _blur("deletion_blur", curves.deletion("blur"), LOWER, "Mean probability as top pixels are blurred"),
    _blur("insertion_blur", curves.insertion("blur"), HIGHER, "Mean probability as top pixels are put back in a blur"),
    _flat("deletion_flat", curves.deletion("flat"), LOWER, "Mean probability as top pixels take the mean colour"),
    _flat("insertion_flat", curves.insertion("flat"), HIGHER, "Mean probability as they are put back in that colour"),
    _of_edits("flip_rate", generated.flip_rate, HIGHER, "Share of the other classes that an edit reaches"),
    _of_edits("odds_of_4", generated.confident_flip_rate, HIGHER, "Share that it reaches with odds of 4 or more"),
    _of_edits(
        "robust", generated.robust, HIGHER, "Share of flips that the method found to hold after JPEG and a shift"
    ),
    _of_edits("sound", generated.sound, HIGHER, "Share of flips that pass the fitted model's check of realism"),
    _of_edits("distance", generated.distance, LOWER, "Mean change of a pixel in the edits that flip"),
    _of_edits("nearest_real", nearest.real_distance, LOWER, "The same for the nearest real image of each flip's class"),
    _of_edits("repaints", nearest.repaints, LOWER, "Share of flips that are farther than that real image"),
    _of_edits("survives_jpeg", generated.survives_jpeg, HIGHER, "Share of flips that hold after saving as JPEG"),
    _of_edits("diversity", generated.diversity, HIGHER, "Mean difference between an image's edits"),
    _of_rules("fidelity", generated.fidelity, HIGHER, "Balanced accuracy of the rule on held-out points"),
    _of_rules("rule_length", generated.rule_length, LOWER, "Conditions in the rule"),
    Metric("localisation", maps.localisation, HIGHER, "Share of the top pixels that lie in the mask", needs="masks"),
    Metric("transfer", generated.transfer, HIGHER, "Share of flips that a second model accepts", needs="judge"),
    Metric("infidelity", maps.infidelity, LOWER, "Squared error of the map as a predictor of changes in log-odds"),
    Metric("sensitivity", maps.sensitivity, LOWER, "Largest relative change of the map under faint noise"),
    Metric("stability", maps.stability, HIGHER, "Rank correlation with the map from another seed"),
    Metric("randomisation", maps.randomisation, LOWER, "Likeness to a scrambled model's map; under 0.5 passes"),
    Metric("realism", realism.save_features, LOWER, "Kernel distance between edits and real images"),
]
COSTS = [
    Metric("seconds", lambda trial: trial.seconds, LOWER, "Time for one explanation"),
    Metric("queries", lambda trial: trial.explanation.queries, LOWER, "Images sent to the classifier"),
]
"""These are always measured."""

DEFAULT_FAMILIES = ("blur", "flat", "counterfactuals", "rules", "localisation", "transfer")
OTHER_COLUMNS = ("position", "image", "method", "prediction", "error")

MetricRequests = str | Metric | Iterable[str | Metric] | None


def choose_metrics(requests: MetricRequests, given: Collection[str]) -> list[Metric]:
    """Return the built-in metrics that are asked for, then the user's own. `given` names the optional arguments."""
    if requests is None:
        requests = "default"
    if isinstance(requests, str | Metric) or not isinstance(requests, Iterable):
        requests = [requests]

    possible = [metric for metric in BUILT_IN if metric.needs is None or metric.needs in given]
    families: set[str] = set()
    own: list[Metric] = []
    for request in requests:
        if isinstance(request, Metric):
            _check_name(request, own)
            own.append(request)
        elif callable(request):
            raise XplainError("metrics= takes names and Metrics, not functions. Pass xi.Metric(name, function).")
        elif request == "all":
            families |= set(family_names(possible))
        elif request == "default":
            families |= set(family_names(possible)) & set(DEFAULT_FAMILIES)
        else:
            check_choice("metrics", request, ["default", "all", *family_names(BUILT_IN)])
            families.add(request)

    chosen = [metric for metric in BUILT_IN if metric.family_name in families] + own
    for metric in chosen:
        if metric.needs is not None and metric.needs not in given:
            raise XplainError(f"The metric {metric.name!r} needs {metric.needs}=. Pass it, or leave the metric out.")
    return chosen


def family_names(metrics: Sequence[Metric]) -> list[str]:
    return list(dict.fromkeys(metric.family_name for metric in metrics))


def _check_name(metric: Metric, earlier: list[Metric]) -> None:
    taken = {*OTHER_COLUMNS, *family_names(BUILT_IN), *(other.name for other in (*BUILT_IN, *COSTS, *earlier))}
    if metric.name in taken:
        raise XplainError(f"The benchmark already uses the name {metric.name!r}. Give your Metric another.")
