from pathlib import Path

import numpy as np
import pytest

import xplain_i2i as xi
from xplain_i2i.data.sources import images_to_fit, images_to_score


def stems(images):
    return "".join(Path(name).stem for name in images.names)


@pytest.mark.parametrize(
    ("text", "fitted", "scored"),
    [
        ("image,dx,split 0,a,train 1,b,Train 2,a,val 3,b,TEST", "01", "3"),
        ("image,dx,Usage 0,a,Training 1,b,Training 2,a,PublicTest 3,b,PrivateTest", "01", "23"),
        ("image,dx,part 0,a,train 1,b, 2,a,validation", "01", "2"),
        ("image,dx,subset 0,a, 1,b, 2,a,hold-out", "01", "2"),
        ("image,dx,is_test 0,a,False 1,b,False 2,a,True", "01", "2"),
        ("image,dx,is_training_image 0,a,1 1,b,1 2,a,0", "01", "2"),
        ("image,dx,status 0,train,valid 1,bus,valid 2,bus,invalid", "012", "012"),
    ],
)
def test_fits_and_benchmarks_take_their_own_rows(csv, text, fitted, scored):
    for source in (csv(text), xi.load_images(csv(text)).relabelled(groups=range(text.count(" ")))):
        assert (stems(images_to_fit(source)), stems(images_to_score(source))) == (fitted, scored)


def test_a_split_that_is_named_is_used(csv):
    table = csv("image,dx,split 0,a,train 1,b,train 2,a,test 3,b,test")
    everything = xi.load_images(table)
    assert stems(images_to_fit(xi.load_images(table, split="test")[::-1])) == "32"
    assert stems(images_to_score(xi.load_images(everything, split="train"))) == "01"
    with pytest.raises(xi.XplainError, match=r"does not learn from the split 'test'.*split='test'"):
        images_to_fit(everything[2:])


def test_a_file_in_two_splits_is_neither_fitted_nor_scored(csv):
    with pytest.warns(xi.XplainWarning, match=r"1\.png.* more than one split"):
        images = xi.load_images(csv("image,dx,split 0,a,train 1,b,train 2,a,test 1,b,test"))
    assert (stems(images_to_fit(images)), stems(images_to_score(images))) == ("0", "2")


def test_patients_and_lesions_stay_whole(csv):
    table = csv("image,dx,PatientID,lesion_id 0,a,p1,x 1,a,P1,y 2,b,,y 3,b,-1,z 4,a,NA,z 5,b,, 6,b,,")
    groups = images_to_fit(table).groups
    assert [list(groups).index(group) for group in groups] == [0, 0, 0, 3, 3, 5, 6]
    assert images_to_fit(csv("image,dx,lesion 0,a,flat 1,b,raised 2,a,flat")).groups is None


def test_a_fit_leaves_out_the_other_images_of_a_test_patient(csv):
    with pytest.warns(xi.XplainWarning, match="leaves out 1 images"):
        assert stems(images_to_fit(csv("image,dx,split,subject_id 0,a,train,1 1,b,train,2 2,b,test,2"))) == "0"


@pytest.mark.parametrize(
    "names",
    [
        ["Training/a/0.png", "Training/b/1.png", "Valid/a/2.png", "Testing/b/3.png", "extra/4.png"],
        ["x/x_train/x_train/a/0.png", "x/x_train/x_train/b/1.png", "x/x_test/x_test/a/3.png"],
        ["a/train/0.png", "b/train/1.png", "b/test/3.png"],
    ],
)
def test_folders_of_splits(photos, names):
    folder = photos(*names)
    fitted = images_to_fit(folder)
    assert (stems(fitted), fitted.classes, stems(images_to_score(folder))) == ("01", ["a", "b"], "3")
    assert stems(xi.load_images(folder, split="test")) == "3"


def test_npz_splits(tmp_path):
    pixels, path = np.zeros((5, 8, 8), np.uint8), tmp_path / "set.npz"
    np.savez(path, train_images=pixels, train_patient_id=[7, 7, 8, 9, 9], val_images=pixels[:2])
    assert len(set(images_to_fit(path).groups)) == 3 and len(images_to_score(path)) == 2
    with pytest.raises(xi.XplainError, match="benchmark skips the split 'train'"):
        images_to_score(xi.load_images(path).sample(2))
    assert len(images_to_score(xi.load_images(path, split="train"))) == 5
    np.savez(path, images=pixels, split=["train"] * 4 + ["test"])
    assert (len(images_to_fit(path)), len(images_to_score(path))) == (4, 1)
