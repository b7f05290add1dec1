"""Find the real images of a class that are nearest to an explained image."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from xplain_i2i.classifier.wrapper import Classifier
from xplain_i2i.data.decode import to_array
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.data.pixels import distance, resize
from xplain_i2i.errors import ImageError
from xplain_i2i.results.reasons import Neighbour

# These were chosen by eye.
MAX_IMAGES_PER_CLASS = 400
THUMBNAIL_SIDE = 32
SHOWN_PER_CLASS = 2
MAX_SAME_IMAGE_DISTANCE = 1 / 255


class RealNeighbours:
    """A class's images are read when the first explanation needs them."""

    def __init__(self, images: ImageSet, classifier: Classifier) -> None:
        self._images, self._classifier = images, classifier
        self._thumbnails: dict[str, dict[int, Tensor]] = {}

    def nearest(self, image: Tensor, label: str) -> list[Neighbour]:
        """Compare thumbnails by their mean absolute difference. The image itself is not its own neighbour."""
        thumbnail = resize(image.cpu(), THUMBNAIL_SIDE)
        distances = {index: float(distance(other, thumbnail)) for index, other in self._of_class(label).items()}
        others = [index for index, value in distances.items() if value > MAX_SAME_IMAGE_DISTANCE]
        found = []
        for index in sorted(others, key=distances.__getitem__)[:SHOWN_PER_CLASS]:
            picture = to_array(self._classifier.prepare(self._images.read(index)))
            found.append(Neighbour(Path(self._images.names[index]).name, label, picture, distances[index]))
        return found

    def _of_class(self, label: str) -> dict[int, Tensor]:
        if label not in self._thumbnails:
            members = np.flatnonzero(np.equal(self._images.labels_among(self._classifier.classes), label))
            chosen = np.random.default_rng(0).permutation(members)[:MAX_IMAGES_PER_CLASS]
            read = self._images[chosen].stream(self._thumbnail)
            pairs = zip(chosen.tolist(), read, strict=True)
            self._thumbnails[label] = {index: image for index, image in pairs if not isinstance(image, ImageError)}
        return self._thumbnails[label]

    def _thumbnail(self, image: Tensor) -> Tensor:
        return resize(self._classifier.prepare(image), THUMBNAIL_SIDE).as_subclass(torch.Tensor)
