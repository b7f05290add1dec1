"""Tell an edit from a repaint. An edit that is farther from its input than a real image of its class is a repaint."""

import torch
from torch import Tensor

from xplain_i2i.data.pixels import distance, resize
from xplain_i2i.training.pool import Pool

# These were chosen by eye.
THUMBNAIL_SIDE = 32
IMAGES_PER_CLASS = 256
MIN_REAL_DISTANCE = 0.03  # A near copy in another class must not forbid every edit.


class RealImages:
    """Thumbnails of some training images of each class."""

    def __init__(self, pool: Pool) -> None:
        labels = pool.labels[pool.training]
        self._of_class = []
        for label in range(len(pool.classes)):
            positions = pool.training[labels == label][:IMAGES_PER_CLASS]
            thumbnails = [resize(pool.take(part).images, THUMBNAIL_SIDE) for part in positions.split(32)]
            self._of_class.append(torch.cat(thumbnails))

    def repaint_ratio(self, images: Tensor, edited: Tensor, classes: Tensor) -> Tensor:
        """Return each edit's distance, as a multiple of the distance to the nearest real image of its class."""
        images, edited = resize(images, THUMBNAIL_SIDE), resize(edited, THUMBNAIL_SIDE)
        pairs = zip(images.detach(), classes.tolist(), strict=True)
        nearest = torch.stack([distance(self._of_class[label], image).min() for image, label in pairs])
        return distance(edited, images) / nearest.clamp_min(MIN_REAL_DISTANCE)
