"""Pictures that show each finding."""

import numpy as np
import pandas as pd
from torch import Tensor

from xplain_i2i.auditing import model
from xplain_i2i.auditing.attributes import Attribute
from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.decode import to_array
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.pixels import shrink
from xplain_i2i.display.sheet import Tile
from xplain_i2i.translation.translator import MEASURED_SIDE, Translator

MOST_SHOWN = 15
_TILES = 4
_SIDE = 192


def side_for(classifier: Classifier) -> int:
    """The longest side at which images are edited: enough that the classifier loses nothing."""
    return max(MEASURED_SIDE, 2 * max(classifier.framing.size)) if classifier.framing.size else 4096


def leading(findings: pd.DataFrame) -> pd.DataFrame:
    """The strongest flagged class of each attribute and question."""
    return findings[findings["flagged"]].drop_duplicates(["attribute", "question"])


def for_findings(
    findings: pd.DataFrame,
    attributes: list[Attribute],
    data: ImageSet,
    after: pd.DataFrame,
    translator: Translator | None,
    classifier: Classifier | None,
    edited: np.ndarray,
    seed: int,
) -> dict[tuple[str, str], list[Tile]]:
    tiles = {}
    for row in leading(findings)[:MOST_SHOWN].itertuples():
        attribute = next(attribute for attribute in attributes if attribute.name == row.attribute)
        if row.question == "model" and classifier:
            found = _edits(attribute, row.label, data, classifier, edited, seed)
        elif row.question == "translation" and translator:
            found = _translations(attribute, row.label, np.sign(row.effect), data, translator, after)
        else:
            found = _extremes(attribute, data, seed)
        tiles[row.attribute, row.question] = found
    return tiles


def _extremes(attribute: Attribute, data: ImageSet, seed: int) -> list[Tile]:
    ranked = pd.Series(attribute.values).dropna().sample(frac=1, random_state=seed).sort_values(kind="stable")
    tiles = []
    for index, value in pd.concat([ranked[:3], ranked[:-4:-1]]).items():
        heading = ("With" if value else "Without") if attribute.binary else f"{value:.3g}"
        caption = f"{data.short_name(index)}: {'' if data.labels is None else data.labels[index]}"
        if not isinstance(image := next(data[[index]].stream(lambda image: image, _SIDE)), Exception):
            tiles.append(Tile(heading, [_small(image)], caption=caption))
    return tiles


def _edits(
    attribute: Attribute, label: str, data: ImageSet, classifier: Classifier, edited: np.ndarray, seed: int
) -> list[Tile]:
    tiles, side = [], side_for(classifier)
    for index in (edited[attribute.values[edited] == 0] if attribute.binary else edited)[:_TILES].tolist():
        image = shrink(data.read(index, side), side)
        pair = model.edited(image, [attribute.name], np.random.default_rng([seed, index]))[attribute.name]
        less, more = classifier.predict_proba(list(pair))[:, classifier.classes.index(label)]
        tiles.append(Tile(data.short_name(index), list(map(_small, pair)), caption=f"{label}: {less:.0%} → {more:.0%}"))
    return tiles


def _translations(
    attribute: Attribute, label: str, sign: float, data: ImageSet, translator: Translator, after: pd.DataFrame
) -> list[Tile]:
    wide = sign * after.pivot(columns="translated_to", values=attribute.name).astype(float).dropna()
    others, tiles = wide.drop(columns=label), []
    for index in (wide[label] - others.min(axis=1)).nlargest(_TILES).index:
        image, other = shrink(data.read(index, MEASURED_SIDE), MEASURED_SIDE), others.loc[index].idxmin()
        drawn = dict(zip(translator.classes, translator.translations(image[None])[0], strict=True))
        caption = f"From the top: the image, as {other}, and as {label}."
        tiles.append(
            Tile(data.short_name(index), list(map(_small, (image, drawn[other], drawn[label]))), caption=caption)
        )
    return tiles


def _small(image: Tensor) -> np.ndarray:
    return to_array(shrink(image, _SIDE))
