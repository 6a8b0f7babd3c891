"""Linear layers, through oneDNN on x86 processors: with gradients, or prepacked and with GELU fused."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from relspace.kernels import products

TYPICAL_ROWS = 1024


@functools.cache
def _onednn_supports(dtype: torch.dtype) -> bool:
    return products.PREFER_ONEDNN and (
        dtype == torch.float32 or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )


def takes_onednn(x: Tensor) -> bool:
    return x.is_cpu and not torch.compiler.is_compiling() and _onednn_supports(x.dtype)


def prepack(weight: Tensor) -> Tensor:
    """A copy in the order in which oneDNN reads it, for `linear` without gradients."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, TYPICAL_ROWS)


def linear(x: Tensor, weight: Tensor, bias: Tensor, *, gelu: bool = False) -> Tensor:
    """`x @ weight.T + bias` for a matrix `x`, then GELU if asked."""
    bias = bias.to(x.dtype)
    if not len(x) and weight.is_mkldnn:
        return x.new_empty(0, len(weight))
    if not takes_onednn(x) or not len(x):
        out = functional.linear(x, weight, bias)
    elif torch.is_grad_enabled():
        out = _OneDnnLinear.apply(x, weight, bias)
    else:
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "gelu" if gelu else "none", [], "none")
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
