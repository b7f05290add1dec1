"""The translation paper's charts. Each takes the table that `Translator.distances` returns."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import auc, roc_curve

from xplain_i2i.display.charts import chart, colours, legend, plain
from xplain_i2i.errors import XplainError
from xplain_i2i.translation.features import labelled_rows, translation_ratio

_MOST_PANELS = 6
_MOST_POINTS = 5000
_MOST_GROUPS = 20


def plot_distances(distances: pd.DataFrame, colour: Any = None) -> Figure:
    """Scatter one class's distance against another's, for up to six pairs: those most often the nearest two.

    `colour` has a value for each row: the labels, or a column of `metadata`.
    """
    if colour is not None and len(colour) != len(distances):
        raise XplainError(f"There are {len(distances)} rows of distances. Pass one value for each as colour=.")
    shown = np.random.default_rng(0).permutation(len(distances))[:_MOST_POINTS]
    values = distances.to_numpy(float)[shown]
    nearest = pd.Series([tuple(sorted(row)) for row in values.argsort(1)[:, :2].tolist()]).value_counts()
    pairs = sorted(combinations(range(values.shape[1]), 2), key=lambda pair: -nearest.to_dict().get(pair, 0))
    pairs = pairs[:_MOST_PANELS]
    shades = (
        pd.Series(np.zeros(len(distances), int) if colour is None else np.asarray(colour)).infer_objects().iloc[shown]
    )
    gradual = pd.api.types.is_numeric_dtype(shades) and shades.nunique() > 10
    if not gradual:
        shades = shades.astype(object).where(shades.notna(), "missing").astype(str)
        shades = shades.where(
            shades.isin(shades.value_counts().index[: _MOST_GROUPS - 1]) | (shades.nunique() <= _MOST_GROUPS), "other"
        )
    names = [] if gradual else sorted(set(shades))
    figure, panels = chart(min(3, len(pairs)), 1 + (len(pairs) > 3), *((4.6, 4.2) if len(pairs) == 1 else (3.3, 3.1)))
    for panel, (first, second) in zip(panels, pairs, strict=False):
        x, y = values[:, first], values[:, second]
        style = {"s": 9, "alpha": 0.65, "linewidths": 0}
        tints = shades if gradual else shades.map(dict(zip(names, colours(names), strict=True))).tolist()
        points = panel.scatter(x, y, c=tints, **style)
        panel.axline((0, 0), slope=1, color="grey", linewidth=0.6)
        for axis, column in ((panel.xaxis, first), (panel.yaxis, second)):
            axis.set_label_text(f"to {plain(distances.columns[column])}", size=9)
        # A square-root scale opens up the own-class distances, which crowd near zero.
        for scale in (panel.set_xscale, panel.set_yscale):
            scale("function", functions=(lambda v: np.sqrt(np.abs(v)), np.square))
        top = 1.05 * max(np.nanmax(values[:, [first, second]], initial=0), 1e-3)
        ticks = [float(f"{top * share:.1g}") for share in (0, 0.05, 0.25, 0.65)]
        panel.set(xticks=ticks, yticks=ticks, xlim=(0, top), ylim=(0, top))
    title = getattr(colour, "name", None)
    if gradual:
        figure.colorbar(points, ax=panels, label=plain(title or ""))
    elif colour is not None:
        for name, tint in zip(names, colours(names), strict=True):
            panels[0].scatter([], [], color=tint, s=20, label=plain(name))
        legend(figure, panels[0], title)
    return figure


def plot_ratio(distances: pd.DataFrame, labels: Any = None) -> Figure:
    """A histogram of the translation ratio, for each label if there are any."""
    ratio = translation_ratio(distances)
    figure, (panel,) = chart()
    groups = ratio.dropna().groupby(np.zeros(ratio.count())) if labels is None else ratio.groupby(np.asarray(labels))
    for name, values in groups:
        panel.hist(values.dropna(), 25, range=(0, 1), alpha=0.6, label=plain(name))
    panel.set(xlabel=f"translation ratio (1 is like {plain(ratio.name)})", ylabel="images")
    if labels is not None:
        legend(figure, panel)
    return figure


def plot_roc(distances: pd.DataFrame, labels: Any, others: Mapping[str, Any] | None = None) -> Figure:
    """ROC curves of the distances, beside those of `others`: a name → images × classes probabilities, such as a CNN's.

    With over two classes, each of the six commonest stands against the rest.
    """
    values, targets, kept = labelled_rows(distances, labels)
    scores = {name: np.asarray(found, float)[kept] for name, found in _aligned(distances, others).items()}
    present = pd.Series(targets).value_counts().index.tolist()
    if len(present) < 2:
        raise XplainError("A ROC curve needs images of two classes or more.")
    positives = [1] if values.shape[1] == 2 else sorted(present[:_MOST_PANELS])
    figure, panels = chart(min(3, len(positives)), 1 + (len(positives) > 3), 3.7, 3.5)
    for panel, positive in zip(panels, positives, strict=False):
        pair = pd.DataFrame({0: np.delete(values, positive, 1).min(1), 1: values[:, positive]})
        shares = {name: found[:, positive] / found.sum(1).clip(1e-12) for name, found in scores.items()}
        for name, score in ({"distances": translation_ratio(pair)} | shares).items():
            false, true, _ = roc_curve(targets == positive, score)
            panel.plot(false, true, label=f"{plain(name)}: {auc(false, true):.3f}")
        panel.axline((0, 0), slope=1, color="grey", linewidth=0.6)
        panel.set(title=plain(distances.columns[positive]), xlabel="1 − specificity", ylabel="sensitivity")
        panel.legend(title="AUROC", fontsize=8, title_fontsize=8, loc="lower right")
    for unused in panels[len(positives) :]:
        unused.set_axis_off()
    return figure


def class_scores(labels: Any, predictions: Any) -> pd.DataFrame:
    """Each class's number of images, sensitivity and specificity. One that cannot be measured is NaN."""
    counts = _confusion(labels, predictions)
    right, actual, called, total = np.diag(counts), counts.sum(axis=1), counts.sum(axis=0), counts.to_numpy().sum()
    specificity = 1 - (called - right) / (total - actual)
    return pd.DataFrame({"images": actual, "sensitivity": right / actual, "specificity": specificity})


