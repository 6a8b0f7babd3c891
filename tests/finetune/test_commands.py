import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from transformers import AutoModel

import relspace
from relspace.apps.cli import main
from relspace.data.json_lines import write_instances
from relspace.finetune import supervised
from relspace.model.relation_model import RelationModel
from relspace.runtime.locks import locked
from relspace.runtime.run_log import read_metrics
from tests.finetune.sentences import CUES, cued, sentence

TRAIN = "finetune --model @encoder --train @train.jsonl --out out"
COMMANDS = ("finetune", "evaluate", "predict", "score", "crossval", "study", "fewshot")


def test_the_output_is_a_model_folder_with_its_logs(files):
    folder = files / "classifier"
    model = relspace.load(folder)
    assert isinstance(model, RelationModel)
    assert (model.labels, model.no_relation) == (sorted(CUES), "NA")
    first, second = model.predict(["<e1>ab</e1> wrote <e2>cd</e2> .", "<e1>ab</e1> of <e2>cd</e2> ."])
    assert (first.relation, second.relation) == ("wrote", "NA")
    assert 0.5 < first.score < 1
    assert model.predict([]) == []
    rows = read_metrics(folder)
    assert [row["step"] for row in rows] == list(range(1, 101))
    assert sum("dev_score" in row for row in rows) == 25
    assert (folder / "loss.png").is_file() and any((folder / "tensorboard").iterdir())
    assert not list(folder.glob(".*"))
    assert AutoModel.from_pretrained(folder).config.hidden_size == 32


def test_predictions_repeat_and_ignore_their_neighbours(files):
    rows = [*cued(30, seed=5), sentence("a", "the " * 400 + "wrote", "b")]
    together = relspace.load(files / "classifier").predict(rows)
    model = relspace.load(files / "classifier")
    alone = [model.predict([row])[0] for row in rows]
    assert together == model.predict(rows)
    assert [each.relation for each in alone] == [each.relation for each in together]
    np.testing.assert_allclose([each.score for each in alone], [each.score for each in together], atol=1e-5)


def test_every_pair_of_a_sentence_is_its_own_question(files):
    model, row = relspace.load(files / "classifier"), sentence("ab", "wrote", "cd")
    pairs = model.predict_pairs(row.text, [row.head, row.tail])
    assert list(pairs) == [(0, 1), (1, 0)]
    assert pairs[0, 1].score == pytest.approx(model.probabilities([row])[0]["wrote"], abs=1e-5)


def test_evaluate_reports_overlap_and_misses_unknown_labels(cli):
    seen = cued(4)
    rows = [*seen, sentence("x1", "wrote", "y1", ["$unseen^$"]), sentence("x2", "wrote", "y2", ["wrote"])]
    write_instances(Path("test.jsonl"), rows)
    report = cli("evaluate --model @classifier --data test.jsonl --plot confusion.png --json")
    assert (report["metric"], report["score"]) == ("micro-F1 without NA", pytest.approx(80))
    assert report["interval"][0] < 80 < report["interval"][1]
    assert report["unknown_labels"] == ["$unseen^$"] and report["labels"]["$unseen^$"]["recall"] == 0
    assert report["overlap"]["training_sentence"] == report["overlap"]["training_entity_pair"] == 4
    assert Path("confusion.png").read_bytes().startswith(b"\x89PNG")
    filtered = cli("evaluate --model @classifier --data test.jsonl --filtered --json")
    assert (filtered["instances"], filtered["filtered_from"]) == (2, 6)
    assert "4 rows have a sentence of the training" in cli("evaluate --model @classifier --data test.jsonl")


def test_evaluate_takes_another_usual_name_for_no_relation(cli):
    write_instances(Path("test.jsonl"), cued(8, 3, {"wrote": "wrote", "no_relation": "of"}))
    report = cli("evaluate --model @classifier --data test.jsonl --json")
    assert (report["score"], report["accuracy"], report["unknown_labels"]) == (100, 100, [])
    assert report["interval"][0] < 70


def test_dev_and_test_files_may_have_another_usual_name_for_no_relation(cli):
    write_instances(Path("test.jsonl"), cued(8, 3, {"wrote": "wrote", "no_relation": "of"}))
    flags = "--model @classifier --epochs 0 --json"
    assert cli(f"finetune --train @train.jsonl --dev test.jsonl --out out {flags}")["score"] == 100
    report = cli(f"crossval --data @train.jsonl --test test.jsonl {flags}")
    assert report["score"] == 100
    assert report["interval"][0] == pytest.approx(100 * 0.025 ** (1 / 4))  # four rows have a relation


