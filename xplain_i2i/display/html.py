"""Self-contained HTML. Every text is escaped."""

import base64
import io
import math
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from jinja2 import Environment, PackageLoader
from markupsafe import Markup
from PIL import Image

from xplain_i2i.display.maps import as_bytes
from xplain_i2i.display.sheet import Sheet

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# These were chosen by eye, to keep a page small and sharp.
MAX_SIDE = 384
MIN_LEAD_SIDE = 224  # A smaller picture under a headline is enlarged by a whole factor.
MAX_LOSSLESS_SIDE = 128
JPEG_QUALITY = 92
PNG_EFFORT = 3
MIN_WHOLE_NUMBER = 100  # A table shows a number this large without decimals.


def rendered(sheet: Sheet) -> Markup:
    """Return one sheet without styles. This takes far less memory than its arrays."""
    return Markup(_templates().get_template("sheet.html").render(sheet=sheet))


def fragment(sheet: Sheet) -> str:
    """Return one sheet with its styles, for a notebook."""
    return _templates().get_template("style.html").render() + str(rendered(sheet))


def page(title: str, sheets: Sequence[Sheet | Markup]) -> str:
    parts = [rendered(sheet) if isinstance(sheet, Sheet) else sheet for sheet in sheets]
    return _templates().get_template("page.html").render(title=title, sheets=parts)


@cache
def _templates() -> Environment:
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters |= {"data_uri": _data_uri, "chart_uri": _chart_uri, "cell": _cell, "lead_width": _lead_width}
    return templates


def _lead_width(image: np.ndarray) -> int:
    return image.shape[1] * math.ceil(MIN_LEAD_SIDE / max(image.shape[:2]))


def _data_uri(image: np.ndarray, lossless: bool = True, at_full_size: bool = False) -> str:
    picture = Image.fromarray(as_bytes(image))
    if not at_full_size:
        picture.thumbnail((MAX_SIDE, MAX_SIDE))
    buffer = io.BytesIO()
    kind = "png" if lossless and max(picture.size) <= MAX_LOSSLESS_SIDE else "jpeg"
    picture.save(buffer, kind, compress_level=PNG_EFFORT, quality=JPEG_QUALITY, subsampling=0)
    return _uri(buffer.getvalue(), kind)


def _chart_uri(chart: "Figure") -> str:
    from xplain_i2i.display.figure import png  # Matplotlib takes a second to import.

    return _uri(png(chart), "png")


def _uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    if np.isnan(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= MIN_WHOLE_NUMBER else f"{value:.3f}"
