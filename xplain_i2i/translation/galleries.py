"""The cases worth a look: where distances and classifier disagree, and where the generator does worst."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from xplain_i2i.classifier.answers import classify
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.decode import to_array
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.pixels import shrink
from xplain_i2i.data.sources import ImageSource, load_images
from xplain_i2i.display.figure import draw
from xplain_i2i.display.sheet import Section, Sheet, Tile
from xplain_i2i.errors import XplainError, check_count
from xplain_i2i.explainer import checked_classifier
from xplain_i2i.translation.features import was_measured
from xplain_i2i.translation.translator import MEASURED_SIDE, Translator


def plot_disagreements(
    translator: Translator,
    images: ImageSource,
    classifier: Classifier,
    distances: pd.DataFrame | None = None,
    count: int = 8,
) -> Figure:
    """Show the images on which the two disagree most firmly. Pass `distances` if you have them already."""
    classifier = checked_classifier(classifier).for_classes(translator.classes, "translator")
    gallery = _gallery(translator, images, distances, count)
    probabilities, _ = classify(classifier, gallery.data, np.flatnonzero(was_measured(gallery.distances)))
    return draw(Sheet("Disagreements", sections=[gallery.disagreements(probabilities)]))


def plot_failures(
    translator: Translator, images: ImageSource, distances: pd.DataFrame | None = None, count: int = 8
) -> Figure:
    """Show the translations that change most, and the images that are farthest from their own class."""
    return draw(Sheet("Failures", sections=_gallery(translator, images, distances, count).failures()))


@dataclass(frozen=True)
class Gallery:
    translator: Translator
    data: ImageSet
    distances: pd.DataFrame
    count: int
    """The most images in a section."""

    def disagreements(self, probabilities: pd.DataFrame) -> Section:
        """`probabilities` are the classifier's, indexed by the images' positions."""
        classes = self.distances.columns
        rows = np.arange(len(self.data))
        distances = self.distances.to_numpy()
        beliefs = probabilities.reindex(index=rows, columns=classes).to_numpy()
        nearest, predicted = distances.argmin(axis=1), beliefs.argmax(axis=1)

        classifiers_lead = beliefs[rows, predicted] - beliefs[rows, nearest]
        distances_lead = 1 - distances[rows, nearest] / distances[rows, predicted].clip(1e-9)
        firmness = np.where(nearest != predicted, classifiers_lead * distances_lead, np.nan)
        tiles = []
        for row in self._largest(firmness):
            by_distance, by_classifier = classes[nearest[row]], classes[predicted[row]]
            caption = (
                f"Distances: {by_distance} ({distances[row].min():.3f}). "
                f"Classifier: {by_classifier} ({beliefs[row].max():.0%})."
            )
            tiles.append(self._tile(row, [by_distance, by_classifier], caption))

        caption = f"They disagree on {np.isfinite(firmness).sum()} of {len(self.data)} images."
        if tiles:
            caption += " From the top: the image, as its nearest class, and as the classifier's class."
        return Section("Where distances and classifier disagree", caption, tiles)

    def failures(self) -> list[Section]:
        caption = "Look for things that the generator has made up. Each image stands above its translation."
        farthest_class = self.distances.to_numpy().argmax(axis=1)
        sections = [Section("The largest changes", caption, self._largest_changes(farthest_class))]
        if self.data.labels is not None:
            caption = (
                "These should hardly change. The translator is wrong, the image is unusual, or its label is wrong."
            )
            own_class = self.distances.columns.get_indexer(self.data.labels)
            sections.append(Section("Farthest from their own class", caption, self._largest_changes(own_class)))
        return sections

    def _largest_changes(self, columns: np.ndarray) -> list[Tile]:
        """Show the images that change most toward the class in their entry of `columns`, where -1 stands for none."""
        distances = self.distances.to_numpy()[np.arange(len(self.data)), columns]
        tiles = []
        for row in self._largest(np.where(columns < 0, np.nan, distances)):
            name = self.distances.columns[columns[row]]
            tiles.append(self._tile(row, [name], f"As {name}: {distances[row]:.3f}."))
        return tiles

    def _largest(self, values: np.ndarray) -> list[int]:
        return pd.Series(values).dropna().nlargest(self.count).index.tolist()

    def _tile(self, row: int, classes: list[str], caption: str) -> Tile:
        image = to_array(shrink(self.data.read(row), MEASURED_SIDE))
        translations = self.translator.translate(image)
        if self.data.labels is not None:
            caption = f"Label: {self.data.labels[row]}. {caption}"
        return Tile(self.data.short_name(row), [image, *(translations[name] for name in classes)], caption=caption)


def _gallery(translator: Translator, images: ImageSource, distances: pd.DataFrame | None, count: int) -> Gallery:
    data = load_images(images)
    count = check_count("count", count)
    if distances is None:
        distances = translator.distances(data)
    elif len(distances) != len(data) or list(distances.columns) != translator.classes:
        raise XplainError("distances= must be this translator's distances for these images. Leave it out.")
    return Gallery(translator, data, distances, count)