@pytest.mark.parametrize(
    "line",
    [
        "evaluate --model @classifier --data bad.jsonl",
        "predict --model @classifier --data bad.jsonl",
        "fewshot --model @encoder --data bad.jsonl",
        "crossval --model @encoder --data bad.jsonl",
        "study --model @encoder --data bad.jsonl",
        f"{TRAIN} --dev bad.jsonl",
        f"{TRAIN} --test bad.jsonl",
    ],
)
def test_a_scored_file_never_loses_a_row(cli, files, line):
    Path("bad.jsonl").write_text((files / "dev.jsonl").read_text() + "{\n")
    message = cli(f"{line} --skip-bad-rows", 2)
    assert "bad.jsonl, line 25" in message and "scored or predicted" in message


def test_a_training_file_may_lose_its_bad_rows(cli, files):
    Path("bad.jsonl").write_text((files / "dev.jsonl").read_text() + "{\n")
    flags = "--model @encoder --test @train.jsonl --epochs 0 --skip-bad-rows --json"
    assert cli(f"finetune --train bad.jsonl --out out {flags}")["training"]["sentences"] == 24
    assert cli(f"crossval --data bad.jsonl {flags}")["instances"] == 64


def test_scored_rows_that_trained_or_chose_the_model_are_pointed_out(files, tmp_path, capsys):
    train, dev, out = files / "train.jsonl", files / "dev.jsonl", tmp_path / "out"
    line = f"finetune --model {files}/classifier --train {dev} --dev {train} --test {train} --epochs 0"
    assert main([*line.split(), "--out", str(out)]) == 0
    notes = capsys.readouterr().err
    assert "64 of 64 scored rows have a dev sentence" in notes and "a training sentence" not in notes
    assert "64 of 64 scored rows have a sentence that --model was trained on" in notes
    assert relspace.load(out).seen.overlap(cued(64))["training_sentence"] == 64


def test_score_sees_labels_that_are_written_differently(cli):
    def score(first, second, status=0):
        Path("answers.tsv").write_text(f"1\t{first}\n2\t{second}\n")
        return cli("score --gold key.tsv --predicted answers.tsv --json", status)

    Path("key.tsv").write_text("1\tPart(e1,e2)\n2\tOther\n")
    report = score("Part(e1,e2)", "no_relation")
    assert (report["metric"], report["accuracy"]) == ("SemEval official macro-F1", 100)
    assert score("7", "Other")["unknown_labels"] == ["7"]
    assert "has a direction" in score("Part", "Other", 2)
    assert "use one spelling" in score("Part(e1, e2)", "Other", 2)


def test_predict_keeps_the_order_and_feeds_score(cli):
    rows = cued(9, seed=2)
    write_instances(Path("new.jsonl"), [replace(row, labels=()) for row in rows])
    command = "predict --model @classifier --data new.jsonl"
    lines = [json.loads(line) for line in cli(command).splitlines()]
    assert [(line["text"], line["relation"]) for line in lines] == [(row.text, *row.labels) for row in rows]
    assert cli(command + " --json") == lines
    Path("answers.tsv").write_text(cli(command + " --tsv"))
    Path("key.tsv").write_text("".join(f"{i}\t{row.labels[0]}\n" for i, row in enumerate(rows, 1)))
    assert cli("score --gold key.tsv --predicted answers.tsv --json")["score"] == 100


def test_several_seeds_report_the_median_and_save_the_best_on_dev(cli):
    report = cli(f"{TRAIN} --dev @dev.jsonl --test @train.jsonl --seeds 3 --epochs 1 --head linear --json")
    assert report["score"] == sorted(report["test"]["scores"])[1]
    assert report["saved_seed"] == 42 + np.argmax(report["dev"]["scores"])
    assert cli("evaluate --model out --data @dev.jsonl --json")["score"] == report["dev"]["highest"]
    assert read_metrics(Path("out")) == read_metrics(Path("out/seeds") / str(report["saved_seed"]))


def test_a_folder_that_holds_anything_else_is_left_alone(cli):
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    assert "already holds other files" in cli(TRAIN, 2)
    assert [path.name for path in Path("out").iterdir()] == ["notes.txt"]
    assert "already holds a model" in cli(TRAIN.replace("--out out", "--out @classifier"), 2)


