"""The translation paper's charts. Each takes the table that `Translator.distances` returns."""

from collections import Counter
from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from sklearn.metrics import auc, roc_curve

from xplain_i2i.display.charts import chart, colours, legend, plain
from xplain_i2i.errors import XplainError
from xplain_i2i.translation.features import labelled_rows, translation_ratio

# These were chosen by eye, to keep a figure readable.
MAX_PANELS = 6
MAX_PANELS_ACROSS = 3
MAX_POINTS = 5000
MAX_COLOURS = 20  # The size of the largest palette.
MAX_NUMBERED_CATEGORIES = 10  # A column with more distinct numbers than this gets a colour bar.
MIN_DARK_SHARE = 0.55  # A cell of a confusion matrix with a larger share is dark enough for white text.


def plot_distances(distances: pd.DataFrame, colour: ArrayLike | None = None) -> Figure:
    """Scatter one class's distance against another's, for the six pairs that are most often the nearest two.

    `colour` has a value for each row: the labels, or a column of `metadata`.
    """
    shades = pd.Series(np.zeros(len(distances), int) if colour is None else np.asarray(colour)).infer_objects()
    if len(shades) != len(distances):
        raise XplainError(f"There are {len(distances)} rows of distances. Pass one value for each as colour=.")
    shown = np.random.default_rng(0).permutation(len(distances))[:MAX_POINTS]
    values, shades = distances.to_numpy(float)[shown], shades.iloc[shown]

    is_gradual = pd.api.types.is_numeric_dtype(shades) and shades.nunique() > MAX_NUMBERED_CATEGORIES
    colour_of = {}
    if not is_gradual:
        categories = _as_categories(shades)
        names = sorted(set(categories))
        colour_of = dict(zip(names, colours(names), strict=True))
        shades = categories.map(colour_of)

    pairs = _nearest_pairs(values)
    width, height = (4.6, 4.2) if len(pairs) == 1 else (3.3, 3.1)
    figure, panels = _grid(len(pairs), width, height)
    for panel, (first, second) in zip(panels, pairs, strict=True):
        points = panel.scatter(values[:, first], values[:, second], c=shades.tolist(), s=9, alpha=0.65, linewidths=0)
        panel.set_xlabel(f"to {plain(distances.columns[first])}", size=9)
        panel.set_ylabel(f"to {plain(distances.columns[second])}", size=9)
        _draw_diagonal(panel)
        _use_square_root_axes(panel, largest=np.nanmax(values[:, [first, second]], initial=0))

    title = getattr(colour, "name", None)
    if is_gradual:
        figure.colorbar(points, ax=panels, label=plain(title or ""))
    elif colour is not None:
        for name, tint in colour_of.items():
            panels[0].scatter([], [], color=tint, s=20, label=plain(name))
        legend(figure, panels[0], title)
    return figure


def plot_ratio(distances: pd.DataFrame, labels: ArrayLike | None = None) -> Figure:
    """Draw a histogram of the translation ratio, for each label if there are any."""
    ratio = translation_ratio(distances)
    figure, (panel,) = chart()
    for name, values in ratio.groupby(np.zeros(len(ratio)) if labels is None else np.asarray(labels)):
        panel.hist(values.dropna(), bins=25, range=(0, 1), alpha=0.6, label=plain(name))
    panel.set(xlabel=f"translation ratio (1 is like {plain(ratio.name)})", ylabel="images")
    if labels is not None:
        legend(figure, panel)
    return figure


def plot_roc(distances: pd.DataFrame, labels: ArrayLike, others: Mapping[str, ArrayLike] | None = None) -> Figure:
    """Draw the ROC curves of the distances. With over two classes, each of the six commonest stands against the rest.

    `others` names more models to draw, such as a CNN, each by its probabilities as images × classes.
    """
    values, targets, kept = labelled_rows(distances, labels)
    probabilities = {name: _aligned(name, table, distances)[kept] for name, table in (others or {}).items()}
    commonest = pd.Series(targets).value_counts().index.tolist()
    if len(commonest) < 2:
        raise XplainError("A ROC curve needs images of two classes or more.")
    positives = [1] if values.shape[1] == 2 else sorted(commonest[:MAX_PANELS])

    figure, panels = _grid(len(positives), width=3.7, height=3.5)
    for panel, positive in zip(panels, positives, strict=True):
        nearest_other = np.delete(values, positive, axis=1).min(axis=1)
        scores = {"distances": translation_ratio(pd.DataFrame({"rest": nearest_other, "own": values[:, positive]}))}
        for name, table in probabilities.items():
            scores[name] = table[:, positive] / table.sum(axis=1).clip(1e-12)
        for name, score in scores.items():
            false_positive_rate, true_positive_rate, _ = roc_curve(targets == positive, score)
            area = auc(false_positive_rate, true_positive_rate)
            panel.plot(false_positive_rate, true_positive_rate, label=f"{plain(name)}: {area:.3f}")
        _draw_diagonal(panel)
        panel.set(title=plain(distances.columns[positive]), xlabel="1 − specificity", ylabel="sensitivity")
        panel.legend(title="AUROC", fontsize=8, title_fontsize=8, loc="lower right")
    return figure


