from dataclasses import replace

import numpy as np
import pytest

from relspace.data.instance import Entity, Instance
from relspace.finetune.rationale.graph import NO_NODE, count_graph
from relspace.finetune.rationale.triggers import annotated_triggers, derived_triggers, trigger_match
from tests.finetune.sentences import annotated, sentence

ROWS = [
    annotated(sentence("a", "Wife", "b", ["spouse", "friend"], ("PER", "PER"))),
    annotated(sentence("c", "wife", "d", ["spouse"], ("PER", "PER"))),
    annotated(sentence("e", "boss", "f", ["works"], ("PER", "ORG"))),
    sentence("g", "and", "h", ["friend"], ("PER", "PER")),
]
LABELS = ["friend", "spouse", "works"]


def test_each_kind_of_edge_is_counted_and_normalised_by_itself():
    graph = count_graph(ROWS, annotated_triggers(ROWS), LABELS, 10)
    assert graph.nodes.types == [("UNK", "UNK"), ("PER", "PER"), ("PER", "ORG")]
    assert graph.nodes.triggers == ["", "wife", "boss"]
    uniform = [1 / 3] * 3
    expected = {
        "types_to_relations": [uniform, [0.5, 0.5, 0], [0, 0, 1]],
        "triggers_to_relations": np.eye(3),
        "types_to_triggers": [uniform, [1 / 3, 2 / 3, 0], [0, 0, 1]],
        "triggers_to_types": [[0, 1, 0], [0, 1, 0], [0, 0, 1]],
    }
    for name, edges in expected.items():
        np.testing.assert_allclose(graph.edges[name], edges)


def test_a_trigger_past_the_cap_has_no_node_and_does_not_count_as_none():
    graph = count_graph(ROWS, annotated_triggers(ROWS), LABELS, 1)
    assert graph.row_triggers.tolist() == [1, 1, NO_NODE, 0]
    assert graph.edges["triggers_to_relations"].tolist() == [[1, 0, 0], [0, 1, 0]]


def test_untyped_data_has_one_type_node():
    rows = [sentence("a", "of", "b", [label], (None, None)) for label in LABELS]
    assert count_graph(rows, [None] * 3, LABELS, 10).nodes.types == [("UNK", "UNK")]


def test_a_derived_trigger_is_frequent_telling_and_between_the_mentions():
    middles = {"spouse": "was Married to", "born": "was born in", "home": "was in", "NA": "met"}
    rows = [sentence(f"x{n}", middle, "y", [label]) for label, middle in middles.items() for n in range(5)]
    rows += [sentence(f"x{n}", "was hired", "y", ["works"]) for n in range(4)]
    rows += [sentence("x", "lists", "y", ["part"])] * 9 + [sentence("z", "to in", "y", ["NA"])]
    rows += [sentence(f"z{n}", "to in", "y", ["works"]) for n in range(2)]
    found = {
        (row.labels[0], each and row.text[slice(*each.span)])
        for row, each in zip(rows, derived_triggers(rows, "NA"), strict=True)
    }
    unfound = {(label, None) for label in ("home", "NA", "works", "part")}
    assert found == {("spouse", "Married"), ("born", "born"), *unfound}


def test_of_words_that_always_come_together_the_longest_is_the_trigger():
    rows = [sentence(f"x{n}", "is an employee of", "y", ["works"]) for n in range(5)]
    assert {each.name for each in derived_triggers(rows, None)} == {"employee"}


def test_a_single_relation_is_compared_with_the_rows_that_have_none():
    middles = [("blocks", "may inhibit"), ("blocks", "may block"), ("blocks", "may follow")]
    middles += [("NA", "may follow"), ("NA", "may precede")] * 2
    rows = [
        sentence(f"x{kind}{n}", middle, "y", [label])
        for n in range(5)
        for kind, (label, middle) in enumerate(middles)
    ]
    names = [each and each.name for each in derived_triggers(rows, "NA")]
    assert names == ["inhibit", "block", None, None, None, None, None] * 5


def test_triggers_are_derived_from_text_without_spaces():
    rows = [
        Instance(f"甲{filler}{cue}乙", Entity(0, 1), Entity(4, 5), (label,))
        for label, cue in (("buys", "收购"), ("sells", "出售"))
        for filler in "已将拟曾欲"
    ]
    assert [each.name for each in derived_triggers(rows, None)] == ["收购"] * 5 + ["出售"] * 5


def test_the_match_takes_any_occurrence_and_counts_silence_as_a_miss():
    row = replace(sentence("a", "best pal , best pal", "b"), trigger=(2, 10))
    rows = [row] * 4 + [replace(row, trigger=None)] * 2
    match = trigger_match(rows, [(13, 21), (18, 21), (0, 1), None, None, (0, 1)])
    assert match == pytest.approx({"annotated": 4, "exact": 25, "overlapping": 50, "none_agreed": 50})
