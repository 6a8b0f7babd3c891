# mypy: allow-untyped-defs
"""Attention kernels for short sentences: a program takes one head of one 64-token tile.

A tile of whole sentences needs no loop, and its backward pass computes the weights once. The tiles of a
longer sentence loop over one another, as in FlashAttention (Dao et al., 2022).
"""

import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from relspace.kernels import tiles
from relspace.kernels.dropout_triton import dropout_constants, random_bits

TILE = tl.constexpr(tiles.TILE)
LOG2_E = tl.constexpr(math.log2(math.e))
MASKED = tl.constexpr(-1e30)
INDEXES = ["table", "sentences", "seed"]


@triton.jit
def _program(table, HEADS: tl.constexpr):
    row = table + tl.program_id(0) // HEADS * 4
    start, stop = tl.load(row).to(tl.int32), tl.load(row + 1).to(tl.int32)
    first, last = tl.load(row + 2).to(tl.int32), tl.load(row + 3).to(tl.int32)
    return tl.program_id(0) % HEADS, start, stop, first, last


@triton.jit
def _span(pointer, start, stop, STRIDE: tl.constexpr, SIZE: tl.constexpr, BLOCK: tl.constexpr):
    rows, columns = tl.arange(0, TILE)[:, None], tl.arange(0, BLOCK)[None, :]
    return pointer + start.to(tl.int64) * STRIDE + (rows * STRIDE + columns), (rows < stop - start) & (
        columns < SIZE
    )


@triton.jit
def _load(pointer, start, stop, STRIDE: tl.constexpr, SIZE: tl.constexpr, BLOCK: tl.constexpr):
    pointers, inside = _span(pointer, start, stop, STRIDE, SIZE, BLOCK)
    return tl.load(pointers, inside, 0.0)


@triton.jit
def _store(pointer, values, start, stop, STRIDE: tl.constexpr, SIZE: tl.constexpr):
    pointers, inside = _span(pointer, start, stop, STRIDE, SIZE, values.shape[1])
    tl.store(pointers, values.to(pointer.dtype.element_ty), inside)


@triton.jit
def _store_with_sum(pointer, sums, values, start, stop, STRIDE: tl.constexpr, SIZE: tl.constexpr):
    _store(pointer, values, start, stop, STRIDE, SIZE)
    columns = tl.arange(0, values.shape[1])
    tl.store(sums + columns, tl.sum(values, 0), columns < SIZE)


@triton.jit
def _dot(a, b):
    return tl.dot(a.to(b.dtype), b, input_precision="ieee" if b.dtype == tl.float32 else None)


@triton.jit
def _same_sentence(sentences, start, stop):
    """The unused rows of a tile count as one more sentence, so every row has a key."""
    tokens = start + tl.arange(0, TILE)
    own = tl.load(sentences + tokens, tokens < stop, -1).to(tl.int32)
    return own[:, None] == own[None, :]


@triton.jit
def _scores(q, k, visible, SCALE: tl.constexpr):
    """In base 2."""
    return tl.where(visible, _dot(q, tl.trans(k)) * (SCALE * LOG2_E), MASKED)