def test_a_failed_or_interrupted_run_does_not_block_the_next(cli, monkeypatch):
    assert "lower --lr" in cli(f"{TRAIN} --epochs 2 --lr 1e30 --head linear", 1)
    assert "no config.json" in cli("predict --model out --data @dev.jsonl", 2)
    with locked(Path("out"), ".unfinished"):
        assert "another job" in cli(TRAIN, 2)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(supervised, "train", interrupt)
        cli(TRAIN, 130)
    cli(f"{TRAIN} --epochs 1")
    assert len(read_metrics(Path("out"))) == 4
    assert relspace.load("out").labels == sorted(CUES)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{TRAIN} --epochs -1", "--epochs must be 0 or more"),
        (f"{TRAIN} --lr nan", "--lr must be above 0"),
        (f"{TRAIN} --fraction 10", "shares of 1"),
        (f"{TRAIN} --max-length 4", "at least 12"),
        (f"{TRAIN} --max-length 99999999999", "65,536 at most"),
        (f"{TRAIN} --device mps", "use cpu, cuda"),
        (f"{TRAIN} --recipe prototypes --lr 1", "trains nothing"),
        ("study --model @encoder --data @dev.jsonl --plot untyped.jsonl/a.png", "not a writable folder"),
        ("fewshot --model @encoder --data @dev.jsonl --no-relation nothing", "not a label"),
        ("fewshot --model @encoder --data @dev.jsonl --ways 2 --neighbours 18", "18 usable sentences"),
        (f"{TRAIN} --dev absent.jsonl", "absent.jsonl"),
        (f"{TRAIN} --recipe cnn", "takes no --model"),
        (f"{TRAIN} --no-relation nothing", "not a label"),
        (f"{TRAIN} --test untyped.jsonl --marking C+T", "needs both entities' types"),
        (f"{TRAIN} --test shouted.jsonl", "use one spelling"),
        ("finetune --model @encoder --train untyped.jsonl --out out --loss confidence", "no-relation label"),
        ("finetune --model @encoder --train shouted.jsonl --out out", "every training row"),
        ("finetune --model @encoder --out out", "--train is required"),
        ("evaluate --model @encoder --data @dev.jsonl", "without a head"),
        ("evaluate --model @classifier --data @dev.jsonl --plot @dev.jsonl", "--plot takes"),
        ("fewshot --model @encoder --data @dev.jsonl --ways 4", "the data has 3"),
        ("fewshot --model @encoder --data @dev.jsonl --shots 0", "needs --descriptions"),
        ("crossval --model @encoder --data untyped.jsonl --folds 9", "9 different entity pairs"),
        ("crossval --model @encoder --data @dev.jsonl --baseline base", "give its folder or hub name"),
    ],
)
def test_bad_input_gives_one_message_and_writes_nothing(cli, line, message):
    write_instances(Path("untyped.jsonl"), cued(3, types=(None, None)))
    write_instances(Path("shouted.jsonl"), cued(3, cues={"WROTE": "wrote"}))
    assert message in cli(line, 2)
    assert not Path("out").exists()


def test_help_and_refusals_come_before_torch(files):
    script = f"""
import contextlib, sys
from relspace.apps.cli import main
for command in {COMMANDS}:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
assert main("finetune --model encoder --train train.jsonl --out classifier".split()) == 2
assert main("evaluate --model encoder --data train.jsonl".split()) == 2
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=files, check=True, capture_output=True)


def test_overwrite_replaces_the_model_only_once_the_new_one_is_trained(cli):
    cli(f"{TRAIN} --epochs 1 --seeds 2")
    (mine := Path("out/seeds/notes.txt")).write_text("mine")
    before = relspace.load("out").predict(cued(4))
    cli(f"{TRAIN} --overwrite --epochs 2 --lr 1e30 --head linear", 1)
    assert relspace.load("out").predict(cued(4)) == before and "--overwrite" in cli(TRAIN, 2)
    cli("finetune --model out --train @train.jsonl --out out --overwrite --epochs 2")
    assert relspace.load("out").predict(cued(4)) != before and len(read_metrics(Path("out"))) == 8
    assert list(mine.parent.iterdir()) == [mine] and not list(Path("out").glob(".*"))


def test_a_file_that_appears_during_training_stays_and_so_does_the_model(cli, monkeypatch):
    def train(*arguments, train=supervised.train):
        Path("out/README.md").write_text("mine")
        return train(*arguments)

    monkeypatch.setattr(supervised, "train", train)
    message = cli(f"{TRAIN} --epochs 1", 2)
    assert Path("out/README.md").read_text() == "mine"
    assert relspace.load(message.split()[-1]).labels == sorted(CUES)


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_a_plot_replaces_only_a_plot(cli, suffix):
    line = "evaluate --model @classifier --data @dev.jsonl --plot"
    for _ in range(2):
        cli(f"{line} ours.{suffix}")
    Path(f"mine.{suffix}").write_text("mine")
    assert "not a plot that relspace drew" in cli(f"{line} mine.{suffix}", 2)


def test_ids_stay_text_in_a_terminal_and_a_spreadsheet(cli):
    write_instances(
        Path("odd.jsonl"),
        [replace(row, id=id) for row, id in zip(cued(2), ("=1+1", "a\x1b[2J\x9b"), strict=True)],
    )
    table, lines = (cli(f"predict --model @classifier --data odd.jsonl {flag}") for flag in ("--tsv", ""))
    assert not table.startswith("=") and not {"\x1b", "\x9b"} & set(table + lines)
    Path("answers.tsv").write_text(table)
    assert relspace.score({"=1+1": "founded", "a\x1b[2J\x9b": "married"}, "answers.tsv").score == 100
