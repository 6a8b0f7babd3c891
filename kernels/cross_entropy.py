"""A linear layer and its cross-entropy in one operation, and its PyTorch twin.

The logits exist for one band of rows at a time. Each band is overwritten by its gradient and multiplied out
at once, so the backward pass only scales the results.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from relspace.kernels import dispatch
from relspace.kernels.products import (
    linear,
    multiply_into,
    operand_dtype,
    round_up,
    transposed_product_buffer,
)

IGNORED_TARGET = -100
KERNEL_BAND_BYTES = 2**30
# glibc maps a block of 32 MiB or more afresh each time, and its page faults cost as much as a product.
TWIN_BAND_BYTES = 30 * 2**20
TWIN_SOFTMAX_ROWS = 32
FEWEST_BAND_ROWS = 128


class _Plan(NamedTuple):
    replace_logits_by_gradient: Callable[[Tensor, Tensor, Tensor, int], None]
    band_bytes: int
    class_multiple: int


def linear_cross_entropy(hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    """The float32 sum of the cross-entropies of `hidden @ weight.T + bias`. A target of -100 adds nothing."""
    implementation = (
        linear_cross_entropy_kernel if dispatch.has_kernels(hidden.device) else linear_cross_entropy_twin
    )
    return implementation(hidden, weight, bias, targets)


def linear_cross_entropy_kernel(hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    from relspace.kernels.cross_entropy_triton import replace_logits_by_gradient

    # cuBLAS leaves its fast path unless the vocabulary is a multiple of 8; 64 also suits cache lines.
    return _run(hidden, weight, bias, targets, _Plan(replace_logits_by_gradient, KERNEL_BAND_BYTES, 64))


def linear_cross_entropy_twin(hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    return _run(hidden, weight, bias, targets, _Plan(_replace_logits_by_gradient, TWIN_BAND_BYTES, 1))


def _run(hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, plan: _Plan) -> Tensor:
    if (
        hidden.ndim != 2
        or targets.shape != hidden.shape[:1]
        or weight.shape != (*bias.shape, hidden.shape[1])
    ):
        shapes = [tuple(each.shape) for each in (hidden, weight, bias, targets)]
        raise ValueError(f"expected shapes (N, D), (V, D), (V,) and (N,), not {shapes}")
    if not torch.is_grad_enabled():
        hidden, weight, bias = hidden.detach(), weight.detach(), bias.detach()
    dtype = operand_dtype(hidden)
    with torch.autocast(hidden.device.type, enabled=False):
        return _LinearCrossEntropy.apply(hidden, weight, bias, targets.long().contiguous(), dtype, plan)


class _LinearCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor,
        targets: Tensor,
        dtype: torch.dtype,
        plan: _Plan,
    ) -> Tensor:
        ctx.dtypes = hidden.dtype, weight.dtype, bias.dtype
        rows, classes = len(hidden), len(weight)
        padded = round_up(classes, plan.class_multiple)
        hidden = hidden.to(dtype).contiguous()
        weight, bias = _pad(weight, padded, 0, dtype), _pad(bias, padded, -torch.inf, dtype)

        losses = hidden.new_empty(rows, dtype=torch.float32)
        hidden_gradient = torch.empty_like(hidden, dtype=torch.float32)
        weight_gradient = transposed_product_buffer(weight)
        bias_gradient = losses.new_zeros(padded)
        if not rows:
            weight_gradient.zero_()
        for band in _even_bands(rows, max(FEWEST_BAND_ROWS, plan.band_bytes // (padded * dtype.itemsize))):
            logits = linear(hidden[band], weight, bias)
            plan.replace_logits_by_gradient(logits, targets[band], losses[band], IGNORED_TARGET)
            if any(ctx.needs_input_grad):
                multiply_into(hidden_gradient[band], logits, weight)
                multiply_into(weight_gradient, logits.T, hidden[band], add=band.start > 0)
                bias_gradient += logits.sum(0)
            del logits  # or two bands would exist at once
        ctx.save_for_backward(hidden_gradient, weight_gradient[:classes], bias_gradient[:classes])
        return losses.sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [
            torch.mul(gradient, upstream, out=gradient.new_empty(gradient.shape, dtype=dtype))
            for gradient, dtype in zip(ctx.saved_tensors, ctx.dtypes, strict=True)
        ]
        return *gradients, None, None, None


def _pad(tensor: Tensor, length: int, value: float, dtype: torch.dtype) -> Tensor:
    if length == len(tensor):
        return tensor.to(dtype).contiguous()
    padded = tensor.new_empty(length, *tensor.shape[1:], dtype=dtype)
    padded[: len(tensor)].copy_(tensor)
    padded[len(tensor) :].fill_(value)
    return padded


def _even_bands(rows: int, limit: int) -> list[slice]:
    """Bands of nearly one size, each a multiple of 16 rows but for the last."""
    size = round_up(rows // (rows // limit + 1) + 1, 16)
    return [slice(start, start + size) for start in range(0, rows, size)]


def _replace_logits_by_gradient(logits: Tensor, targets: Tensor, losses: Tensor, ignored: int) -> None:
    skipped = targets == ignored
    targets = targets.masked_fill(skipped, 0)[:, None]
    # A few rows at a time, so that the float32 work stays in the cache.
    for block, target, loss in zip(
        *(x.split(TWIN_SOFTMAX_ROWS) for x in (logits, targets, losses)), strict=True
    ):
        values = block.float()
        values -= values.amax(1, keepdim=True)
        target_logit = values.gather(1, target)
        mass = values.mul_(math.log2(math.e)).exp2_().sum(1, keepdim=True)
        loss.copy_((mass.log() - target_logit)[:, 0])
        block.copy_(values.scatter_add_(1, target, -mass).mul_(1 / mass))
    losses[skipped] = 0
    logits[skipped.nonzero()[:, 0]] = 0
