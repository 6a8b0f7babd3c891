import datetime

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from relspace.data.tables import open_table
from tests.data.samples import write


def table_rows(path):
    return open_table(path, lambda _: 0).rows


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (
            "Q1\tBoston\tBoston, Mass.\nQ2\tParis, TX\n",
            [(1, ["Q1", "Boston", "Boston, Mass."]), (2, ["Q2", "Paris, TX"])],
        ),
        ('a;b\n\n;\n"1\n2";3,5\nx; y\n', [(1, ["a", "b"]), (4, ["1\n2", "3,5"]), (6, ["x", "y"])]),
        ('a, b\n1, "2, 3"\n', [(1, ["a", "b"]), (2, ["1", "2, 3"])]),
        ('"Weird Al" Y\tb\n', [(1, ['"Weird Al" Y', "b"])]),
        ('"open\t1\nclose"\t2\n', [(1, ['"open', "1"]), (2, ['close"', "2"])]),
        ('a\t"say ""hi"""\n', [(1, ["a", 'say "hi"'])]),
    ],
)
def test_delimited_text(tmp_path, content, rows):
    assert list(table_rows(write(tmp_path / "table.txt", content))) == rows


def test_typed_cells_become_the_text_that_a_person_sees(tmp_path):
    record = {"name": "Ada", "year": 1815.0, "born": datetime.datetime(1815, 12, 10), "note": None}
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([record]), tmp_path / "t.parquet")
    book = openpyxl.Workbook()
    book.active.append(["See the next sheet"])
    sheet = book.create_sheet()
    sheet.append(list(record))
    sheet.append(list(record.values()))
    book.save(tmp_path / "t.xlsx")
    for name in ("t.parquet", "t.xlsx"):
        _, header, _, ((_, row),), _ = open_table(tmp_path / name, lambda cells: cells.count("name"))
        assert (header, row[:3], "".join(row[3:])) == (list(record), ["Ada", "1815", "1815-12-10"], "")


def test_a_closing_code_fence_is_no_row(tmp_path):
    (tmp_path / "t.tsv").write_text("a\tb\nc\td\n```\n")
    assert list(table_rows(tmp_path / "t.tsv")) == [(1, ["a", "b"]), (2, ["c", "d"])]
