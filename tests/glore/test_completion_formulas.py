import math

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata
from torch.nn import functional

from relspace.finetune.loop import Task, train
from relspace.finetune.recipes import Optimization
from relspace.glore.completion.model import CompletionModel
from relspace.glore.completion.network import ROLES, Convolved, Pretrained, SparseTable, starting_relation
from relspace.glore.completion.ranking import by_frequency, figures, filtered_ranks, known_objects
from relspace.glore.completion.settings import CompletionSettings
from relspace.glore.completion.training import batch_loss, batches

WIDTH, ENTITIES = 4, 7
triples = st.lists(
    st.tuples(st.integers(0, ENTITIES - 1), st.integers(0, 1), st.integers(0, ENTITIES - 1)),
    min_size=1,
    max_size=30,
    unique=True,
)


def formula(scorer, head, relation, tail):
    vectors = dict(zip(ROLES[scorer], relation.split(WIDTH), strict=True))
    distmult = (head * vectors["product"] * tail).sum() if "distmult" in scorer else 0
    return distmult + (head @ vectors["subject"] + tail @ vectors["object"] if scorer != "distmult" else 0)


@pytest.mark.parametrize("scorer", ROLES)
def test_the_loss_and_its_gradients_follow_the_formula(scorer):
    torch.manual_seed(0)
    settings = CompletionSettings(scorer, dimension=WIDTH, negatives=6, l2=0.03)
    start = starting_relation(scorer, WIDTH)
    tables = [
        SparseTable(ENTITIES, torch.zeros(WIDTH), 1),
        SparseTable(2, start, 1),
        SparseTable(2, start, 1),
    ]
    facts, text = [(0, 0, 1), (0, 0, 2), (3, 1, 2), (4, 0, 2)], [(0, 0, 3), (5, 1, 6), (5, 1, 1)]
    batch = next(batches(np.array(facts), np.array(text), ENTITIES, settings))
    found = batch_loss(*tables, batch, settings)

    entity, wanted = tables[0].weight, 0
    for known, table, weight in (facts, tables[1], 1), (text, tables[2], 0.25):
        for s, r, o in known:
            loss = 0.03 * (entity[s].square().sum() + entity[o].square().sum())
            for wrong in [(s, r, n) for n in batch.negatives], [(n, r, o) for n in batch.negatives]:
                rivals = [(s, r, o), *(each for each in wrong if each not in known)]
                scores = [formula(scorer, entity[h], table.weight[r], entity[t]) for h, _, t in rivals]
                loss = loss - torch.stack(scores).log_softmax(0)[0]
            wanted = wanted + weight * loss / 7
    torch.testing.assert_close(found, wanted)
    weights = [table.weight for table in tables]
    gradients = torch.autograd.grad(found, weights)
    assert all(each.is_sparse for each in gradients)
    torch.testing.assert_close([each.to_dense() for each in gradients], torch.autograd.grad(wanted, weights))


@given(triples, triples)
def test_an_epoch_has_each_triple_once_and_no_known_answer_as_a_negative(facts, text):
    stream = batches(np.array(facts), np.array(text), ENTITIES, CompletionSettings(batch_size=8, negatives=5))
    seen = [], []
    for _ in range(math.ceil((len(facts) + len(text)) / 8)):
        batch = next(stream)
        rows = [(facts, *row) for row in batch.facts.tolist()] + [(text, *row) for row in batch.text.tolist()]
        objects = [[(s, r, n) in known for n in batch.negatives] for known, s, r, _ in rows]
        subjects = [[(n, r, o) in known for n in batch.negatives] for known, _, r, o in rows]
        assert batch.known.tolist() == objects + subjects
        for kept, part in zip(seen, batch[:2], strict=True):
            kept += map(tuple, part.tolist())
    assert list(map(sorted, seen)) == [sorted(facts), sorted(text)]


def test_the_packed_convolution_equals_one_path_at_a_time():
    paths = [["<a>"], ["<a>", "word", "<b>"], ["<b>", "other", "<a>", "word", "<a>"]]
    module, ids = Convolved(paths, torch.ones(3)), {"<a>": 0, "word": 1, "<b>": 2, "other": 3}
    filters = module.filters.weight.view(100, 3, 50).transpose(1, 2)
    wanted = []
    for number in (asked := [2, 0, 0, 1]):
        vectors = module.tokens.weight[[ids[token] for token in paths[number]]]
        pooled = functional.conv1d(vectors.T, filters, module.filters.bias, padding=1).tanh().amax(1)
        wanted.append(module.weight @ pooled + module.bias)
    torch.testing.assert_close(module(np.array(asked)), torch.stack(wanted))


