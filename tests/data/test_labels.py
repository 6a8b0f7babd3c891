import pytest

from relspace.data.labels import OFF, check_spellings, choose_no_relation, is_no_relation, no_relation_label
from relspace.errors import UserError
from relspace.metrics.classification import Metric


@pytest.mark.parametrize(
    "name", ["NA", "n/a", "no_relation", "No Relation", "Other", "P0", "unanswerable", "unknown"]
)
def test_usual_names_in_any_position(name):
    assert no_relation_label(["spouse", name, "founder"]) == name
    assert is_no_relation(name) and not is_no_relation(name, given="nil")


def test_never_by_position_and_the_plainest_name_wins():
    assert no_relation_label(["INHIBITOR", "0", "per:other_family"]) is None
    assert no_relation_label(["other", "no_relation"]) == "no_relation"


def test_a_given_label_must_exist():
    assert no_relation_label(["Other", "nil"], "nil") == "nil"
    with pytest.raises(UserError, match="'nill' is not a label"):
        no_relation_label(["Other", "nil"], "nill")


def test_a_class_taken_as_no_relation_is_told_and_can_be_kept(caplog):
    assert choose_no_relation(["spouse", "NA"]) == "NA" and not caplog.text
    assert choose_no_relation(["spouse", "other"], OFF) is None and not caplog.text
    assert choose_no_relation(["spouse", "other"]) == "other"
    assert "'other' is taken as no relation" in caplog.text and "--no-relation off" in caplog.text
    assert Metric.for_labels([("spouse",), ("other",)], OFF) == Metric("accuracy")


def test_sets_that_are_read_apart_spell_a_label_alike():
    check_spellings(train=["born in", "NA"], dev=["born in", "na"])
    with pytest.raises(UserError, match="train has 'born in' and dev has 'Born_in'"):
        check_spellings(train=["born in"], dev=["Born_in"])
