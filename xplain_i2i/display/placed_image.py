"""An image at a fixed place in a figure. It costs a small part of what Matplotlib's axes and resampling cost."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.transforms import Bbox, BboxBase
from PIL import Image

from xplain_i2i.display.maps import as_bytes


class PlacedImage(Artist):
    def __init__(self, image: np.ndarray, place: BboxBase) -> None:
        super().__init__()
        self._picture = Image.fromarray(as_bytes(image))
        self._place = place

    def get_window_extent(self, renderer: RendererBase | None = None) -> Bbox:
        return Bbox(self._place.get_points())

    def draw(self, renderer: RendererBase) -> None:
        """Resample the image to the resolution that the figure is saved at."""
        pixels_per_unit = renderer.get_image_magnification()
        width, height = (max(1, round(length * pixels_per_unit)) for length in self._place.size)
        resized = self._picture.resize((width, height), Image.Resampling.LANCZOS).convert("RGBA")
        bottom_row_first = np.array(resized)[::-1]
        renderer.draw_image(renderer.new_gc(), self._place.x0, self._place.y0, bottom_row_first)
