from dataclasses import replace
from pathlib import Path

import torch

from relspace.data.json_lines import write_instances
from relspace.finetune import comparison
from relspace.model.folder.stored import save_model
from tests.finetune.sentences import cued, sentence


def test_the_study_tells_context_from_names(cli):
    write_instances(Path("context.jsonl"), cued(64))
    report = cli("study --recipe cnn --data context.jsonl --folds 2 --epochs 40 --plot study.svg --json")
    scores = {name: found["score"] for name, found in report["formats"].items()}
    assert min(scores["C+M"], scores["C+T"], scores["OnlyC"]) > 90
    assert max(scores["OnlyM"], scores["OnlyT"]) < 50
    assert next(row for row in report["shared"] if (row["of"], row["with"]) == ("C+M", "OnlyC"))["right"] > 90
    assert "<svg" in Path("study.svg").read_text()

    heads = ["bill", "gates"] * 20
    write_instances(
        Path("names.jsonl"), [sentence(h, "of", f"t{i}", [h], (None, None)) for i, h in enumerate(heads)]
    )
    table = cli("study --recipe cnn --data names.jsonl --folds 2 --epochs 40")
    assert "names alone give 100%" in table and "C+T" not in table


def test_crossval_holds_out_each_row_once_and_compares_on_the_same_folds(cli, stored, monkeypatch):
    blind = {name: torch.zeros_like(tensor) for name, tensor in stored.weights.items()}
    save_model(replace(stored, weights=blind), Path("blind"))
    trained, fit = [], comparison.fit
    monkeypatch.setattr(
        comparison, "fit", lambda job, rows, *a, **k: trained.append(rows) or fit(job, rows, *a, **k)
    )
    command = "crossval --data @train.jsonl --folds 2 --epochs 0 --model @classifier"
    report = cli(f"{command} --baseline blind --json")
    assert (report["score"], report["instances"], report["verdict"]) == (100, 64, "better")
    assert trained[:2] == trained[2:] and not any(row in trained[1] for row in trained[0])
    assert "cannot tell" in cli(f"{command} --baseline @classifier --seeds 2")


def test_a_fold_may_lack_the_no_relation_label(cli):
    related = cued(8, cues={"wrote": "wrote", "married": "married"})
    write_instances(Path("rare.jsonl"), [*related, sentence("a", "of", "b", ["neg"])])
    report = cli(
        "crossval --model @classifier --data rare.jsonl --folds 2 --epochs 0 --no-relation neg --json"
    )
    assert (report["metric"], report["instances"]) == ("micro-F1 without neg", 9)
