"""A linear layer with gradients, through oneDNN on x86 processors."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from relspace.kernels import products


def linear(x: Tensor, weight: Tensor, bias: Tensor, *, gelu: bool = False) -> Tensor:
    """`x @ weight.T + bias` for a matrix `x`, then GELU if asked. A prepacked weight allows no gradients."""
    bias = bias.to(x.dtype)
    if not torch.is_grad_enabled():
        return products.linear(x, weight, bias, gelu=gelu)
    multiply = _OneDnnLinear.apply if products.takes_onednn(x) and len(x) else functional.linear
    out = multiply(x, weight, bias)
    return functional.gelu(out) if gelu else out


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return products.linear(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, ...]:
        x, weight = ctx.saved_tensors
        return products.linear(d_out, weight.T), products.linear(d_out.T, x.T), d_out.sum(0)
