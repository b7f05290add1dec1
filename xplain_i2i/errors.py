"""The errors and warnings that a user can cause, and checks of common arguments."""

from collections.abc import Collection, Iterable, Sequence
from numbers import Integral


class XplainError(Exception):
    """A problem with the input. The message names the cause and the cure."""


class ImageError(XplainError):
    """A problem with one image. A batch job records it and goes on."""


class XplainWarning(UserWarning):
    """Work went on, but its result needs a look."""


def listing(items: Iterable[object], limit: int = 25) -> str:
    """Quote the items for a message, cutting a long list short."""
    quoted = [repr(str(item)) for item in items]
    rest = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def either(classes: Sequence[str]) -> str:
    """Join the names with "or" for a sentence, cutting a long list short."""
    return " or ".join(classes if len(classes) <= 5 else [*classes[:3], f"{len(classes) - 3} other classes"])


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise XplainError(f"{name}={value!r} is not known. Choose one of {listing(choices)}.")


def check_count(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise XplainError(f"{name}= must be a whole number of at least {least}, not {value!r}.")
    return int(value)
