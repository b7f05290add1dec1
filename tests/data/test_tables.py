from pathlib import Path

import pandas as pd
import pytest

import xplain_i2i as xi

pytestmark = pytest.mark.filterwarnings("error::xplain_i2i.XplainWarning")


def pairs(images):
    return " ".join(f"{Path(name).stem}:{label}" for name, label in zip(images.names, images.labels, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "id,scan,dx 0,2.png,oak 1,0.png,elm 2,1.png,oak",
        "number,photo,dx 0,2,oak 1,0,elm 2,1,oak",
        "id,age,dx 2,5,oak 0,6,elm 1,7,oak",
        "image,mask,dx 2.png,5.png,oak 0.png,6.png,elm 1.png,7.png,oak",
        "image_id,path,dx 2,2.png,oak 0,0.png,elm 1,1.png,oak",
        "specimen,species,sex 2,oak,m 0,elm,f 1,oak,f",
        "2.png,oak 0.png,elm 1.png,oak",
        "0,1 2,oak 0,elm 1,oak",
        "2.png~oak 0.png~~elm 1.png~oak~",
        "Trees~of~2024 2,oak 0,elm 1,oak",
        "Herbarium;; ;; specimen;species;height 2;oak;1,5 0;elm;2,5 1;oak;3,5",
        "3 species~age 2.png~oak~30 0.png~elm~40 1.png~oak~50",
        'image,dx,note 2,oak,"tall, old" 0,elm,5"~wide 1,oak,',
        "image,elm,oak,sample_weight 2,0,1,1 0,1,0,1 1,0,1,0",
        "image,elm,oak,name 2,0,1,Oak 0,1,0,Elm 1,0,1,Oak",
    ],
)
def test_columns_are_found_by_their_contents(csv, text):
    assert pairs(xi.load_images(csv(text))) == "2:oak 0:elm 1:oak"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,slot,dx 0,2,oak 1,0,elm 2,1,oak", "'id', 'slot' could each name the images"),
        ("image,origin,dx 0,2.png,oak 1,0.png,elm 2,1.png,oak", "'image', 'origin' could each name"),
        ("image,grade,left,right 0,2,1,0 1,3,1,0 2,2,0,1 3,3,0,1", "flags 'left', 'right' or the column 'grade'"),
        ("image,species,soil 0,oak,clay 1,elm,clay 2,oak,sand 3,elm,sand", "'species', 'soil' could each be the label"),
        ("image,male,female 0,1,0 1,0,1", "No column looks like a label"),
        ("image,dx 0,oak 1,#REF! 2,elm", "'1' have an empty label .'#REF!'"),
        ("image,dx 0,0 1,NA 2,1", "'1' have an empty label .'NA'"),
        ("image,dx 0,0 1,-1 2,1", "label -1, which usually marks unlabelled"),
        ('image,dx,note 0,oak,"tall 1,elm, 2,oak,wide" 3,elm,', "Line 2 .* quote that is not closed"),
        ("image,dx,height 0,oak,1,5 1,elm,2,5", "Line 2 .* has 4 cells"),
        ("specimen,species 9,oak 0,elm 1,oak", "No file .* for '9'"),
        ("2.png, 3.png,oak 0.png,elm 1.png,oak", "'2.png' have an empty label"),
        ("9.png,oak 0.png,elm 1.png,oak", "No file .* for '9.png'"),
    ],
)
def test_two_readings_or_a_gap_stop_the_load(csv, text, message):
    with pytest.raises(xi.XplainError, match=message):
        xi.load_images(csv(text))


def test_a_first_row_is_kept_when_its_class_is_named_like_a_heading(csv):
    assert pairs(xi.load_images(csv("0,target 1,decoy 2,target"))) == "0:target 1:decoy 2:target"


def test_listed_classes_are_taken_as_they_stand(csv):
    table = csv("image,dx 0,-1 1,0 2,N/A")
    assert pairs(xi.load_images(table, classes=["-1", "0", "N/A"])) == "0:-1 1:0 2:N/A"
    with pytest.warns(xi.XplainWarning, match="'NA' is read as a class"):
        assert xi.load_images(csv("image,dx 0,EU 1,NA")).classes == ["EU", "NA"]


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp1252", "ñandú"), ("cp1252", "é"), ("utf-16", "дуб"), ("utf-8", "痣"), ("utf-8-sig", "Å")]
)
def test_encodings(csv, encoding, name):
    assert pairs(xi.load_images(csv(f"image;dx 0;{name} 1;elm", encoding))) == f"0:{name} 1:elm"


