"""What the tests of both losses share."""

import contextlib

import pytest
import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Not 1, so that a backward pass that forgets its upstream gradient fails.
UPSTREAM = 0.37
INFINITIES_ARE_MEANT = pytest.mark.filterwarnings("ignore::RuntimeWarning:triton.runtime.interpreter")


def value_and_gradients(function, *tensors):
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    value = function(*leaves)
    return value.detach(), *torch.autograd.grad(value * UPSTREAM, leaves)


def assert_near(actual, expected, tolerance, floor=1e-6):
    """Within a share of the largest expected entry: small entries are differences of large terms."""
    largest = expected.abs().max().item() if expected.numel() else 0
    torch.testing.assert_close(
        actual.to(expected), expected, rtol=0, atol=tolerance * largest + floor, check_stride=False
    )


@contextlib.contextmanager
def no_host_sync():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def peak_gpu_bytes(function):
    """The function's result, and the most memory it held beyond what was there before."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    result = function()
    return result, torch.cuda.max_memory_allocated() - before
