import gzip

import numpy as np
import pandas as pd
import pytest

from scdha_scanpy._input.tables import read_rows, read_table

TWO = "cell,stage\nc1,2 cell\nc2,zygote\n"
SAME = {
    "clean.csv": TWO,
    "zipped.csv.gz": TWO,
    "title.csv": "Embryos\n" + TWO,
    "title_with_comma.csv": "Embryos, day 1\n\n" + TWO,
    "excel_title.csv": "\ufeffsep=;\r\nEmbryos;\r\n;\r\n" + TWO.replace(",", ";"),
    "margin.csv": "".join(f",{line},\n" for line in TWO.splitlines()),
    "trailing.csv": "cell,stage\nc1,2 cell,\nc2,zygote,\n",
    "header_again.csv": "cell,stage\nc1,2 cell\ncell,stage\nc2,zygote\n",
    "wrapped.tsv": 'cell\tstage\nc1\t"2\ncell"\nc2\t zygote\xa0\n',
    "spaces.txt": '"cell" "stage"\n"c1" "2 cell"\n"c2" "zygote"\n',
    "old_mac.csv": TWO.replace("\n", "\r"),
}


def saved(folder, name, text):
    (folder / name).write_bytes(gzip.compress(text.encode()) if ".gz" in name else text.encode())
    return folder / name


def rows(table):
    return [list(table.columns), *table.to_numpy().tolist()]


@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize("name", SAME)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, name, ragged):
    table = read_table(saved(tmp_path, name, SAME[name]), ragged=ragged)
    assert rows(table) == [["cell", "stage"], ["c1", "2 cell"], ["c2", "zygote"]]


@pytest.mark.parametrize("separator", list(",;\t "))
@pytest.mark.parametrize("corner", [None, False])
@pytest.mark.parametrize("width", [1, 2, 3, 7])
def test_row_names_are_a_column_with_no_name(tmp_path, separator, corner, width):
    values = np.random.default_rng(width).integers(0, 99, (4, width)).astype(str)
    table = pd.DataFrame(values, list("wxyz"), [f"v{i}" for i in range(width)])
    table.to_csv(tmp_path / "t.txt", sep=separator, index_label=corner)
    assert rows(read_table(tmp_path / "t.txt")) == rows(table.reset_index(names=""))


@pytest.mark.parametrize(
    ("text", "second"),
    [
        ("type,genes\nB,CD79A;MS4A1\nNK,GNLY;NKG7\n", ["B", "CD79A;MS4A1"]),
        ("A, b\nC, d\ngene;c1\nTP53;1,5\nMYC;2,5\n", ["TP53", "1,5"]),
        ("gene,c1\nTP53|7157,1\nMYC|4609,2\n", ["TP53|7157", "1"]),
        ("type,genes\nB,CD79A,MS4A1\nNK,GNLY,NKG7\n", ["B", "CD79A", "MS4A1"]),
        ("B,NK\nCD79A,GNLY\nCD19\nCD22\nMS4A1\n", ["CD79A", "GNLY"]),
    ],
)
def test_marks_within_values_do_not_split_or_shift_them(tmp_path, text, second):
    table = read_table(saved(tmp_path, "t.csv", text), ragged=True)
    assert rows(table)[1] == second
    assert table.columns[0]


def test_the_header_can_be_asked_for_and_rows_keep_their_numbers(tmp_path):
    path = saved(tmp_path, "t.csv", "by,me\non,Monday\ntype,gene\n\nB,CD79A\n")
    table = read_table(path, lambda row: "gene" in row)
    assert table.to_dict("index") == {5: {"type": "B", "gene": "CD79A"}}
    assert list(read_rows(path).index) == [1, 2, 3, 5]
    assert rows(read_table(saved(tmp_path, "h.csv", "type,gene\n"))) == [["type", "gene"]]


def test_a_workbook_of_one_sheet(tmp_path):
    table = pd.DataFrame({"cell": ["NA", "a, b"], "day": [3, 0.5]})
    table.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    assert rows(read_table(tmp_path / "t.xlsx")) == [["cell", "day"], ["NA", "3"], ["a, b", "0.5"]]
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        table.to_excel(book, sheet_name="a")
        table.to_excel(book, sheet_name="b")
    with pytest.raises(ValueError, match=r"2 sheets \('a', 'b'\)"):
        read_table(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("t.csv", b"", "no table"),
        ("t.csv", "a,b\nné,1\n".encode("latin-1"), "CSV UTF-8"),
        ("t.csv", b"a,b\n" + b"1,2\n" * 60 + b"1,2,3\n", "longer than its header"),
        ("t.csv.gz", gzip.compress(TWO.encode())[:-9], "cannot be unzipped"),
        ("t.xlsx", TWO.encode(), "cannot be unzipped"),
        ("t.csv.gz", gzip.compress(b"a,b\n" * 2**19), "over 1 MiB"),
    ],
    ids=range(6),
)
def test_what_cannot_be_read_is_refused_by_name(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ValueError, match=f"{name}.*{cause}"):
        read_table(tmp_path / name, max_bytes=2**20)
