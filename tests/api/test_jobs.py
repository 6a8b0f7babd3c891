"""The Python interface: the commands' results from any kind of input, in a process that stays as it was."""

import csv
import logging
import os
import random
import signal
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
import transformers

import relspace
from relspace.data.json_lines import to_record
from relspace.finetune.recipes import RECIPES
from relspace.finetune.supervised import Job, fit
from relspace.runtime import progress
from tests.finetune.sentences import cued, sentence
from tests.glore.parsed_sentences import clause, path_with

TRAIN, DEV = cued(64), cued(24, seed=1)
QUICK = {"epochs": 2, "lr": 3e-3}
KINDS = {
    "dicts": list,
    "iterator": iter,
    "frame": pd.DataFrame,
    "dataset": lambda rows: datasets.Dataset.from_list(rows).with_format("pandas"),
    "arrow": pa.Table.from_pylist,
}


def table(rows):
    """Under column names that only an option can explain."""
    return [
        {"words": row.text, "head": row.name(row.head), "tail": row.name(row.tail), "kind_of": row.labels[0]}
        for row in rows
    ]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_rows_in_memory_give_what_the_commands_give_for_a_file(cli, files, kind):
    pd.DataFrame(table(TRAIN)).to_csv("rows.csv", index=False)
    flags, columns = (
        "--text-column words --label-column kind_of --json",
        {"text_column": "words", "label_column": "kind_of"},
    )
    printed = cli(
        f"finetune --model @encoder --train rows.csv --dev rows.csv --epochs 2 --lr 3e-3 --out out {flags}"
    )
    classifier = relspace.train_classifier(
        kind(table(TRAIN)), files / "encoder", dev=kind(table(TRAIN)), **QUICK, **columns
    )
    assert classifier.report | {"out": "out"} == printed
    for job in ("evaluate", "predict"):
        found = getattr(relspace, job)(classifier, kind(table(TRAIN)), **columns)
        assert found == cli(f"{job} --model out --data rows.csv {flags}")
    found = relspace.fewshot(kind(table(TRAIN)), classifier, ways=3, episodes=20, **columns)
    assert found == cli(f"fewshot --model out --data rows.csv --ways 3 --episodes 20 {flags}")
    index = relspace.build_index(kind(table(TRAIN)), "index", classifier, **columns)
    assert index.report == cli(f"index --model out --data rows.csv --out other {flags}")
    assert index.search("wrote") == relspace.open_index("other").search("wrote")
    corpus = relspace.prepare(kind(table(TRAIN)), "corpus", classifier, **columns)
    assert corpus.sha256 == cli(f"prepare --model out --data rows.csv --out corpus2 {flags}")["sha256"]


def process_state():
    randomness = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
    logs = transformers.logging.get_verbosity(), transformers.logging.is_progress_bar_enabled()
    handlers = [(each.level, list(each.handlers)) for each in map(logging.getLogger, ("", "relspace"))]
    threads = torch.get_num_threads(), torch.is_grad_enabled()
    return randomness, logs, handlers, threads, dict(os.environ), signal.getsignal(signal.SIGTERM)


def test_calls_leave_the_process_and_their_input_alone_and_can_be_repeated(tiny_bert, capsys):
    parsed = [clause(f"A{n}", verb, f"B{n}", verb) for n in range(20) for verb in ("founded", "hired")]
    parsed = [replace(row, text=row.text + " " * (n % 2)) for n, row in enumerate(parsed)]
    other_name = cued(8, 3, {"wrote": "wrote", "no_relation": "of"})

    def everything():
        classifier = relspace.train_classifier(TRAIN, tiny_bert, dev=other_name, head="linear", **QUICK)
        graph = relspace.glore.count_paths(parsed)
        encoder = relspace.glore.train_path_encoder(graph, layers=1, width=8, dimension=8, epochs=1)
        completion = relspace.glore.train_completion_model(data=parsed, paths="free", dimension=4, epochs=1)
        return (
            classifier.predict(DEV),
            relspace.load(tiny_bert).encode(DEV).tolist(),
            relspace.fewshot(DEV, tiny_bert, train=TRAIN, ways=2, steps=2, episodes=5),
            relspace.cross_validate(DEV, classifier, folds=2, epochs=1),
            relspace.build_index(DEV, "index", classifier).search("wrote"),
            encoder.embed([path_with("founded")]).tolist(),
            completion.details,
            relspace.glore.train_bag_model(TRAIN, dev=DEV, epochs=1).report,
        )

    first = everything()  # which also imports all that is needed
    torch.manual_seed(7)
    before = process_state()
    assert everything() == first
    assert process_state() == before
    assert other_name == cued(8, 3, {"wrote": "wrote", "no_relation": "of"})
    assert [path.name for path in Path().iterdir()] == ["index"] and capsys.readouterr().out == ""


