"""`benchmark`: every explainer on every image, with each row saved as it finishes."""

import warnings
from collections.abc import Iterator, Mapping

import numpy as np

from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.sources import ImageSource, images_to_score, load_images
from xplain_i2i.display import html
from xplain_i2i.errors import ImageError, XplainError, XplainWarning, check_count, listing
from xplain_i2i.evaluation.catalogue import BUILT_IN, MetricRequests, choose_metrics, family_names
from xplain_i2i.evaluation.masks import matched_masks
from xplain_i2i.evaluation.metric import Metric
from xplain_i2i.evaluation.result import Benchmark
from xplain_i2i.evaluation.rows import KIND, Row, is_finished, row_place
from xplain_i2i.evaluation.scoring import scored_row
from xplain_i2i.evaluation.trial import Setup
from xplain_i2i.explainer import Explainer, match_classes
from xplain_i2i.runtime.processes import map_images, on_first_process
from xplain_i2i.storage import JobFolder, PathLike
from xplain_i2i.translation.answers import spot_answers
from xplain_i2i.translation.checkpoints import require_same_answers


def benchmark(
    explainers: Mapping[str, Explainer],
    images: ImageSource,
    out: PathLike,
    *,
    metrics: MetricRequests = None,
    masks: ImageSource | None = None,
    judge: Classifier | None = None,
    real: ImageSource | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Benchmark:
    """Score the explainers, and write a report in `out`. Repeat the call to resume, or to add explainers.

    Args:
        explainers: any number of them, each under its name.
        metrics: names and `Metric`s. The names "default" and "all" stand for several.
        masks: where the evidence is known to be: one mask for each image, or a folder of them.
        judge: a second classifier, to see whether flips carry over to it.
        real: labelled images, the nearest of which is a control for each edit. By default they are `images`.
    """
    methods = _checked_methods(explainers)
    given = [name for name, value in {"masks": masks, "judge": judge}.items() if value is not None]
    chosen = choose_metrics(metrics, given)
    if judge is not None:
        for explainer in methods.values():
            match_classes(judge, explainer.classifier.classes, "explained model")
    data = images_to_score(images)
    setup = Setup(
        images=data,
        masks=None if masks is None else matched_masks(masks, data),
        judge=judge,
        real=data if real is None else _checked_real(real, methods),
        seed=check_count("seed", seed, 0),
    )

    with JobFolder(out, KIND) as job:
        _require_same_job(job, methods, chosen, setup)

        def work(positions: list[int]) -> Iterator[None]:
            for position in positions:
                _finish_image(job, methods, chosen, setup, position)
                yield

        for _ in map_images(work, range(len(data)), "benchmark" if progress else None):
            pass
        result = on_first_process(lambda: _write_report(job))

    failed = result.rows[result.rows["error"] != ""]
    if len(failed):
        message = f"{len(failed)} rows of {listing(failed['method'].unique())} have an error. {failed['error'].iloc[0]}"
        warnings.warn(message, XplainWarning, 2)
    return result


def _checked_methods(explainers: Mapping[str, Explainer]) -> dict[str, Explainer]:
    is_named = isinstance(explainers, Mapping) and len(explainers) > 0
    if not is_named or not all(isinstance(explainer, Explainer) for explainer in explainers.values()):
        raise XplainError("Pass the explainers by name, such as {'grad-cam': xi.CaptumExplainer(classifier)}.")
    return {str(name): explainer for name, explainer in explainers.items()}


def _checked_real(source: ImageSource, methods: dict[str, Explainer]) -> ImageSet:
    real = load_images(source)
    for explainer in methods.values():
        classes = explainer.classifier.classes
        if real.labels is None or not set(real.labels) & set(classes):
            raise XplainError(
                f"real= needs images that are labelled with the classifier's classes ({listing(classes)}). "
                "Label them, or pass images.labelled_by(classifier)."
            )
    return real


def _require_same_job(job: JobFolder, methods: dict[str, Explainer], metrics: list[Metric], setup: Setup) -> None:
    """Refuse a folder that holds other work. Otherwise record this job, so that a later call is held to it."""
    data = setup.images
    own_metrics = [metric for metric in metrics if metric not in BUILT_IN]
    settings = {
        "data": data.fingerprint(),
        "metrics": family_names(metrics),
        "own metrics": {metric.name: metric.higher_is_better for metric in own_metrics},
        "seed": setup.seed,
        "masks": None if setup.masks is None else setup.masks.fingerprint(),
        "judge": None if setup.judge is None else setup.judge.fingerprint(),
        "real": None if setup.real is data else setup.real.fingerprint(),
    }
    of_methods = {}
    for name, explainer in methods.items():
        of_methods[name] = explainer.settings() | {"classifier": explainer.classifier.fingerprint()}
    job.check(of_methods, "methods")
    job.require(settings)
    require_same_answers(job, _spot_answers(methods, setup))
    job.require(of_methods, "methods")
    job.update(
        images=data.names,
        groups=None if data.groups is None else data.groups.tolist(),
        meanings={metric.name: metric.meaning for metric in own_metrics},
    )


def _spot_answers(methods: dict[str, Explainer], setup: Setup) -> dict[str, np.ndarray]:
    """Return each model's answers on a few of the images. Methods that share a classifier share its queries."""
    models = {f"the classifier of {name!r}": explainer.classifier for name, explainer in methods.items()}
    if setup.judge is not None:
        models["the judge"] = setup.judge
    answers = {model: spot_answers(model, setup.images) for model in dict.fromkeys(models.values())}
    return {name: answers[model] for name, model in models.items()}


def _finish_image(
    job: JobFolder, methods: dict[str, Explainer], metrics: list[Metric], setup: Setup, position: int
) -> None:
    """Save every row of one image that is missing or has an error."""
    numbers = {name: number for number, name in enumerate(job.record["methods"])}
    places = {name: row_place(job.path, position, numbers[name]) for name in methods}
    unfinished = [name for name in methods if not is_finished(places[name])]
    if not unfinished:
        return
    try:
        original = setup.images.read(position)
    except ImageError as error:
        for name in unfinished:
            Row(error=str(error)).save(places[name])
        return
    for name in unfinished:
        scored_row(methods[name], original, position, metrics, setup).save(places[name])


def _write_report(job: JobFolder) -> Benchmark:
    result = Benchmark.load(job.path)
    job.write_table("rows.csv", result.rows)
    job.write_table("summary.csv", result.summary())
    job.write_file("index.html", html.page("Benchmark", [result.sheet()]))
    return result
