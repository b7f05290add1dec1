"""Bring the content of a save from any earlier format version up to today's. No other module knows the old formats."""

from typing import Any

VERSION = 3

Json = dict[str, Any]


def migrate(kind: str, version: int, content: Json) -> Json:
    return content
