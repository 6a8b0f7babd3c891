import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from tests.kernels.checks import DEVICE, DTYPES, assert_matches, noise_of, randn
from tests.kernels.compile_check import compile_launches


def kernel(x, bias, residual, scale, shift, noise):
    from relspace.kernels.residual_norm_triton import ResidualNorm

    return ResidualNorm.apply(x, bias, residual, scale, shift, 1e-5, *noise, torch.is_grad_enabled())


def drop(x, noise):
    from relspace.kernels.dropout_triton import SeededDropout

    return SeededDropout.apply(x, *noise)


def tensors_of(height, width, dtype=torch.float32):
    return randn((height, width), (width,), (height, width), (width,), (width,), dtype=dtype)


def check(tensors, noise, weights):
    """The two outputs are used with these weights; None leaves one unused."""
    factors = drop(torch.ones(tensors[0].shape, device=DEVICE), noise)

    def mix(outputs):
        return sum(weight * out for weight, out in zip(weights, outputs, strict=True) if weight)

    def oracle(x, bias, residual, scale, shift):
        return mix([functional.layer_norm(residual + (x + bias) * factors, bias.shape, scale, shift)] * 2)

    assert_matches(lambda *leaves: mix(kernel(*leaves, noise)), oracle, tensors)


@settings(max_examples=20)
@given(
    st.integers(0, 20),
    st.sampled_from([5, 32, 100, 768, 2500]),
    st.sampled_from(DTYPES),
    st.sampled_from([0.0, 0.3]),
    st.sampled_from([(1, None), (None, 1), (1, 2)]),
)
def test_kernel_matches_torch(height, width, dtype, rate, weights):
    check(tensors_of(height, width, dtype), noise_of(rate), weights)


def test_a_program_takes_several_tiles(monkeypatch):
    monkeypatch.setattr("relspace.kernels.residual_norm_triton.BACKWARD_PROGRAMS", 2)
    check(tensors_of(11, 768), noise_of(0.1), (1, 2))


def test_the_output_is_the_same_without_gradients():
    tensors = tensors_of(5, 100)
    expected = kernel(*tensors, noise_of(0.1))
    with torch.no_grad():
        torch.testing.assert_close(kernel(*tensors, noise_of(0.1)), expected)


@pytest.mark.gpu
def test_kernel_works_past_two_billion_elements():
    row, bias, _, scale, shift = tensors_of(1, 1024, torch.bfloat16)
    x = row.repeat(2**21 + 3, 1).requires_grad_()
    out = kernel(x, bias, x.detach(), scale, shift, noise_of(0))[0]
    out.backward(out.detach())
    torch.testing.assert_close(out[-1], out[0])
    torch.testing.assert_close(x.grad[-1], x.grad[0])


def launch_for_bert():
    tensors = [tensor.requires_grad_() for tensor in tensors_of(100, 768, torch.bfloat16)]
    drop(sum(kernel(*tensors, noise_of(0.1))), noise_of(0.1)).sum().backward()
    with torch.no_grad():
        kernel(*tensors, (0.0, None))


def test_kernels_compile_without_spilling_registers():
    assert not [each for each in compile_launches(launch_for_bert) if each.spilled_bytes]
