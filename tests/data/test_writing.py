import csv
import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from relspace.data.cells import escaped, unescaped
from relspace.data.instance import Entity, Instance
from relspace.data.json_lines import to_record
from relspace.data.writing import json_line, table_line, write_rows
from relspace.errors import UserError
from relspace.runtime.terminal import CONTROLS
from tests.data.samples import read

TEXTS = st.text("a1 '\"\\=+-@,;\t\n\r\x1b\x9b\u202e", max_size=8)


@given(TEXTS, st.booleans())
@example("'-1", False)
@example('\'"a\\nb"', True)
def test_an_escaped_cell_is_harmless_and_gives_its_text_back(text, line_breaks):
    cell = escaped(text, line_breaks=line_breaks)
    assert unescaped(cell) == text
    assert not CONTROLS.search(cell.replace("\n", "") if line_breaks else cell)
    assert not cell.lstrip().startswith(("=", "+", "@", "-")) or cell[1:].isdigit()


@given(TEXTS)
def test_a_json_line_steers_no_terminal(text):
    line = json_line({"id": text}).decode()
    assert json.loads(line) == {"id": text} and not CONTROLS.search(line[:-1])


def test_a_line_of_a_table():
    assert table_line(["=1+1", "a\x1b[2J", -1, None]) == '\'=1+1\t"\'""a\\u001b[2J"""\t-1\t\n'


def test_a_table_has_the_columns_of_all_its_rows(tmp_path):
    rows = [{"h": {"name": "Ada", "pos": [0, 3], "document_pos": [5, 8]}}, {"relation": ["a", "b"]}]
    assert write_rows(tmp_path / "t.CSV", rows) == 2
    assert list(csv.reader((tmp_path / "t.CSV").read_text().splitlines())) == [
        ["head", "head_start", "head_end", "head_document_start", "head_document_end", "relation"],
        ["Ada", "0", "3", "5", "8", ""],
        ["", "", "", "", "", '["a","b"]'],
    ]


@pytest.mark.parametrize("name", ["t.xlsx", "t.txt", "t", "t.gz", "t.parquet.gz"])
def test_other_names_are_refused(tmp_path, name):
    with pytest.raises(UserError, match="names no format"):
        write_rows(tmp_path / name, [{"a": 1}])
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.json", "a.csv", "a.tsv.gz", "a.parquet"])
@given(texts=st.lists(TEXTS, min_size=2, max_size=4), labels=st.sampled_from([(), ("=r",), ("a", "b")]))
def test_instances_are_read_back_unchanged(tmp_path_factory, name, texts, labels):
    path = tmp_path_factory.getbasetemp() / name
    written = [
        Instance(
            f"{x} -A, B{x}",
            Entity(len(x) + 1, len(x) + 3, "Q1"),
            Entity(len(x) + 5, len(x) + 6),
            labels,
            f"@{x}z",
        )
        for x in texts
    ]
    write_rows(path, map(to_record, written))
    assert read(path)[0] == written
