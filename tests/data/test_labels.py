import pytest

from relspace.data.labels import is_no_relation, no_relation_label
from relspace.errors import UserError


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
