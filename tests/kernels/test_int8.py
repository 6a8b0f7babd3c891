"""The CPU's int8 kernels against PyTorch."""

import functools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from relspace.kernels import int8

pytestmark = pytest.mark.skipif(not int8.instruction_set(), reason="needs a processor with VNNI")
WIDTHS = st.sampled_from([64, 128, 192])


@functools.cache
def operations(features=None):
    from relspace.kernels import int8_simd, simd

    return int8.Int8Operations(simd.Library(int8_simd.machine_code(features or int8.instruction_set())))


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def fitted(weight, bias, sample):
    record = int8.aligned((), int8.linear_record(*weight.shape))
    int8.quantize_linear(record, weight, bias, sample)
    return int8.Int8Linear(record)


@given(st.integers(1, 20), WIDTHS, WIDTHS, st.booleans())
def test_a_product_survives_channels_that_dwarf_the_rest(rows, inputs, outputs, gelu):
    x, weight, bias = normal(rows + 64, inputs), normal(outputs, inputs) / inputs**0.5, normal(outputs)
    x[:, 3], x[:, 7], weight[:, [3, 7]] = 60 * x[:, 3], x[:, 7] + 200, weight[:, [3, 7]] / 60
    expected = torch.tensor(x[:rows] @ weight.T + bias)
    found = operations().linear(x[:rows], fitted(weight, bias, x[rows:]), gelu=gelu)
    np.testing.assert_allclose(found, functional.gelu(expected) if gelu else expected, atol=0.09)


def test_gelu_is_the_exact_one_to_four_places():
    bias = np.append(np.linspace(-6, 6, 636, dtype=np.float32), np.float32([-1e4, -50, 50, 1e2]))
    x = np.zeros((1, 64), np.float32)
    found = operations().linear(x, fitted(np.zeros((640, 64), np.float32), bias, x), gelu=True)
    np.testing.assert_allclose(found[0], functional.gelu(torch.tensor(bias)), atol=2e-4, rtol=1e-5)


@given(st.integers(1, 9), WIDTHS)
def test_the_norm_is_layer_norm(rows, width):
    x, other, norm = normal(rows, width) + 5, normal(rows + 1, width)[1:], normal(2, width)
    expected = functional.layer_norm(torch.tensor(x + other), [width], *torch.tensor(norm), 1e-2)
    np.testing.assert_allclose(operations().add_norm(x, other, norm, 1e-2), expected, atol=1e-5)


@given(st.lists(st.integers(1, 70), min_size=1, max_size=4), st.integers(1, 3), st.sampled_from([16, 48, 64]))
def test_attention_stays_within_a_sentence(lengths, heads, size):
    qkv, expected = 3 * normal(sum(lengths), 3 * heads * size), []
    for sentence in torch.tensor(qkv).split(lengths):
        q, k, v = sentence.view(len(sentence), 3, heads, size).permute(1, 2, 0, 3)
        expected.append(functional.scaled_dot_product_attention(q, k, v).transpose(0, 1).flatten(1))
    found = operations().attend(qkv, np.cumsum([0, *lengths]), heads)
    np.testing.assert_allclose(found, torch.cat(expected), atol=2e-4)


@pytest.mark.skipif(not int8.cpu_features() >= int8.WIDE | int8.NARROW, reason="needs both kinds")
def test_both_instruction_sets_give_the_same_bits():
    x, results = normal(23, 128), []
    record = fitted(normal(384, 128) / 8, normal(384), x)
    for run in map(operations, (int8.WIDE, int8.NARROW)):
        mixed = run.attend(run.linear(x, record, gelu=True), np.array([0, 4, 23]), 2)
        results.append(run.add_norm(mixed, x, normal(2, 128), 1e-12))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("x", [normal(3, 128), normal(64, 3).T, normal(3, 64).astype(float)])
def test_an_array_that_the_kernel_would_misread_is_refused(x):
    with pytest.raises(ValueError, match="contiguous float32"):
        operations().linear(x, fitted(normal(64, 64), normal(64), normal(8, 64)))
