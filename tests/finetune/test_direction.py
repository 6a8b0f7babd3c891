import random
from dataclasses import replace

import numpy as np
import pytest

import relspace
from relspace.data.marked_text import parse_marked
from relspace.extraction.triples import reversed_pair
from relspace.finetune.classifier import SavableModel
from relspace.finetune.decision import Decision
from relspace.finetune.direction import DirectionTraining, symmetric_labels
from relspace.model.folder.stored import load_model


def rows_of(labels, count=32):
    """The verb gives the label, and the head always comes first."""
    draw, rows = random.Random(0), []
    for verb, label in list(labels.items()) * count:
        head, tail = draw.sample("abcdefghijklmnopqrstuvwxyz", 2)
        rows.append(parse_marked(f"<e1>{head}</e1> {verb} <e2>{tail}</e2>"))
        rows[-1].labels = (label,)
    return rows


def mirrored_model(folder):
    stored = load_model(folder)
    vocabulary = replace(stored.vocabulary, marking=stored.vocabulary.marking.mirror())
    return SavableModel(replace(stored, vocabulary=vocabulary))


@pytest.mark.parametrize(("mirrored", "loss"), [(False, None), (True, None), (True, "multi-label")])
def test_a_swapped_pair_loses_a_one_way_label(mirrored, loss, tiny_bert):
    rows, model = (
        rows_of({"founded": "founded", "of": "NA"}),
        mirrored_model(tiny_bert) if mirrored else tiny_bert,
    )
    classifier = relspace.train_classifier(rows, model, epochs=20, lr=3e-3, loss=loss)
    answers = classifier.predict([*rows[:2], *map(reversed_pair, rows[:2])])
    assert [each.relation for each in answers] == ["founded", "NA", "NA", "NA"]


def test_a_swapped_pair_is_taught_its_labels_inverse(tiny_bert):
    rows = rows_of({"founded": "Cause(e1,e2)", "born": "Cause(e2,e1)", "of": "Other"}, 8)
    classifier = relspace.train_classifier(rows, mirrored_model(tiny_bert), epochs=0)
    network, batch = classifier.network, np.arange(3)
    training = DirectionTraining(network, classifier.decision, rows, True, 0)
    loss = training.forward(network.tokenize(rows), batch)[1]["direction_loss"]
    first, second = classifier.probabilities(map(reversed_pair, rows[:2]))
    wanted = -np.log(first["Cause(e2,e1)"] * second["Cause(e1,e2)"]) / len(batch)
    assert float(loss) == pytest.approx(wanted, rel=1e-3)


def test_the_papers_recipes_see_no_swapped_rows(tiny_bert, monkeypatch):
    monkeypatch.setattr("relspace.finetune.supervised.DirectionTraining", None)
    rows = rows_of({"founded": "founded", "of": "NA"}, 2)
    assert relspace.train_classifier(rows, tiny_bert, recipe="peng", epochs=1).labels == ["NA", "founded"]
    with pytest.raises(TypeError):
        relspace.train_classifier(rows, tiny_bert, epochs=1)


def test_symmetry_is_found_from_names_and_from_pairs_in_both_orders():
    labels = {"a": "per:spouse", "b": "treated with", "c": "P47", "d": "NA", "e": "Similar(e1,e2)"}
    rows = rows_of(labels, 4)
    rows += [reversed_pair(row) for row in rows if row.labels[0] in ("P47", "NA")]
    assert symmetric_labels(rows, Decision(sorted(labels.values()), "NA")) == ["P47", "per:spouse"]
