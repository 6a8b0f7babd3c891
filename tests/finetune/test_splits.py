from collections import Counter, defaultdict
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relspace.data.reading import read_instances
from relspace.finetune.seen import Seen, pair_groups
from relspace.finetune.splits import fold_numbers, merge_repeats, per_label_subset
from relspace.glore.bags.data import Bags
from relspace.glore.graph.counted import CountedPairs
from relspace.retrieval.keys import Filter, keys_of
from tests.finetune.sentences import cued, sentence


def test_subsets_round_up_for_each_label():
    rows = cued(30, cues={"a": "of"}) + cued(31, cues={"b": "of"}) + cued(1, cues={"c": "of"})
    assert Counter(row.labels[0] for row in per_label_subset(rows, 0, 0.1)) == {"a": 3, "b": 4, "c": 1}
    assert per_label_subset(rows, 0, 0.1) == per_label_subset(rows, 0, 0.1) != per_label_subset(rows, 1, 0.1)


def test_subsets_have_the_published_sizes(real_data):
    rows = list(read_instances(real_data / "chemprot" / "train.txt.gz"))
    assert [len(per_label_subset(rows, 0, fraction)) for fraction in (0.01, 0.1)] == [49, 423]


@given(st.lists(st.tuples(*[st.sampled_from("abcdAB")] * 3), max_size=40), st.integers(0, 9))
def test_an_entity_pair_stays_in_one_fold(triples, seed):
    triples += [("x", "y", "a"), ("x", "z", "a"), ("y", "z", "a")]
    folds = fold_numbers([sentence(head, "of", tail, [label]) for head, tail, label in triples], 3, seed)
    found = defaultdict(set)
    for (head, tail, _), fold in zip(triples, folds, strict=True):
        found[frozenset((head.lower(), tail.lower()))].add(fold)
    assert all(len(each) == 1 for each in found.values())
    assert set(folds) == {0, 1, 2}


def test_folds_spread_each_label():
    rows = cued(20)
    assert len(set(zip(fold_numbers(rows, 5, 0), (row.labels for row in rows), strict=True))) == 20


def test_a_pair_is_known_by_its_ids_or_its_names():
    rows = [
        sentence("a", "of", "b"),
        sentence("c", "of", "d"),
        sentence("d", "of", "c"),
        sentence("a", "of", "d"),
    ]
    for row in rows[:2]:
        row.head.id, row.tail.id = "Q1", "Q2"
    assert pair_groups(rows).tolist() in ([0, 0, 0, 1], [1, 1, 1, 0])


def test_repeats_join_their_relations():
    row = sentence("a", "of", "b")
    rows = [replace(row, labels=(label,)) for label in ("NA", "x", "y", "x")]
    assert merge_repeats(rows, "NA") == [replace(row, labels=("x", "y"))]


def test_repeats_keep_the_first_trigger_with_its_label_first():
    row = sentence("a", "wife of", "b")
    rows = [replace(row, labels=(x,), trigger=t) for x, t in (("x", None), ("y", (2, 6)), ("z", (7, 9)))]
    assert merge_repeats(rows, "NA") == [replace(row, labels=("y", "x", "z"), trigger=(2, 6))]


@pytest.mark.parametrize(
    ("trained", "scored", "same"),
    [("St. Louis", "st louis", True), ("C++", "C#", False), ("राम", "रोम", False)],
)
def test_every_check_agrees_on_what_is_the_same_name(trained, scored, same):
    first, second = (sentence(name, cue, "x") for name, cue in ((trained, "of"), (scored, "in")))
    alone = sentence(scored, "in", "y")
    assert Seen.of([first], []).overlap([second])["training_entity_pair"] == same
    assert Seen.of([first], []).has_seen_entity([alone])[0] == same
    assert (len(set(pair_groups([first, second]))) == 1) == same
    assert CountedPairs.of([first]).holds([second])[0] == same
    assert (len(Bags.of([first, second])) == 1) == same
    assert (not set(Filter.of(entity=scored).groups[0]).isdisjoint(keys_of(first))) == same
