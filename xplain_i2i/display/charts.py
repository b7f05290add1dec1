"""What every chart shares: its figure, its colours, and labels that stay plain text."""

from collections.abc import Sequence
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure

from xplain_i2i.display.figure import NotebookFigure
from xplain_i2i.display.sheet import shortened

_LONGEST = 28


def chart(columns: int = 1, rows: int = 1, width: float = 4.6, height: float = 3.6) -> tuple[Figure, list[Any]]:
    """A figure and its panels, each of the given size in inches."""
    figure = NotebookFigure(figsize=(width * columns, height * rows), dpi=100, layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=8)
    return figure, panels


def plain(text: object) -> str:
    """A short label that Matplotlib neither reads as mathematics nor hides from a legend."""
    label = shortened(" ".join(str(text).split()), _LONGEST)
    return " " * label.startswith("_") + label.replace("$", r"\$")


def colours(names: Sequence[Any]) -> list[Any]:
    palette = colormaps["tab10" if len(names) <= 10 else "tab20"]
    return [palette(index % palette.N) for index in range(len(names))]


def legend(figure: Figure, panel: Any, title: str | None = None) -> None:
    """One legend, to the right of the panels."""
    handles, labels = panel.get_legend_handles_labels()
    options = {"fontsize": 8, "title_fontsize": 9, "frameon": False, "ncols": 1 + len(labels) // 17, "markerscale": 1.5}
    figure.set_figwidth(figure.get_figwidth() + options["ncols"] * (0.6 + 0.07 * max(map(len, labels), default=0)))
    figure.legend(handles, labels, loc="outside right upper", title=title and plain(title), **options)
