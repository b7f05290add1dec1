"""The third question: does translating an image to a class change an attribute?"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from xplain_i2i.attribute import Attribute
from xplain_i2i.auditing.findings import MIN_DIFFERENCE, Estimate, Test, tested_classes
from xplain_i2i.auditing.measure import values_of
from xplain_i2i.auditing.photos import examine, framed
from xplain_i2i.auditing.requests import survival_column
from xplain_i2i.auditing.variables import Variable, trusted_values
from xplain_i2i.stats import MIN_GROUPS
from xplain_i2i.translation.translator import Translator

# An artifact that the set lacks has no spread, and a trace of it must not count as a large change. This is the spread
# of one that 4% of images have. It was chosen by eye.
MIN_BINARY_SPREAD = 0.2
MIN_SPREAD = 1e-6  # It only prevents a division by zero.


def measure_translations(
    translator: Translator, image: Tensor, name: str, attributes: Sequence[Attribute]
) -> list[list[float]]:
    """Return the attributes' values in the image's translation to each class."""
    translations = translator.translations(image[None])[0].cpu().clamp(0, 1)
    photos = examine(torch.stack([framed(translation) for translation in translations]))
    return [
        values_of(attributes, photo, translation.clone, f"a translation of {name}")
        for photo, translation in zip(photos, translations, strict=True)
    ]


def by_class(attribute: Attribute, translations: pd.DataFrame) -> pd.DataFrame:
    """Return the attribute's values with a row for each image and a column for each class that it was translated to.

    `translations` has a row for each translation, indexed by the image's position.
    """
    values = translations[["translated_to"]].assign(value=trusted_values(attribute, translations))
    return values.pivot(columns="translated_to", values="value").dropna()


def changes(
    variables: list[Variable], translations: pd.DataFrame, classes: list[str], groups: np.ndarray
) -> list[Test]:
    """Test how much higher an attribute is in an image's translation to a class than in its other translations.

    Whatever the generator does to every image cancels out in that difference.
    """
    tests = []
    for variable in variables:
        if variable.attribute is None:
            continue
        values = by_class(variable.attribute, translations)
        positions = values.index.to_numpy()
        spread = max(variable.spread, MIN_BINARY_SPREAD if variable.binary else MIN_SPREAD)
        for label in tested_classes(classes):
            test = Test(variable.name, "translation", label, images=len(positions))
            if len(set(groups[positions])) < MIN_GROUPS:
                tests.append(test.without_estimate("too few images"))
                continue
            differences = values[label] - values.drop(columns=label).mean(axis=1)
            estimate = Estimate.of_mean(differences.to_numpy(), groups[positions])
            test = replace(test, reference=pd.Series(variable.values[positions]).mean())
            tests.append(test.with_estimate(estimate, MIN_DIFFERENCE * spread))
    return tests


def survival(variables: list[Variable], translations: pd.DataFrame) -> dict[str, pd.Series]:
    """Return a column for each artifact: whether it is in all the translations of an image that has it."""
    columns = {}
    for variable in variables:
        if variable.attribute is None or variable.attribute.threshold is None:
            continue
        is_present = translations[variable.name] > variable.attribute.threshold
        in_all = is_present.groupby(level=0).all().astype("boolean").reindex(range(len(variable.values)))
        columns[survival_column(variable.name)] = in_all.where(variable.values == 1)
    return columns
