# mypy: allow-untyped-defs
"""Bias and GELU in one pass. The backward pass sums the bias gradient on its way."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

FORWARD_ROWS, BACKWARD_ROWS, COLUMNS = 16, 64, 128


@triton.jit
def normal(z):
    """The normal distribution and its density, to within 1e-7 (Abramowitz and Stegun, 26.2.17).

    With `tl.erf` the kernels would have about twice the instructions, and be bound by them.
    """
    density = 0.3989422804014327 * tl.exp2(-0.7213475204444817 * z * z)
    t = tl.rsqrt(1 + 0.2316419 * tl.abs(z))
    t *= t
    series = 0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429)))
    tail = density * t * series
    return tl.where(z < 0, tail, 1 - tail), density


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
    return z, at, inside, band, columns


@triton.jit(do_not_specialize=["height"])
def gelu_forward(x, bias, out, height, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    z, at, inside, _band, _columns = _tile(x, bias, height, WIDTH, ROWS, COLUMNS)
    cumulative, _density = normal(z)
    tl.store(out + at, z * cumulative, inside)


@triton.jit(do_not_specialize=["height"])
def gelu_backward(
    x, bias, d_out, d_x, band_sums, height, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    z, at, inside, band, columns = _tile(x, bias, height, WIDTH, ROWS, COLUMNS)
    cumulative, density = normal(z)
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