@triton.jit
def _factors(seed, head, start, key_offset, threshold, boost):
    """What dropout multiplies a tile of weights by."""
    if boost is not None:
        bits = random_bits(seed, start + tl.arange(0, TILE), key_offset // 8 + tl.arange(0, TILE // 8), head)
        # A thread holds two adjacent columns in every eight of a product. Give it all of one draw.
        bits = tl.permute(tl.reshape(bits, (TILE, TILE // 32, 4, 4, 2)), (0, 1, 3, 2, 4))
        factors = tl.where(tl.reshape(bits, (TILE, TILE)) >= threshold, boost, 0.0)
    else:
        factors = tl.full((TILE, TILE), 1.0, tl.float32)
    return factors


@triton.jit(do_not_specialize=["threshold"], do_not_specialize_on_alignment=INDEXES)
def short_forward(
    qkv, out, table, sentences, seed, HEADS: tl.constexpr, SIZE: tl.constexpr, BLOCK: tl.constexpr,
    SCALE: tl.constexpr, threshold, boost,
):  # fmt: skip
    WIDTH: tl.constexpr = HEADS * SIZE
    head, start, stop, _first, _last = _program(table, HEADS)
    if start < stop:
        qkv += head * SIZE
        q = _load(qkv, start, stop, 3 * WIDTH, SIZE, BLOCK)
        k = _load(qkv + WIDTH, start, stop, 3 * WIDTH, SIZE, BLOCK)
        v = _load(qkv + 2 * WIDTH, start, stop, 3 * WIDTH, SIZE, BLOCK)
        scores = _scores(q, k, _same_sentence(sentences, start, stop), SCALE)
        weights = tl.exp2(scores - tl.max(scores, 1)[:, None])
        attended = _dot(weights * _factors(seed, head, start, 0, threshold, boost), v)
        _store(out + head * SIZE, attended * (1 / tl.sum(weights, 1))[:, None], start, stop, WIDTH, SIZE)


@triton.jit(do_not_specialize=["threshold"], do_not_specialize_on_alignment=INDEXES)
def short_backward(
    qkv, d_out, d_qkv, sums, table, sentences, seed, HEADS: tl.constexpr, SIZE: tl.constexpr,
    BLOCK: tl.constexpr, SCALE: tl.constexpr, threshold, boost,
):  # fmt: skip
    WIDTH: tl.constexpr = HEADS * SIZE
    head, start, stop, _first, _last = _program(table, HEADS)
    if start < stop:
        qkv += head * SIZE
        d_qkv += head * SIZE
        sums += (tl.program_id(0) // HEADS).to(tl.int64) * 3 * WIDTH + head * SIZE
        q = _load(qkv, start, stop, 3 * WIDTH, SIZE, BLOCK)
        k = _load(qkv + WIDTH, start, stop, 3 * WIDTH, SIZE, BLOCK)
        v = _load(qkv + 2 * WIDTH, start, stop, 3 * WIDTH, SIZE, BLOCK)
        d_attended = _load(d_out + head * SIZE, start, stop, WIDTH, SIZE, BLOCK)
        scores = _scores(q, k, _same_sentence(sentences, start, stop), SCALE)
        weights = tl.exp2(scores - tl.max(scores, 1)[:, None])
        weights *= (1 / tl.sum(weights, 1))[:, None]
        dropped = weights * _factors(seed, head, start, 0, threshold, boost)
        pulls = dropped * _dot(d_attended, tl.trans(v))
        d_scores = ((pulls - weights * tl.sum(pulls, 1)[:, None]) * SCALE).to(q.dtype)
        d_v = _dot(tl.trans(dropped.to(q.dtype)), d_attended)
        _store_with_sum(d_qkv + 2 * WIDTH, sums + 2 * WIDTH, d_v, start, stop, 3 * WIDTH, SIZE)
        _store_with_sum(d_qkv, sums, _dot(d_scores, k), start, stop, 3 * WIDTH, SIZE)
        _store(d_qkv + WIDTH, _dot(tl.trans(d_scores), q), start, stop, 3 * WIDTH, SIZE)


@triton.jit(do_not_specialize=["threshold"], do_not_specialize_on_alignment=["table", "seed"])
def long_forward(
    qkv, out, log_totals, table, seed, HEADS: tl.constexpr, SIZE: tl.constexpr, BLOCK: tl.constexpr,
    SCALE: tl.constexpr, threshold, boost,
):  # fmt: skip
    WIDTH: tl.constexpr = HEADS * SIZE
    head, start, stop, first, last = _program(table, HEADS)
    if start < stop:
        qkv += head * SIZE
        q = _load(qkv, start, stop, 3 * WIDTH, SIZE, BLOCK)
        attended = tl.zeros((TILE, BLOCK), tl.float32)
        peak = tl.full((TILE,), MASKED, tl.float32)
        total = tl.zeros((TILE,), tl.float32)
        other = first
        while other < last:
            k = _load(qkv + WIDTH, other, last, 3 * WIDTH, SIZE, BLOCK)
            v = _load(qkv + 2 * WIDTH, other, last, 3 * WIDTH, SIZE, BLOCK)
            scores = _scores(q, k, tl.arange(0, TILE)[None, :] < last - other, SCALE)
            new_peak = tl.maximum(peak, tl.max(scores, 1))
            weights, shrink = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
            dropped = weights * _factors(seed, head, start, other - first, threshold, boost)
            attended = attended * shrink[:, None] + _dot(dropped, v)
            total = total * shrink + tl.sum(weights, 1)
            peak = new_peak
            other += TILE
        _store(out + head * SIZE, attended * (1 / total)[:, None], start, stop, WIDTH, SIZE)
        tl.store(
            log_totals + tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE), peak + tl.log2(total)
        )


@triton.jit
def _long_pair(
    qkv, out, d_out, log_totals, seed, head, queries, keys, first, last,
    WIDTH: tl.constexpr, SIZE: tl.constexpr, BLOCK: tl.constexpr,
    SCALE: tl.constexpr, threshold, boost,
):  # fmt: skip
    """The backward pass of the tile that starts at `queries` attending to the one at `keys`."""
    q = _load(qkv, queries, last, 3 * WIDTH, SIZE, BLOCK)
    k = _load(qkv + WIDTH, keys, last, 3 * WIDTH, SIZE, BLOCK)
    v = _load(qkv + 2 * WIDTH, keys, last, 3 * WIDTH, SIZE, BLOCK)
    d_attended = _load(d_out, queries, last, WIDTH, SIZE, BLOCK)
    mean_pull = tl.sum(_load(out, queries, last, WIDTH, SIZE, BLOCK).to(tl.float32) * d_attended, 1)
    scores = _scores(q, k, tl.arange(0, TILE)[None, :] < last - keys, SCALE)
    weights = tl.exp2(scores - tl.load(log_totals + tl.arange(0, TILE))[:, None])
    dropped = weights * _factors(seed, head, queries, keys - first, threshold, boost)
    d_scores = (dropped * _dot(d_attended, tl.trans(v)) - weights * mean_pull[:, None]) * SCALE
    return q, k, d_attended, dropped.to(q.dtype), d_scores.to(q.dtype)


@triton.jit(do_not_specialize=["threshold"], do_not_specialize_on_alignment=["table", "seed"])
def long_backward(
    qkv, out, d_out, log_totals, d_qkv, sums, table, seed, HEADS: tl.constexpr, SIZE: tl.constexpr,
    BLOCK: tl.constexpr, SCALE: tl.constexpr, threshold, boost,
):  # fmt: skip
    WIDTH: tl.constexpr = HEADS * SIZE
    head, start, stop, first, last = _program(table, HEADS)
    if start < stop:
        qkv += head * SIZE
        out += head * SIZE
        d_out += head * SIZE
        d_qkv += head * SIZE
        sums += (tl.program_id(0) // HEADS).to(tl.int64) * 3 * WIDTH + head * SIZE
        log_totals += tl.program_id(0).to(tl.int64) * TILE
        d_q = tl.zeros((TILE, BLOCK), tl.float32)
        other = first
        while other < last:
            _q, k, _d_attended, _dropped, d_scores = _long_pair(
                qkv, out, d_out, log_totals, seed, head, start, other, first, last,
                WIDTH, SIZE, BLOCK, SCALE, threshold, boost,
            )  # fmt: skip
            d_q += _dot(d_scores, k)
            other += TILE
        _store_with_sum(d_qkv, sums, d_q, start, stop, 3 * WIDTH, SIZE)
        d_k = tl.zeros((TILE, BLOCK), tl.float32)
        d_v = tl.zeros((TILE, BLOCK), tl.float32)
        other = first
        while other < last:
            # A sentence's tiles are consecutive in the table, and so are their totals.
            q, _k, d_attended, dropped, d_scores = _long_pair(
                qkv, out, d_out, log_totals + (other - start) * HEADS, seed, head, other, start, first, last,
                WIDTH, SIZE, BLOCK, SCALE, threshold, boost,
            )  # fmt: skip
            d_k += _dot(tl.trans(d_scores), q)
            d_v += _dot(tl.trans(dropped), d_attended)
            other += TILE
        _store(d_qkv + WIDTH, d_k, start, stop, 3 * WIDTH, SIZE)
        _store_with_sum(d_qkv + 2 * WIDTH, sums + 2 * WIDTH, d_v, start, stop, 3 * WIDTH, SIZE)


def _constants(qkv: Tensor, heads: int, rate: float) -> dict[str, Any]:
    size = qkv.shape[1] // 3 // heads
    block = max(16, triton.next_power_of_2(size))
    shape = {"HEADS": heads, "SIZE": size, "BLOCK": block, "SCALE": size**-0.5}
    return shape | dropout_constants(rate) | {"num_warps": 8 if qkv.dtype == torch.float32 else 4}


def _forward_outputs(
    qkv: Tensor, _: Tensor, long: Tensor, __: Tensor, heads: int, *___: Any
) -> tuple[Tensor, Tensor]:
    log_totals = qkv.new_empty(long.shape[0], heads, tiles.TILE, dtype=torch.float32)
    return qkv.new_empty(qkv.shape[0], qkv.shape[1] // 3), log_totals


def attend(
    qkv: Tensor, short: Tensor, long: Tensor, sentences: Tensor, heads: int, rate: float, seed: Tensor
) -> tuple[Tensor, Tensor]:
    out, log_totals = _forward_outputs(qkv, short, long, sentences, heads)
    qkv, constants = qkv.contiguous(), _constants(qkv, heads, rate)
    if len(short):
        short_forward[(len(short) * heads,)](qkv, out, short, sentences, seed, **constants)
    if len(long):
        long_forward[(len(long) * heads,)](qkv, out, log_totals, long, seed, **constants)
    return out, log_totals


def attend_backward(
    qkv: Tensor, out: Tensor, log_totals: Tensor, short: Tensor, long: Tensor, sentences: Tensor,
    seed: Tensor, d_out: Tensor, heads: int, rate: float,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    qkv, d_out, constants = qkv.contiguous(), d_out.contiguous(), _constants(qkv, heads, rate)
    d_qkv = torch.empty_like(qkv)
    # The keys' bias shifts all of a query's scores alike, so its gradient stays zero.
    sums = log_totals.new_zeros(len(short) + len(long), qkv.shape[1])
    if len(short):
        short_backward[(len(short) * heads,)](qkv, d_out, d_qkv, sums, short, sentences, seed, **constants)
    if len(long):
        long_backward[(len(long) * heads,)](
            qkv, out, d_out, log_totals, d_qkv, sums[len(short) :], long, seed, **constants
        )
    return d_qkv, sums.sum(0)


# Only torch.compile goes through these: calling one imports the compiler, which takes seconds.
attend_op = torch.library.custom_op("relspace::attend", attend, mutates_args=())
attend_op.register_fake(_forward_outputs)
attend_backward_op = torch.library.custom_op("relspace::attend_backward", attend_backward, mutates_args=())
attend_backward_op.register_fake(
    lambda qkv, *_: (qkv.new_empty(qkv.shape), qkv.new_empty(qkv.shape[1], dtype=torch.float32))
)


class Attention(torch.autograd.Function):
    """`qkv` has the bias added already. It is an argument only to receive its gradient."""

    @staticmethod
    def forward(
        ctx: Any, qkv: Tensor, bias: Tensor, short: Tensor, long: Tensor, sentences: Tensor,
        heads: int, rate: float, seed: Tensor,
    ) -> Tensor:  # fmt: skip
        launch = attend_op if torch.compiler.is_compiling() else attend
        out, log_totals = launch(qkv, short, long, sentences, heads, rate, seed)
        ctx.save_for_backward(qkv, out, log_totals, short, long, sentences, seed)
        ctx.heads, ctx.rate, ctx.bias_dtype = heads, rate, bias.dtype
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        launch = attend_backward_op if torch.compiler.is_compiling() else attend_backward
        d_qkv, d_bias = launch(*ctx.saved_tensors, d_out, ctx.heads, ctx.rate)  # type: ignore[call-arg]
        return d_qkv, d_bias.to(ctx.bias_dtype), None, None, None, None, None, None
