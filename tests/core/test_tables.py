import gzip

import numpy as np
import polars as pl
import pytest

from upslope import InputError
from upslope.core.tables import read_batches, read_table, write_table

CLEAN = "name,unit price\n01,0.25\nNA,-1200.5\n1,3\n"
SAVED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces": CLEAN.replace(",", ", "),
    "header": CLEAN.replace("name,unit price", "NAME ,Unit_Price"),
    "title": 'Prices, as of "May"\n\n' + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("price\n", "price\n\n").replace("NA", " \n,\nNA") + "\n,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "quoted": '"name","unit price"\n"01","0.25"\n"NA","-1200.5"\n"1","3"',
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="a table [1].csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def check_clean(table):
    assert len(table.columns) == 2
    assert table.labels("name").to_list() == ["01", "NA", "1"]
    assert table.numbers("unit_price").tolist() == [0.25, -1200.5, 3]


@pytest.mark.parametrize("way", SAVED)
def test_files_as_people_save_them(saved, way):
    check_clean(read_table(saved(SAVED[way]), expect=["name"]))


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "parquet", "arr"])
def test_what_is_written_reads_back(tmp_path, suffix):
    path = tmp_path / f"t.{suffix}"
    write_table(path, {"name": ["01", "NA", "1"], "unit price": [0.25, -1200.5, 3.0]})
    check_clean(read_table(path))


def test_frames_and_mappings():
    columns = {"name": ["01", "NA", "1"], "unit price": np.array([0.25, -1200.5, 3])}
    check_clean(read_table(columns))
    check_clean(read_table(pl.DataFrame(columns)))


def test_text_is_kept_as_typed(saved):
    table = read_table(saved('label,text\ne\u0301," 你好,\n""a"" "\n\u00e9,\n'))
    assert table.text("text").to_list() == [' 你好,\n"a" ', ""]
    assert table.labels("label").to_list() == ["\u00e9", "\u00e9"]


def test_batches_keep_order_and_row_numbers(saved):
    content = "title\nn,text\n" + "".join(f'{n},"a\nb"\n' for n in range(1000))
    batches = list(read_batches(saved(gzip.compress(content.encode()), "t.csv.gz"), rows=64))
    assert max(map(len, batches)) == 64
    assert np.concatenate([batch.numbers("n") for batch in batches]).tolist() == list(range(1000))
    assert batches[-1].row_numbers[-1] == 1002


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n\n3,n/a\n", "row 4, column 'b' holds 'n/a'"),
        ("a,b\n1,inf\n", "row 2, column 'b' holds 'inf'"),
        ("a,b\n1,\n", "row 2, column 'b' is empty"),
        ('a,b\n1,"1,234"\n', "thousands"),
        ("a\tb\n1\t1,234\n", "thousands"),
        ("a;b\n0,5;1.234\n", "thousands"),
        ("a,c\n1,2\n", "no column 'b'; it has a, c"),
        ("b,b\n1,2\n", "two columns named 'b'"),
        ("a,b\n1,2\n1,2\n1,2,3\n", "more cells than the header"),
        ("a,b\n", "no rows"),
        ("", "is empty"),
        ("a,b\né,1\n".encode("cp1252"), "not UTF-8"),
    ],
)
def test_bad_tables_name_the_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(content)).numbers("b")


def test_empty_cells_can_be_allowed(saved):
    numbers = read_table(saved("a,b\n1,\n2,5\n")).numbers("b", allow_empty=True)
    np.testing.assert_equal(numbers, [np.nan, 5])


def test_names_never_run_as_formulas(tmp_path):
    write_table(tmp_path / "t.csv", {"=name": ["=1+1", "@a", "-1", "-a", "a=b"]})
    assert (tmp_path / "t.csv").read_text().split() == [
        "'=name",
        "'=1+1",
        "'@a",
        "-1",
        "'-a",
        "a=b",
    ]
