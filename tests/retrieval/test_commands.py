import gzip
import json
import shutil

import numpy as np
import pytest

import relspace
from relspace.apps.cli import main
from relspace.data.json_lines import write_instances
from relspace.data.marked_text import to_marked
from tests.searching import answer_of, refusal_of, sentences

QUERY = "<e1>bill</e1> founded <e2>microsoft</e2>"


@pytest.fixture
def data(rows, tmp_path):
    write_instances(tmp_path / "rows.jsonl", rows[:60])
    return tmp_path / "rows.jsonl"


def test_index_builds_adds_removes_and_replaces_only_when_told(encoder, data, tmp_path, capsys):
    def index(*words):
        found = answer_of(capsys, "index", "--out", tmp_path / "index", *words)
        return found["rows"], found["added"], found["removed"]

    write_instances(more := tmp_path / "more.jsonl", sentences(5, seed=3))
    assert index("--model", encoder, "--data", data) == (60, 60, 0)
    assert index("--model", encoder, "--data", data) == (60, 0, 0)
    assert "--overwrite" in refusal_of(
        capsys, "index", "--out", tmp_path / "index", "--model", encoder, "--data", more
    )
    assert index("--add", "--data", more) == (65, 5, 0)
    assert index("--remove-ids", "3-0", "0-1") == (63, 0, 2)
    assert index("--remove", "--data", data) == (4, 0, 59)
    assert index("--overwrite", "--model", encoder, "--data", data) == (60, 60, 0)
    assert len(list((tmp_path / "index").glob("*-*"))) == 2


@pytest.mark.parametrize("manifest", [b'{"format_\xff', None])
def test_a_damaged_index_is_replaced_only_when_told(either_index, encoder, data, capsys, manifest):
    path = either_index / "index.json"
    path.write_bytes(manifest) if manifest else path.unlink()
    words = ("index", "--out", either_index, "--model", encoder, "--data", data)
    assert ("damaged" if manifest else "--overwrite") in refusal_of(capsys, *words)
    assert answer_of(capsys, *words, "--overwrite")["rows"] == 60


def test_raw_documents_are_indexed_as_directed_pairs(encoder, tmp_path, capsys):
    (tmp_path / "a.txt").write_text("Bill founded Microsoft. Nothing here.")
    (tmp_path / "names.txt").write_text("Bill\nMicrosoft\n")
    words = ["--text", tmp_path / "a.txt", "--names", tmp_path / "names.txt", "--out", tmp_path / "index"]
    assert answer_of(capsys, "index", "--model", encoder, *words)["rows"] == 2
    search = ("search", "--index", tmp_path / "index", QUERY + ".")
    hits = answer_of(capsys, *search, "--per", "pair")
    assert answer_of(capsys, *search) == hits[:1]
    assert answer_of(capsys, *search, "--tail", "bill") == hits[1:]
    assert [(hit["h"]["name"], hit["id"]) for hit in hits] == [("Bill", "a.txt"), ("Microsoft", "a.txt")]


def test_bad_input_leaves_nothing_behind(encoder, data, tmp_path, capsys):
    def refusal(out, *words):
        return refusal_of(capsys, "index", "--out", out, "--model", encoder, *words)

    out = tmp_path / "index"
    assert "other files" in refusal(tmp_path, "--data", data)
    assert "does not exist" in refusal(out, "--data", tmp_path / "absent")
    assert "not a relspace index" in refusal(out, "--add", "--data", data)
    assert "not a size" in refusal(out, "--data", data, "--memory", "lots")
    assert "not a size" in refusal(out, "--data", data, "--memory", "0MB")
    assert "outside it" in refusal(out, "--data", tmp_path)
    data.write_text(data.read_text() + '{"text": "a", "h": {"pos": [0, 1]}, "t": {"pos": [5, 9]}}\n')
    assert "line 61" in refusal(out, "--data", data)
    assert list(tmp_path.iterdir()) == [data]


