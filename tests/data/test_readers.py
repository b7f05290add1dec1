import numpy as np
import pytest

import xplain_i2i as xi
from xplain_i2i.data.readers import READERS, Reader


@pytest.fixture
def shades_file(tmp_path):
    def read(path, options):
        shades = [int(word) for word in path.read_text().split()]
        return xi.ImageSet.of([np.full((8, 8), shade, np.uint8) for shade in shades], labels=[0, 1])

    READERS.insert(0, Reader("a list of shades", lambda source: str(source).endswith(".txt"), read))
    (tmp_path / "shades.txt").write_text("51 204")
    yield tmp_path / "shades.txt"
    READERS.pop(0)


def test_a_users_reader_comes_before_the_built_in_ones(shades_file):
    images = xi.load_images(str(shades_file), classes=["dark", "light"], groups=["p", "q"])
    assert [image.mean() for image in images] == pytest.approx([0.2, 0.8])
    assert (list(images.labels), list(images.groups)) == (["dark", "light"], ["p", "q"])


def test_an_option_that_a_reader_does_not_take_is_refused(shades_file):
    with pytest.raises(xi.XplainError, match="split= cannot be used with a list of shades"):
        xi.load_images(shades_file, split="test")
