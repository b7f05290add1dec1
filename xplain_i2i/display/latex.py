"""Tables for a paper. They need no LaTeX package, and every text in them is escaped."""

import math
from collections.abc import Sequence

from xplain_i2i.display.letters import printable

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "≤": r"$\le$", "≥": r"$\ge$"}
    | {"[": "{[}", "*": "{*}"}  # At the start of a row, LaTeX would take these for options of the line break.
)
NO_VALUE = "--"


def escaped(text: object) -> str:
    return " ".join(printable(str(text)).split()).translate(_ESCAPES)


def number(value: float, decimals: int) -> str:
    return f"{value:z.{decimals}f}".replace("-", "$-$") if math.isfinite(value) else NO_VALUE


def interval(low: float, high: float, decimals: int) -> str:
    """Return nothing where there is no interval."""
    return f"({number(low, decimals)}, {number(high, decimals)})" if low < high else ""


def tabular(alignments: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Join cells that are LaTeX already."""
    heading, *body = (" & ".join(cells) + r" \\" for cells in (headings, *rows))
    lines = [rf"\begin{{tabular}}{{{alignments}}}", r"\hline", heading, r"\hline", *body, r"\hline", r"\end{tabular}"]
    return "\n".join(lines) + "\n"
