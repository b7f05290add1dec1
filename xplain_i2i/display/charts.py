"""What every chart shares: its figure, its colours, and labels that stay plain text."""

from collections.abc import Sized

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.typing import ColorType

from xplain_i2i.display import letters
from xplain_i2i.display.figure import DOTS_PER_INCH, NotebookFigure
from xplain_i2i.display.letters import printable, shortened

# These were chosen by eye.
MAX_LABEL_LETTERS = 28
MAX_LEGEND_ROWS = 17
LEGEND_MARKER_INCHES = 0.6
LEGEND_LETTER_INCHES = 0.07


def chart(columns: int = 1, rows: int = 1, width: float = 4.6, height: float = 3.6) -> tuple[Figure, list[Axes]]:
    """Return a figure and its panels, each of the given size in inches."""
    figure = NotebookFigure(figsize=(width * columns, height * rows), dpi=DOTS_PER_INCH, layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=8)
    return figure, panels


def plain(text: object) -> str:
    """Return a short label that Matplotlib neither reads as mathematics nor hides from a legend."""
    on_one_line = " ".join(printable(str(text)).split())
    label = shortened(on_one_line, MAX_LABEL_LETTERS).replace("$", r"\$")
    return f" {label}" if label.startswith("_") else label


def colours(names: Sized) -> list[ColorType]:
    palette = colormaps["tab10" if len(names) <= 10 else "tab20"]
    return [palette(index % palette.N) for index in range(len(names))]


def legend(figure: Figure, panel: Axes, title: str | None = None) -> None:
    """Widen the figure, and put this panel's legend to the right of all its panels."""
    handles, labels = panel.get_legend_handles_labels()
    columns = 1 + len(labels) // MAX_LEGEND_ROWS
    column_inches = LEGEND_MARKER_INCHES + LEGEND_LETTER_INCHES * max(map(letters.columns, labels), default=0)
    figure.set_figwidth(figure.get_figwidth() + columns * column_inches)
    figure.legend(
        handles,
        labels,
        loc="outside right upper",
        title=plain(title) if title else None,
        ncols=columns,
        fontsize=8,
        title_fontsize=9,
        frameon=False,
        markerscale=1.5,
    )
