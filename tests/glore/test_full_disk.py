import resource
from pathlib import Path

import pytest

import relspace
from relspace.apps.cli import main
from tests.glore.parsed_sentences import clause


@pytest.mark.parametrize(
    "words", ["train --graph graph --layers 1 --width 8", "complete --data rows.jsonl --paths free"]
)
def test_a_full_disk_ends_training_in_one_message(words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = [clause(f"A{n}", verb, f"B{n}", verb) for n in range(20) for verb in ("founded", "hired")]
    relspace.convert(rows, "rows.jsonl")
    relspace.glore.count_paths(rows, out="graph")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    command = ["glore", *words.split(), "--epochs", "1", "--out"]
    assert main([*command, "whole"]) == 0
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        status = main([*command, "cut"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 2 and capsys.readouterr().err.splitlines()[-1].startswith("relspace: cannot write")
    assert {path.name for path in Path().iterdir()} == {"rows.jsonl", "graph", "whole"}
