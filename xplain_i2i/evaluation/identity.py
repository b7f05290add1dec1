"""What tells one benchmark from another, so that a folder never mixes the rows of two."""

from xplain_i2i.classifier.answers import spot_answers
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.evaluation.catalogue import BUILT_IN, family_names
from xplain_i2i.evaluation.methods import Methods
from xplain_i2i.evaluation.metric import Metric
from xplain_i2i.storage import JobFolder, Json
from xplain_i2i.storage.resuming import require_same_answers


def settings_of(
    data: ImageSet,
    metrics: list[Metric],
    masks: ImageSet | None,
    judge: Classifier | None,
    real: ImageSet | None,
    seed: int,
) -> Json:
    """Return what every method of a benchmark must share."""
    return {
        "data": data.fingerprint(),
        "images": data.content_digest(),
        "metrics": family_names(metrics),
        "own metrics": {metric.name: metric.higher_is_better for metric in metrics if metric not in BUILT_IN},
        "seed": seed,
        "masks": None if masks is None else masks.fingerprint(),
        "mask images": None if masks is None else masks.content_digest(),
        "judge": None if judge is None else judge.fingerprint(),
        "real images": None if real is None else real.content_digest(),
    }


def require_same_job(
    job: JobFolder, settings: Json, methods: Methods, judge: Classifier | None, data: ImageSet
) -> None:
    """Refuse a folder that holds other work. Otherwise record this job, so that a later call is held to it."""
    of_methods = {}
    for name, explainer in methods.items():
        of_methods[name] = explainer.settings() | {"classifier": explainer.classifier.fingerprint()}
    job.check(of_methods, "methods")
    job.check(settings)

    models = {f"the classifier of {name!r}": explainer.classifier for name, explainer in methods.items()}
    if judge is not None:
        models["the judge"] = judge
    distinct_models = list(dict.fromkeys(models.values()))
    digests = {model: model.weights_digest() for model in distinct_models}
    weights = {f"weights for {role}": digests[model] for role, model in models.items()}
    job.check(weights, "weights")
    answers = {model: spot_answers(model, data) for model in distinct_models}

    job.require(settings)
    require_same_answers(job, {role: answers[model] for role, model in models.items()})
    job.require(weights, "weights")
    job.require(of_methods, "methods")
