"""Find installed fonts for the letters that Matplotlib's own font lacks."""

from functools import cache

from matplotlib.font_manager import FontEntry, findfont, fontManager, get_font
from matplotlib.text import Text

PLACEHOLDER_FONTS = ("Last Resort", "LastResort", ".LastResort")  # They have a box for every letter.
REGULAR_WEIGHT = 400


def add_missing_fonts(text: Text) -> None:
    """Let the text fall back on fonts that have its letters. Matplotlib falls back only on those that it is given."""
    if text.get_text().isascii():
        return
    own_font = findfont(text.get_fontproperties())
    missing = sorted(letter for letter in set(text.get_text()) if letter.isprintable() and not _has(own_font, letter))
    families = [family for family in map(_family_with, missing) if family is not None]
    text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *families])))


@cache
def _family_with(letter: str) -> str | None:
    for font in sorted(fontManager.ttflist, key=_plainest_first):
        if not font.name.startswith(PLACEHOLDER_FONTS) and _has(font.fname, letter):
            return font.name
    return None


def _plainest_first(font: FontEntry) -> tuple[bool, bool, bool, str]:
    return font.style != "normal", font.weight != REGULAR_WEIGHT, "Sans" not in font.name, font.name


def _has(path: str, letter: str) -> bool:
    try:
        return get_font(path).get_char_index(ord(letter)) != 0
    except (OSError, RuntimeError):  # Matplotlib's list can name a font that has since been removed.
        return False
