import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from relspace.kernels.attention import Tiles, attention_twin, plan_groups
from relspace.kernels.tiles import TILE, plan_tiles
from relspace.model.inputs.packing import bounds_of
from tests.kernels.checks import DEVICE, DTYPES, assert_matches, noise_of, randn
from tests.kernels.compile_check import compile_launches

MIXED = [5, 59, 1, 64, 65, 0, 3, 130, 17]


def tiles_of(lengths):
    sentences = np.repeat(np.arange(len(lengths)), lengths)
    return Tiles(*(torch.from_numpy(a).to(DEVICE) for a in (*plan_tiles(bounds_of(lengths)), sentences)))


def kernel(qkv, lengths, heads, noise, bias=None):
    from relspace.kernels.attention_triton import Attention

    bias = qkv.new_zeros(qkv.shape[1]) if bias is None else bias
    return Attention.apply(qkv, bias, *tiles_of(lengths), heads, *noise)


def twin(qkv, lengths, heads, noise):
    return attention_twin(qkv, plan_groups(bounds_of(lengths), qkv.device, qkv.dtype), heads, noise)


def dense(qkv, lengths, heads, factors=1):
    sentences = tiles_of(lengths).sentences
    q, k, v = qkv.unflatten(1, (3, heads, -1)).permute(1, 2, 0, 3)
    scores = (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(sentences[:, None] != sentences, -torch.inf)
    return (scores.softmax(-1) * factors @ v).transpose(0, 1).flatten(1)


def dropout_factors(attend, lengths, heads, noise):
    """Equal scores and one-hot values make attention write out its own mask, 64 keys at a time."""
    sizes = torch.tensor(np.repeat(lengths, lengths), device=DEVICE)
    pieces = []
    for values in torch.eye(len(sizes), -(-len(sizes) // 64) * 64, device=DEVICE).split(64, 1):
        qkv = torch.cat([values.new_zeros(len(sizes), 2 * heads * 64), values.repeat(1, heads)], 1)
        pieces.append(attend(qkv, lengths, heads, noise).unflatten(1, (heads, 64)))
    return (torch.cat(pieces, 2)[..., : len(sizes)] * sizes[:, None, None]).transpose(0, 1)


@given(st.lists(st.integers(0, 200), max_size=30))
def test_tiles_cover_each_token_once_and_see_its_whole_sentence(lengths):
    bounds = bounds_of(np.array(lengths, np.int64))
    short, long = plan_tiles(bounds)
    covered = [token for start, stop, _, _ in [*short, *long] for token in range(start, stop)]
    assert sorted(covered) == list(range(bounds[-1]))
    assert all(stop - start <= TILE for start, stop, _, _ in [*short, *long])
    assert np.isin(short, bounds).all()
    assert {(first, last) for _, _, first, last in long} <= set(itertools.pairwise(bounds))


@settings(max_examples=20)
@given(st.lists(st.integers(1, 20) | st.integers(1, 150), min_size=1, max_size=6))
def test_twin_matches_dense_attention(lengths):
    tensors = randn((sum(lengths), 3 * 2 * 8))
    assert_matches(lambda x: twin(x, lengths, 2, noise_of(0)), lambda x: dense(x, lengths, 2), tensors)


@pytest.mark.parametrize(("size", "dtype"), [*zip([16, 32, 64, 128, 26], itertools.cycle(DTYPES))])
def test_kernel_matches_twin_with_the_bias_gradient(size, dtype):
    assert_matches(
        lambda x, bias: kernel(x + bias.detach(), MIXED, 2, noise_of(0), bias),
        lambda x, bias: twin(x + bias, MIXED, 2, noise_of(0)),
        randn((sum(MIXED), 3 * 2 * size), (3 * 2 * size,), dtype=dtype),
    )


@settings(max_examples=5)
@given(st.lists(st.integers(1, 80), min_size=1, max_size=4))
def test_kernel_matches_twin_at_any_lengths_and_large_scores(lengths):
    assert_matches(
        lambda x: kernel(3 * x, lengths, 1, noise_of(0)),
        lambda x: twin(3 * x, lengths, 1, noise_of(0)),
        randn((sum(lengths), 3 * 16)),
    )


@pytest.mark.parametrize("attend", [kernel, *([twin] if DEVICE.type == "cpu" else [])])
def test_dropout_is_fair_and_the_backward_pass_uses_the_same_mask(attend):
    lengths, noise = [20, 20, 88], noise_of(0.25)
    factors = dropout_factors(attend, lengths, 2, noise)
    within = torch.block_diag(*(torch.ones(n, n, dtype=torch.bool, device=DEVICE) for n in lengths))
    kept = factors > 0
    torch.testing.assert_close(factors, kept * within / 0.75)
    assert kept[:, within].float().mean().item() == pytest.approx(0.75, abs=0.015)
    for one, other in [
        (kept[0, within], kept[1, within]),
        (kept[:, :20, :20], kept[:, 20:40, 20:40]),
        (kept[:, 40:, 40:64], kept[:, 40:, 104:]),
        (kept[:, 40:64, 40:], kept[:, 104:, 40:]),
    ]:
        assert (one == other).float().mean().item() == pytest.approx(0.75**2 + 0.25**2, abs=0.06)
    tensors = randn((sum(lengths), 3 * 2 * 16))
    assert_matches(lambda x: attend(x, lengths, 2, noise), lambda x: dense(x, lengths, 2, factors), tensors)


@pytest.mark.gpu
def test_kernel_works_past_two_billion_elements():
    lengths = [60, 100] * 6000
    qkv = torch.randn(160, 2304, device=DEVICE, dtype=torch.bfloat16).repeat(6000, 1).requires_grad_()
    assert qkv.numel() > 2**31
    out = kernel(qkv, lengths, 12, noise_of(0))
    out.backward(out.detach())
    assert torch.equal(out[-160:], out[:160])
    assert torch.equal(qkv.grad[-160:], qkv.grad[:160])


def launch_for_bert():
    qkv = torch.empty(100, 2304, dtype=torch.bfloat16, device=DEVICE, requires_grad=True)
    kernel(qkv, [30, 70], 12, noise_of(0.1)).sum().backward()


def test_kernels_compile_and_short_sentences_spill_no_registers():
    kernels = compile_launches(launch_for_bert)
    assert len(kernels) == 8
    assert not [each for each in kernels if each.name.startswith("short") and each.spilled_bytes]
