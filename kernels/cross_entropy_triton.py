# mypy: allow-untyped-defs
"""Softmax cross-entropy and its gradient in one kernel, written over the logits."""

import torch
import triton
import triton.language as tl
from torch import Tensor

# Few, wide programs: the rows in flight should still be in the L2 cache for their second reading.
BLOCK = 8192
WARPS = 16


def replace_logits_by_gradient(logits: Tensor, targets: Tensor, losses: Tensor, ignored: int) -> None:
    """Fills `losses`, one for each row. A target outside the logits, other than `ignored`, costs NaN."""
    with torch.cuda.device_of(logits):
        _cross_entropy[(len(logits),)](
            logits, targets, losses, logits.shape[1], logits.stride(0),
            IGNORED=ignored, BLOCK=BLOCK, num_warps=WARPS,
        )  # fmt: skip


@triton.jit
def _cross_entropy(logits, targets, losses, classes, stride, IGNORED: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    logits += row * stride
    target = tl.load(targets + row)
    known = (target >= 0) & (target < classes)
    target_logit = tl.load(logits + target, known, float("nan")).to(tl.float32)
    to_base_2: tl.constexpr = 1.4426950408889634

    # Each lane keeps its own peak, so the loop needs one exponential an element and no reduction.
    peaks = tl.full((BLOCK,), -3e38, tl.float32)
    masses = tl.zeros((BLOCK,), tl.float32)
    for offset in range(0, classes, BLOCK):
        at = offset + tl.arange(0, BLOCK)
        logit = tl.load(logits + at, at < classes, -float("inf")).to(tl.float32)
        ratio = tl.exp2(tl.abs(logit - peaks) * -to_base_2)
        masses = tl.where(logit > peaks, masses * ratio + 1, masses + ratio)
        peaks = tl.maximum(peaks, logit)
    peak = tl.max(peaks)
    mass = tl.sum(masses * tl.exp2((peaks - peak) * to_base_2))
    tl.store(losses + row, tl.where(target == IGNORED, 0.0, peak - target_logit + tl.log(mass)))

    # Every thread must have read the target's logit before one overwrites it.
    tl.debug_barrier()
    share = tl.where(known, 1 / mass, 0.0)
    # Backwards, to begin with what was read last.
    for remaining in range(tl.cdiv(classes, BLOCK), 0, -1):
        at = (remaining - 1) * BLOCK + tl.arange(0, BLOCK)
        logit = tl.load(logits + at, at < classes, -float("inf")).to(tl.float32)
        probability = tl.exp2((logit - peak) * to_base_2) * share
        tl.store(logits + at, tl.where(at == target.to(tl.int32), probability - 1, probability), at < classes)
