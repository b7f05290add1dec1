import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image

import xplain_i2i as xi

RAMP = np.linspace(0, 1, 120).reshape(10, 12)


def ramp_to(top):
    return (RAMP * top).round().astype(np.uint16)


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_a_set_has_one_depth_so_that_a_dim_image_stays_dim(tmp_path, bits):
    white = 2**bits - 1
    for name, top in (("a.png", white // 5), ("b.tif", white)):
        Image.fromarray(ramp_to(top)).save(tmp_path / name)
    with pytest.warns(xi.XplainWarning, match=f"{bits}-bit data"):
        dim = xi.load_images(tmp_path)[:1][0]
    np.testing.assert_allclose(dim[..., 0], RAMP / 5, atol=2e-3)


def test_a_depth_that_is_unclear_has_to_be_given():
    with pytest.raises(xi.XplainError, match=r"brightest value found is 2,500.*bits=12"):
        xi.load_images(ramp_to(2500))[0]
    assert xi.load_images(ramp_to(2500), bits=12)[0].max() == pytest.approx(2500 / 4095)
    assert xi.load_images(ramp_to(2500), bits=16)[0].max() == pytest.approx(2500 / 65535)
    assert xi.load_images(ramp_to(9000))[0].max() == pytest.approx(9000 / 65535)
    with pytest.raises(xi.XplainError, match="too large for the 10 bits"):
        xi.load_images(ramp_to(2500), bits=10)[0]


def test_colour_that_pillow_would_leave_black(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([ramp_to(4095)] * 3), photometric="rgb")
    with pytest.raises(xi.XplainError, match="16-bit colour but uses at most 12 bits"):
        xi.load_images(tmp_path)[0]


@pytest.mark.parametrize(("pixels", "bits"), [(ramp_to(1023), 10), (RAMP.astype(np.float32), None)])
def test_white_is_zero(tmp_path, pixels, bits):
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="miniswhite")
    np.testing.assert_allclose(xi.load_images(tmp_path, bits=bits)[0][..., 0], 1 - RAMP, atol=1e-3)


def test_pages(tmp_path):
    path, pages = tmp_path / "a.tif", np.stack([ramp_to(65535), ramp_to(30000)])
    tifffile.imwrite(path, pages, ome=True, metadata={"axes": "CYX"})
    np.testing.assert_allclose(xi.load_images(path)[0][-1, -1], [1, 30000 / 65535, 0], atol=1e-6)
    tifffile.imwrite(path, pages, imagej=True, metadata={"axes": "ZYX"})
    with pytest.warns(xi.XplainWarning, match="only the first page"):
        np.testing.assert_allclose(xi.load_images(path)[0][..., 0], RAMP, atol=1e-4)
    first = Image.fromarray(pages[0])
    first.save(path, save_all=True, append_images=[Image.fromarray(pages[1])])
    with pytest.raises(xi.XplainError, match="has 2 pages"):
        xi.load_images(path)[0]
    first.save(path, save_all=True, append_images=[Image.fromarray(pages[1, :5, :6])])
    assert xi.load_images(path)[0].shape == (10, 12, 1)


def write_dicom(path, pixels, meaning, bits, **tags):
    scan = pydicom.Dataset()
    scan.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    scan.set_pixel_data(pixels, meaning, bits)
    scan.update(tags)
    scan.save_as(path, enforce_file_format=True)


CT_WINDOW = {"RescaleSlope": 2, "RescaleIntercept": -1000, "WindowCenter": [0.5, 40], "WindowWidth": [1001, 80]}


@pytest.mark.parametrize(
    ("pixels", "meaning", "bits", "tags", "expected"),
    [
        (ramp_to(511), "MONOCHROME1", 10, {}, 1 - RAMP / 2),
        (ramp_to(1000).astype(np.int16), "MONOCHROME2", 16, CT_WINDOW, (2 * RAMP - 0.5).clip(0, 1)),
        (ramp_to(3000).astype(np.int16) - 1000, "MONOCHROME2", 16, {}, RAMP),
        (np.dstack([ramp_to(255).astype(np.uint8)] * 3), "RGB", 8, {}, RAMP),
    ],
)
def test_dicom_looks_as_in_a_viewer(tmp_path, pixels, meaning, bits, tags, expected):
    write_dicom(tmp_path / "IM0001", pixels, meaning, bits, **tags)
    (tmp_path / "README").write_text("Scans")
    (image,) = xi.load_images(tmp_path)
    np.testing.assert_allclose(image[..., 0], expected, atol=3e-3)


def test_dicom_that_is_not_one_picture(tmp_path):
    write_dicom(tmp_path / "a.dcm", np.stack([ramp_to(255)] * 5), "MONOCHROME2", 12)
    (tmp_path / "b.DCM").write_text("broken")
    film, broken = xi.load_images(tmp_path).stream(lambda image: image)
    assert "a.dcm holds 5 frames" in str(film) and "b.DCM cannot be read" in str(broken)
