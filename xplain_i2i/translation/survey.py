"""Measure a set of images, and write its distances with the paper's figures as one page."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from xplain_i2i import shards, storage
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.sources import load_images
from xplain_i2i.display import html
from xplain_i2i.display.sheet import Section, Sheet
from xplain_i2i.errors import XplainError, listing
from xplain_i2i.explainer import match_classes
from xplain_i2i.stats import balanced_accuracy
from xplain_i2i.translation import galleries, plots
from xplain_i2i.translation.features import compare_classifiers, translation_ratio
from xplain_i2i.translation.translator import Translator

_MOST_COMPARED = 4000
_SHOWN = 7

Tables = dict[str, pd.DataFrame]


def write_distances(
    translator: Translator,
    images: Any,
    out: storage.PathLike,
    classifier: Classifier | None = None,
    colour: Sequence[str] = (),
) -> pd.DataFrame:
    """Write `distances.csv` and `index.html`, and return the table.

    Args:
        classifier: a model to set beside the distances.
        colour: columns of the images' metadata, each of which colours a scatter plot.
    """
    data = load_images(images)
    columns = [data.column(name, "colour") for name in ([colour] if isinstance(colour, str) else colour)]
    if classifier is not None:
        match_classes(classifier, translator.classes, "translator")
    settings = {
        "data": data.fingerprint(),
        "translator": translator.fingerprint(),
        "classifier": classifier and classifier.fingerprint(),
    }
    with storage.JobFolder(out, "distances") as job:
        job.require(settings)
    folder = job.path
    distances, backbone = translator.measure(data)
    said = {} if backbone is None else {"backbone": backbone}
    if classifier is not None:
        said["classifier"] = galleries.probabilities(classifier, data, distances)
    table = _table(data, distances, said)

    def write() -> None:
        storage.write_table(folder / "distances.csv", table)
        sheet = _sheet(translator, data, distances, said, columns)
        storage.write_file(folder / "index.html", html.page("Translation distances", [sheet]).encode())

    shards.once(write)
    return table


def _table(data: ImageSet, distances: pd.DataFrame, said: Tables) -> pd.DataFrame:
    read = distances.notna().all(axis=1).to_numpy()
    table = pd.DataFrame({"image": data.names} | ({} if data.labels is None else {"label": data.labels}))
    for name in distances.columns:
        table[f"distance to {name}"] = distances[name].to_numpy()
    if distances.shape[1] == 2:
        table["ratio"] = translation_ratio(distances).to_numpy()
    for name, scores in ({"nearest": -distances} | said).items():
        table[name] = np.where(read, distances.columns[scores.to_numpy().argmax(1)], "")
    return table.assign(error=[distances.attrs["errors"].get(name, "") for name in data.names])


def _sheet(
    translator: Translator,
    data: ImageSet,
    distances: pd.DataFrame,
    said: Tables,
    columns: list[pd.Series],
) -> Sheet:
    warnings = [] if translator.quality.learned else [translator.quality.verdict]
    warnings += list(distances.attrs["errors"].values())[:20]
    labels = None if data.labels is None else pd.Series(data.labels, name="label")
    charts = [plots.plot_distances(distances, shade) for shade in (labels, *columns)]
    charts += [plots.plot_ratio(distances, data.labels)] if distances.shape[1] == 2 else []
    sections = [Section("Distances", "Below the line, the class on the upright axis is the nearer.", charts=charts)]
    summary = [f"{len(data)} images, each redrawn as {len(translator.classes)} classes."]
    if data.labels is not None:
        known = np.isin(data.labels, translator.classes)
        if not known.all():
            strange = listing(sorted(set(data.labels[~known])))
            warnings.append(f"The translator has no class {strange}, so those images are not scored.")
        scored = known & distances.notna().all(axis=1).to_numpy()
        if len(set(data.labels[scored])) > 1:
            lines, scores = _scores(data[scored], distances[scored], {name: p[scored] for name, p in said.items()})
            summary, sections = summary + lines, sections + scores
    if "classifier" in said:
        sections.append(galleries.disagreements(translator, data, distances, said["classifier"], _SHOWN))
    sections += galleries.failures(translator, data, distances, _SHOWN)
    return Sheet("Summary", summary, warnings, sections)


def _scores(data: ImageSet, distances: pd.DataFrame, said: Tables) -> tuple[list[str], list[Section]]:
    labels: Any = data.labels
    guesses = {
        name: scores.idxmax(axis=1).to_numpy() for name, scores in ({"smallest distance": -distances} | said).items()
    }
    accuracies = ", ".join(f"{name} {balanced_accuracy(labels, found):.1%}" for name, found in guesses.items())
    lines = [f"Balanced accuracy: {accuracies}. Images that a model was fitted on flatter it."]
    if "backbone" in said:
        lines.append("The backbone is a small classifier inside the translator. The distances inherit from it.")
    matrices = [plots.plot_confusion(labels, found, name) for name, found in guesses.items() if name != "backbone"]
    sections = [
        Section("ROC curves", "Distances are scored by their ratio.", charts=[plots.plot_roc(distances, labels, said)]),
        Section("Confusion matrices", "", charts=matrices),
    ]
    sample = np.random.default_rng(0).permutation(len(data))[:_MOST_COMPARED]
    try:
        compared = compare_classifiers(distances.iloc[sample], labels[sample], groups=data[sample].groups)
    except XplainError as error:
        return lines, [*sections, Section("Classifiers of distances", str(error))]
    caption = f"Cross-validated on {len(sample)} images, with every class weighted equally."
    return lines, [*sections, Section("Classifiers of distances", caption, table=compared.reset_index())]
