import json

import pytest

from relspace.data.reading import read_instances
from relspace.errors import UserError

TEXT = "Of all, Ada of Kent is the wife of Bob of York."
RECORD = {"text": TEXT, "h": {"pos": [8, 19]}, "t": {"pos": [35, 46]}, "relation": "spouse"}
MARKED = "Of all, <e1>Ada of Kent</e1> is the wife of <e2>Bob of York</e2>."


def read(path, text):
    path.write_text(text)
    return list(read_instances(path))


@pytest.mark.parametrize(
    ("header", "cells"),
    [("Text", f'"{MARKED}"'), ("text,head,tail", f'"{TEXT}",Ada of Kent,Bob of York')],
)
def test_a_table_gives_triggers(tmp_path, header, cells):
    lines = [f"{cells},spouse,{trigger}" for trigger in ("of", " WIFE", "", '"[27, 34]"')]
    rows = read(tmp_path / "a.csv", "\n".join([f"{header},label,Trigger", *lines]))
    assert [row.trigger for row in rows] == [(32, 34), (27, 31), None, (27, 34)]


def test_a_trigger_that_the_text_lacks_is_named(tmp_path):
    with pytest.raises(UserError, match=r"line 1.*the trigger 'husband' is not in its sentence"):
        read(tmp_path / "a.jsonl", json.dumps(RECORD | {"trigger": "husband"}))


def test_an_explained_answer_is_read_as_it_was_given(tmp_path):
    answer = {"relations": ["spouse", "friend"], "trigger": "of", "trigger_pos": [39, 41]}
    (row,) = read(tmp_path / "a.jsonl", json.dumps(RECORD | answer))
    assert (row.labels, row.trigger) == (("spouse", "friend"), (39, 41))
