"""Scores for validation reports."""

import numpy as np


def balanced_mean(labels: np.ndarray, values: np.ndarray) -> float:
    """The mean over the classes that occur of each one's mean."""
    return float(np.mean([values[labels == label].mean() for label in np.unique(labels)]))


def balanced_accuracy(labels: np.ndarray, guesses: np.ndarray) -> float:
    return balanced_mean(labels, guesses == labels)


def beats_chance(accuracy: float, labels: np.ndarray, classes: int) -> bool:
    """Whether a balanced accuracy is over two standard errors above guessing."""
    counts = np.unique(labels, return_counts=True)[1]
    chance = 1 / classes
    return bool(accuracy > chance + 2 * np.sqrt((chance * (1 - chance) / counts).sum()) / len(counts))
