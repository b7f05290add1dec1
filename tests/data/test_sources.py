import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Subset, TensorDataset
from torchvision.datasets import ImageFolder

import xplain_i2i as xi

pytestmark = pytest.mark.filterwarnings("ignore:.NA. is read as a class")

STACK = np.arange(4, dtype=np.uint8)[:, None, None, None] * np.full((8, 8, 3), 50, np.uint8)
TABLE = "image,dx,split,lesion\n007,mel,train,a\n008,nv,train,a\n009,NA,train,\n010,nv,test,b\n"


def shades(images):
    return [round(float(image.mean()) * 255 / 50) for image in images]


def write(folder, names):
    for name, pixels in zip(names, STACK, strict=False):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / name)
    return folder


@pytest.fixture
def table(tmp_path):
    write(tmp_path / "images", ["007.png", "008.JPG", "part/009.png", "010.png"])

    def load(text, encoding="utf-8", **options):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return xi.load_images(tmp_path / "labels.csv", **options)

    return load


def test_class_folders_ignore_clutter(tmp_path):
    write(tmp_path, ["10/a.png", "2/b.JPG", "2/deep/c.png", ".ipynb_checkpoints/d.png"])
    for name in ["2/Thumbs.db", "2/notes.txt", "2/._b.JPG", "README.md"]:
        (tmp_path / name).write_text("x")
    (tmp_path / "2" / "loop").symlink_to(tmp_path)
    images = xi.load_images(tmp_path)
    assert (images.classes, list(images.labels), shades(images)) == (["2", "10"], ["10", "2", "2"], [0, 1, 2])


def test_split_folders_are_not_taken_for_classes(tmp_path):
    write(tmp_path, ["train/a/0.png", "train/b/1.png", "test/a/2.png"])
    with pytest.raises(xi.XplainError, match="splits"):
        xi.load_images(tmp_path)
    assert xi.load_images(tmp_path, split="train").classes == ["a", "b"]


def test_loose_images(tmp_path):
    assert xi.load_images(write(tmp_path, ["0.png", "1.png"])).labels is None
    with pytest.raises(xi.XplainError, match=r"'0\.png'.*outside"):
        xi.load_images(write(tmp_path, ["a/2.png"]))


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace(",", ";").replace("\n", "\r\n"),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", " , "),
        "\n" + TABLE.replace("\n", "\n,,,\n\n"),
        TABLE.replace("image,dx,split,lesion", "Image,DX,Split,Lesion"),
        "".join(f"{index - 1 if index else ''},{line}\n" for index, line in enumerate(TABLE.splitlines())),
        TABLE.replace("007", "images\\007.png").replace("009", "part/009.png"),
        "image,mel,nv,NA,split,lesion\n007,1.0,0.0,0.0,train,a\n008,0,1,0,train,a\n009,0,0,1,train,\n010,0,1,0,test,b",
        TABLE + "007,mel,train,a\n",
        "sep=,\n" + TABLE,
        "My study\nExported,2024\n" + TABLE,
        TABLE.replace("007", "7").replace("008", "008.jpg"),
        TABLE.replace("009", TABLE.splitlines()[0] + "\n009"),
        TABLE.replace("mel,train", "mel,Train."),
        TABLE.replace("\n", "\r"),
        TABLE.replace("\n", ",,\n"),
        TABLE.replace("mel", "mel\u00a0"),
        "".join(f'"{line}"\n'.replace(",", '","') for line in TABLE.splitlines()),
        "image;mel;nv;NA;split;lesion\n007;1,0;0,0;;train;a\n008;FALSE;TRUE;FALSE;train;a\n009;;;1;train;",
    ],
)
def test_tables_as_people_save_them(table, text):
    images = table(text, split="train", group="lesion")
    assert (list(images.labels), shades(images)) == (["mel", "nv", "NA"], [0, 1, 2])
    assert images.groups[0] == images.groups[1] != images.groups[2]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TABLE + "011,nv,test,c", {}, "No file.*'011'"),
        (TABLE.replace("mel", ""), {}, "'007'.*empty label"),
        (TABLE + "007.png,nv,test,c", {}, "'007'.*two labels"),
        (TABLE.replace("mel", "NV"), {}, "letter case"),
        (TABLE.replace("lesion", "target"), {}, "'dx', 'target'.*label="),
        (TABLE.replace("dx", "kind"), {}, "'kind'.*label="),
        (TABLE, {"label": "nope"}, "no column 'nope'"),
        (TABLE, {"split": "val"}, "'train', 'test'"),
        ("image,a,b\n007,1,0\n008,1,1\n009,0,1", {}, "'008'.*exactly one"),
        ("", {}, "no rows"),
    ],
)
def test_table_errors_name_the_cause(table, text, options, message):
    with pytest.raises(xi.XplainError, match=message):
        table(text, **options)


def test_a_table_beside_its_images_is_not_taken_for_class_folders(table, tmp_path):
    table(TABLE)
    with pytest.raises(xi.XplainError, match="label table"):
        xi.load_images(tmp_path)


def test_data_frame(tmp_path):
    write(tmp_path, ["0.png", "1.png"])
    frame = pd.DataFrame({"name": [tmp_path / "1.png", tmp_path / "0.png"], "target": [1.0, 0.0], "age": [30, None]})
    images = xi.load_images(frame, root=tmp_path, classes=["benign", "melanoma"])
    assert (list(images.labels), shades(images), images.metadata.age[0]) == (["melanoma", "benign"], [1, 0], 30)


def test_npz(tmp_path):
    labels = np.array([[0], [1], [1], [0]])
    np.savez(tmp_path / "a.npz", train_images=STACK[..., 0], train_labels=labels, test_images=STACK[2:])
    assert list(xi.load_images(tmp_path / "a.npz").labels) == ["0", "1", "1", "0"]
    assert shades(xi.load_images(tmp_path / "a.npz", split="test")) == [2, 3]
    np.savez(tmp_path / "b.npz", images=np.array([{}], dtype=object))
    with pytest.raises(xi.XplainError, match="plain arrays"):
        xi.load_images(tmp_path / "b.npz")


def test_arrays_and_datasets():
    tensors = torch.tensor(STACK).permute(0, 3, 1, 2) / 255, torch.tensor([1, 0, 1, 0])
    for arguments in [(STACK, [1, 0, 1, 0]), (list(STACK), list("baba")), (tensors,), (TensorDataset(*tensors),)]:
        images = xi.load_images(*arguments, classes=["a", "b"])
        assert (list(images.labels), shades(images)) == (["b", "a", "b", "a"], [0, 1, 2, 3])
    with pytest.raises(xi.XplainError, match="4 images but 3 labels"):
        xi.load_images(STACK, [0, 1, 0])
    with pytest.raises(xi.XplainError, match=r"\.dataset"):
        xi.load_images(DataLoader(TensorDataset(*tensors)))


def test_image_folder_with_numbers_for_names(tmp_path):
    images = xi.load_images(Subset(ImageFolder(write(tmp_path, ["1/a.png", "2/b.png", "3/c.png"])), [2, 1]))
    assert (list(images.labels), shades(images)) == (["3", "2"], [2, 1])


def test_labelled_by_takes_the_models_classes():
    model = xi.Classifier(lambda x: x.mean((1, 2, 3)) > 0.3, ["dark", "light"], size=8)
    images = xi.load_images(STACK).labelled_by(model)
    assert (images.classes, list(images.labels)) == (["dark", "light"], ["dark", "dark", "light", "light"])
    assert shades(images[images.labels == "light"]) == [2, 3]