def test_fit_scores_and_trains_as_the_command_does(files):
    start, dev = (
        relspace.load(files / "classifier").stored,
        cued(8, 3, {"wrote": "wrote", "no_relation": "of"}),
    )
    assert (
        fit(Job(start, replace(RECIPES["default"], epochs=0), dev), TRAIN, 0).history[-1]["dev_score"] == 100
    )
    related = [row for row in TRAIN if row.labels != ("NA",)]
    assert fit(Job(start, RECIPES["prototypes"]), related, 0).head["no_relation"] == "no_relation"


def test_a_model_is_saved_later_and_replaced_only_on_request(files):
    classifier = relspace.train_classifier(TRAIN, relspace.load(files / "encoder"), **QUICK)
    assert not any(Path().iterdir())
    classifier.save("model")
    assert relspace.load("model").predict(DEV) == classifier.predict(DEV)
    with pytest.raises(relspace.UserError, match="overwrite=True"):
        relspace.load(files / "encoder").save("model")
    Path("model/notes.txt").write_text("mine")
    relspace.load(files / "encoder").save("model", overwrite=True)
    assert not hasattr(relspace.load("model"), "predict") and not Path("model/head.safetensors").exists()
    assert Path("model/notes.txt").read_text() == "mine"


def test_an_index_is_built_changed_and_searched_from_memory(files):
    model = relspace.load(files / "encoder")
    assert relspace.build_index(TRAIN, "index", model).report.added == 64
    assert relspace.build_index(TRAIN, "index", model).report.added == 0
    with pytest.raises(relspace.UserError, match="add_to_index, overwrite=True"):
        relspace.build_index(DEV, "index", model)
    assert len(relspace.add_to_index([replace(DEV[0], id=7)], "index")) == 65
    assert len(index := relspace.remove_from_index(TRAIN[:4], "index", ids=[7])) == 60
    frame = pd.DataFrame(map(to_record, DEV))
    assert list(index.search_many(frame)) == list(index.search_many(DEV))
    assert index.search(frame) == index.search(DEV)
    Path("names.txt").write_text("Bill\nMicrosoft\n")
    raw = relspace.build_index(
        None, "index", model, text=["Bill founded Microsoft."], names="names.txt", overwrite=True
    )
    assert len(raw) == 2


def test_text_and_facts_in_memory_are_aligned():
    documents, facts = ["Ada founded Acme. Bo left."], pd.DataFrame([("Ada", "founded", "Acme")])
    result = relspace.align(documents, facts)
    assert (result.instances, [row["relation"] for row in result.rows]) == (1, ["founded"])
    assert relspace.align(documents, facts, "rows.csv") == result
    assert pd.read_csv("rows.csv")[["head", "tail"]].to_numpy().tolist() == [["Ada", "Acme"]]
    with pytest.raises(relspace.UserError, match="names no format"):
        relspace.align(documents, facts, "rows.docx")


def test_rows_in_memory_are_kept_out_of_a_corpus(files):
    assert (
        relspace.prepare(TRAIN, "corpus", files / "encoder", exclude=TRAIN[:5]).left_out["excluded sentence"]
        == 5
    )


def test_glore_takes_rows_and_what_it_returned():
    rows = [clause(f"A{n}", verb, f"B{n}{verb}", verb) for n in range(5) for verb in ("founded", "hired")]
    facts = [(f"A{n}", "chief", f"B{n}founded") for n in range(5)]
    graph = relspace.glore.count_paths(iter(rows), pd.DataFrame(facts), exclude=facts[:2])
    assert (graph.report["held_out"], graph.distribution(path_with("founded"))) == (2, {"chief": 1})
    encoder = relspace.glore.train_path_encoder(graph, layers=1, width=8, dimension=8, epochs=1)
    (hits,) = relspace.glore.build_path_index(encoder, graph, "index").nearest([path_with("founded")])
    assert [hit["path"] for hit in hits] == [path_with("hired")]
    assert "predicted" in relspace.glore.describe_paths(graph=graph, model=encoder)[0]
    model = relspace.glore.train_completion_model(
        facts[:4], rows, test=facts[4:], paths="free", dimension=4, epochs=1
    )
    assert relspace.glore.score_completion(model, facts[4:]).test == model.details["test"]
    bags = relspace.glore.train_bag_model(TRAIN, dev=DEV, epochs=1)
    assert relspace.glore.rank_facts(bags, DEV).score == bags.report.score


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "^batch_size must be above 0"),
        ({"epoch": 3}, "did you mean epochs"),
        ({"marking": "bold"}, "marking must be one of 'C.M'"),
        ({"lr": "1e-3"}, "lr must be of type float"),
        ({"metric": "f1"}, "metric must be one of"),
        ({"precision": "half"}, "precision must be one of"),
        ({"omit_rgcn": True}, "omit_rgcn needs recipe='rationale'"),
        ({"dev": [*DEV[:2], None]}, r"^dev\[2\]"),
        ({"dev": cued(4, cues={"Wrote": "wrote"})}, "train has 'wrote' and dev has 'Wrote'"),
    ],
)
def test_a_mistake_is_named_in_python_s_words(files, options, message):
    with pytest.raises(relspace.UserError, match=message):
        relspace.train_classifier(TRAIN, files / "encoder", **options)


