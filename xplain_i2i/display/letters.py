"""Make text in any script fit its place. A Chinese, Japanese or Korean letter is two columns wide."""

import textwrap
import unicodedata

TAIL_SHARE = 3 / 8  # Chosen by eye. It is how much of a shortened name comes from its end.
SECOND_COLUMN = "\0"  # It follows each wide letter while the text is measured.


def printable(text: str) -> str:
    """Escape the bytes of a file name in an old encoding, which no table, page or figure can hold."""
    return text.encode(errors="backslashreplace").decode()


def columns(text: str) -> int:
    return len(_spread(text))


def shortened(text: str, longest: int) -> str:
    """Cut in the middle, since long names often differ only at one end. `longest` is in columns."""
    if columns(text) <= longest:
        return text
    tail = int(longest * TAIL_SHARE)
    head = longest - tail - 1
    spread = _spread(text)
    return _packed(f"{spread[:head]}…{spread[-tail:]}")


def wrapped(paragraph: str, longest: int) -> list[str]:
    """Break a paragraph into lines of at most this many columns."""
    lines = (_packed(line).strip() for line in textwrap.wrap(_spread(paragraph), longest))
    return [line for line in lines if line]


def _spread(text: str) -> str:
    return "".join(letter + SECOND_COLUMN * (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def _packed(text: str) -> str:
    return text.replace(SECOND_COLUMN, "")
