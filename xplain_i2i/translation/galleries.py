"""The cases worth a look: where distances and classifier disagree, and where the generator does worst."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from xplain_i2i import shards
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.decode import to_array
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.pixels import shrink
from xplain_i2i.data.sources import load_images
from xplain_i2i.display.figure import draw
from xplain_i2i.display.sheet import Section, Sheet, Tile
from xplain_i2i.errors import XplainError, check_count
from xplain_i2i.explainer import match_classes
from xplain_i2i.translation.translator import MEASURED_SIDE, Translator


def plot_disagreements(
    translator: Translator, images: Any, classifier: Classifier, distances: pd.DataFrame | None = None, count: int = 8
) -> Figure:
    """The images on which the two disagree most firmly. Pass `distances` if you have them already."""
    data, distances = _measured(translator, images, distances)
    said = probabilities(classifier, data, distances)
    return draw(Sheet("Disagreements", sections=[disagreements(translator, data, distances, said, count)]))


def plot_failures(translator: Translator, images: Any, distances: pd.DataFrame | None = None, count: int = 8) -> Figure:
    """The translations that change most, and the images that are farthest from their own class."""
    return draw(Sheet("Failures", sections=failures(translator, *_measured(translator, images, distances), count)))


def probabilities(classifier: Classifier, data: ImageSet, distances: pd.DataFrame) -> pd.DataFrame:
    """A table like the distances, with NaN for the same unreadable images."""
    match_classes(classifier, list(distances.columns), "translator")
    read = np.flatnonzero(distances.notna().all(axis=1))
    own, table = read[shards.own(len(read))], np.full(distances.shape, np.nan)
    for rows, said in shards.gather(lambda: (own, classifier.predict_proba(data[own]))):
        table[rows] = said
    return pd.DataFrame(table, distances.index, classifier.classes)[distances.columns]


def disagreements(
    translator: Translator, data: ImageSet, distances: pd.DataFrame, said: pd.DataFrame, count: int
) -> Section:
    far, sure, rows = distances.to_numpy(), said.to_numpy(), np.arange(len(data))
    nearest, chosen = far.argmin(1), sure.argmax(1)
    firmness = (sure[rows, chosen] - sure[rows, nearest]) * (1 - far[rows, nearest] / far[rows, chosen].clip(1e-9))
    differing = np.flatnonzero(nearest != chosen)
    tiles = []
    for row in differing[_largest(firmness[differing], count)]:
        first, second = distances.columns[nearest[row]], distances.columns[chosen[row]]
        caption = f"Distances: {first} ({far[row, nearest[row]]:.3f}). Classifier: {second} ({sure[row].max():.0%})."
        tiles.append(_tile(translator, data, row, [first, second], caption))
    caption = f"They disagree on {len(differing)} of {len(data)} images."
    key = " From the top: the image, as its nearest class, and as the classifier's class." * bool(tiles)
    return Section("Where distances and classifier disagree", caption + key, tiles)


def failures(translator: Translator, data: ImageSet, distances: pd.DataFrame, count: int) -> list[Section]:
    def section(title: str, caption: str, columns: np.ndarray) -> Section:
        far = np.where(columns < 0, np.nan, distances.to_numpy()[np.arange(len(data)), columns])
        names = distances.columns[columns]
        tiles = [
            _tile(translator, data, row, [names[row]], f"As {names[row]}: {far[row]:.3f}.")
            for row in _largest(far, count)
        ]
        return Section(title, caption, tiles)

    caption = "Look for things that the generator has made up. Each image stands above its translation."
    sections = [section("The largest changes", caption, distances.to_numpy().argmax(1))]
    if data.labels is not None:
        caption = "These should hardly change. The translator is wrong, the image is unusual, or its label is wrong."
        sections.append(section("Farthest from their own class", caption, distances.columns.get_indexer(data.labels)))
    return sections


def _measured(translator: Translator, images: Any, distances: pd.DataFrame | None) -> tuple[ImageSet, pd.DataFrame]:
    data = load_images(images)
    if distances is not None and (len(distances) != len(data) or list(distances.columns) != translator.classes):
        raise XplainError("distances= must be this translator's distances for these images. Leave it out.")
    return data, translator.distances(data) if distances is None else distances


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-values)[: min(check_count("count", count), int(np.isfinite(values).sum()))]


def _tile(translator: Translator, data: ImageSet, row: int, classes: list[str], caption: str) -> Tile:
    image = to_array(shrink(data.read(row), MEASURED_SIDE))
    translations = translator.translate(image)
    label = "" if data.labels is None else f"Label: {data.labels[row]}. "
    return Tile(data.short_name(row), [image, *(translations[name] for name in classes)], caption=label + caption)
