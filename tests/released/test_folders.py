"""What release 0.1.0 stored opens whole and gives the answers that it gave."""

import json
import os
import tarfile
from pathlib import Path

import numpy as np
import pytest

import relspace
from relspace.pretrain.corpus.stored import Corpus
from tests.pretrain.jobs import Process, history
from tests.released.questions import NAMES, PRETRAIN, QUESTIONS, SENTENCE, command, of_index


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("answers.json").read_text())


def assert_same(now, then, place=""):
    """An answer may have gained keys."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_same(now[key], value, f"{place}/{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for number, (one, other) in enumerate(zip(now, then, strict=True)):
            assert_same(one, other, f"{place}/{number}")
    else:
        assert now == (pytest.approx(then, abs=5e-4) if isinstance(then, float) else then), place


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_folder_gives_the_same_answers(released, name):
    assert_same(QUESTIONS[name](), released[name])


@pytest.mark.parametrize("kind", ["exact", "compressed"])
def test_an_index_can_still_be_changed(released, kind):
    folder, model = {"exact": ("index", "classifiers/default"), "compressed": ("compressed-index", "model")}[
        kind
    ]
    before, parts = released[f"{kind} index"], len(list(Path(folder).glob("*-*")))
    added = command(f"index --out {folder} --add --data dev.jsonl --model {model}")["added"]
    ids = [f"d{number}" for number in range(added)]
    assert command(f"index --out {folder} --remove-ids", *ids)["removed"] == added == 40
    assert_same(of_index(folder)["filtered"], before["filtered"])
    assert len(list(Path(folder).glob("*-*"))) == parts


@pytest.mark.parametrize("folder", ["index", "compressed-index"])
def test_an_index_tells_head_from_tail_before_and_after_an_addition_stores_that(folder):
    def found():
        index = relspace.open_index(folder)
        hits = [index.search(SENTENCE, 999, **{role: "louis"}) for role in ("head", "tail", "entity")]
        return [sorted(hit["id"] for hit in each) for each in hits], bool(index.neighbours.rows.lacking_keys)

    (heads, tails, either), derived = found()
    assert derived and either and heads != tails and sorted(heads + tails) == either
    relspace.add_to_index([SENTENCE], folder)
    assert found() == ([heads, tails, either], False)


def test_a_classifier_that_is_trained_further_remembers_what_it_saw(released):
    command("finetune --model classifiers/default --train dev.jsonl --epochs 0 --out further")
    overlap = command("evaluate --model further --data train.jsonl")["overlap"]
    rows = 160 + len(NAMES) // 2 + 8
    assert [overlap[f"training_{each}"] for each in ("sentence", "entity_pair", "entity")] == [rows] * 3


def test_a_corpus_joins_another():
    instances = Corpus(Path("corpus")).manifest["instances"]
    assert command("prepare --data corpus run/corpus --model base --out both")["instances"] == 2 * instances


def test_a_stopped_run_resumes_as_if_unbroken():
    with Process("relspace", *PRETRAIN.split()) as job:
        assert job.finish() == 0, job.output
    assert "resuming after step 4" in job.output
    unbroken = [json.loads(line)["loss"] for line in Path("unbroken.jsonl").read_text().splitlines()]
    assert [row["loss"] for row in history(Path("run"))] == pytest.approx(unbroken, rel=1e-3)
    vectors = (relspace.load(folder).encode([SENTENCE]) for folder in ("run/model", "model"))
    np.testing.assert_allclose(*vectors, atol=5e-3)


def test_weights_that_end_in_zeros_are_refused_without_a_checksum():
    weights = Path("model/model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-100] + bytes(100))
    with pytest.raises(relspace.UserError, match="damaged"):
        relspace.load("model")


def test_the_command_that_built_an_index_still_finds_it_finished():
    """The digest is that of 0.1.0 for these words, when the files have these times."""
    for path in [Path("train.jsonl"), *Path("model").iterdir()]:
        os.utime(path, (0, 0))
    command("index --model model --data train.jsonl --out again")
    assert json.loads(Path("again/index.json").read_text())["source"] == "1ee0d7d3bbc306bb"


def test_the_names_that_the_manual_showed_are_where_they_were():
    from relspace.data.instance import Entity
    from relspace.data.reading import read_instances
    from relspace.finetune.classifier import Classifier
    from relspace.finetune.heads import HEADS, Head
    from relspace.finetune.recipes import Recipe
    from relspace.finetune.supervised import Job, fit
    from relspace.model.folder import load_model
    from relspace.retrieval.evaluation import evaluate

    rows = list(read_instances(Path("dev.jsonl")))
    model = Classifier(fit(Job(load_model("model"), Recipe(head="mlp", epochs=1)), rows, seed=0))
    assert isinstance(model.network.head, HEADS["mlp"]) and issubclass(HEADS["mlp"], Head)
    assert len(model.predict_pairs("Bill Gates founded Microsoft.", [Entity(0, 10), Entity(19, 28)])) == 2
    assert evaluate(relspace.open_index("index"), rows, k=5)["metric"] == "P@5"


def test_a_recipe_s_flags_make_the_head_that_they_made():
    command("finetune --model model --train dev.jsonl --recipe rbert --epochs 0 --out again")
    now, then = (
        json.loads(Path(each, "relspace.json").read_text()) for each in ("again", "classifiers/rbert")
    )
    assert (now["head"]["kind"], now["marking"]["style"]) == (then["head"]["kind"], then["marking"]["style"])