@pytest.mark.parametrize(
    ("words", "query", "options"),
    [
        ([QUERY], QUERY, {}),
        (["[E1]bill[/E1] founded [E2]microsoft[/E2]"], QUERY, {"k": np.int64(10)}),
        (["-k", 3, "--label", "x", "--label", "y", QUERY], QUERY, {"k": 3, "label": ["x", "y"]}),
        (
            [QUERY, "born in", "--hide-names", "--type", "A"],
            [QUERY, "born in"],
            {"hide_names": True, "type": "A"},
        ),
        (["born in", "--entity", "h3"], "born in", {"entity": "h3"}),
    ],
)
def test_search_gives_what_python_does(exact_index, capsys, words, query, options):
    index = relspace.open_index(exact_index)
    assert answer_of(capsys, "search", "--index", exact_index, *words) == index.search(query, **options)
    assert answer_of(capsys, "search", "--index", exact_index, *words, "--votes") == index.votes(
        query, **options
    )


def test_a_file_of_queries(exact_index, rows, data, tmp_path, capsys):
    search, index = ("search", "--index", exact_index, "--queries"), relspace.open_index(exact_index)
    assert answer_of(capsys, *search, data) == list(index.search_many(rows[:60]))
    (typed := tmp_path / "queries.txt").write_text(f"\ufeffborn in\r\n\r\n{to_marked(rows[0])}\r\n")
    assert answer_of(capsys, *search, typed) == list(index.search_many(["born in", rows[0]]))
    found = answer_of(capsys, *search, data, "--evaluate", "-k", 5)
    assert (found["metric"], found["queries"]) == ("P@5", 60)
    typed.write_text("born in\n<e1>a</e1> b\n")
    assert "line 2" in refusal_of(capsys, *search, typed)
    typed.write_text("born in\n" * 20 + "<e1>a</e1> b\n")
    assert main([*map(str, search), str(typed), "-k", "1000", "--json"]) == 2 and not capsys.readouterr().out


def test_indexed_text_cannot_steer_the_terminal(encoder, tmp_path, capsys):
    record = {
        "text": "[red]a\x1b[2J :smile: b",
        "h": {"pos": [5, 6]},
        "t": {"pos": [19, 20]},
        "relation": "[/x]",
    }
    (tmp_path / "row.jsonl").write_text(json.dumps(record))
    answer_of(
        capsys, "index", "--model", encoder, "--data", tmp_path / "row.jsonl", "--out", tmp_path / "index"
    )
    assert main(["search", "--index", str(tmp_path / "index"), QUERY]) == 0
    assert "[red]<e1>a</e1> [2J :smile: <e2>b</e2>  [[/x]]\nvotes: [/x] 1" in capsys.readouterr().out


def test_only_what_the_index_wrote_is_ever_removed(encoder, data, tmp_path, capsys):
    out = tmp_path / "index"
    words = ("index", "--out", out, "--model", encoder, "--data", data)
    shutil.copytree(encoder, mine := out / "model-202701021530")
    assert "other files" in refusal_of(capsys, *words, "--overwrite")
    aside = mine.rename(tmp_path / "aside")
    answer_of(capsys, *words)
    (notes := next(out.glob("model-*")) / "notes.txt").write_text("mine")
    aside.rename(mine)
    answer_of(capsys, *words, "--overwrite")
    assert list(notes.parent.iterdir()) == [notes]
    assert len([*mine.iterdir()]) == len([*encoder.iterdir()]) and len(list(out.glob("rows-*"))) == 1


@pytest.mark.parametrize("name", ["index.json", "draft.json"])
def test_another_program_s_manifest_is_not_taken_for_ours(encoder, data, tmp_path, capsys, name):
    (out := tmp_path / "index").mkdir()
    (out / name).write_text('{"format_version": 1, "rows": "mine"}')
    words = ("index", "--out", out, "--model", encoder, "--data", data, "--overwrite")
    assert "other files" in refusal_of(capsys, *words) and [*out.iterdir()] == [out / name]


def test_nothing_is_published_from_documents_that_cannot_be_read_to_their_end(encoder, tmp_path, capsys):
    lines = (json.dumps({"text": f"Bill founded Microsoft in {year}. {'So. ' * 99}"}) for year in range(2000))
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress("\n".join(lines).encode())[:-2000])
    (tmp_path / "names.txt").write_text("Bill\nMicrosoft\n")
    words = [
        "--text",
        tmp_path / "a.jsonl.gz",
        "--names",
        tmp_path / "names.txt",
        "--out",
        tmp_path / "index",
    ]
    assert "damaged" in refusal_of(capsys, "index", "--model", encoder, *words)
    assert not (tmp_path / "index" / "index.json").exists()