def test_pretrained_embeddings_are_projected_and_frozen():
    embeddings = np.arange(6, dtype=np.float16).reshape(3, 2)
    module = Pretrained(embeddings, torch.ones(5))
    torch.testing.assert_close(module(np.array([2]))[0], module.weight @ torch.tensor([4.0, 5.0]) + 1)
    assert [name for name, _ in module.named_parameters()] == ["weight", "bias"]


@pytest.mark.parametrize("scorer", ROLES)
def test_suggestions_follow_the_formula_and_leave_out_what_is_known(scorer):
    torch.manual_seed(0)
    names, entity = list("abcdefg"), torch.randn(ENTITIES, WIDTH)
    relation = torch.randn(2, WIDTH * len(ROLES[scorer]))
    facts = {"train": [(0, 0, 1), (6, 1, 6)], "dev": [(0, 0, 2)], "test": [(3, 0, 1)]}
    parts = {part: np.array(rows) for part, rows in facts.items()}
    model = CompletionModel(scorer, pa.array(names), pa.array(["r", "same"]), entity, relation, parts, [], {})
    for question, end, rows in [
        ({"head": "a", "relation": "r"}, 2, [(0, 0, o) for o in (3, 4, 5, 6)]),
        ({"tail": "b", "relation": "r"}, 0, [(s, 0, 1) for s in (2, 4, 5, 6)]),
        ({"head": "a", "relation": "same"}, 2, [(0, 1, o) for o in range(ENTITIES)]),
    ]:
        shares = torch.stack(
            [formula(scorer, entity[s], relation[r], entity[o]) for s, r, o in rows]
        ).softmax(0)
        wanted = sorted(zip(shares.tolist(), (names[row[end]] for row in rows), strict=True), reverse=True)
        found = model.suggest(**question)
        assert [each[end] for each in found] == [name for _, name in wanted]
        assert [each.score for each in found] == pytest.approx([share for share, _ in wanted], abs=1e-6)


@given(triples, st.integers(0, 99))
def test_ranks_are_filtered_and_ties_take_their_mean(facts, seed):
    table = np.random.default_rng(seed).integers(3, size=(ENTITIES, 2, ENTITIES)).astype(np.float32)
    wanted = []
    for s, r, o in facts:
        rivals = [o, *(n for n in range(ENTITIES) if (s, r, n) not in facts)]
        wanted.append(rankdata(-table[s, r, rivals])[0])
    rows = np.array(facts * 5)  # often more than one batch
    found = filtered_ranks(lambda s, r: torch.from_numpy(table[s, r]), rows, known_objects(rows))
    assert found.tolist() == wanted * 5


def test_the_figures_and_the_baseline():
    assert figures(np.array([1, 10, 10.5, 4])) == pytest.approx(
        {"facts": 4, "mrr": 25 * (1 + 0.1 + 1 / 10.5 + 0.25), "hits@1": 25, "hits@10": 75}
    )
    assert figures(np.array([]))["mrr"] is None
    scorer = by_frequency(np.array([(0, 0, 1), (2, 0, 1), (1, 0, 2), (0, 1, 0)]), 3)
    assert scorer(np.zeros(3), np.array([1, 0, 2])).tolist() == [[1, 0, 0], [0, 2, 1], [0, 0, 0]]


def descend(table, steps, **options):
    def losses(rows):
        return {"loss": table(rows).square().sum()}

    groups = [{"params": [table.weight], "weight_decay": 0, "sparse": True}]
    task = Task(table, groups, [np.array([0, 2, 0])] * steps, steps, losses, len, **options)
    return train(task, Optimization(lr=0.1, warmup=0, decay=False, clip=None))


def test_sparse_tables_follow_row_wise_adagrad():
    table = SparseTable(3, torch.ones(2), 1)
    wanted, squares, uses = table.weight.detach().clone(), torch.zeros(3, 1), torch.tensor([[2], [0], [1]])
    for _ in range(3):
        squares += uses * (2 * wanted).square().mean(1, keepdim=True)
        wanted -= 0.1 * uses * 2 * wanted / (squares + 1e-20).sqrt()
    descend(table, 3)
    torch.testing.assert_close(table.weight, wanted)


def test_training_stops_when_dev_stalls():
    scores = iter([1, 0, 2, 0, 0, 9])
    assert (
        descend(SparseTable(3, torch.ones(2)), 50, validate=scores.__next__, validate_every=2, patience=2)
        == 6
    )
    assert list(scores) == [9]
