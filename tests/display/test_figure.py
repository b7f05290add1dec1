import io

import numpy as np
import pytest
from PIL import Image

from xplain_i2i.display.figure import draw, montage
from xplain_i2i.display.layout import TILE_WIDTH
from xplain_i2i.display.placed_image import PlacedImage
from xplain_i2i.display.sheet import Section, Sheet, Tile


def longest_side(figure):
    return max(figure.get_size_inches() * figure.dpi)


@pytest.mark.parametrize(
    ("sections", "tiles", "note"), [(2, 300, "more tiles"), (150, 2, "more sections"), (3, 20, None)]
)
def test_a_long_sheet_is_cut_to_a_viewable_figure_and_says_so(sections, tiles, note):
    tile = Tile("bird", [np.zeros((8, 4, 3))] if note else [np.zeros((4, 4, 3))])
    figure = draw(Sheet("Birds", sections=[Section("Birds", "", [tile] * tiles)] * sections))
    notes = [text.get_text() for text in figure.texts if "do not fit" in text.get_text()]
    assert longest_side(figure) <= 5000
    assert note in notes[0] if note else (not notes and len(figure.findobj(PlacedImage)) == sections * tiles)


@pytest.mark.parametrize("columns", [7, 101, 400])
def test_a_wide_montage_wraps_and_keeps_each_heading_over_its_column(columns):
    shades = np.arange(columns) % 256
    images = np.broadcast_to(shades[:, None, None, None] / 255, (6, columns, 1, 1, 1))
    figure = montage(images, [str(shade) for shade in shades])
    headings = [int(text.get_text()) for axes in figure.axes for text in axes.texts]
    drawn = [shade for axes in figure.axes for shade in axes.images[0].get_array()[1, 1::3, 0]]
    assert longest_side(figure) <= 4000 and headings == drawn == shades.tolist()


@pytest.mark.parametrize("options", [{"dpi": 50}, {"dpi": 200}, {"dpi": 100, "bbox_inches": "tight"}])
def test_a_picture_is_saved_whole_and_upright_at_any_resolution(options):
    image = np.zeros((64, 64, 3))
    image[:32, :, 0], image[32:, :, 2] = 1, 1
    saved = io.BytesIO()
    draw(Sheet("Flag", sections=[Section("Flag", "", [Tile("flag", [image])])])).savefig(saved, **options)
    pixels = np.array(Image.open(saved).convert("RGB"))
    red_rows, red_columns = np.nonzero((pixels == (255, 0, 0)).all(-1))
    blue_rows, _ = np.nonzero((pixels == (0, 0, 255)).all(-1))
    assert red_rows.max() < blue_rows.min()
    assert np.ptp(red_columns) + 1 == pytest.approx(TILE_WIDTH * options["dpi"], abs=1)
    assert blue_rows.max() - red_rows.min() + 1 == pytest.approx(TILE_WIDTH * options["dpi"], abs=1)