def test_workbooks(csv):
    path = csv("").with_suffix(".xlsx")
    sheet = pd.DataFrame({"image": [3, 1], "dx": ["oak", "elm"], "height": [2.5, None]})
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame({"About": ["Trees"]}).to_excel(workbook, sheet_name="Notes", index=False)
        sheet.to_excel(workbook, sheet_name="Data", startrow=2, startcol=1, index=False)
    images = xi.load_images(path)
    assert pairs(images) == "3:oak 1:elm" and images.metadata["height"].sum() == 2.5
    with pd.ExcelWriter(path, mode="a") as workbook:
        sheet.to_excel(workbook, sheet_name="More", index=False)
    with pytest.raises(xi.XplainError, match="sheets 'Data', 'More'"):
        xi.load_images(path)


def test_file_names_from_other_systems_and_beside_masks(photos):
    folder = photos("Scans/e\u0301.PNG", "Scans/b.png", "masks/b.png", "one/c.png", "two/c.png")
    table = pd.DataFrame({"image": ["scans\\É.png", "b"], "dx": ["oak", "elm"]})
    assert xi.load_images(table, root=folder).names == [str(folder / "Scans/e\u0301.PNG"), str(folder / "Scans/b.png")]
    with pytest.raises(xi.XplainError, match="'c' could be any of"):
        xi.load_images(pd.DataFrame({"image": ["c"]}), root=folder)
    (folder / "two/c.png").write_bytes((folder / "one/c.png").read_bytes())
    assert xi.load_images(pd.DataFrame({"image": ["c"]}), root=folder).names == [str(folder / "one/c.png")]


def test_one_hot_columns_beside_another_flag(csv):
    rows = [f"{row},{['1,0,0', '0,1,0', '0,0,1'][row % 3]},{row % 2}" for row in range(8)]
    images = xi.load_images(csv(" ".join(["image,ash,elm,oak,verified", *rows])))
    assert list(images.labels[:4]) == ["ash", "elm", "oak", "ash"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("image,rot,rust 0,1,1 1,0,0 2,0,1 3,1,0", {}),
        ("image,rot,rust 0,1,1 1,-1,-1 2,-1,1 3,1,-1", {}),
        ("image,rot,rust,seen 0,yes,yes,1 1,no,,1 2,no,yes,0 3,yes,no,1", {"label": ["rot", "rust"]}),
        ("image,dx 0,rust|rot 1,No~Finding 2,rust 3,rot", {}),
        ('image,dx 0,"rot,~rust" 1, 2,rust 3,rot', {}),
    ],
)
def test_multi_label_tables(csv, text, options):
    images = xi.load_images(csv(text), **options)
    assert images.labels is None
    assert images.findings.to_dict("list") == {"rot": [True, False, False, True], "rust": [True, False, True, False]}
    rust = images[1:].finding("rust")
    assert rust.classes == ["no rust", "rust"] and pairs(rust) == "1:no rust 2:rust 3:no rust"


def test_an_uncertain_finding_is_left_out_and_a_comma_may_be_part_of_a_name(csv):
    images = xi.load_images(csv("image,rot,rust 0,1,1 1,-1,0 2,0,0"))
    assert pairs(images.finding("rot")) == "0:rot 2:no rot" and len(images.finding("rust")) == 3
    assert xi.load_images(csv("image;dx 0;oak,~young 1;oak")).classes == ["oak", "oak, young"]


def test_groups_and_metadata_are_cleaned(csv):
    images = xi.load_images(csv("image;dx;tree;girth 0;a;T1;1,5 1;a;t1;n/a 2;b;NA;-1 3;b;NA;2"), group="tree")
    assert list(images.groups) == ["T1", "T1", "image 2", "image 3"]
    assert images.metadata["girth"].fillna(0).tolist() == [1.5, 0, 0, 2]
