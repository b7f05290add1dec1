"""Self-contained HTML. Every text is escaped."""

import base64
import io
from collections.abc import Sequence
from functools import cache

import numpy as np
from jinja2 import Environment, PackageLoader
from PIL import Image

from xplain_i2i.display.maps import as_bytes
from xplain_i2i.display.sheet import Sheet

_LONGEST = 384


def fragment(sheet: Sheet) -> str:
    """One sheet with its styles, for a notebook."""
    return _templates().get_template("sheets.html").render(sheets=[sheet])


def page(title: str, sheets: Sequence[Sheet]) -> str:
    return _templates().get_template("page.html").render(title=title, sheets=sheets)


@cache
def _templates() -> Environment:
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters["data_uri"] = _data_uri
    return templates


def _data_uri(image: np.ndarray) -> str:
    picture = Image.fromarray(as_bytes(image))
    picture.thumbnail((_LONGEST, _LONGEST))
    buffer = io.BytesIO()
    picture.save(buffer, "png", compress_level=3)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
