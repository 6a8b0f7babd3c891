# mypy: allow-untyped-defs
"""Bias, dropout, residual and LayerNorm in one pass. The backward pass draws the mask again."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from relspace.kernels.dropout_triton import dropout_constants, kept

TILE_ELEMENTS = 2048
BACKWARD_PROGRAMS = 512
"""About four for each multiprocessor. Each one sums the vectors' gradients over its own rows."""


@triton.jit
def _vector(pointer, columns, WIDTH: tl.constexpr):
    return tl.load(pointer + columns, columns < WIDTH, 0.0).to(tl.float32)[None, :]


@triton.jit(do_not_specialize=["height", "threshold"], do_not_specialize_on_alignment=["seed"])
def norm_forward(
    x, bias, residual, scale, shift, seed, out, standardised, inverse_deviations, height, epsilon,
    WIDTH: tl.constexpr, threshold, boost,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    columns = tl.arange(0, COLUMNS)
    at = rows[:, None] * WIDTH + columns[None, :]
    inside = (rows < height)[:, None] & (columns < WIDTH)[None, :]
    z = tl.load(x + at, inside, 0.0).to(tl.float32) + _vector(bias, columns, WIDTH)
    if boost is not None:
        z = tl.where(kept(seed, rows, 0, COLUMNS, threshold), z * boost, 0.0)
    z += tl.load(residual + at, inside, 0.0).to(tl.float32)
    z = tl.where(inside, z - tl.sum(z, 1)[:, None] / WIDTH, 0.0)
    inverse_deviation = tl.rsqrt(tl.sum(z * z, 1) / WIDTH + epsilon)
    z *= inverse_deviation[:, None]
    tl.store(out + at, z * _vector(scale, columns, WIDTH) + _vector(shift, columns, WIDTH), inside)
    if standardised is not None:
        tl.store(standardised + at, z, inside)
        tl.store(inverse_deviations + rows, inverse_deviation, rows < height)


@triton.jit(do_not_specialize=["height", "threshold"], do_not_specialize_on_alignment=["seed"])
def norm_backward(
    d_out, d_copy, standardised, inverse_deviations, scale, seed, d_x, d_residual, sums, height,
    WIDTH: tl.constexpr, threshold, boost,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    columns = tl.arange(0, COLUMNS)
    gain = _vector(scale, columns, WIDTH)
    d_bias = tl.zeros((ROWS, COLUMNS), tl.float32)
    d_scale = tl.zeros((ROWS, COLUMNS), tl.float32)
    d_shift = tl.zeros((ROWS, COLUMNS), tl.float32)
    first = tl.program_id(0) * ROWS
    while first < height:
        rows = first.to(tl.int64) + tl.arange(0, ROWS)
        at = rows[:, None] * WIDTH + columns[None, :]
        inside = (rows < height)[:, None] & (columns < WIDTH)[None, :]
        z = tl.load(standardised + at, inside, 0.0).to(tl.float32)
        d_z = tl.load(d_out + at, inside, 0.0).to(tl.float32)
        if d_copy is not None:
            d_z += tl.load(d_copy + at, inside, 0.0).to(tl.float32)
        inverse_deviation = tl.load(inverse_deviations + rows, rows < height, 0.0)
        d_scale += d_z * z
        d_shift += d_z
        d_z *= gain
        d_z -= (tl.sum(d_z, 1)[:, None] + z * tl.sum(d_z * z, 1)[:, None]) / WIDTH
        d_z *= inverse_deviation[:, None]
        tl.store(d_residual + at, d_z, inside)
        if boost is not None:
            d_z = tl.where(kept(seed, rows, 0, COLUMNS, threshold), d_z * boost, 0.0)
        tl.store(d_x + at, d_z, inside)
        d_bias += d_z
        first += tl.num_programs(0) * ROWS
    own = sums + tl.program_id(0) * 3 * WIDTH + columns
    tl.store(own, tl.sum(d_bias, 0), columns < WIDTH)
    tl.store(own + WIDTH, tl.sum(d_scale, 0), columns < WIDTH)
    tl.store(own + 2 * WIDTH, tl.sum(d_shift, 0), columns < WIDTH)


def _constants(width: int, rate: float) -> dict[str, Any]:
    columns = max(8, triton.next_power_of_2(width))
    tile = {"ROWS": max(1, TILE_ELEMENTS // columns), "COLUMNS": columns}
    return (
        {"WIDTH": width, "num_warps": 4 if columns <= TILE_ELEMENTS else 8} | tile | dropout_constants(rate)
    )


class ResidualNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, bias: Tensor, residual: Tensor, scale: Tensor, shift: Tensor,
        epsilon: float, rate: float, seed: Tensor | None, for_backward: bool,
    ) -> tuple[Tensor, Tensor]:  # fmt: skip
        height, width = x.shape
        out = x.new_empty(x.shape)
        saved = (
            (x.new_empty(x.shape), x.new_empty(height, dtype=torch.float32)) if for_backward else (None, None)
        )
        ctx.constants = _constants(width, rate)
        norm_forward[(triton.cdiv(height, ctx.constants["ROWS"]),)](
            x.contiguous(), bias, residual.contiguous(), scale, shift, seed, out, *saved, height, epsilon,
            **ctx.constants,
        )  # fmt: skip
        ctx.save_for_backward(*saved, scale, seed)
        ctx.set_materialize_grads(False)
        return out, out.detach()

    @staticmethod
    def backward(ctx: Any, d_out: Tensor | None, d_copy: Tensor | None) -> tuple[Tensor | None, ...]:
        standardised, inverse_deviations, scale, seed = ctx.saved_tensors
        height, width = standardised.shape
        incoming = [gradient.contiguous() for gradient in (d_out, d_copy) if gradient is not None]
        d_x, d_residual = torch.empty_like(standardised), torch.empty_like(standardised)
        programs = min(triton.cdiv(height, ctx.constants["ROWS"]), BACKWARD_PROGRAMS)
        sums = inverse_deviations.new_empty(programs, 3, width)
        norm_backward[(programs,)](
            *[*incoming, None][:2], standardised, inverse_deviations, scale, seed, d_x, d_residual, sums,
            height, **ctx.constants,
        )  # fmt: skip
        d_bias, d_scale, d_shift = sums.sum(0).to(scale.dtype)
        return d_x, d_bias, d_residual, d_scale, d_shift, None, None, None, None
