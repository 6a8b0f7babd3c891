import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from relspace.data import documents
from relspace.data.documents import Document, document_files, read_documents
from relspace.errors import UserError
from tests.data.samples import CASES

RECORDS = [{"id": "a", "text": "One, two.\n\nThree."}, {"id": "b", "text": "넷"}]
EXPECTED = [Document(record["id"], record["text"]) for record in RECORDS]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def read(path, field=None):
    return list(read_documents(document_files([path]), field))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.jsonl", LINES.encode()),
        ("wiki_00", LINES.encode()),
        ("d.JSONL.gz", gzip.compress(("\ufeff\n" + LINES).replace("\n", "\r\n").encode())),
        ("d.json", json.dumps(RECORDS, indent=2).encode("utf-8-sig")),
        ("d.json", "\n".join(json.dumps(record, indent=2) for record in RECORDS).encode()),
        ("d.csv", 'My export\n\nID,Text\na,"One, two.\n\nThree."\nb,넷\n'.encode()),
    ],
    ids=["lines", "no suffix", "gzip", "array", "indented", "table"],
)
def test_every_layout_gives_the_same_documents(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read(tmp_path / name) == EXPECTED


def test_parquet_with_a_named_field(tmp_path):
    pq.write_table(pa.table({"story": ["One.", None]}), tmp_path / "d.parquet")
    assert read(tmp_path / "d.parquet", "story") == [("d.parquet:1", "One.", 0), ("d.parquet:2", "", 0)]


def test_folders_are_read_in_order_without_hidden_files(tmp_path):
    (tmp_path / "a").mkdir()
    for name, text in {"b.txt": "{braces} Zoe\u0308", "a/z.txt": "First.", ".hidden": "No."}.items():
        (tmp_path / name).write_text(text)
    assert read(tmp_path) == [("a/z.txt", "First.", 0), ("b.txt", "{braces} Zoë", 0)]


@given(st.text("ab .\n", max_size=200))
def test_the_parts_of_a_long_document_make_it_whole(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "long.txt"
    path.write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(documents, "LONGEST_PART", 16)
        parts = read(path)
    assert "".join(part.text for part in parts) == text
    assert all(text.startswith(part.text, part.offset) and len(part.text) <= 16 for part in parts)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("d.jsonl", LINES.encode() + b'{"text": "cut', "line 3: broken JSON"),
        ("d.jsonl", LINES.encode() + b'{"story": "x"}', r"line 3: .*\['story'\].*--text-field"),
        ("d.jsonl", b'{"text": 5}', "line 1: 'text' is not text"),
        ("d.jsonl", b"[1]", "line 1.*: 1 is not a JSON object"),
        ("d.json", b'[{"text": "a"}, {"te', "line 1: broken JSON"),
        ("d.csv", b"id,text\n1,a,b\n", "line 2: the row has 3 cells"),
        ("d.txt", "text".encode("utf-16-le"), "not UTF-8"),
        ("d.parquet", b"text", "damaged Parquet file"),
    ],
)
def test_faults_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        read(tmp_path / name)


def read_on(path):
    errors = []
    return list(read_documents(document_files([path]), None, errors.append)), list(map(str, errors))


@pytest.mark.parametrize("broken", [b'"cut', b'"a "b" c"', b'"\xff"', b'"\\ud83d"', b"7", b"[", b""])
def test_a_broken_json_line_costs_only_itself(tmp_path, broken):
    (path := tmp_path / "d.jsonl").write_bytes(b'{"id": "z", "text": %s}\n%s' % (broken, LINES.encode()))
    found, (error,) = read_on(path)
    assert found == EXPECTED and "line 1:" in error


MANY = "".join(json.dumps({"text": f"Text {n * n}."}) + "\n" for n in range(30_000)).encode()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("d.jsonl.gz", gzip.compress(MANY)[:-9000], "damaged gzip"),
        ("d.txt.gz", gzip.compress(b"Words. " + MANY)[:-9000], "damaged gzip"),
        ("d.txt", b"Words. " + MANY + b"\xff", "not UTF-8"),
        ("d.json", b'[{"text": "a"}, {"text": }, {"text": "c"}]', "broken JSON"),
        ("d.csv", b'id,text\na,"x" y\nb,Two\n', "line 2: a quoted cell"),
        ("d.csv", (CASES / "tables/docs_quotes.csv").read_bytes(), "line 2: .* runs on to line 4"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_read_to_its_end_fails(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_on(tmp_path / name)


def test_a_text_file_in_another_encoding_is_one_document(tmp_path):
    (tmp_path / "a.txt").write_bytes("Café.".encode("cp1252"))
    (tmp_path / "b.txt").write_text("Two.")
    found, (error,) = read_on(tmp_path)
    assert found == [("b.txt", "Two.", 0)] and "--encoding" in error
    assert next(read_documents(document_files(tmp_path, "cp1252"))).text == "Café."


def test_every_sheet_is_read():
    assert [each.id for each in read(CASES / "tables/docs_two_sheets.xlsx")] == ["d1", "d2", "d3"]


def test_a_line_that_is_cut_short_leaves_the_next_one_and_its_number(tmp_path):
    (path := tmp_path / "wiki_00").write_bytes(b'{"text": "\xff"}\n{"text":\n{"text": "a"}\n{"text": "b"}')
    assert read_on(path)[0] == [("wiki_00:3", "a", 0), ("wiki_00:4", "b", 0)]


def test_a_row_with_too_many_cells_costs_only_itself(tmp_path):
    (path := tmp_path / "d.csv").write_text('id,text\na,too,wide\nb,"Yes, two\nlines, at 1,000 feet"\n')
    found, (error,) = read_on(path)
    assert found == [("b", "Yes, two\nlines, at 1,000 feet", 0)] and "line 2:" in error


def test_files_of_one_name_get_different_ids(tmp_path):
    for name in ("2020/report.txt", "2021/report.txt", "2021/notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("Text.")
    files = document_files([tmp_path / "2020", tmp_path / "2021"])
    assert [file.name for file in files] == ["2020/report.txt", "notes.txt", "2021/report.txt"]
