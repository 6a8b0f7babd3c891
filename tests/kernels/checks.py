"""Compares a kernel with the same maths in float64, on the GPU if there is one."""

import torch

from relspace.kernels.dropout import Dropout

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# Triton's interpreter gets bf16 products wrong.
DTYPES = [torch.float32, torch.float16, *([torch.bfloat16] if DEVICE.type == "cuda" else [])]
TOLERANCES = {torch.float32: 2e-5, torch.float16: 3e-3, torch.bfloat16: 2e-2}


def randn(*shapes, dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(DEVICE, dtype) for shape in shapes]


def noise_of(rate, seed=2**40 + 1):
    return Dropout(rate, torch.tensor(seed, device=DEVICE))


def _with_gradients(function, tensors):
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    out = function(*leaves)
    (d_out,) = randn(out.shape[::-1], dtype=out.dtype)
    return [out.detach(), *torch.autograd.grad(out, leaves, d_out.T)]


def assert_matches(function, oracle, tensors):
    """In the output and in every gradient."""
    expected = _with_gradients(oracle, [tensor.double() for tensor in tensors])
    for number, (found, exact) in enumerate(zip(_with_gradients(function, tensors), expected, strict=True)):
        assert found.shape == exact.shape
        allowed = TOLERANCES[tensors[0].dtype] * (exact.norm() + 0.1)
        assert (found - exact).norm() <= allowed, f"result {number}"
