import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

import relspace
from relspace.data.json_lines import write_instances
from relspace.data.marked_text import parse_marked
from relspace.finetune.fewshot.calibration import (
    Evidence,
    fit_open_set,
    held_out_cosines,
    left_out_cosines,
    with_shared_part,
)
from relspace.finetune.fewshot.reference import blend, reference_relations
from relspace.model.folder.stored import load_model, save_model
from relspace.model.vectors import unit
from tests.finetune.sentences import cued, sentence


def test_the_reference_relations_are_alike_in_size():
    for _, sentences in reference_relations():
        assert len({parse_marked(each).text for each in sentences}) == 6


def test_a_handful_of_examples_give_a_classifier_that_can_decline(cli, files):
    centre = unit(relspace.load(files / "classifier").encode(cued(16))).mean(0)
    centres = {"sentences": torch.from_numpy(centre)}
    save_model(replace(load_model(files / "classifier"), centres=centres), Path("centred"))
    write_instances(Path("few.jsonl"), cued(16, 4, {"by": "wrote", "with": "married"}))
    cli("finetune --model centred --train few.jsonl --recipe prototypes --out out")
    model = relspace.load("out")
    answers = model.predict([sentence("ab", cue, "cd") for cue in ("wrote", "married", "founded")])
    assert [each.relation for each in answers] == ["by", "with", model.no_relation]
    assert sum(model.probabilities(cued(1))[0].values()) == pytest.approx(1)
    np.testing.assert_array_equal(model.encode(cued(2)), relspace.load(files / "classifier").encode(cued(2)))


def test_descriptions_alone_give_a_classifier(cli):
    Path("relations.json").write_text(json.dumps({"by": ["wrote"], "with": ["married"]}))
    cli("finetune --model @classifier --descriptions relations.json --none-share 0 --out out")
    model = relspace.load("out")
    assert (model.labels, model.no_relation) == (["by", "with"], None)
    assert [each.relation for each in model.predict(cued(2, 1, {"a": "wrote", "b": "married"}))] == [
        "by",
        "with",
    ]


def test_one_example_of_one_relation_is_enough(cli):
    write_instances(Path("one.jsonl"), cued(1))
    cli("finetune --model @classifier --train one.jsonl --recipe prototypes --out out")
    alike, *others = relspace.load("out").probabilities(cued(4, seed=1))
    assert list(alike) == ["founded", "no_relation"]
    assert alike["founded"] > max(0.5, *(each["founded"] for each in others))


def test_descriptions_can_start_a_trained_head(cli):
    Path("relations.csv").write_text("id,name\nP50,wrote\nP26,married\nP19,born\n")
    cli("finetune --model @encoder --train @train.jsonl --descriptions relations.csv --epochs 1 --out out")
    assert load_model("out").head["labels"] == ["NA", "founded", "married", "wrote"]


def test_an_example_has_no_part_in_its_own_prototype():
    vectors = unit(np.random.default_rng(0).normal(size=(4, 8)))
    targets = np.array([[1, 0], [1, 0], [1, 0], [0, 1]], bool)
    evidence = left_out_cosines(vectors, csr_array(targets), targets.T @ vectors, np.zeros((2, 8)))
    assert evidence.targets.tolist() == targets[:3].tolist()
    assert evidence.cosines[0] == pytest.approx(
        [vectors[0] @ blend(vectors[1] + vectors[2], 0), vectors[0] @ vectors[3]]
    )


def test_the_reference_takes_on_the_likeness_of_the_user_s_field():
    targets = np.eye(2, dtype=bool)
    lifted = with_shared_part(
        Evidence(0.5 * targets, targets), np.where(targets, 1, 0.6), csr_array(targets), np.eye(2)
    )
    np.testing.assert_allclose(lifted.cosines, [[0.8, 0.6], [0.6, 0.8]])


def test_many_labels_are_calibrated_from_few_columns():
    random = np.random.default_rng(0)
    prototypes, targets = unit(random.normal(size=(1500, 32))), np.eye(300, 1500, dtype=bool)
    vectors = unit(prototypes[:300] + 0.2 * random.normal(size=(300, 32)))
    evidence = held_out_cosines(vectors, csr_array(targets), prototypes)
    assert evidence.cosines.shape[1] < 100
    exact = fit_open_set([Evidence(vectors @ prototypes.T, targets)], 0.2)
    assert fit_open_set([evidence], 0.2) == pytest.approx(exact, rel=0.01)


def test_calibration_recovers_the_rule_that_made_the_labels():
    random = np.random.default_rng(0)
    cosines = random.uniform(-0.2, 0.6, (6000, 3))
    logits = 12 * np.column_stack([cosines, np.full(len(cosines), 0.4)])
    labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
    scale, bar = fit_open_set([Evidence(cosines, labels[:, None] == np.arange(3))], (labels == 3).mean())
    assert (scale, bar / scale) == pytest.approx((12, 0.4), rel=0.06)
