import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from tests.kernels.checks import DEVICE, DTYPES, TOLERANCES, assert_matches, randn
from tests.kernels.compile_check import compile_launches


def kernel(*tensors):
    from relspace.kernels.feed_forward_triton import FeedForward

    return FeedForward.apply(*tensors, torch.is_grad_enabled())


def plain(x, up, bias, down):
    return functional.gelu(x @ up.T + bias) @ down.T


@settings(max_examples=4)
@given(st.integers(1, 300), st.sampled_from([(64, 64), (128, 320)]), st.sampled_from(DTYPES[1:]))
def test_kernel_matches_torch(height, widths, dtype):
    width, inner = widths
    x, up, bias, down = randn((height, width), (inner, width), (inner,), (width, inner), dtype=dtype)
    tensors = [x, up / 8, bias, down / 8]
    assert_matches(kernel, plain, tensors)
    with torch.no_grad():
        exact = plain(*(each.double() for each in tensors))
        assert (kernel(*tensors) - exact).norm() < TOLERANCES[dtype] * exact.norm()


def launch_for_bert():
    shapes = (100, 768), (3072, 768), (3072,), (768, 3072)
    tensors = [torch.empty(x, dtype=torch.bfloat16, device=DEVICE, requires_grad=True) for x in shapes]
    kernel(*tensors).sum().backward()
    with torch.no_grad():
        kernel(*tensors)


def test_kernels_compile():
    assert len(compile_launches(launch_for_bert, [90])) >= 3
