"""The command line: argument parsing and printing only."""

import sys
import warnings

from xplain_i2i.cli.commands import app
from xplain_i2i.errors import XplainError


def main(arguments: list[str] | None = None) -> None:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
        try:
            app(arguments, prog_name="xplain-i2i")
        except XplainError as error:
            sys.exit(f"error: {error}")
