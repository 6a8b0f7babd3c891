import json
from dataclasses import replace
from pathlib import Path
from typing import get_args
from unittest.mock import Mock

import pytest
import torch

from relspace.data.instance import Entity, Instance
from relspace.data.json_lines import write_instances
from relspace.data.reading import read_instances
from relspace.errors import UserError
from relspace.finetune.classifier import Classifier
from relspace.finetune.evaluation import evaluate
from relspace.finetune.heads import HEADS
from relspace.finetune.recipes import HeadName, Recipe
from relspace.finetune.supervised import Job, fit
from relspace.model.folder.stored import load_model
from tests.finetune.sentences import annotated, cued, sentence

COUPLE = ("PER", "PER")


def rows_of(count, seed):
    rows = cued(3 * count, seed, {"founded": "founded", "born": "was born in", "NA": "of"})
    return [annotated(row) for row in rows + cued(count, seed, {"married": "married"}, COUPLE)]


TRAIN, TEST = rows_of(12, 0), rows_of(4, 1)


def fitted(model, rows=TRAIN, dev=(), log=None, device=None, **options):
    recipe = Recipe(**{"recipe": "rationale", "epochs": 30, "lr": 5e-3} | options)
    return fit(Job(model, recipe, dev, device=device), rows, 0, log)


@pytest.fixture(scope="module")
def model(stored):
    return Classifier(fitted(stored))


def test_it_learns_the_types_and_the_annotated_triggers(model):
    report = evaluate(model, TEST)
    assert report["score"] == 100
    assert report["triggers"] == {"annotated": 12, "exact": 100, "overlapping": 100, "none_agreed": 100}
    born, married, none = model.explain(
        [f"<e1>ab</e1> {cue} <e2>cd</e2> ." for cue in ("was Born in", "married", "of")]
    )
    assert born.reason() == {
        "types": ("PER", "ORG"),
        "types_weight": 0.333333,
        "trigger": "was Born in",
        "trigger_pos": (3, 14),
        "trigger_node": "was born in",
        "trigger_weight": 1,
        "trigger_source": "annotated",
    }
    assert (married.types, married.types_weight) == (COUPLE, 1)
    assert (none.relation, none.trigger, none.trigger_pos, none.trigger_node) == ("NA", None, None, None)


def test_answers_depend_on_neither_annotations_nor_neighbours(model):
    together = model.explain(TEST)
    assert [(each.relation, each.score) for each in model.predict(TEST)] == [
        (each.relation, each.score) for each in together
    ]
    bare = [Instance(row.text, replace(row.head, type=None), replace(row.tail, type="X")) for row in TEST]
    assert model.explain(bare) == together
    for row, answer in zip(TEST, together, strict=True):
        (alone,) = model.explain([row])
        assert alone.reason() == answer.reason() and alone.score == pytest.approx(answer.score, abs=1e-5)


def test_a_sentence_without_tokens_has_no_trigger(model):
    (answer,) = model.explain([Instance("\u200b \u200b", Entity(0, 1), Entity(2, 3))])
    assert answer.trigger is None and model.explain([]) == []


@pytest.mark.parametrize("in_names", [False, True])
def test_a_name_is_a_trigger_only_if_one_was_in_training(stored, in_names):
    saved = fitted(stored, [replace(TRAIN[0], trigger=(0, 2)), *TRAIN] if in_names else TRAIN, epochs=0)
    saved.head_weights["none_scores.weight"].zero_()
    saved.head_weights["end_scores.weight"].zero_()  # every token is as likely, so the first wins
    sentences = [f"<e1>married</e1> {middle} <e2>founded</e2>" for middle in ("wrote of the of", "wrote")]
    found = [each.trigger for each in Classifier(saved).explain(sentences)]
    assert found == (["married"] * 2 if in_names else ["wrote", None])


def test_the_graph_knows_training_rows_only(stored):
    dev = [annotated(sentence("a", "wrote", "b", ["founded"], ("NEW", "NEW")))]
    with_dev, without = (fitted(stored, dev=rows, epochs=0) for rows in (dev, ()))
    assert with_dev.head["settings"] == without.head["settings"]
    edges = [name for name in without.head_weights if name.startswith("edges.")]
    assert len(edges) == 4 and all(
        torch.equal(with_dev.head_weights[n], without.head_weights[n]) for n in edges
    )


def test_triggers_outside_the_window_add_no_loss(stored):
    rows = [sentence("a", "of", "b", [label]) for label in "xy"]
    rows = [replace(row, text=row.text + " the" * 20 + " wrote", trigger=(89, 94)) for row in rows]
    log, names = Mock(), ("start_loss", "end_loss", "match_loss", "node_loss")
    for length in (16, 64):
        fitted(stored, rows, log=log, epochs=1, max_length=length)
    cut, whole = (call.kwargs for call in log.write.call_args_list)
    assert not any(cut[name] for name in names) and all(whole[name] > 0 for name in names)
    others = sum(whole[name] for name in ("type_loss", *names))
    assert whole["loss"] == pytest.approx(whole["relation_loss"] + 0.1 * others)


