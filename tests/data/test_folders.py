import os

import pytest
from PIL import Image

import xplain_i2i as xi
from xplain_i2i.data.sources import as_images
from xplain_i2i.storage import JobFolder

pytestmark = pytest.mark.filterwarnings("error::xplain_i2i.XplainWarning")


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        ("bus/0.png train/0.png test_tube/0.png van/0.png", "bus test_tube train van"),
        ("invalid/0.png valid/0.png", "invalid valid"),
        ("face/0.png mask/0.png", "face mask"),
        ("ash/0.jpg ash/0_seg.png elm/0_img.png elm/0_mask_1.png elm/mask_7.png", "ash elm elm"),
        ("ash/images/0.png ash/masks/0.png elm/images/0.png elm/masks/0.png", "ash elm"),
        ("images/ash/0.png images/elm/0.png ground_truth/ash/0.png", "ash elm"),
        ("part-1/ash/0.png part-1/elm/1.png part-2/ash/2.png", "ash elm ash"),
    ],
)
def test_what_is_a_class(photos, names, labels):
    assert list(xi.load_images(photos(*names.split())).labels) == labels.split()


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("train2017/0.png val2017/0.png", "holds the splits"),
        ("trainA/0.png trainB/0.png testA/0.png testB/0.png", "holds the splits"),
        ("control/0.png test/0.png", "holds the splits.*classes="),
        ("ash_part1/0.png ash_part2/0.png elm/0.png", "parts of an archive"),
        ("trees/ash/0.png trees/elm/0.png", "holds only 'trees'"),
    ],
)
def test_what_may_not_be_a_class_has_to_be_listed(photos, names, message):
    folder = photos(*names.split())
    with pytest.raises(xi.XplainError, match=message):
        xi.load_images(folder)
    labels = sorted(name.split("/")[0] for name in names.split())
    assert list(xi.load_images(folder, classes=sorted(set(labels))).labels) == labels


def test_parts_of_an_archive(photos):
    folder = photos("images_001/a.png", "images_002/b.png")
    with pytest.warns(xi.XplainWarning, match="parts of an archive"):
        assert xi.load_images(folder).labels is None
    (folder / "entries.tsv").write_text("a\tash")
    with pytest.raises(xi.XplainError, match=r"label table.*entries\.tsv"):
        xi.load_images(folder)


def test_a_folder_of_flat_masks_beside_the_classes(photos):
    folder = photos("ash/0.png", "elm/0.png", "segmentations/0.png")
    Image.new("L", (8, 8)).save(folder / "segmentations/0.png")
    with pytest.warns(xi.XplainWarning, match="'segmentations' are left out as masks"):
        assert xi.load_images(folder).classes == ["ash", "elm"]
    assert len(as_images(folder / "segmentations")) == 1


def test_our_own_output_is_not_data(photos):
    folder = photos("ash/0.png", "elm/0.png")
    with JobFolder(folder / "out" / "first", "report") as job:
        assert xi.load_images(folder).classes == ["ash", "elm"]
        job.update(title="Trees")
    photos("out/first/pictures/0.png")
    assert xi.load_images(folder).classes == ["ash", "elm"] and len(as_images(folder)) == 2


def test_no_class_or_picture_vanishes_unannounced(photos, monkeypatch):
    folder = photos("ash/0.png", "elm/0.png")
    (folder / "oak").mkdir()
    with pytest.warns(xi.XplainWarning, match="oak holds no images"):
        xi.load_images(folder)
    (folder / "oak/0.nii.gz").touch()
    with pytest.raises(xi.XplainError, match=r"oak holds only .* 0\.nii\.gz"):
        xi.load_images(folder)
    photos("oak/1.png")
    with pytest.warns(xi.XplainWarning, match=r"0\.nii\.gz' are left out"):
        xi.load_images(folder)

    def refusing_elm(path, scandir=os.scandir):
        if path == folder / "elm":
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing_elm)
    with pytest.raises(xi.XplainError, match=r"Cannot list .*elm: Permission denied"):
        xi.load_images(folder)
