"""Translation distances as scikit-learn features."""

import copy
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin

from xplain_i2i.data.sources import ImageSource
from xplain_i2i.errors import XplainError, listing
from xplain_i2i.storage import PathLike
from xplain_i2i.translation.translator import Translator


class TranslationDistances(TransformerMixin, BaseEstimator):
    """Turns images into a column of distances for each class. `translator` is a fitted one or its folder.

    `fit` learns nothing, so a score is fair only on images that the translator was not fitted on.
    """

    def __init__(self, translator: Translator | PathLike) -> None:
        self.translator = translator

    def fit(self, X: ImageSource, y: ArrayLike | None = None) -> Self:
        return self

    def transform(self, X: ImageSource) -> np.ndarray:
        """`X` is anything that `distances` takes, or a table with one column of paths."""
        images = X.squeeze(axis=1) if isinstance(X, pd.DataFrame) else X
        return self._opened().distances(images).to_numpy()

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        return np.array(self._opened().classes, object)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return copy.copy(self)  # The translator is never changed, so clones can share it.

    def _opened(self) -> Translator:
        return self.translator if isinstance(self.translator, Translator) else Translator.load(self.translator)


def translation_ratio(distances: pd.DataFrame, positive: str | None = None) -> pd.Series:
    """For two classes, return the other class's share of the two distances. It is near 1 for an image like `positive`.

    `positive` is the second class by default. Two distances of zero give 0.5.
    """
    if distances.shape[1] != 2:
        raise XplainError(f"The ratio needs two classes, not {listing(distances.columns)}. Select two of the columns.")
    positive = distances.columns[1] if positive is None else positive
    if positive not in distances.columns:
        raise XplainError(f"positive={positive!r} is not a class. Choose from {listing(distances.columns)}.")
    total = distances.sum(axis=1, skipna=False)
    ratio = 1 - distances[positive] / total
    return ratio.mask(total == 0, 0.5).rename(positive)


class LabelledRows(NamedTuple):
    values: np.ndarray
    """The distances of the images that were measured."""
    targets: np.ndarray
    """Their labels, as positions among the columns."""
    kept: np.ndarray
    """For each row of the table, whether it is one of them."""


def labelled_rows(distances: pd.DataFrame, labels: ArrayLike | None) -> LabelledRows:
    """Match the labels to the table's classes, and leave out the rows that have a NaN."""
    given = np.asarray(labels, dtype=object)
    if given.shape != (len(distances),):
        raise XplainError(f"There are {len(distances)} rows of distances. Pass one label for each.")
    names = given.astype(str)
    targets = distances.columns.astype(str).get_indexer(names)
    if (targets < 0).any():
        raise XplainError(
            f"The labels {listing(sorted(set(names[targets < 0])))} are not among the distances' classes "
            f"({listing(distances.columns)}). Rename the labels, or leave those images out."
        )
    kept = was_measured(distances)
    return LabelledRows(distances.to_numpy(float)[kept], targets[kept], kept)


def was_measured(table: pd.DataFrame) -> np.ndarray:
    """Tell which rows have no NaN."""
    return table.notna().all(axis=1).to_numpy()
