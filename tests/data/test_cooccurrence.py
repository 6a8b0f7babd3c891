import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from relspace.data.cooccurrence import Cooccurrence

PAIRS = st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("xyz")))


@given(PAIRS)
def test_an_edge_is_its_share_of_the_row(pairs):
    graph = Cooccurrence.of(pairs)
    for row, column in pairs:
        share = pairs.count((row, column)) / sum(each == row for each, _ in pairs)
        assert graph.distribution(row)[column] == pytest.approx(share)
    assert graph.counts.sum() == len(pairs)
    assert graph.distribution("unseen") == {}


@given(PAIRS)
def test_each_direction_is_normalised_by_itself(pairs):
    graph = Cooccurrence.of(pairs, "abcde", "xyz")
    backwards = Cooccurrence.of([(column, row) for row, column in pairs], "xyz", "abcde")
    np.testing.assert_allclose(graph.transposed().matrix(), backwards.matrix())
    np.testing.assert_allclose(graph.matrix().sum(1), 1)
    np.testing.assert_allclose(graph.matrix()[-1], 1 / 3)


def test_given_counts_heaviest_first():
    graph = Cooccurrence.of({("a", "x"): 1, ("a", "y"): 3, ("b", "x"): 2})
    assert graph.rows == ["a", "b"]
    assert list(graph.distribution("a").items()) == [("y", 0.75), ("x", 0.25)]
