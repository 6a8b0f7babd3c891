from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relspace.errors import UserError
from relspace.model.inputs.marking import Marking, mark
from relspace.model.inputs.tokenizing import Tokenized

MARKING = Marking(101, 102, 103, 1, 2, 3, 4, 5, 6, max_length=64)
FIRST_WORD = 1000


def sentences(*shapes):
    """Each shape is (length, head, tail). Word i of a sentence has the id FIRST_WORD + i."""
    tokens, cuts = [], []
    for length, head, tail in shapes:
        cuts.append([len(tokens) + place for place in (0, *head, *tail, length)])
        tokens += range(FIRST_WORD, FIRST_WORD + length)
    return Tokenized(np.array(tokens), np.array(cuts))


def marked(shape, blanks=(False, False), max_length=64):
    result = mark(sentences(shape), replace(MARKING, max_length=max_length), np.array([blanks]))
    return [each if each < FIRST_WORD else f"w{each - FIRST_WORD}" for each in result.ids.tolist()]


@st.composite
def shapes(draw):
    length = draw(st.integers(1, 60))
    span = st.lists(st.integers(0, length), min_size=2, max_size=2).map(sorted)
    return length, draw(span), draw(span)


def test_markers_follow_the_role_not_the_order():
    assert marked((3, (2, 3), (0, 1))) == [101, 3, "w0", 4, "w1", 1, "w2", 2, 102]


def test_a_blank_replaces_the_whole_mention():
    assert marked((5, (0, 2), (3, 4)), (True, False)) == [101, 1, 5, 2, "w2", 3, "w3", 4, "w4", 102]


def test_touching_and_nested_mentions():
    assert marked((2, (0, 1), (1, 2))) == [101, 1, "w0", 2, 3, "w1", 4, 102]
    assert marked((2, (0, 1), (0, 2))) == [101, 3, 1, "w0", 2, "w1", 4, 102]
    assert marked((1, (0, 1), (0, 1))) == [101, 1, 3, "w0", 4, 2, 102]
    assert marked((2, (0, 2), (1, 2)), (True, True)) == [101, 1, 5, 3, 6, 4, 2, 102]


def test_the_window_cuts_outer_text_then_inner_text_then_mentions():
    assert marked((90, (70, 71), (72, 73)), max_length=13) == [
        *(101, "w68", "w69", 1, "w70", 2, "w71", 3, "w72", 4, "w73", "w74", 102)
    ]
    assert marked((90, (5, 6), (80, 81)), max_length=12) == [
        *(101, 1, "w5", 2, "w6", "w7", "w78", "w79", 3, "w80", 4, 102)
    ]
    assert marked((90, (0, 40), (80, 82)), max_length=12) == [
        *(101, 1, "w0", "w1", "w38", "w39", 2, 3, "w80", "w81", 4, 102)
    ]


def test_a_window_too_small_for_the_entities_is_refused():
    with pytest.raises(UserError, match="at least 12"):
        replace(MARKING, max_length=8)


@settings(max_examples=300)
@given(
    st.lists(st.tuples(shapes(), st.booleans(), st.booleans()), min_size=1, max_size=4), st.integers(12, 70)
)
def test_every_sentence_keeps_its_markers_around_its_own_mentions(rows, max_length):
    blanks = np.array([row[1:] for row in rows])
    result = mark(sentences(*(row[0] for row in rows)), replace(MARKING, max_length=max_length), blanks)

    assert (result.ids[result.markers] == [1, 2, 3, 4]).all()
    assert result.text_places.tolist() == np.flatnonzero(result.ids >= FIRST_WORD).tolist()
    for i, ((length, *spans), *hidden) in enumerate(rows):
        start, end = result.bounds[i : i + 2]
        ids = result.ids[start:end]
        secret = {w for span, hide in zip(spans, hidden, strict=True) if hide for w in range(*span)}
        words = (ids[ids >= FIRST_WORD] - FIRST_WORD).tolist()
        assert (ids[0], ids[-1]) == (101, 102)
        assert len(ids) == min(max_length, length - len(secret) + 6 + sum(hidden))
        assert words == sorted(set(words) - secret)
        for role, span in enumerate(spans):
            opening, closing = result.markers[i, 2 * role : 2 * role + 2]
            between = result.ids[opening:closing]
            assert start < opening < closing < end
            assert (between[between >= FIRST_WORD] - FIRST_WORD).tolist() == [
                word for word in words if word in range(*span)
            ]
            assert (result.ids[opening + 1] == 5 + role) == hidden[role]
            assert (between >= FIRST_WORD).any() == bool(set(range(*span)) - secret)
