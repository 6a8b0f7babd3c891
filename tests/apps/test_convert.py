import io
import json

import pytest

from relspace.apps.cli import main
from tests.data.samples import EXPECTED, HEADER, ROWS, delimited, lines, opennre, shown, write


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "in.jsonl", lines(opennre(*row) for row in ROWS))


def convert(*words):
    return main(["convert", *map(str, words)])


def test_files_are_joined(tmp_path, source, capsys):
    table = write(tmp_path / "t.csv", delimited([["Satz", *HEADER[1:]], *ROWS]))
    out = tmp_path / "new/out.jsonl.gz"
    assert convert(source, table, "--out", out, "--text-column", "Satz", "--json") == 0
    assert json.loads(capsys.readouterr().out)["instances"] == 8
    assert shown(out) == EXPECTED * 2


def test_rows_without_a_label_are_counted(tmp_path, capsys):
    table = write(tmp_path / "t.csv", delimited([[*HEADER[:3], "Art"], *ROWS]))
    assert convert(table, "--out", tmp_path / "out.jsonl") == 0
    assert "4 have no label (in a table, --label-column" in capsys.readouterr().out


@pytest.mark.parametrize("command", [["inspect"], ["convert", "--out", "관계.jsonl"]])
def test_an_ascii_terminal_gets_escapes(tmp_path, monkeypatch, command):
    write(tmp_path / "t.csv", delimited([HEADER, [*ROWS[0][:3], "관계"]]))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert main([*command, "t.csv"]) == 0
    assert rb"\uad00\uacc4" in terminal.buffer.getvalue()


def test_an_input_is_never_replaced(tmp_path, source, capsys):
    before = source.read_bytes()
    (tmp_path / "link.jsonl").symlink_to(source)
    for given, out in ((source, source), (source, tmp_path / "link.jsonl"), (tmp_path, source)):
        assert convert(given, "--out", out, "--overwrite") == 2
        assert "is an input" in capsys.readouterr().err
    assert source.read_bytes() == before


def test_another_file_is_replaced_only_on_request_and_only_whole(tmp_path, source, capsys):
    out = write(tmp_path / "out.jsonl", "mine")
    assert convert(source, "--out", out) == 2
    assert "--overwrite" in capsys.readouterr().err
    broken = write(tmp_path / "broken.jsonl", source.read_text() * 100 + "{")
    assert convert(broken, "--out", out, "--overwrite") == 2
    assert out.read_text() == "mine" and len(list(tmp_path.iterdir())) == 3
    assert convert(source, "--out", out, "--overwrite") == 0
    assert shown(out) == EXPECTED
