import pandas as pd
import pytest

import xplain_i2i as xi
from xplain_i2i.data.columns import clean_column


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["3", "n/a", "Unknown", "", "#DIV/0!", None, "4.5"], [3, None, None, None, None, None, 4.5]),
        (["1,25", "1.234,5", "−2"], [1.25, 1234.5, -2]),
        (["1,234.5", "12", "1e3"], [1234.5, 12, 1000]),
        (["1,5", "2.5"], [1.5, 2.5]),
        (["0,125", "1,250"], [0.125, 1.25]),
        ([1, 6, -1, -999], [1, 6, None, None]),
        ([30, 85, 999], [30, 85, None]),
        ([30, 85, 99], [30, 85, 99]),
        ([-3, -1, 2], [-3, -1, 2]),
        ([-1, 1, 1], [-1, 1, 1]),
        (["ARM", "Arm ", "arm", "arm", "NA", "unknown"], ["arm", "arm", "arm", "arm", None, "unknown"]),
        (["3 mm", "4,5mm", "6"], [3, 4.5, 6]),
        (["1", "2", "3a"], ["1", "2", "3a"]),
        ([True, False], [True, False]),
    ],
)
def test_cleaning(cells, expected):
    once = clean_column(pd.Series(cells), "size")
    for cleaned in (once, clean_column(once, "size")):
        assert [None if pd.isna(value) else value for value in cleaned] == expected


@pytest.mark.parametrize(
    ("cells", "message"), [(["20", "35", "40", "65", "90+"], "but also '90\\+'"), (["3 mm", "1 cm"], "'cm', 'mm'")]
)
def test_numbers_never_turn_into_categories_over_a_few_cells(cells, message):
    with pytest.raises(xi.XplainError, match=message):
        clean_column(pd.Series(cells), "size")


def test_a_comma_with_two_meanings_matters_only_when_the_column_is_used(csv):
    images = xi.load_images(csv("image;dx;area 0;a;1,234 1;b;987"))
    with pytest.raises(xi.XplainError, match=r"area.*'1,234' could mark decimals or thousands"):
        clean_column(images.metadata["area"], "area")
