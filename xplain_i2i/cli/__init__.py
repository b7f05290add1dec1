"""The command line: argument parsing and printing only."""

import sys
import warnings

from xplain_i2i.cli.commands import app
from xplain_i2i.errors import XplainError


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's error or warning is shown as one line, with no traceback."""
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="xplain-i2i")
        except XplainError as error:
            sys.exit(f"error: {error}")


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)