def plot_confusion(labels: Any, predictions: Any, title: str = "") -> Figure:
    """Counts, shaded by their share of the true class, with each class's sensitivity and specificity."""
    counts, scores = _confusion(labels, predictions), class_scores(labels, predictions)
    names, count = [plain(name) for name in counts.index], len(counts)
    side = 1.6 + (0.42 if count <= 10 else 0.33) * count + 0.06 * max(map(len, names))
    figure, (panel,) = chart(width=side + 1.5, height=side)
    shares = counts.to_numpy() / counts.sum(axis=1).to_numpy().clip(1)[:, None]
    panel.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    centred = {"ha": "center", "va": "center", "size": 8}
    for (row, column), share in np.ndenumerate(shares):
        ink = "white" if share > 0.55 else "black" if share else "silver"
        panel.text(column, row, counts.iat[row, column], color=ink, **centred)
    for column, measure in enumerate(("sensitivity", "specificity"), count):
        for row, value in enumerate(scores[measure]):
            panel.text(column, row, "–" if np.isnan(value) else f"{value:.0%}", **centred)
    panel.set_xticks(range(count + 2), [*names, "sensitivity", "specificity"], rotation=45, ha="right")
    panel.set_yticks(range(count), names)
    panel.set(xlim=(-0.5, count + 1.5), xlabel="predicted", ylabel="true", title=plain(title))
    return figure


def _confusion(labels: Any, predictions: Any) -> pd.DataFrame:
    if len(labels) != len(predictions):
        raise XplainError(f"There are {len(labels)} labels but {len(predictions)} predictions. Give one of each.")
    truth, guesses = (np.asarray(values).astype(str) for values in (labels, predictions))
    classes = sorted({*truth.tolist(), *guesses.tolist()})
    return pd.crosstab(truth, guesses).reindex(index=classes, columns=classes, fill_value=0).rename_axis("class")


def _aligned(distances: pd.DataFrame, others: Mapping[str, Any] | None) -> dict[str, Any]:
    """A DataFrame is matched by its columns' names, and an array is taken to have the distances' order."""
    for name, found in (others or {}).items():
        named = isinstance(found, pd.DataFrame)
        if np.shape(found) != distances.shape or (named and set(found.columns) != set(distances.columns)):
            raise XplainError(f"{name!r} must have the same rows and classes as the distances.")
    return {name: f[distances.columns] if isinstance(f, pd.DataFrame) else f for name, f in (others or {}).items()}
