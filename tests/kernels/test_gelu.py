import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from tests.kernels.checks import DEVICE, DTYPES, assert_matches, randn
from tests.kernels.compile_check import compile_launches


def kernel(x, bias):
    from relspace.kernels.gelu_triton import BiasGelu

    return BiasGelu.apply(x, bias)


@settings(max_examples=12)
@given(st.integers(0, 140), st.integers(1, 300), st.sampled_from(DTYPES))
def test_kernel_matches_torch(height, width, dtype):
    tensors = [3 * tensor for tensor in randn((height, width), (width,), dtype=dtype)]
    assert_matches(kernel, lambda x, bias: functional.gelu(x + bias), tensors)


@pytest.mark.gpu
def test_kernel_works_past_two_billion_elements():
    row, bias = randn((1, 4096), (4096,), dtype=torch.bfloat16)
    x = row.repeat(2**19 + 3, 1).requires_grad_()
    out = kernel(x, bias)
    out.backward(out.detach())
    assert torch.equal(out[-1], out[0])
    assert torch.equal(x.grad[-1], x.grad[0])


def launch_for_bert():
    for bias_dtype in (torch.bfloat16, torch.float32):
        x = torch.empty(100, 3072, dtype=torch.bfloat16, device=DEVICE, requires_grad=True)
        kernel(x, x.new_empty(3072, dtype=bias_dtype)).sum().backward()


def test_kernels_compile_without_spilling_registers():
    assert not [each for each in compile_launches(launch_for_bert) if each.spilled_bytes]
