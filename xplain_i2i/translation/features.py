"""Translation distances as features, and the simple classifiers that the paper puts on them."""

import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_sample_weight

from xplain_i2i.errors import XplainError, listing
from xplain_i2i.stats import balanced_accuracy
from xplain_i2i.storage import PathLike
from xplain_i2i.translation.translator import Translator


class TranslationDistances(TransformerMixin, BaseEstimator):
    """Turns images into a column of distances for each class. `translator` is a fitted one or its folder.

    `fit` learns nothing, so a score is fair only on images that the translator was not fitted on.
    """

    def __init__(self, translator: Translator | PathLike) -> None:
        self.translator = translator

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> np.ndarray:
        """`X` is anything that `distances` takes, or a table with one column of paths."""
        return self._opened().distances(X.squeeze(axis=1) if isinstance(X, pd.DataFrame) else X).to_numpy()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(self._opened().classes, object)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return copy.copy(self)  # The translator is never changed, so clones can share it.

    def _opened(self) -> Translator:
        return self.translator if isinstance(self.translator, Translator) else Translator.load(self.translator)


def translation_ratio(distances: pd.DataFrame, positive: str | None = None) -> pd.Series:
    """For two classes, the other class's share of the two distances: near 1 for an image like `positive`.

    `positive` is the second class by default. Two distances of zero give 0.5.
    """
    if distances.shape[1] != 2:
        raise XplainError(f"The ratio needs two classes, not {listing(distances.columns)}. Select two of the columns.")
    positive = distances.columns[1] if positive is None else positive
    if positive not in distances.columns:
        raise XplainError(f"positive={positive!r} is not a class. Choose from {listing(distances.columns)}.")
    total = distances.sum(axis=1, skipna=False)
    return (1 - distances[positive] / total).mask(total == 0, 0.5).rename(positive)


class _Smallest(ClassifierMixin, BaseEstimator):
    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_ = np.arange(X.shape[1])
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X.argmin(1)

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return translation_ratio(pd.DataFrame(X)).to_numpy()


class _BalancedPerceptron(MLPClassifier):
    def fit(self, X: Any, y: Any) -> Any:
        return super().fit(X, y, sample_weight=compute_sample_weight("balanced", y))


def distance_classifiers() -> dict[str, Any]:
    """Unfitted copies of the paper's learned classifiers. Each scales its input and weights the classes equally."""
    models = {
        "softmax regression": LogisticRegression(C=1e6, class_weight="balanced", max_iter=1000),
        "logistic regression": LogisticRegression(class_weight="balanced", max_iter=1000),
        "linear SVM": SVC(kernel="linear", class_weight="balanced"),
        "RBF SVM": SVC(kernel="rbf", class_weight="balanced"),
        "polynomial SVM": SVC(kernel="poly", class_weight="balanced"),
        "multilayer perceptron": _BalancedPerceptron(learning_rate_init=0.01, tol=1e-3, max_iter=1000, random_state=0),
    }
    return {name: make_pipeline(StandardScaler(), model) for name, model in models.items()}


def compare_classifiers(
    distances: pd.DataFrame, labels: Any, test: tuple[pd.DataFrame, Any] | None = None, groups: Any = None
) -> pd.DataFrame:
    """The paper's Table 1: a row for each classifier of distances.

    The held-out columns come from `test`, a pair of distances and labels. Without it they come from cross-validation
    in up to five folds that keep `groups` whole. Rows with a NaN distance are left out.
    """
    values, targets, kept = labelled_rows(distances, labels)
    if (counts := np.unique(targets, return_counts=True)[1]).min(initial=2) < 2 or len(counts) < 2:
        raise XplainError("Comparing classifiers needs two classes or more, each with at least 2 images.")
    if test is None:
        folds = _folds(targets, np.arange(len(targets)) if groups is None else np.asarray(groups)[kept])
    elif set(test[0].columns) != set(distances.columns):
        raise XplainError(f"The test distances are for {listing(test[0].columns)}, not {listing(distances.columns)}.")
    rows = {}
    for name, model in ({"smallest distance": _Smallest()} | distance_classifiers()).items():
        fitted = clone(model).fit(values, targets)
        if test is None:
            trials = [(clone(model).fit(values[a], targets[a]), values[b], targets[b]) for a, b in folds]
        else:
            trials = [(fitted, *labelled_rows(test[0][distances.columns], test[1])[:2])]
        truth = np.concatenate([trial[2] for trial in trials])
        guesses = np.concatenate([each.predict(held) for each, held, _ in trials])
        rows[name] = {
            "training accuracy": np.mean(fitted.predict(values) == targets),
            "held-out accuracy": np.mean(guesses == truth),
            "held-out balanced accuracy": balanced_accuracy(truth, guesses),
        }
        if distances.shape[1] == len(set(truth)) == 2:
            scores = np.concatenate([_score(each, held) for each, held, _ in trials])
            rows[name]["held-out AUROC"] = roc_auc_score(truth, scores)
    return pd.DataFrame(rows).T.rename_axis("classifier")


def labelled_rows(distances: pd.DataFrame, labels: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows without NaN, their labels as column positions, and which rows those are."""
    if labels is None or len(labels) != len(distances):
        raise XplainError(f"There are {len(distances)} rows of distances. Pass one label for each.")
    names = np.array([str(label) for label in labels], object)
    targets = pd.Index([str(column) for column in distances.columns]).get_indexer(names)
    if (targets < 0).any():
        raise XplainError(
            f"The labels {listing(sorted(set(names[targets < 0])))} are not among the distances' classes "
            f"({listing(distances.columns)}). Rename the labels, or leave those images out."
        )
    kept = distances.notna().all(axis=1).to_numpy()
    return distances.to_numpy(float)[kept], targets[kept], kept


def _folds(targets: np.ndarray, groups: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    count = min(5, *(len(set(groups[targets == target])) for target in set(targets)))
    folds = (
        list(StratifiedGroupKFold(count, shuffle=True, random_state=0).split(targets, targets, groups))
        if count > 1
        else []
    )
    if not folds or any(len(set(targets[fitted])) < 2 or not len(held) for fitted, held in folds):
        raise XplainError("Cross-validation needs each class in several groups. Pass test=, or smaller groups.")
    return folds


def _score(model: Any, values: np.ndarray) -> np.ndarray:
    return model.decision_function(values) if hasattr(model, "decision_function") else model.predict_proba(values)[:, 1]
