"""Bias, dropout, residual and LayerNorm in one operation, and its PyTorch twin."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from relspace.kernels import dispatch
from relspace.kernels.dropout import Dropout, dropout_twin
from relspace.kernels.linear import linear


class Norm(NamedTuple):
    scale: Tensor
    shift: Tensor
    epsilon: float


def linear_residual_norm(
    x: Tensor, weight: Tensor, bias: Tensor, residual: Tensor, norm: Norm, noise: Dropout
) -> tuple[Tensor, Tensor]:
    """`norm(residual + dropout(x @ weight.T + bias))`, twice.

    Give one to the next layer and the other to the next residual: the kernel then adds their two
    gradients as it reads them, which saves autograd a pass over memory.
    """
    if dispatch.takes_kernel(x):
        return residual_norm(functional.linear(x, weight), bias, residual, norm, noise)
    out = layer_norm(residual + dropout_twin(linear(x, weight, bias), noise), norm)
    return out, out


def sum_norm(x: Tensor, bias: Tensor, other: Tensor, norm: Norm) -> Tensor:
    """`norm(x + bias + other)`."""
    if dispatch.takes_kernel(x):
        return residual_norm(x, bias, other, norm, None)[0]
    return layer_norm(x + bias + other, norm)


def layer_norm(x: Tensor, norm: Norm) -> Tensor:
    return functional.layer_norm(x, x.shape[1:], norm.scale.to(x.dtype), norm.shift.to(x.dtype), norm.epsilon)


def residual_norm(
    x: Tensor, bias: Tensor, residual: Tensor, norm: Norm, noise: Dropout | None
) -> tuple[Tensor, Tensor]:
    """The kernel, for a product that is already made."""
    from relspace.kernels.residual_norm_triton import ResidualNorm

    return ResidualNorm.apply(x, bias, residual, *norm, *(noise or (0.0, None)), torch.is_grad_enabled())
