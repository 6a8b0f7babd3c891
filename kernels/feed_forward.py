"""BERT's feed-forward half of a layer. On Hopper, GELU and its slope ride in the products' epilogues."""

import functools

import torch
from torch import Tensor

from relspace.kernels import dispatch
from relspace.kernels.dropout import Dropout
from relspace.kernels.gelu import linear_gelu
from relspace.kernels.residual_norm import Norm, linear_residual_norm, residual_norm

FUSED_CAPABILITY = 9
"""Its tiles were chosen on that generation. Elsewhere cuBLAS does the products."""
WIDTH_MULTIPLE = 64


def feed_forward(
    x: Tensor, up: Tensor, up_bias: Tensor, down: Tensor, down_bias: Tensor,
    residual: Tensor, norm: Norm, noise: Dropout,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """`linear_residual_norm` of `linear_gelu`."""
    if dispatch.takes_kernel(x) and _fuses(x.device, x.dtype, *up.shape) and len(x):
        from relspace.kernels.feed_forward_triton import FeedForward

        product = FeedForward.apply(x, up, up_bias, down, torch.is_grad_enabled())
        return residual_norm(product, down_bias, residual, norm, noise)
    return linear_residual_norm(linear_gelu(x, up, up_bias), down, down_bias, residual, norm, noise)


@functools.cache
def _fuses(device: torch.device, dtype: torch.dtype, inner: int, width: int) -> bool:
    fits = dtype.itemsize == 2 and not (inner % WIDTH_MULTIPLE or width % WIDTH_MULTIPLE)
    return fits and device.type == "cuda" and torch.cuda.get_device_capability(device)[0] == FUSED_CAPABILITY
