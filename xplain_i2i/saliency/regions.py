"""Cut an image into superpixels, the regions that the saliency search shows and hides."""

import numpy as np
import torch
from skimage.segmentation import slic
from torch import Tensor

from xplain_i2i.data.decode import to_array
from xplain_i2i.data.pixels import resize

# These were tuned together with the search's other constants, on bone marrow cells alone.
WORKING_SIDE = 96
REGION_COUNT = 55
COMPACTNESS = 20  # SLIC's weight of place against colour.
SMOOTHING_PIXELS = 1


class Regions:
    """The superpixels of one image, found on a small square copy of it."""

    areas: np.ndarray
    """Each region's share of the image."""
    centres: np.ndarray
    """Each region's x and y, from -1 to 1."""

    def __init__(self, image: Tensor) -> None:
        small = to_array(resize(image, WORKING_SIDE).expand(3, -1, -1))
        segments = slic(small, REGION_COUNT, COMPACTNESS, sigma=SMOOTHING_PIXELS)
        region_of_pixel = np.unique(segments.ravel(), return_inverse=True)[1]
        self._labels = torch.from_numpy(region_of_pixel.reshape(segments.shape)).to(image.device)

        pixel_counts = np.bincount(region_of_pixel)
        self.areas = pixel_counts / pixel_counts.sum()
        steps = np.linspace(-1, 1, WORKING_SIDE)
        sums = [np.bincount(region_of_pixel, axis.ravel()) for axis in np.meshgrid(steps, steps)]
        self.centres = np.stack(sums, axis=1) / pixel_counts[:, None]

    def __len__(self) -> int:
        return len(self.areas)

    def paint(self, values: np.ndarray) -> Tensor:
        """Turn rows with a value for each region into one-channel images of the working size."""
        on_device = torch.from_numpy(values.astype(np.float32)).to(self._labels.device)
        return on_device[:, None, self._labels]

    def best(self, region_scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """For each row of scores, mark the top regions that together cover that row's share of the image."""
        order = np.argsort(-region_scores, axis=1)
        covered_to_middle = np.cumsum(self.areas[order], axis=1) - self.areas[order] / 2
        by_region = np.take_along_axis(covered_to_middle, order.argsort(axis=1), axis=1)
        return by_region < shares[:, None]
