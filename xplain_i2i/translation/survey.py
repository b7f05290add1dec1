"""`write_distances`: measure a set of images, and save its distances as a table and a page."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from xplain_i2i.classifier.answers import classify, spot_answers, table_of
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.leaks import with_groups
from xplain_i2i.data.sources import ImageSource, load_images
from xplain_i2i.display import html
from xplain_i2i.errors import ImageError, XplainWarning
from xplain_i2i.explainer import checked_classifier
from xplain_i2i.runtime.processes import on_first_process
from xplain_i2i.storage import JobFolder, Json, PathLike
from xplain_i2i.storage.resuming import errors_in, in_batches, require_same_answers, resumed_rows
from xplain_i2i.translation.features import translation_ratio, was_measured
from xplain_i2i.translation.survey_page import Survey, sheet
from xplain_i2i.translation.translator import Translator

KIND = "distances"
IMAGES_PER_CALL = 64  # Enough to fill the translator's batches, and few enough that the progress bar moves.


def write_distances(
    translator: Translator,
    images: ImageSource,
    out: PathLike,
    classifier: Classifier | None = None,
    colour: Sequence[str] = (),
) -> pd.DataFrame:
    """Write `distances.csv` and `index.html`, and return the table. Repeat the call to resume it.

    Args:
        classifier: a model to set beside the distances.
        colour: columns of the images' metadata, each of which colours a scatter plot.
    """
    data = load_images(images)
    colour_names = [colour] if isinstance(colour, str) else colour
    colour_columns = [data.column(name, "colour") for name in colour_names]
    if classifier is not None:
        classifier = checked_classifier(classifier).for_classes(translator.classes, "translator")

    with JobFolder(out, KIND) as job:
        _require_same_job(job, translator, data, classifier)
        survey = _measure(job, translator, with_groups(data), classifier)
        table = _table(survey)
        job.write_table("distances.csv", table)
        page = on_first_process(lambda: html.page("Translation distances", [sheet(survey, colour_columns)]))
        job.write_file("index.html", page)
    if survey.errors:
        warnings.warn(f"{len(survey.errors)} of the images have an error. {_some(survey.errors)}", XplainWarning, 2)
    return table


def _require_same_job(job: JobFolder, translator: Translator, data: ImageSet, classifier: Classifier | None) -> None:
    settings = {
        "data": data.fingerprint(),
        "images": data.content_digest(),
        "translator": translator.fingerprint(),
        "classifier": None if classifier is None else classifier.fingerprint(),
        "weights": None if classifier is None else classifier.weights_digest(),
    }
    job.require(settings)
    if classifier is not None:
        require_same_answers(job, {"the classifier": spot_answers(classifier, data)})


def _measure(job: JobFolder, translator: Translator, data: ImageSet, classifier: Classifier | None) -> Survey:
    def measure_batch(positions: list[int]) -> Iterator[Json]:
        batch = data[positions]
        with warnings.catch_warnings(action="ignore", category=XplainWarning):  # One warning covers the whole job.
            distances, backbone = translator.measure(batch)
        for index, is_measured in enumerate(was_measured(distances)):
            if not is_measured:
                name = batch.names[index]
                yield {"error": distances.attrs["errors"].get(name, f"The translator gave NaN for {name}.")}
            elif backbone is None:
                yield {"distances": distances.iloc[index].tolist()}
            else:
                yield {"distances": distances.iloc[index].tolist(), "backbone": backbone.iloc[index].tolist()}

    everything = range(len(data))
    rows = resumed_rows(job, "measuring", in_batches(measure_batch, IMAGES_PER_CALL), everything)
    errors = errors_in(rows)
    if len(errors) == len(data):
        raise ImageError(_some(errors))

    distances = table_of(rows, "distances", translator.classes)
    probabilities = {"backbone": table_of(rows, "backbone", translator.classes)}
    if classifier is not None:
        probabilities["classifier"], failures = classify(classifier, data, distances.index, job, progress=True)
        errors |= failures
    aligned = {}
    for name, table in probabilities.items():
        if len(table):
            aligned[name] = table.reindex(index=everything, columns=translator.classes)
    return Survey(translator, data, distances.reindex(everything), aligned, errors)


def _table(survey: Survey) -> pd.DataFrame:
    data, distances = survey.data, survey.distances
    table = pd.DataFrame({"image": data.names})
    if data.labels is not None:
        table["label"] = data.labels
    table = table.join(distances.add_prefix("distance to "))
    if len(distances.columns) == 2:
        table["ratio"] = translation_ratio(distances)
    for name, scores in ({"nearest": -distances} | survey.probabilities).items():
        highest = scores.columns[scores.to_numpy().argmax(axis=1)]
        table[name] = np.where(was_measured(scores), highest, "")
    table["error"] = [survey.errors.get(position, "") for position in range(len(data))]
    return table


def _some(errors: dict[int, str]) -> str:
    return " ".join(list(errors.values())[:5])