def class_scores(labels: ArrayLike, predictions: ArrayLike) -> pd.DataFrame:
    """Return each class's number of images, sensitivity and specificity. One that cannot be measured is NaN."""
    counts = _confusion(labels, predictions)
    in_class = counts.sum(axis=1)
    outside_class = in_class.sum() - in_class
    true_positives = np.diag(counts)
    false_positives = counts.sum(axis=0) - true_positives
    sensitivity = true_positives / in_class
    specificity = 1 - false_positives / outside_class
    return pd.DataFrame({"images": in_class, "sensitivity": sensitivity, "specificity": specificity})


def plot_confusion(labels: ArrayLike, predictions: ArrayLike, title: str = "") -> Figure:
    """Draw the counts, shaded by their share of the true class, with each class's sensitivity and specificity."""
    counts = _confusion(labels, predictions)
    names = [plain(name) for name in counts.index]
    cell_inches = 0.42 if len(names) <= 10 else 0.33
    side = 1.6 + cell_inches * len(names) + 0.06 * max(len(name) for name in names)
    figure, (panel,) = chart(width=side + 1.5, height=side)

    def write(row: int, column: int, text: str, ink: str = "black") -> None:
        panel.text(column, row, text, color=ink, ha="center", va="center", size=8)

    shares = counts.div(counts.sum(axis=1).clip(lower=1), axis=0).to_numpy()
    panel.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        write(row, column, str(counts.iat[row, column]), _ink_on(share))
    scores = class_scores(labels, predictions)[["sensitivity", "specificity"]]
    for (row, column), value in np.ndenumerate(scores.to_numpy()):
        write(row, len(names) + column, "–" if np.isnan(value) else f"{value:.0%}")

    panel.set_xticks(range(len(names) + 2), [*names, *scores.columns], rotation=45, ha="right")
    panel.set_yticks(range(len(names)), names)
    panel.set(xlim=(-0.5, len(names) + 1.5), xlabel="predicted", ylabel="true", title=plain(title))
    return figure


def _grid(count: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    """Return a figure with this many panels in one or two rows."""
    rows = 1 if count <= MAX_PANELS_ACROSS else 2
    figure, panels = chart(min(MAX_PANELS_ACROSS, count), rows, width, height)
    for unused in panels[count:]:
        unused.set_axis_off()
    return figure, panels[:count]


def _nearest_pairs(values: np.ndarray) -> list[tuple[int, int]]:
    """Return the pairs of columns that most often hold a row's two smallest distances."""
    two_nearest = np.sort(values.argsort(axis=1)[:, :2], axis=1)
    counts = Counter(map(tuple, two_nearest.tolist()))
    pairs = combinations(range(values.shape[1]), 2)
    return sorted(pairs, key=lambda pair: -counts[pair])[:MAX_PANELS]


def _as_categories(values: pd.Series) -> pd.Series:
    """Return the values as text. If there are too many to colour, the rarer ones become "other"."""
    texts = values.astype(object).where(values.notna(), "missing").astype(str)
    if texts.nunique() <= MAX_COLOURS:
        return texts
    commonest = texts.value_counts().index[: MAX_COLOURS - 1]
    return texts.where(texts.isin(commonest), "other")


def _draw_diagonal(panel: Axes) -> None:
    panel.axline((0, 0), slope=1, color="grey", linewidth=0.6)


def _use_square_root_axes(panel: Axes, largest: float) -> None:
    """A square-root scale opens up the distances to an image's own class, which crowd near zero."""
    square_root_and_back = (lambda value: np.sqrt(np.abs(value)), np.square)
    panel.set_xscale("function", functions=square_root_and_back)
    panel.set_yscale("function", functions=square_root_and_back)
    top = 1.05 * max(largest, 1e-3)
    round_ticks = [float(f"{top * share:.1g}") for share in (0, 0.05, 0.25, 0.65)]
    panel.set(xticks=round_ticks, yticks=round_ticks, xlim=(0, top), ylim=(0, top))


def _ink_on(share: float) -> str:
    if share > MIN_DARK_SHARE:
        return "white"
    return "black" if share > 0 else "silver"


def _confusion(labels: ArrayLike, predictions: ArrayLike) -> pd.DataFrame:
    truth, guesses = np.asarray(labels).astype(str), np.asarray(predictions).astype(str)
    if len(truth) != len(guesses):
        raise XplainError(f"There are {len(truth)} labels but {len(guesses)} predictions. Give one of each.")
    classes = sorted({*truth.tolist(), *guesses.tolist()})
    return pd.crosstab(truth, guesses).reindex(index=classes, columns=classes, fill_value=0).rename_axis("class")


def _aligned(name: str, probabilities: ArrayLike, distances: pd.DataFrame) -> np.ndarray:
    """Match a DataFrame to the distances by its columns' names. An array is taken to be in their order."""
    refusal = XplainError(f"{name!r} must have the same rows and classes as the distances.")
    if np.shape(probabilities) != distances.shape:
        raise refusal
    if not isinstance(probabilities, pd.DataFrame):
        return np.asarray(probabilities, float)
    if set(probabilities.columns) != set(distances.columns):
        raise refusal
    return probabilities[distances.columns].to_numpy(float)
