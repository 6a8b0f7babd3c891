import pytest
import torch
from torch.nn import functional

from relspace.kernels.linear import linear
from relspace.kernels.products import prepack, takes_onednn
from tests.kernels.checks import assert_matches, randn


@pytest.mark.parametrize("height", [0, 1, 37])
def test_linear_and_its_gradients_match_torch(height):
    assert_matches(linear, functional.linear, randn((height, 19), (23, 19), (23,)))


@pytest.mark.parametrize("height", [0, 1, 37])
@torch.no_grad()
def test_prepacked_weights_and_fused_gelu_match_torch(height):
    x, weight, bias = (tensor.cpu() for tensor in randn((height, 19), (23, 19), (23,)))
    if not takes_onednn(x):
        pytest.skip("torch was built without oneDNN")
    expected = functional.gelu(functional.linear(x, weight, bias))
    torch.testing.assert_close(linear(x, prepack(weight), bias, gelu=True), expected)
