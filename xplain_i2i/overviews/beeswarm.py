"""Draw each image's effects as a swarm of dots, part by part."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xplain_i2i.display.charts import chart, plain

# These were chosen by eye.
MAX_COLUMNS = 3
BINS = 40
SWARM_HEIGHT, MAX_DOT_GAP = 0.7, 0.09  # In rows.
DOT_COLOUR, MEAN_COLOUR = "#4b92e5", "#1c2430"


def beeswarms(effects: pd.DataFrame, pairs: Sequence[pd.DataFrame]) -> Figure:
    """Draw a panel for each pair of classes. `pairs` holds their rows of `Overview.reasons`."""
    columns = min(len(pairs), MAX_COLUMNS)
    figure, panels = chart(columns, math.ceil(len(pairs) / columns), width=4.0, height=2.9)
    for panel, means in zip(panels, pairs, strict=False):
        prediction, toward, images = means.iloc[0][["prediction", "toward", "images"]]
        _draw_panel(panel, effects[(effects["prediction"] == prediction) & (effects["toward"] == toward)], means)
        panel.set_title(f"{plain(prediction)} → {plain(toward)} ({images})", fontsize=10)
    for panel in panels[len(pairs) :]:
        panel.set_axis_off()
    return figure


def _draw_panel(panel: Axes, effects: pd.DataFrame, means: pd.DataFrame) -> None:
    edges = np.linspace(effects["effect"].min(), effects["effect"].max(), BINS)
    for row, mean in enumerate(means.itertuples()):
        values = effects.loc[effects["part"] == mean.part, "effect"].to_numpy()
        panel.scatter(values, row + _spread(np.digitize(values, edges)), s=9, color=DOT_COLOUR, alpha=0.6, linewidths=0)
    limits = panel.get_xlim()  # The interval of a few images can be far wider than their dots.
    rows = np.arange(len(means))
    panel.hlines(rows, means["low"].clip(*limits), means["high"].clip(*limits), color=MEAN_COLOUR, linewidth=1.2)
    panel.scatter(means["effect"], rows, marker="|", s=70, color=MEAN_COLOUR)
    panel.axvline(0, color="0.8", linewidth=0.8, zorder=0)
    panel.set_yticks(rows, [plain(part) for part in means["part"]])
    panel.set(xlim=limits, ylim=(len(means) - 0.5, -0.5))
    panel.set_xlabel("effect in log-odds", fontsize=8)


def _spread(bins: np.ndarray) -> np.ndarray:
    """Set the dots of each bin above one another, about the middle of their row."""
    by_bin = pd.Series(bins).groupby(bins)
    counts = by_bin.transform("size").to_numpy()
    return (by_bin.cumcount().to_numpy() - (counts - 1) / 2) * np.minimum(MAX_DOT_GAP, SWARM_HEIGHT / counts)