@pytest.mark.parametrize(
    ("switch", "gone"),
    [
        ("omit_type_branch", "type"),
        ("omit_trigger_branch", "trigger"),
        ("omit_rgcn", "rgcn"),
    ],
)
def test_a_switch_removes_its_part(stored, model, switch, gone):
    smaller = fitted(stored, epochs=1, omit_entity_states=True, **{switch: True})
    assert any(gone in name for name in model.network.head.state_dict())
    assert not any(gone in name for name in smaller.head_weights)
    (answer,) = Classifier(smaller).explain(TEST[:1])
    assert (answer.types is None, answer.trigger_source is None) == (gone == "type", gone == "trigger")
    assert ("triggers" in evaluate(Classifier(smaller), TEST)) == (gone != "trigger")


def test_several_labels_on_untyped_korean_and_chinese_bytes(tiny_roberta):
    def rows(names):
        cues = {"결혼": ("spouse", "friend"), "收购": ("buys",)}
        return [
            Instance(f"{name} 와{cue}了B", Entity(0, 1), Entity(6, 7), labels, trigger=(3, 5))
            for name in names
            for cue, labels in cues.items()
        ]

    model = Classifier(fitted(load_model(tiny_roberta), rows("abcdefgh"), epochs=60))
    found = [(set(each.relations), each.trigger, each.types) for each in model.explain(rows("z"))]
    assert found == [({"spouse", "friend"}, "결혼", ("UNK", "UNK")), ({"buys"}, "收购", ("UNK", "UNK"))]


def test_the_commands_say_that_triggers_are_derived(cli):
    printed = cli("finetune --model @encoder --train @train.jsonl --recipe rationale --out m --lr 5e-3")
    assert "triggers: 3, from 48 rows, derived from word counts" in printed
    card = Path("m/README.md").read_text()
    assert "derived from word counts" in card and '"nodes"' not in card
    write_instances(Path("gold.jsonl"), gold := [annotated(row) for row in cued(8, 5)])
    lines = [json.loads(line) for line in cli("predict --model m --data gold.jsonl --explain").splitlines()]
    assert [each["trigger"] for each in lines] == [row.trigger and row.labels[0] for row in gold]
    assert all(each["types"] == ["PER", "ORG"] and each["trigger_source"] == "derived" for each in lines)
    assert "triggers: 100.0% exact" in cli("evaluate --model m --data gold.jsonl")
    assert "triggers" not in cli("evaluate --model m --data @dev.jsonl --json")
    folds = cli("crossval --model @encoder --data @train.jsonl --recipe rationale --folds 2 --lr 5e-3 --json")
    assert folds["score"] > 85 and folds["trigger_source"].startswith("derived")
    assert not any("trigger" in line for line in cli("predict --model m --data gold.jsonl").splitlines())
    Path("explained.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert [row.trigger for row in read_instances(Path("explained.jsonl"))] == [row.trigger for row in gold]


@pytest.mark.parametrize("command", ["crossval", "study"])
def test_folds_say_where_their_triggers_came_from(cli, command):
    line = f"{command} --model @encoder --data @dev.jsonl --folds 2 --epochs 1"
    assert "triggers: derived from word counts" in cli(f"{line} --recipe rationale")


def test_annotations_can_be_set_aside_and_the_triggers_capped(stored):
    graph = fitted(stored, epochs=0, derive_triggers=True, max_triggers=2).history[-1]["graph"]
    assert graph["triggers"] == 2 and graph["trigger_source"].startswith("derived")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("predict --model @classifier --data @dev.jsonl --explain", "no rationale graph"),
        ("predict --model @classifier --data @dev.jsonl --explain --tsv", "no --explain"),
        ("finetune --omit-rgcn", "--omit-rgcn needs --recipe rationale"),
        ("finetune --recipe rationale --max-triggers 0", "--max-triggers must be above 0"),
        ("finetune --recipe rationale --marking typed-punct", "predicts the types"),
    ],
)
def test_a_mistake_is_named(cli, line, cause):
    files = " --model @encoder --train @train.jsonl --out m" * line.startswith("finetune")
    assert cause in cli(line + files, status=2)


def test_every_head_is_listed():
    assert set(HEADS) == set(get_args(HeadName))


def test_a_damaged_graph_is_named(stored):
    saved = fitted(stored, epochs=0)
    saved.head["settings"]["nodes"]["triggers"] = [""]
    with pytest.raises(UserError, match="damaged"):
        Classifier(saved)


@pytest.mark.gpu
def test_a_gpu_learns_and_explains_as_the_cpu_does(stored):
    saved = fitted(stored, device="cuda")
    on_gpu, on_cpu = (Classifier(saved, device).explain(TEST) for device in ("cuda", "cpu"))
    assert [each.trigger_pos for each in on_gpu] == [row.trigger for row in TEST]
    assert [each.reason() for each in on_gpu] == [each.reason() for each in on_cpu]
