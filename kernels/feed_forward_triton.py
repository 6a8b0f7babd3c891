# mypy: allow-untyped-defs
"""The two products that make the wide activations, each with its elementwise work as the epilogue.

The forward pass stores GELU's slope where its input would be, so the backward epilogue is one product.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from relspace.kernels.gelu_triton import normal


class Tiling(NamedTuple):
    rows: int
    columns: int
    depth: int
    stages: int
    warps: int
    resident: int
    """Programs that each multiprocessor keeps for all tiles. With 0, each tile has its own."""


FORWARD = Tiling(128, 128, 64, 3, 8, 0)
BACKWARD = Tiling(128, 128, 64, 3, 8, 0)
INFERENCE = Tiling(128, 128, 64, 3, 8, 0)


@triton.jit
def _epilogue(product, vector, out, slopes, row, column, INNER: tl.constexpr, BACKWARD: tl.constexpr):
    columns = column + tl.arange(0, product.shape[1])
    if BACKWARD:
        product *= slopes.load([row, column]).to(tl.float32)
        band = vector + tl.cast(row // product.shape[0], tl.int64) * INNER
        tl.store(band + columns, tl.sum(product, 0), columns < INNER)
    else:
        product += tl.load(vector + columns, columns < INNER, 0.0).to(tl.float32)[None, :]
        cumulative, density = normal(product)
        if slopes is not None:
            slopes.store([row, column], (cumulative + product * density).to(out.dtype))
        product *= cumulative
    out.store([row, column], product.to(out.dtype))


@triton.jit(do_not_specialize=["height"])
def widen(
    x, weight, vector, out, slopes, height, INNER: tl.constexpr, WIDTH: tl.constexpr, BACKWARD: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr, RESIDENT: tl.constexpr,
):  # fmt: skip
    """`vector` is the bias, or in the backward pass receives each band's sums for its gradient."""
    across: tl.constexpr = (INNER + COLUMNS - 1) // COLUMNS
    tiles = tl.cdiv(height, ROWS) * across
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=RESIDENT):
        row, column = tile // across * ROWS, tile % across * COLUMNS
        product = tl.zeros((ROWS, COLUMNS), tl.float32)
        for step in range(WIDTH // DEPTH):
            if BACKWARD:
                factor = weight.load([step * DEPTH, column])
            else:
                factor = weight.load([column, step * DEPTH]).T
            product = tl.dot(x.load([row, step * DEPTH]), factor, product)
        # In halves, which need half the shared memory on their way out.
        left, right = tl.split(tl.permute(tl.reshape(product, (ROWS, 2, COLUMNS // 2)), (0, 2, 1)))
        _epilogue(left, vector, out, slopes, row, column, INNER, BACKWARD)
        _epilogue(right, vector, out, slopes, row, column + COLUMNS // 2, INNER, BACKWARD)


def _tiled(matrix: Tensor, block: list[int]) -> TensorDescriptor:
    """With its own strides, since torch lets those of a single row be anything."""
    return TensorDescriptor(matrix, list(matrix.shape), [matrix.shape[1], 1], block)


def _widen(
    x: Tensor, weight: Tensor, vector: Tensor, slopes: Tensor | None, tiling: Tiling, backward: bool
) -> Tensor:
    (height, width), (rows, columns, depth, stages, warps, resident) = x.shape, tiling
    out = x.new_empty(height, inner := weight.shape[backward])
    programs = triton.cdiv(height, rows) * triton.cdiv(inner, columns)
    if resident and x.is_cuda:
        programs = min(programs, resident * torch.cuda.get_device_properties(x.device).multi_processor_count)
    widen[(programs,)](
        _tiled(x, [rows, depth]), _tiled(weight, [depth, columns] if backward else [columns, depth]), vector,
        _tiled(out, [rows, columns // 2]), None if slopes is None else _tiled(slopes, [rows, columns // 2]),
        height, inner, width, backward, rows, columns, depth, resident > 0,
        num_stages=stages, num_warps=warps,
    )  # fmt: skip
    return out


class FeedForward(torch.autograd.Function):
    """`gelu(x @ up.T + bias) @ down.T`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, up: Tensor, bias: Tensor, down: Tensor, for_backward: bool) -> Tensor:
        x = x.contiguous()
        slopes = x.new_empty(len(x), len(up)) if for_backward else None
        hidden = _widen(x, up, bias, slopes, FORWARD if for_backward else INFERENCE, False)
        ctx.save_for_backward(x, up, down, hidden, slopes)
        ctx.bias_dtype = bias.dtype
        return hidden @ down.T

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        x, up, down, hidden, slopes = ctx.saved_tensors
        sums = x.new_empty(triton.cdiv(len(x), BACKWARD.rows), len(up), dtype=torch.float32)
        d_wide = _widen(d_out := d_out.contiguous(), down, sums, slopes, BACKWARD, True)
        return d_wide @ up, d_wide.T @ x, sums.sum(0).to(ctx.bias_dtype), d_out.T @ hidden, None
