"""Progress bars that suit a terminal, a notebook and a log file."""

import sys

from tqdm.auto import tqdm

SECONDS_BETWEEN_UPDATES = 0.5
SECONDS_BETWEEN_LOG_LINES = 30.0  # A log keeps every update, so an hour's work should take about a hundred lines.
SECONDS_BEFORE_SHOWING = 1.0  # Quicker work needs no bar.


def progress_bar(description: str | None, total: float, unit: str = "images") -> tqdm:
    """Return a bar to use in a `with` block. Without a description it shows nothing."""
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    interval = SECONDS_BETWEEN_UPDATES if is_watched else SECONDS_BETWEEN_LOG_LINES
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        bar_format="{desc} {percentage:3.0f}%|{bar}| {n:.0f}/{total:.0f} {unit} [{remaining} left]{postfix}",
        mininterval=interval,
        maxinterval=2 * interval,
        delay=SECONDS_BEFORE_SHOWING,
        leave=False,
        disable=description is None,
    )
