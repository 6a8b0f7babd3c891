from collections import Counter
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from relspace.data.descriptions import describe
from relspace.model.folder.stored import load_vocabulary
from relspace.pretrain.sampling.pairs import EntityPairs, RelationPairs
from relspace.pretrain.sampling.randomness import random_bits, shuffled
from relspace.pretrain.sampling.sampler import Sampler, Sharding
from relspace.pretrain.settings import Training
from tests.pretrain.corpora import linked_facts, make_corpus, write_facts

SIZES = {"large": 101, "middle": 24, "small": 4, "single": 1}
HEAD_BLANK, TAIL_BLANK, MASK = 5, 6, 103


@pytest.fixture(scope="module")
def vocabulary(model):
    return load_vocabulary(model)


@pytest.fixture(scope="module")
def skewed(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("skewed")
    facts = [(f"h{i}", f"t{i}", label) for label, size in SIZES.items() for i in range(size)]
    return make_corpus([write_facts(folder / "data.jsonl", facts)], model, folder / "corpus")


def rows_of(share):
    """Each sentence's ids, and its masked places with their targets."""
    for chunk in share.chunks:
        bounds, masked = chunk.packed.bounds, chunk.packed.rows[2 * (len(chunk.packed.bounds) - 1) :]
        for start, end in pairwise(bounds):
            own = (masked >= start) & (masked < end)
            yield (
                chunk.packed.ids[start:end].tolist(),
                (masked[own] - start).tolist(),
                chunk.targets[own].tolist(),
            )


@given(st.integers(1, 3000), st.integers(0, 2**64 - 1))
def test_a_shuffle_is_a_permutation(size, key):
    assert sorted(shuffled(np.arange(size), size, np.full(size, key, np.uint64))) == list(range(size))


@pytest.mark.parametrize("size", [3, 5, 7, 30])
def test_any_two_sentences_are_as_likely_to_be_paired(size):
    keys = random_bits(1, np.arange(400 * size * size))
    first, second = (shuffled(np.full(len(keys), place), size, keys) for place in (0, 1))
    counts = np.array(
        list(Counter(zip(np.minimum(first, second), np.maximum(first, second), strict=True)).values())
    )
    assert len(counts) == size * (size - 1) // 2
    assert np.abs(counts / counts.mean() - 1).max() < 0.2


@given(st.integers(0, 2**32), st.integers(0, 10**9))
def test_an_epoch_pairs_off_each_relation(skewed, seed, epoch):
    pairs = RelationPairs(skewed, seed)
    rows, labels = pairs(epoch * pairs.per_epoch + np.arange(pairs.per_epoch))
    assert np.bincount(labels).tolist() == [50, 12, 2]
    assert len(set(rows.ravel())) == rows.size
    assert (skewed.arrays["facts"]["relation"][rows] == labels[:, None]).all()
    following = pairs((epoch + 1) * pairs.per_epoch + np.arange(pairs.per_epoch))[0]
    assert len(set(map(tuple, rows)) & set(map(tuple, following))) < 15


@pytest.mark.parametrize(("power", "shares"), [(0, [1, 1, 1]), (0.5, [50**0.5, 12**0.5, 2**0.5])])
def test_relations_can_be_reweighted(skewed, power, shares):
    rows, labels = RelationPairs(skewed, 0, power)(np.arange(6400))
    np.testing.assert_allclose(np.bincount(labels) / 6400, np.divide(shares, sum(shares)), atol=0.02)
    assert (rows[:, 0] != rows[:, 1]).all()
    assert len(set(rows.ravel())) == 129


def test_mtb_uses_every_positive_and_negatives_that_share_one_entity(model, tmp_path):
    facts = linked_facts()
    pairs = EntityPairs(make_corpus([write_facts(tmp_path / "data.jsonl", facts)], model, tmp_path / "c"), 0)
    rows, matches = pairs(np.arange(pairs.per_epoch))

    groups = [[row for row, other in enumerate(facts) if other == fact][:8] for fact in set(facts)]
    assert sorted(map(tuple, rows[matches == 1])) == sorted(p for g in groups for p in combinations(g, 2))
    assert matches.mean() == 0.5
    shared = [(facts[a][0] == facts[b][0], facts[a][1] == facts[b][1]) for a, b in rows[matches == 0]]
    assert set(shared) == {(True, False), (False, True)}


@given(st.integers(1, 3), st.integers(1, 3), st.integers(0, 10**6), st.booleans())
def test_a_batch_does_not_depend_on_how_it_is_split(corpus, vocabulary, ranks, chunks, step, described):
    descriptions = (
        {"wrote": describe("wrote", "the author of"), "founded": describe("founded")} if described else {}
    )
    arguments = (corpus, vocabulary, Training(batch_size=22), descriptions)
    whole = Sampler(*arguments, Sharding()).batch(step)
    shares = [Sampler(*arguments, Sharding(rank, ranks, chunks)).batch(step) for rank in range(ranks)]
    assert [row for share in shares for row in rows_of(share)] == list(rows_of(whole))
    assert all(np.array_equal(share.labels, whole.labels) for share in shares)


def test_blanks_and_masks_have_their_rates_and_spare_the_markers(corpus, vocabulary):
    def rows(**settings):
        share = Sampler(corpus, vocabulary, Training(batch_size=4096, **settings), {}, Sharding()).batch(0)
        return list(rows_of(share))

    masked, clean = rows(), rows(mask_probability=0)
    hidden = np.array([(HEAD_BLANK in ids, TAIL_BLANK in ids) for ids, _, _ in masked])
    np.testing.assert_allclose([*hidden.mean(0), hidden.all(1).mean()], [0.7, 0.7, 0.49], atol=0.025)

    fates = Counter()
    for (ids, places, targets), (original, _, _) in zip(masked, clean, strict=True):
        assert [original[place] for place in places] == targets
        assert all(
            a == b for place, (a, b) in enumerate(zip(ids, original, strict=True)) if place not in places
        )
        assert all(target > MASK for target in targets)
        fates.update(
            "mask" if ids[p] == MASK else "kept" if ids[p] == original[p] else "other" for p in places
        )
    ordinary = sum(each > MASK for ids, _, _ in clean for each in ids)
    assert fates.total() / ordinary == pytest.approx(0.15, abs=0.005)
    assert [fates[fate] / fates.total() for fate in ("mask", "other", "kept")] == pytest.approx(
        [0.8, 0.1, 0.1], abs=0.01
    )


def test_blanks_are_drawn_afresh(skewed, vocabulary):
    sampler = Sampler(skewed, vocabulary, Training(batch_size=128), {}, Sharding())
    patterns = {tuple(HEAD_BLANK in ids for ids, _, _ in rows_of(sampler.batch(step))) for step in range(3)}
    assert len(patterns) == 3


def test_a_description_joins_the_batches_that_hold_its_relation(corpus, vocabulary):
    training, wrote = Training(batch_size=8, mask_probability=0), list(corpus.relations).index("wrote")
    sampler = Sampler(corpus, vocabulary, training, {"wrote": describe("wrote", "the")}, Sharding())
    shares = [sampler.batch(step) for step in range(20)]
    assert {len(share.labels) for share in shares} == {8, 9}
    for share in shares:
        assert share.labels[8:].tolist() == [wrote] * (wrote in share.labels[:8])
        for ids, _, _ in list(rows_of(share))[8:]:
            assert (ids[:4], ids[5:8]) == ([101, 1, HEAD_BLANK, 2], [3, TAIL_BLANK, 4])
