"""Does translating an image to a class change an attribute?"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from xplain_i2i.auditing.attributes import SKIN_COLOURS, Attribute, Function
from xplain_i2i.auditing.detector import ARTIFACTS
from xplain_i2i.auditing.findings import LEAST_SIZE, Test, mean_estimate, tested_classes
from xplain_i2i.auditing.measure import apply, framed, measure
from xplain_i2i.stats import MIN_GROUPS
from xplain_i2i.translation.translator import Translator


def measure_translations(
    translator: Translator, image: Tensor, name: str, functions: Mapping[str, Function]
) -> list[dict[str, Any]]:
    translations = translator.translations(image[None])[0].cpu().clamp(0, 1)
    rows = measure(torch.stack([framed(translation) for translation in translations]))
    return [
        {"translated_to": label} | row | apply(functions, translation, f"a translation of {name}")
        for label, row, translation in zip(translator.classes, rows, translations, strict=True)
    ]


def changes(attributes: list[Attribute], after: pd.DataFrame, classes: list[str], groups: np.ndarray) -> list[Test]:
    """How much higher an attribute is in an image's translation to a class than in its other translations.

    `after` is indexed by the images' positions. Whatever the generator does to every image cancels.
    """
    tests = []
    for attribute in (attribute for attribute in attributes if attribute.name in after):
        values = after[attribute.name].astype(float)
        values = values.mask(after["little_skin"]) if attribute.name in SKIN_COLOURS else values
        wide = after.assign(value=values).pivot(columns="translated_to", values="value").dropna()
        rows = wide.index.to_numpy()
        for label in (classes[position] for position in tested_classes(classes)):
            found: dict[str, Any] = {"note": "cannot be estimated: too few images"}
            if len(set(groups[rows])) >= MIN_GROUPS:
                found = mean_estimate((wide[label] - wide.drop(columns=label).mean(axis=1)).to_numpy(), groups[rows])
                # An artifact that the set lacks has no spread, and a trace of it must not count as a large change.
                spread = max(attribute.spread, 0.2 if attribute.binary else 1e-6)
                found["strength"] = abs(found["effect"]) / spread / LEAST_SIZE
                found["reference"] = pd.Series(attribute.values[rows]).mean()
            tests.append(Test(attribute.name, "translation", label, images=len(rows), **found))
    return tests


def survival(measurements: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """Whether an image's artifact is in all its translations. Missing where it has none, or was not translated."""
    kept = (after[list(ARTIFACTS)] > 0.5).groupby(level=0).all().astype("boolean").reindex(measurements.index)
    return kept.where(measurements[list(ARTIFACTS)] > 0.5).add_suffix("_survives")
