import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def photos(tmp_path):
    """Write a different noisy image under each name, and return their folder."""
    rng = np.random.default_rng(0)

    def write(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(rng.integers(0, 256, (8, 8, 3), dtype=np.uint8)).save(tmp_path / name)
        return tmp_path

    return write


@pytest.fixture
def csv(photos):
    """Write a table beside the images 0.png to 7.png. Spaces in the text separate its lines."""
    folder = photos(*(f"{number}.png" for number in range(8)))

    def write(text, encoding="utf-8"):
        (folder / "table.csv").write_bytes(text.replace(" ", "\n").replace("~", " ").encode(encoding))
        return folder / "table.csv"

    return write
