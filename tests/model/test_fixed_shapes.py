import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from relspace.kernels.tiles import plan_tiles
from relspace.model.encoder.fixed_shapes import Capacity, token_bucket
from relspace.model.encoder.tensors import KernelArrays
from relspace.model.inputs.packing import PackedBatch, bounds_of
from tests.model.encoders import random_batch


def arrays_of(lengths, rows):
    return KernelArrays.of(random_batch(lengths, rows), np.arange(3))


@given(st.integers(1, 10**7))
def test_buckets_waste_little(tokens):
    assert 0 <= token_bucket(tokens) - tokens < max(128, tokens / 32)
    assert token_bucket(token_bucket(tokens)) == token_bucket(tokens)


@given(st.lists(st.tuples(st.lists(st.integers(1, 200), min_size=1), st.integers(0, 300)), max_size=5))
def test_any_batch_fits_its_own_bucket_and_the_largest_with_every_token_in_one_tile(batches):
    capacity = Capacity()
    for lengths, rows in batches:
        arrays = arrays_of(lengths, rows)
        capacity = capacity.grown_for(arrays)
        assert capacity.grown_for(arrays) == capacity
        for tokens in (token_bucket(sum(lengths)), capacity.tokens):
            filled = capacity.fill(arrays, tokens)
            assert tokens <= capacity.tokens
            assert (len(filled.short_tiles), len(filled.long_tiles), len(filled.rows)) == capacity[1:]
            tiles = [*filled.short_tiles, *filled.long_tiles]
            assert sorted(t for start, stop, _, _ in tiles for t in range(start, stop)) == list(range(tokens))
            assert filled.rows.max() < tokens


def test_a_long_run_needs_few_recordings():
    random, capacity, shapes = np.random.default_rng(0), Capacity(), set()
    for _ in range(300):
        lengths = random.gamma(8, 4, 1024).astype(int) + 1
        arrays = arrays_of(lengths, 2048 + random.binomial(lengths.sum(), 0.15))
        capacity = capacity.grown_for(arrays)
        shapes.add((capacity, token_bucket(len(arrays.ids))))
    assert len(shapes) <= 8


def test_a_large_batch_is_reordered_to_fill_its_tiles():
    random = np.random.default_rng(0)
    bounds = bounds_of(np.r_[random.integers(8, 56, 600), 0, 64, 65, 130])
    batch = PackedBatch(np.arange(bounds[-1]), bounds, random.integers(bounds[-1], size=50))
    ids, positions, _, short, long, rows = batch.plan
    assert sorted(ids) == batch.ids.tolist() and (ids[rows] == batch.rows).all()
    assert (positions == batch.positions[ids]).all() and (np.diff(ids)[positions[1:] > 0] == 1).all()
    assert len(long) == 5 and len(short) < 1.03 * bounds[-1] / 64 < 0.85 * len(plan_tiles(bounds)[0])
