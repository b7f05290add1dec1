"""Fit a linear layer with scikit-learn."""

from typing import NamedTuple

import torch
from torch import Tensor


class Linear(NamedTuple):
    weight: Tensor
    bias: Tensor


def fit_logistic(values: Tensor, labels: Tensor, inverse_penalty: float) -> Linear:
    """Return a class-weighted logistic regression, with a row for each class. It is fitted to standardised values."""
    from sklearn.linear_model import LogisticRegression

    centre, spread = values.mean(0), values.std(0) + 1e-3
    model = LogisticRegression(C=inverse_penalty, class_weight="balanced", max_iter=300)
    model.fit(((values - centre) / spread).numpy(), labels.numpy())
    weight = torch.from_numpy(model.coef_).float() / spread
    bias = torch.from_numpy(model.intercept_).float()
    if len(weight) == 1:  # For two classes, scikit-learn gives only the second class's lead.
        weight, bias = torch.cat([-weight, weight]) / 2, torch.cat([-bias, bias]) / 2
    return Linear(weight, bias - weight @ centre)
