import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from relspace.data import documents, json_stream
from relspace.data.documents import Document, document_files, read_documents
from relspace.errors import UserError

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
        ("d.jsonl", b"[1]", "line 1: .* not a JSON object"),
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


NESTED = [{"id": name, "text": f"Of {name}.", "spans": [{"text": "x"}, {"text": "y"}]} for name in "abcd"]
LAYOUTS = {
    "lines": "\n".join(map(json.dumps, NESTED)),
    "one line": json.dumps(NESTED),
    "a member a line": "[\n" + ",\n".join(map(json.dumps, NESTED)) + "\n]",
    "indented": json.dumps(NESTED, indent=2),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("victim", "abd")
@pytest.mark.parametrize("broken", [b'"cut', b'"a "b" c"', b'"\xff"', b'"\\ud83d"', b"7", b"[", b""])
def test_a_broken_json_record_costs_only_itself(tmp_path, monkeypatch, layout, victim, broken):
    monkeypatch.setattr(json_stream, "BLOCK_CHARACTERS", 16)
    (path := tmp_path / "d.json").write_bytes(
        LAYOUTS[layout].encode().replace(f'"Of {victim}."'.encode(), broken)
    )
    found, errors = read_on(path)
    assert found == [(name, f"Of {name}.", 0) for name in "abcd" if name != victim] and len(errors) == 1


def test_a_line_that_is_cut_short_leaves_the_next_one_and_its_number(tmp_path):
    (path := tmp_path / "wiki_00").write_bytes(b'{"text": "\xff"}\n{"text":\n{"text": "a"}\n{"text": "b"}')
    assert read_on(path)[0] == [("wiki_00:3", "a", 0), ("wiki_00:4", "b", 0)]


@pytest.mark.parametrize("separator", [b",", b";"])
@pytest.mark.parametrize("broken", [b'"open', b'"a "b" c"', b"caf\xe9", b"x,y", b'"a" b\nmore\nlines'])
def test_a_broken_table_row_costs_only_itself(tmp_path, separator, broken):
    content = b'id,text\na,One\nb,%s\nc,Two\n\nd,"Three\nlines"\n' % broken
    (path := tmp_path / "d.csv").write_bytes(content.replace(b",", separator))
    found, (error,) = read_on(path)
    assert found == [("a", "One", 0), ("c", "Two", 0), ("d", "Three\nlines", 0)] and "line 3:" in error


def test_two_broken_rows_in_a_row_cost_only_themselves(tmp_path):
    (path := tmp_path / "d.csv").write_text('id,text\na,too,wide\nb,"x" y\nc,Two\n')
    found, errors = read_on(path)
    assert found == [("c", "Two", 0)] and len(errors) == 2


def test_quotes_in_a_tab_separated_file_stay_text_after_a_bad_byte(tmp_path):
    (path := tmp_path / "d.tsv").write_bytes(b'id\ttext\na\t\xff\nb\t"Yes," he said\n')
    assert read_on(path)[0] == [("b", '"Yes," he said', 0)]


def test_files_of_one_name_get_different_ids(tmp_path):
    for name in ("2020/report.txt", "2021/report.txt", "2021/notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("Text.")
    files = document_files([tmp_path / "2020", tmp_path / "2021"])
    assert [file.name for file in files] == ["2020/report.txt", "notes.txt", "2021/report.txt"]
