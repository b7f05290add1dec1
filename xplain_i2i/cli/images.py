"""Open the images that a command names. Each function imports what it needs, so that `--help` is instant."""

from pathlib import Path

import xplain_i2i as xi
from xplain_i2i.cli.options import TableOptions


def source_of(data: Path, table: TableOptions) -> "Path | xi.ImageSet":
    """Return the path itself unless an option says how to read it, so that each job can choose its own split."""
    has_options = any(value is not None for value in table.values())
    return xi.load_images(data, **table) if has_options else data


def images_for_fit(data: Path, table: TableOptions, finding: str | None, has_classifier: bool = False) -> "xi.ImageSet":
    from xplain_i2i.data.sources import images_to_fit

    return _with_finding(images_to_fit(source_of(data, table)), finding, has_classifier)


def images_for_benchmark(data: Path, table: TableOptions, limit: int | None, seed: int) -> "xi.ImageSet":
    from xplain_i2i.data.sources import images_to_score

    images = images_to_score(source_of(data, table))
    return images if limit is None else images.sample(limit, seed)


def images_for_survey(data: Path, table: TableOptions, finding: str | None, has_classifier: bool) -> "xi.ImageSet":
    """Return the images of every split."""
    return _with_finding(xi.load_images(data, **table), finding, has_classifier)


def _with_finding(images: "xi.ImageSet", finding: str | None, has_classifier: bool) -> "xi.ImageSet":
    """Label multi-label images by the finding. With other images, a finding can only be the classifier's."""
    if finding is None or (has_classifier and images.findings is None):
        return images
    return images.finding(finding)
