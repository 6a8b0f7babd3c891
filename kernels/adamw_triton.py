# mypy: allow-untyped-defs
"""AdamW in one pass over memory: it reads a 16-bit gradient as it is, and writes the 16-bit weights."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from relspace.kernels.adamw import AdamWState, AdamWStep

BLOCK = 1024


@triton.jit
def adamw_kernel(
    master, exp_avg, exp_avg_sq, weights, gradient, clip, count,
    shrink, step_size, first_share, second_share, inverse_correction, eps, BLOCK: tl.constexpr,
):  # fmt: skip
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    slope = tl.load(gradient + at, inside).to(tl.float32) * (1 / tl.load(clip))
    first, second = tl.load(exp_avg + at, inside), tl.load(exp_avg_sq + at, inside)
    first += first_share * (slope - first)
    second += second_share * (slope * slope - second)
    change = step_size * first / (tl.sqrt(second) * inverse_correction + eps)
    value = tl.load(master + at, inside) * shrink - change
    tl.store(exp_avg + at, first, inside)
    tl.store(exp_avg_sq + at, second, inside)
    tl.store(master + at, value, inside)
    tl.store(weights + at, value, inside)


def fused_adamw_step(
    state: AdamWState, weights: Tensor, gradient: Tensor, clip: Tensor, step: AdamWStep
) -> None:
    first, second = step.betas
    with torch.cuda.device_of(weights):
        adamw_kernel[(triton.cdiv(len(weights), BLOCK),)](
            *state, weights, gradient, clip, len(weights), 1.0 - step.lr * step.weight_decay,
            step.lr / (1 - first**step.number), 1 - first, 1 - second, (1 - second**step.number) ** -0.5,
            step.eps, BLOCK,
        )  # fmt: skip
