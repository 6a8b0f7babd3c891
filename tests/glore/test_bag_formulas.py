"""The packed computations against plain ones, a bag or a sentence at a time."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from relspace.data.instance import Entity, Instance
from relspace.finetune.cnn import ConvolutionNetwork, new_cnn
from relspace.finetune.recipes import Recipe
from relspace.glore.bags import attention as bag_attention
from relspace.glore.bags.attention import BagAttention, bag_probabilities
from relspace.glore.bags.paths import Merge, fit_merge
from relspace.glore.bags.training import sampled_rows
from relspace.metrics.ranking import Ranking
from relspace.model.inputs.styling import restyle

SIZES = st.lists(st.integers(1, 6), min_size=1, max_size=7).map(np.array)


def head_and_features(sizes, labels=5):
    torch.manual_seed(0)
    head = BagAttention(4, labels).eval()
    head.diagonal.data.normal_()
    return head, (3 * torch.randn(sizes.sum(), 8)).requires_grad_()


def plain_logits(head, bag, label):
    return head.output((bag @ (head.diagonal * head.output.weight[label])).softmax(0) @ bag)


def assert_same_with_gradients(found, expected, inputs):
    torch.testing.assert_close(found, expected)
    direction = torch.randn_like(found)
    gradients = (torch.autograd.grad(each, inputs, direction) for each in (found, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@given(SIZES)
def test_a_training_bag_attends_with_its_label(sizes):
    head, features = head_and_features(sizes)
    labels = torch.randint(5, (len(sizes),))
    bags = zip(features.split(sizes.tolist()), labels, strict=True)
    expected = torch.stack([plain_logits(head, bag, label) for bag, label in bags])
    found = head.bag_logits(features, sizes, labels)
    assert_same_with_gradients(found, expected, [features, *head.parameters()])


@pytest.mark.parametrize("cells", [1, 100, 2**21])
@pytest.mark.parametrize("sizes", [[1], [1, 1], [3], [2, 1, 5, 1, 1, 4, 2], [1, 5000, 2]])
@torch.no_grad()
def test_each_relation_is_scored_with_its_own_attention(sizes, cells, monkeypatch):
    monkeypatch.setattr(bag_attention, "CELLS_AT_ONCE", cells)
    head, features = head_and_features(np.array(sizes))
    expected = [[plain_logits(head, bag, r).softmax(0)[r] for r in range(5)] for bag in features.split(sizes)]
    found = bag_probabilities(*head(features).chunk(2, dim=1), np.array(sizes))
    torch.testing.assert_close(found, torch.tensor(expected), atol=1e-4, rtol=1e-4)


def test_attention_far_apart_does_not_overflow_or_spill_into_another_bag():
    logits, attention = torch.eye(2).repeat(2, 1), torch.tensor([1e4, 0, -1e4, -2e4]).repeat(2, 1).T
    expected = logits[0].softmax(0).repeat(2, 1)
    torch.testing.assert_close(bag_probabilities(logits, attention, np.array([2, 2])), expected)


@pytest.mark.parametrize("width", [2, 3])
def test_the_piecewise_cnn_equals_three_maxima_of_a_padded_convolution(width):
    places = [(0, 3), (4, 1), (2, 2), (3, 4), (1, 0)]
    text = "a b c a b"
    rows = [Instance(text, Entity(2 * h, 2 * h + 1), Entity(2 * t, 2 * t + 1)) for h, t in places]
    torch.manual_seed(0)
    stored = restyle(
        new_cnn(rows, Recipe("cnn", filter_widths=(width,)), piecewise=True), "C+M", (), markers=False
    )
    network, expected = ConvolutionNetwork(stored).eval(), []
    ids = torch.tensor([network.marking.start, *network.tokenizer.ids(text), network.marking.end])
    for head, tail in np.array(places) + 1:
        offsets = [network.offsets[i](torch.arange(7) - at + 128) for i, at in enumerate((head, tail))]
        tokens = torch.cat([network.word_embeddings(ids), *offsets], dim=1)
        responses = network.filters[0](F.pad(tokens.T, ((width - 1) // 2, width // 2))).relu()
        pieces = responses.tensor_split([min(head, tail) + 1, max(head, tail) + 1], dim=1)
        expected.append(torch.cat([F.pad(piece, (0, 1)).amax(1) for piece in pieces]))
    found = network.features(network.tokenize(rows))
    assert found.shape == (5, 690) and not found[2, 230:460].any()
    with torch.no_grad():  # which convolves in another way
        torch.testing.assert_close(network.features(network.tokenize(rows)), found)
    assert_same_with_gradients(found, torch.stack(expected), list(network.parameters()))


@pytest.mark.parametrize(
    ("texts", "word"),
    [
        (["甲公司收购了乙。", "丙被丁收购"], "购"),
        (["a is 東京 too", "b is 東京 too"], "東京"),
        (["갑 을 샀다", "병 정 샀다"], "샀다"),
    ],
)
def test_the_cnn_reads_characters_only_in_data_without_spaces(texts, word):
    rows = [Instance(text, Entity(0, 1), Entity(2, 3)) for text in texts]
    tokenizer = new_cnn(rows, Recipe("cnn")).vocabulary.tokenizer
    (known,) = tokenizer.ids(word)
    assert known and all(known in tokenizer([row]).tokens for row in rows)


@given(SIZES, st.integers(1, 4))
def test_a_large_bag_trains_on_distinct_sentences_of_its_own(sizes, most):
    starts, random = 10 * np.arange(len(sizes)), np.random.default_rng(0)
    draws = np.array([sampled_rows(starts, sizes, most, random) for _ in range(60)])
    assert (draws // 10 == np.repeat(np.arange(len(sizes)), np.minimum(sizes, most))).all()
    assert (np.diff(draws) > 0).all()
    assert set(draws.flat) == {10 * bag + row for bag, size in enumerate(sizes) for row in range(size)}


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=1, max_size=30), st.integers(1, 3))
def test_the_metrics_equal_a_walk_down_the_list_with_ties_against_the_model(candidates, missed):
    scores, true = map(np.array, zip(*candidates, strict=True))
    facts, ranks = true.sum() + missed, np.arange(1, len(true) + 1)
    found = np.cumsum([right for _, right in sorted(candidates, key=lambda each: (-each[0], each[1]))])
    precision, recall = found / ranks, found / facts
    ranking = Ranking.of(scores, true, facts)
    assert ranking.auc == pytest.approx(100 * (np.diff(recall) * (precision[1:] + precision[:-1]) / 2).sum())
    assert ranking.max_f1 == pytest.approx(200 * (precision * recall / (precision + recall + 1e-12)).max())
    assert [ranking.precision_at(n) for n in ranks] == pytest.approx(100 * precision)


def test_a_constant_score_gains_nothing_from_true_facts_that_come_first():
    figures = Ranking.of(np.ones(150), np.arange(150) < 50, 50).figures()
    assert figures["P@100"] == 0 and figures["AUC"] < 100 / 3
    assert "P@200" not in figures


def test_the_merge_follows_its_formula():
    merge, attended, sums = Merge(), np.array([0.2, 0.9, 1.0]), np.array([0.0, 0.3, 7.0])
    merge.logarithms.data = torch.tensor([3.0, 2.0, 0.5]).log()
    expected = np.array([0.6, 3.3, 4.0])
    assert merge(torch.tensor(attended), torch.tensor(sums)).tolist() == pytest.approx(expected)
    assert merge.scores(attended, sums) == pytest.approx(expected / 4)


@pytest.mark.parametrize("informative", [0, 1])
def test_the_merge_learns_which_score_to_trust(informative):
    random = np.random.default_rng(0)
    true, inputs = random.random((100, 5)) < 0.2, random.random((2, 100, 5), np.float32)
    inputs[informative] = 0.1 * inputs[informative] + 0.2 * true
    assert Ranking.of(Merge().scores(*inputs), true, true.sum()).auc < 60
    assert Ranking.of(fit_merge(*inputs, true, 0).scores(*inputs), true, true.sum()).auc > 95
