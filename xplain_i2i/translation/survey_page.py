"""A set's distances as one page of the translation paper's figures."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.display.sheet import Section, Sheet
from xplain_i2i.errors import XplainError, listing
from xplain_i2i.stats import balanced_accuracy
from xplain_i2i.translation import plots
from xplain_i2i.translation.distance_models import compare_classifiers
from xplain_i2i.translation.features import was_measured
from xplain_i2i.translation.galleries import Gallery
from xplain_i2i.translation.translator import Translator

MAX_COMPARED = 4000  # An SVM's time grows faster than its data.
MAX_ERRORS = 20
GALLERY_SIZE = 7


@dataclass(frozen=True)
class Survey:
    """What was measured. The tables have a row for each image's position, with NaN where there was an error."""

    translator: Translator
    data: ImageSet
    distances: pd.DataFrame
    probabilities: dict[str, pd.DataFrame]
    """Those of the "backbone" and of the "classifier", if there are such."""
    errors: dict[int, str]


def sheet(survey: Survey, colour_columns: list[pd.Series]) -> Sheet:
    translator, data = survey.translator, survey.data
    summary = [f"{len(data)} images, each redrawn as {len(translator.classes)} classes."]
    warnings = translator.quality.warnings(translator.classes)
    if translator.taught:
        warnings.append(
            "A classifier taught this translator, so its distances are no second opinion on that classifier."
        )
    warnings += list(survey.errors.values())[:MAX_ERRORS]
    sections = [_scatter_section(survey, colour_columns)]

    if data.labels is not None:
        unknown = sorted(set(data.labels) - set(translator.classes))
        if unknown:
            warnings.append(f"The translator has no class {listing(unknown)}, so those images are not scored.")
        is_scored = np.isin(data.labels, translator.classes) & was_measured(survey.distances)
        for table in survey.probabilities.values():
            is_scored &= was_measured(table)
        labels = pd.Series(data.labels)[is_scored]
        if labels.nunique() > 1:
            summary += _accuracies(survey, labels)
            sections += _score_sections(survey, labels)

    gallery = Gallery(translator, data, survey.distances, GALLERY_SIZE)
    if "classifier" in survey.probabilities:
        sections.append(gallery.disagreements(survey.probabilities["classifier"]))
    return Sheet("Summary", summary, warnings, sections + gallery.failures())


def _scatter_section(survey: Survey, colour_columns: list[pd.Series]) -> Section:
    labels = None if survey.data.labels is None else pd.Series(survey.data.labels, name="label")
    charts = [plots.plot_distances(survey.distances, colour) for colour in (labels, *colour_columns)]
    if len(survey.distances.columns) == 2:
        charts.append(plots.plot_ratio(survey.distances, labels))
    return Section("Distances", "Below the line, the class on the upright axis is the nearer.", charts=charts)


def _predictions(survey: Survey, positions: pd.Index) -> dict[str, np.ndarray]:
    scores = {"smallest distance": -survey.distances} | survey.probabilities
    return {name: table.loc[positions].idxmax(axis=1).to_numpy() for name, table in scores.items()}


def _accuracies(survey: Survey, labels: pd.Series) -> list[str]:
    """`labels` are those of the images to score, indexed by position."""
    parts = []
    for name, predictions in _predictions(survey, labels.index).items():
        parts.append(f"{name} {balanced_accuracy(labels.to_numpy(), predictions):.1%}")
    lines = [f"Balanced accuracy: {', '.join(parts)}. Images that a model was fitted on flatter it."]
    if "backbone" in survey.probabilities:
        lines.append("The backbone is a small classifier inside the translator. The distances inherit from it.")
    return lines


def _score_sections(survey: Survey, labels: pd.Series) -> list[Section]:
    probabilities = {name: table.loc[labels.index] for name, table in survey.probabilities.items()}
    roc = plots.plot_roc(survey.distances.loc[labels.index], labels, probabilities)
    matrices = []
    for name, predictions in _predictions(survey, labels.index).items():
        if name != "backbone":
            matrices.append(plots.plot_confusion(labels, predictions, name))
    return [
        Section("ROC curves", "Distances are scored by their ratio.", charts=[roc]),
        Section("Confusion matrices", "", charts=matrices),
        _comparison_section(survey, labels),
    ]


def _comparison_section(survey: Survey, labels: pd.Series) -> Section:
    title = "Classifiers of distances"
    sample = np.random.default_rng(0).permutation(labels.index)[:MAX_COMPARED]
    try:
        table = compare_classifiers(survey.distances.loc[sample], labels[sample], groups=survey.data[sample].groups)
    except XplainError as error:
        return Section(title, str(error))
    caption = f"Cross-validated on {len(sample)} images, with every class weighted equally."
    return Section(title, caption, table=table.reset_index())