def test_what_a_user_should_know_goes_to_the_log(files, caplog):
    rows = cued(16, cues={"wrote": "wrote", "other": "of"})
    classifier = relspace.train_classifier(rows, files / "classifier", dev=rows[:3], epochs=0)
    assert classifier.no_relation == "other" and "'other' is taken as no relation" in caplog.text
    assert "3 of 3 dev rows have a training sentence" in caplog.text
    unusable = [sentence("a", "of", "b", ["rare"]), sentence("c", "of", "d", ["wrote", "married"])]
    result = relspace.fewshot([*DEV, *unusable], files / "encoder", ways=3, episodes=5)
    assert (result.instances, result.left_out) == (
        18,
        {"several_labels": 1, "no_relation": 6, "rare_relation": 1},
    )
    assert "left out of the 26 rows of data: 1 with several labels, 6 with no relation, 1 of" in caplog.text


@pytest.mark.parametrize("recipe", ["default", "prototypes"])
def test_a_class_named_other_can_be_a_relation(files, recipe):
    rows, options = cued(16, cues={"wrote": "wrote", "other": "of"}), {"no_relation": "off", "epochs": 0}
    options |= {"recipe": recipe} | ({"none_share": 0} if recipe == "prototypes" else {})
    classifier = relspace.train_classifier(rows, files / "classifier", dev=rows, test=rows, **options)
    assert (classifier.labels, classifier.no_relation) == (["other", "wrote"], None)
    assert classifier.report.dev["metric"] == relspace.evaluate(classifier, rows).metric == "accuracy"
    assert relspace.cross_validate(rows, files / "classifier", folds=2, **options).metric == "accuracy"
    assert relspace.fewshot(rows, classifier, ways=2, episodes=5, no_relation="off").instances == 16


def test_a_notebook_gets_a_bar(files, monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BEFORE_BAR", 0)
    relspace.predict(files / "classifier", DEV)
    assert capsys.readouterr().err == ""
    progress.bar_type()
    monkeypatch.setitem(sys.modules, "ipykernel", ModuleType("ipykernel"))
    relspace.predict(files / "classifier", DEV)
    assert "\rpredict 24 " in capsys.readouterr().err


def test_answers_in_memory_are_scored():
    result = relspace.score(["founded", "NA"], ["founded", "founded"])
    assert result.score == pytest.approx(200 / 3) and result.predicted == [("founded",)] * 2


def test_rows_are_inspected_and_converted_as_the_commands_do_it(cli):
    rows = [{"text": "Ada founded Acme.", "triples": [["Ada", "founded", "Acme"]]}]
    converted = relspace.convert(rows)
    assert [(row["h"]["name"], row["relation"]) for row in converted.rows] == [
        ("Ada", "founded"),
        ("Acme", "NA"),
    ]
    assert relspace.convert(rows, "rows.csv") == converted | {"out": "rows.csv"}
    assert relspace.inspect("rows.csv") == cli("inspect rows.csv --json")
    assert relspace.inspect(rows, "rows.csv").overlap == {"sentences": 1, "entity_pairs": 1, "relations": 1}
    with pytest.raises(relspace.UserError, match="already exists"):
        relspace.convert(rows, "rows.csv")


def test_reading_leaves_other_libraries_settings_alone():
    frame = pd.DataFrame([{"text": "Ada founded Acme." + " And" * 40_000, "head": "Ada", "tail": "Acme"}])
    frame.to_csv("a.csv")
    frame.assign(text="Ada founded Acme.").to_excel("a.xlsx")
    before = csv.field_size_limit(), list(warnings.filters)
    assert relspace.convert(["a.csv", "a.xlsx"]).instances == 2
    assert (csv.field_size_limit(), warnings.filters) == before


def test_a_single_span_that_cuts_a_word_is_not_read_in_another_way():
    with pytest.raises(relspace.UserError, match=r"data\[0\]: the head's span 'Ad' cuts a word"):
        relspace.convert([{"text": "Ada founded Acme.", "h": {"pos": [0, 2]}, "t": {"pos": [12, 16]}}])
