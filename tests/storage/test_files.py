import pandas as pd

from xplain_i2i import storage


def test_formulas_become_text_and_signed_numbers_stay_numbers(tmp_path):
    cells = ["-1", "+2.5e3", "-1+cmd()", "=1", "@a", "-"]
    storage.write_table(tmp_path / "a.csv", pd.DataFrame({"=name": cells}))
    assert (tmp_path / "a.csv").read_text().split() == ["'=name", "-1", "+2.5e3", "'-1+cmd()", "'=1", "'@a", "'-"]


def test_a_name_in_an_old_encoding_is_written_as_valid_text(tmp_path):
    storage.write_file(tmp_path / "a.txt", b"se\xf1al.png".decode(errors="surrogateescape"))
    assert (tmp_path / "a.txt").read_text(encoding="utf-8") == r"se\udcf1al.png"
