from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.rationale import plain_reason
from relspace.finetune.rationale.explanation import best_spans
from relspace.finetune.rationale.graph import NO_NODE, Nodes
from relspace.finetune.rationale.head import NO_TOKEN, Parts, RationaleHead
from relspace.finetune.rationale.layers import Rgcn
from relspace.finetune.rationale.training import LOST, gold_choices, matching_loss
from relspace.model.inputs.marking import mark
from relspace.model.inputs.styling import restyle
from tests.finetune.sentences import sentence

WIDTH = 6


def random_head(parts):
    torch.manual_seed(0)
    head = RationaleHead(WIDTH, 3, vars(Nodes([("A", "B")] * 4, ["word"] * 9, ["label"] * 3)), vars(parts))
    for vectors in head.vectors.values():
        vectors.data.normal_()
    for edges in head.edges.buffers():
        edges.uniform_()[:, 1] = 0  # a node without neighbours
    return head.double().eval()


@pytest.mark.parametrize(
    ("types", "triggers", "rgcn"), list(product([True, False], ["derived", None], [True, False]))
)
def test_values_and_gradients_equal_the_plain_formulas(types, triggers, rgcn, monkeypatch):
    monkeypatch.setitem(Rgcn.NUMBERS_AT_ONCE, "cpu", 2 * 9 * WIDTH)
    head = random_head(Parts(types, triggers, rgcn))
    features = torch.randn(
        5, head.context_width + WIDTH * bool(triggers), dtype=torch.float64, requires_grad=True
    )
    ours, plain = head(features), plain_reason(head, features).logits
    torch.testing.assert_close(ours, plain)
    inputs = [features, *head.parameters()]
    torch.testing.assert_close(
        *(torch.autograd.grad(each.square().sum(), inputs, materialize_grads=True) for each in (ours, plain))
    )


@pytest.mark.parametrize("marking", ["C+M", "punct", "unmarked", "OnlyC", "OnlyT"])
def test_packed_reading_equals_that_of_each_sentence_alone(stored, marking):
    rows = [
        sentence("bill gates", "was born in", "the"),
        sentence("a", "of", "b"),
        sentence("a", "of " * 30, "b"),
    ]
    vocabulary = restyle(stored, marking, rows).vocabulary.with_max_length(20)
    sentences, head = vocabulary.tokenizer(rows), random_head(Parts())
    marked = mark(sentences, vocabulary.marking)
    states = torch.randn(len(marked.ids), WIDTH, dtype=torch.float64)
    features, ends, sources = head.read(states[head.rows(marked)], marked)
    for row, (start, stop) in enumerate(zip(marked.bounds, marked.bounds[1:], strict=False)):
        text = [place for place in marked.text_places if start <= place < stop]
        choices = states[[start, *text]]
        context = states[[start, *marked.markers[row, ::2]]].flatten()
        scores = head.end_scores(choices)
        scores[0] += head.none_scores(context)
        shares = scores.softmax(0).T
        torch.testing.assert_close(features[row], torch.cat([context, shares.mean(0) @ choices]))
        torch.testing.assert_close(ends[row, :, : len(choices)].exp(), shares)
        assert sentences.tokens[sources[row][sources[row] != NO_TOKEN]].tolist() == marked.ids[text].tolist()


def test_a_trigger_that_the_window_cuts_is_not_shown():
    sources = np.tile([NO_TOKEN, 10, 11, 15, 16, NO_TOKEN], (6, 1))
    tokens = np.array([[0, 1], [NO_TOKEN] * 2, [1, 2], [3, 3], [1, 5], [LOST] * 2])
    choices, shown = gold_choices(tokens, np.full((6, 1), 10), sources)
    assert shown.tolist() == [True, True, False, False, False, False]
    assert choices[:2].tolist() == [[1, 2], [0, 0]]


def test_the_matching_loss_takes_the_gold_node_and_the_best_wrong_one():
    nodes, found = torch.tensor([[0, 2.0], [4, 3], [-1, 0]]), torch.tensor([[5.0, 0]] * 2)
    loss = matching_loss(found, nodes, found @ nodes.T, torch.tensor([0, NO_NODE]))
    assert loss.item() == pytest.approx((2 + (1 - 0.4**0.5) ** 2) / 2)
    assert matching_loss(found, nodes[:1], found @ nodes[:1].T, torch.tensor([0, 0])).item() == pytest.approx(
        2
    )


@given(
    st.lists(st.sampled_from(["word", "space", "cut"]), min_size=1, max_size=9),
    st.integers(1, 4),
    st.integers(0, 99),
)
def test_the_span_is_the_best_unbroken_run_on_characters(kinds, longest, seed):
    offsets = np.array([(2 * n, 2 * n + (kind != "space")) for n, kind in enumerate(kinds)])
    sources = [NO_TOKEN, *(n for n, kind in enumerate(kinds) if kind != "cut"), NO_TOKEN]
    ends = np.random.default_rng(seed).normal(-9, 1, (2, len(sources)))
    runs = {
        (2 * first, 2 * last + 1): ends[0, sources.index(first)] + ends[1, sources.index(last)]
        for first, last in product(range(len(kinds)), repeat=2)
        if 0 <= last - first < longest
        and kinds[first] == kinds[last] == "word"
        and "cut" not in kinds[first:last]
    }
    assert best_spans(ends[None], np.array([sources]), offsets, longest) == [
        max(runs, key=runs.get, default=None)
    ]
