import json
import runpy
import sys
from pathlib import Path

import pytest

from relspace.data.json_lines import write_instances
from tests.finetune.sentences import cued

SCRIPT = str(Path(__file__).parents[2] / "launch" / "recipe.py")
CUES = {word: word for word in ("founded", "married", "wrote", "born", "in")}
FILES = """fewrel/val_wiki.json.gz fewrel/val_pubmed.json wiki80/train_0.01.txt wiki80/dev.txt
semeval/train_0.01.txt semeval/test.txt chemprot/train_0.1.txt chemprot/test.txt"""


def test_the_recipe_makes_its_table_once_for_one_model(files, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in FILES.split():
        write_instances(Path("data", name), cued(15, cues=CUES))
    Path("data/fewrel/pid2name.json").write_text(json.dumps(CUES))

    def run(model):
        flags = "--data data --out out --parts table --encoders plain --seeds 1"
        monkeypatch.setattr(sys, "argv", [SCRIPT, "--model", str(files / model), *flags.split()])
        runpy.run_path(SCRIPT, run_name="__main__")
        return capsys.readouterr()

    first, again = run("classifier"), run("classifier")
    assert first.err.count("relspace finetune") == 6 and "| Wiki80 1%, class-means head |" in first.out
    assert (again.out, again.err) == (first.out, "")
    with pytest.raises(SystemExit):
        run("encoder")
    assert "another --model" in capsys.readouterr().err
