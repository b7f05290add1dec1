"""The pictures in a run's folder."""

from typing import NamedTuple

from torch import Tensor

from xplain_i2i.data.decode import to_array
from xplain_i2i.training.run import Run


class Samples(NamedTuple):
    grid: Tensor
    """Rows × columns of images."""
    headings: list[str]


def write_pictures(run: Run, samples: dict[str, Samples]) -> None:
    from xplain_i2i.display import figure  # Matplotlib is slow to import, and loading a model does not need it.

    for name, (grid, headings) in samples.items():
        run.job.write_file(name, figure.png(figure.montage(to_array(grid), headings)))
    if run.progress.history:
        run.job.write_file("curves.png", figure.png(figure.curves(run.progress.history)))
