# mypy: allow-untyped-defs
"""The random bits of every kernel with dropout, and dropout on its own."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from relspace.kernels.dropout import threshold_of

ROWS, COLUMNS = 16, 128


def dropout_constants(rate: float) -> dict[str, Any]:
    """Every rate above 0 takes the same compiled kernel."""
    return {"threshold": threshold_of(rate), "boost": 1 / (1 - rate) if rate else None}


@triton.jit
def random_bits(seed, rows, groups, stream):
    """Eight 16-bit draws for each row and group, as (rows, groups, 2, 2, 2).

    Seven rounds are the fewest at which Philox passes the BigCrush tests (Salmon et al., 2011).
    """
    row, group = tl.broadcast(rows.to(tl.int32)[:, None], groups.to(tl.int32)[None, :])
    zero = tl.zeros_like(row)
    a, b, c, d = tl.philox(tl.load(seed), group, row, zero + stream, zero, 7)
    words = tl.join(tl.join(a, b), tl.join(c, d))
    return tl.join(words & 0xFFFF, words >> 16)


@triton.jit
def kept(seed, rows, first_column, COLUMNS: tl.constexpr, threshold):
    """The mask of a tile. It depends on each element's row and column, and not on the tiling."""
    bits = random_bits(seed, rows, first_column // 8 + tl.arange(0, COLUMNS // 8), 0)
    return tl.reshape(bits, (rows.shape[0], COLUMNS)) >= threshold


@triton.jit(do_not_specialize=["height", "threshold"], do_not_specialize_on_alignment=["seed"])
def dropout_kernel(
    x, out, seed, height, WIDTH: tl.constexpr,
    threshold, boost, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    first_column = tl.program_id(1) * COLUMNS
    columns = first_column + tl.arange(0, COLUMNS)
    at = rows[:, None] * WIDTH + columns[None, :]
    inside = (rows < height)[:, None] & (columns < WIDTH)[None, :]
    values = tl.load(x + at, inside).to(tl.float32) * boost
    tl.store(out + at, tl.where(kept(seed, rows, first_column, COLUMNS, threshold), values, 0.0), inside)


def _drop(x: Tensor, rate: float, seed: Tensor) -> Tensor:
    x = x.contiguous()
    out = torch.empty_like(x)
    height, width = x.shape
    dropout_kernel[triton.cdiv(height, ROWS), triton.cdiv(width, COLUMNS)](
        x, out, seed, height, width, threshold_of(rate), 1 / (1 - rate), ROWS, COLUMNS
    )
    return out


class SeededDropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float, seed: Tensor) -> Tensor:
        ctx.rate = rate
        ctx.save_for_backward(seed)
        return _drop(x, rate, seed)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        return _drop(d_out, ctx.rate, *ctx.saved_tensors), None, None
