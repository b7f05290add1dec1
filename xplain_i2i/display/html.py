"""Self-contained HTML. Every text is escaped."""

import base64
import io
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader
from markupsafe import Markup
from PIL import Image

from xplain_i2i.display.maps import as_bytes
from xplain_i2i.display.sheet import Sheet

_LONGEST = 384
_LONGEST_LOSSLESS = 128


def rendered(sheet: Sheet) -> Markup:
    """One sheet without styles. This takes far less memory than its arrays."""
    return Markup(_templates().get_template("sheet.html").render(sheet=sheet))


def fragment(sheet: Sheet) -> str:
    """One sheet with its styles, for a notebook."""
    return _templates().get_template("style.html").render() + str(rendered(sheet))


def page(title: str, sheets: Sequence[Sheet | Markup]) -> str:
    parts = [rendered(sheet) if isinstance(sheet, Sheet) else sheet for sheet in sheets]
    return _templates().get_template("page.html").render(title=title, sheets=parts)


@cache
def _templates() -> Environment:
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters |= {"data_uri": _data_uri, "chart_uri": _chart_uri, "cell": _cell}
    return templates


def _data_uri(image: np.ndarray, lossless: bool = True) -> str:
    picture = Image.fromarray(as_bytes(image))
    picture.thumbnail((_LONGEST, _LONGEST))
    buffer = io.BytesIO()
    kind = "png" if lossless and max(picture.size) <= _LONGEST_LOSSLESS else "jpeg"
    picture.save(buffer, kind, compress_level=3, quality=92, subsampling=0)
    return _uri(buffer.getvalue(), kind)


def _chart_uri(chart: Any) -> str:
    from xplain_i2i.display.figure import png

    return _uri(png(chart), "png")


def _uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "–" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3f}"
    return str(value)
