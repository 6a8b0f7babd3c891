# mypy: allow-untyped-defs
"""Bias and GELU in one pass. The backward pass sums the bias gradient on its way."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

FORWARD_ROWS, BACKWARD_ROWS, COLUMNS = 16, 64, 128


@triton.jit
def _tile(x, bias, height, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    across: tl.constexpr = (WIDTH + COLUMNS - 1) // COLUMNS
    band = (tl.program_id(0) // across).to(tl.int64)
    rows = band * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(0) % across * COLUMNS + tl.arange(0, COLUMNS)
    at = rows[:, None] * WIDTH + columns[None, :]
    inside = (rows < height)[:, None] & (columns < WIDTH)[None, :]
    z = tl.load(x + at, inside, 0.0).to(tl.float32)
    z += tl.load(bias + columns, columns < WIDTH, 0.0).to(tl.float32)[None, :]
    return z, 0.5 + 0.5 * tl.erf(z * 0.7071067811865476), at, inside, band, columns


@triton.jit(do_not_specialize=["height"])
def gelu_forward(x, bias, out, height, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    z, cumulative, at, inside, _band, _columns = _tile(x, bias, height, WIDTH, ROWS, COLUMNS)
    tl.store(out + at, z * cumulative, inside)


@triton.jit(do_not_specialize=["height"])
def gelu_backward(
    x, bias, d_out, d_x, band_sums, height, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    z, cumulative, at, inside, band, columns = _tile(x, bias, height, WIDTH, ROWS, COLUMNS)
    density = 0.3989422804014327 * tl.exp(-0.5 * z * z)
    d_z = tl.load(d_out + at, inside, 0.0).to(tl.float32) * (cumulative + z * density)
    tl.store(d_x + at, d_z, inside)
    tl.store(band_sums + band * WIDTH + columns, tl.sum(d_z, 0), columns < WIDTH)


class BiasGelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor) -> Tensor:
        x = x.contiguous()
        ctx.save_for_backward(x, bias)
        height, width = x.shape
        out = torch.empty_like(x)
        tiles = triton.cdiv(height, FORWARD_ROWS) * triton.cdiv(width, COLUMNS)
        gelu_forward[(tiles,)](x, bias, out, height, width, FORWARD_ROWS, COLUMNS)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, ...]:
        x, bias = ctx.saved_tensors
        height, width = x.shape
        d_x = torch.empty_like(x)
        band_sums = x.new_empty(triton.cdiv(height, BACKWARD_ROWS), width, dtype=torch.float32)
        gelu_backward[(len(band_sums) * triton.cdiv(width, COLUMNS),)](
            x, bias, d_out.contiguous(), d_x, band_sums, height, width, BACKWARD_ROWS, COLUMNS, num_warps=8
        )
        return d_x, band_sums.sum(0)
