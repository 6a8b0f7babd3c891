import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relspace.data.instance import Entity, Instance, Word
from relspace.data.json_lines import from_record, to_record, write_instances
from relspace.data.marked_text import parse_marked, to_marked
from relspace.errors import UserError
from tests.data.samples import read


@st.composite
def instances(draw):
    text = draw(st.text('ab é中😀<>\n"\\\u2028', max_size=12)) + "z"
    letters = st.sampled_from([place for place, character in enumerate(text) if not character.isspace()])
    spans = st.tuples(letters, letters).map(lambda ends: (min(ends), max(ends) + 1))
    names = st.none() | st.sampled_from(["Q1", "é"])
    head, tail = (Entity(*draw(spans), draw(names), draw(names)) for _ in range(2))
    labels = tuple(draw(st.lists(st.sampled_from(["NA", "0", "per:age"]), unique=True)))
    words = tuple(Word(*span, "NN", None, 0, "root") for span in draw(st.lists(spans, max_size=2)))
    return Instance(text, head, tail, labels, draw(names), draw(st.none() | spans), words)


@given(written=st.lists(instances(), min_size=1, max_size=3), name=st.sampled_from(["a.jsonl", "a.jsonl.gz"]))
def test_a_written_file_reads_back_unchanged(tmp_path_factory, written, name):
    path = tmp_path_factory.getbasetemp() / name
    assert write_instances(path, iter(written)) == len(written)
    assert read(path)[0] == written == [from_record(to_record(instance)) for instance in written]


@given(instances())
def test_marking_keeps_any_two_spans(instance):
    bare = Instance(instance.text, *(Entity(e.start, e.end) for e in (instance.head, instance.tail)))
    assert parse_marked(to_marked(instance)) == bare


def test_the_line_is_opennre_s(tmp_path):
    write_instances(tmp_path / "a.gz", [Instance("Zoë met Bo", Entity(0, 3, "Q1"), Entity(8, 10), ("met",))])
    assert gzip.decompress((tmp_path / "a.gz").read_bytes()).decode() == (
        '{"text":"Zoë met Bo","h":{"name":"Zoë","pos":[0,3],"id":"Q1"},'
        '"t":{"name":"Bo","pos":[8,10]},"relation":"met"}\n'
    )


@pytest.mark.parametrize("record", [{}, [], {"text": "a"}, {"text": "a b", "h": {"pos": []}, "t": None}])
def test_a_malformed_record_is_the_user_s_mistake(record):
    with pytest.raises(UserError):
        from_record(record)


@pytest.mark.parametrize("text", ["<E1> Ada </E1>met<e2> Bo</e2>", "[E1] Ada [/E1]met[E2] Bo[/E2]"])
def test_other_spellings_of_the_markers(text):
    assert to_marked(parse_marked(text)) == " <e1>Ada</e1> met <e2>Bo</e2>"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Ada met <e2>Bo</e2>", "lacks <e1> </e1>"),
        ("<e1>Ada</e1> <e1>met</e1> <e2>Bo</e2>", "<e1> occurs twice"),
        ("</e1>Ada<e1> met <e2>Bo</e2>", "</e1> comes before <e1>"),
        ("<e1>Ada</e1> met <e2> </e2>", "the tail is empty"),
    ],
)
def test_malformed_markers(text, cause):
    with pytest.raises(UserError, match=cause):
        parse_marked(text)
