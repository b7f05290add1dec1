"""The simple classifiers that the translation paper puts on distances, and its table that compares them."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_sample_weight

from xplain_i2i.errors import XplainError, listing
from xplain_i2i.stats import balanced_accuracy
from xplain_i2i.translation.features import labelled_rows, translation_ratio

MAX_FOLDS = 5
NO_PENALTY = 1e6  # As scikit-learn's C. The paper's softmax regression is not regularised.


class SmallestDistance(ClassifierMixin, BaseEstimator):
    """Chooses the class whose translation changes the image least. It learns nothing."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_ = np.arange(X.shape[1])
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X.argmin(axis=1)

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return translation_ratio(pd.DataFrame(X)).to_numpy()


class BalancedPerceptron(MLPClassifier):
    """Weights the classes equally, for which `MLPClassifier` has no option."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        return super().fit(X, y, sample_weight=compute_sample_weight("balanced", y))


class HeldOut(NamedTuple):
    """A fitted model, and rows that it was not fitted on."""

    model: BaseEstimator
    values: np.ndarray
    targets: np.ndarray


def distance_classifiers() -> dict[str, Pipeline]:
    """Return the paper's learned classifiers, unfitted. Each scales its input and weights the classes equally."""
    models = {
        "softmax regression": LogisticRegression(C=NO_PENALTY, class_weight="balanced", max_iter=1000),
        "logistic regression": LogisticRegression(class_weight="balanced", max_iter=1000),
        "linear SVM": SVC(kernel="linear", class_weight="balanced"),
        "RBF SVM": SVC(kernel="rbf", class_weight="balanced"),
        "polynomial SVM": SVC(kernel="poly", class_weight="balanced"),
        "multilayer perceptron": BalancedPerceptron(learning_rate_init=0.01, tol=1e-3, max_iter=1000, random_state=0),
    }
    return {name: make_pipeline(StandardScaler(), model) for name, model in models.items()}


def compare_classifiers(
    distances: pd.DataFrame,
    labels: ArrayLike,
    test: tuple[pd.DataFrame, ArrayLike] | None = None,
    groups: ArrayLike | None = None,
) -> pd.DataFrame:
    """Return the paper's Table 1, with a row for each classifier of distances.

    The held-out columns come from `test`, a pair of distances and labels. Without it they come from cross-validation
    in up to five folds that keep `groups` whole. Rows with a NaN distance are left out.
    """
    values, targets, kept = labelled_rows(distances, labels)
    _, class_sizes = np.unique(targets, return_counts=True)
    if len(class_sizes) < 2 or class_sizes.min() < 2:
        raise XplainError("Comparing classifiers needs two classes or more, each with at least 2 images.")
    if test is None:
        folds = _folds(targets, np.arange(len(targets)) if groups is None else np.asarray(groups)[kept])
    else:
        test_distances, test_labels = test
        if set(test_distances.columns) != set(distances.columns):
            raise XplainError(
                f"The test distances are for {listing(test_distances.columns)}, not {listing(distances.columns)}."
            )
        test_rows = labelled_rows(test_distances[distances.columns], test_labels)

    scores = {}
    for name, model in ({"smallest distance": SmallestDistance()} | distance_classifiers()).items():
        fitted = clone(model).fit(values, targets)
        held_out = []
        if test is None:
            for training, held in folds:
                of_fold = clone(model).fit(values[training], targets[training])
                held_out.append(HeldOut(of_fold, values[held], targets[held]))
        else:
            held_out.append(HeldOut(fitted, test_rows.values, test_rows.targets))
        scores[name] = {"training accuracy": np.mean(fitted.predict(values) == targets)} | _held_out_scores(held_out)
    return pd.DataFrame(scores).T.rename_axis("classifier")


def _held_out_scores(parts: list[HeldOut]) -> dict[str, float]:
    truth = np.concatenate([part.targets for part in parts])
    predictions = np.concatenate([part.model.predict(part.values) for part in parts])
    scores = {
        "held-out accuracy": float(np.mean(predictions == truth)),
        "held-out balanced accuracy": balanced_accuracy(truth, predictions),
    }
    class_count = parts[0].values.shape[1]
    if class_count == 2 and len(set(truth)) == 2:
        scores["held-out AUROC"] = roc_auc_score(truth, np.concatenate([_second_class_score(part) for part in parts]))
    return scores


def _second_class_score(part: HeldOut) -> np.ndarray:
    if hasattr(part.model, "decision_function"):
        return part.model.decision_function(part.values)
    return part.model.predict_proba(part.values)[:, 1]


def _folds(targets: np.ndarray, groups: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the positions to train on and to hold out, for each fold."""
    refusal = XplainError("Cross-validation needs each class in several groups. Pass test=, or smaller groups.")
    fewest_groups = pd.Series(groups).groupby(targets).nunique().min()
    if fewest_groups < 2:
        raise refusal
    splitter = StratifiedGroupKFold(min(MAX_FOLDS, fewest_groups), shuffle=True, random_state=0)
    folds = list(splitter.split(targets, targets, groups))
    for training, held in folds:
        if len(set(targets[training])) < 2 or not len(held):
            raise refusal
    return folds
