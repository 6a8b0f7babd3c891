# mypy: allow-untyped-defs
"""The contrastive loss on a GPU: cuBLAS makes a band of scores, and Triton turns it into its gradient.

The batch is laid out as [other rows | anchors], each part sorted by label, so an anchor's label fills one
span of each part. Bands of anchors go from first to last. When a band's own statistics are known, so are
those of every column up to the band's end, and there G + G^T can be formed, G being the gradient of the
scores. The columns beyond get their turn in later bands. The square case thus costs two products, not three.

Products take the vectors as they are and give float32, so no unit vector or score is rounded to bfloat16.
Inside the kernels, scores and logarithms are in base 2.
"""

import math
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from relspace.kernels.products import multiply_into, operand_dtype, round_up

BAND_ROWS = 4096
BAND_ELEMENTS = 2**28
# Both parts and the width are padded to this: cuBLAS needs 8, and Triton vectorises from 16.
ALIGNMENT = 16
STATISTICS_TILE = {"ROWS": 2, "COLUMNS": 1024}
GRADIENT_TILE = {"ROWS": 8, "COLUMNS": 1024}
VECTOR_TILE = {"ROWS": 4, "COLUMNS": 512}


class Layout(NamedTuple):
    """Positions in the padded batch: real rows fill [begin, end), and the anchors [first, end)."""

    begin: int
    first: int
    end: int
    size: int

    @classmethod
    def of(cls, count: int, anchors: range) -> "Layout":
        others = count - len(anchors)
        first = round_up(others, ALIGNMENT)
        return cls(first - others, first, first + len(anchors), first + round_up(len(anchors), ALIGNMENT))


def fused_contrastive(
    columns: Tensor,
    labels: Tensor,
    anchors: range,
    temperature: float,
    *,
    normalize: bool = True,
    partner_only: bool = False,
    mean: bool = False,
) -> Tensor:
    """The sum, or the mean over same-label pairs, of the loss of one or more anchors."""
    if not torch.is_grad_enabled():
        columns = columns.detach()
    with torch.cuda.device_of(columns):
        return _FusedContrastive.apply(columns, labels, anchors, temperature, normalize, partner_only, mean)


class _FusedContrastive(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        columns: Tensor,
        labels: Tensor,
        anchors: range,
        temperature: float,
        normalize: bool,
        partner_only: bool,
        mean: bool,
    ) -> Tensor:
        count, width = columns.shape
        begin, first, end, size = layout = Layout.of(count, anchors)
        order, spans = _sort_by_label(labels, anchors)
        vectors = columns.new_empty(size, round_up(width, ALIGNMENT), dtype=operand_dtype(columns))
        inverse_norms, log_masses, pulls, losses, pairs = statistics = columns.new_empty(
            5, size, dtype=torch.float32
        )
        _gather_vectors[(size // VECTOR_TILE["ROWS"],)](
            columns.contiguous(), order, vectors, inverse_norms, log_masses, pulls, begin, end, width,
            vectors.shape[1], NORMALIZE=normalize, **VECTOR_TILE,
        )  # fmt: skip

        band_rows = min(BAND_ROWS, size - first, round_up(max(1, BAND_ELEMENTS // size), 128))
        scores = statistics.new_empty(band_rows, size)
        gradient = None
        if columns.requires_grad:
            gradient = torch.empty_like(vectors, dtype=torch.float32)
            weights = scores if vectors.dtype == scores.dtype else vectors.new_empty(scores.shape)
        scale = math.log2(math.e) / temperature
        shared = (scores, order, spans, inverse_norms, log_masses, pulls, scale, *layout)
        for start in range(first, size, band_rows):
            rows = min(band_rows, size - start)
            stop = start + rows
            band = vectors[start:stop]
            multiply_into(scores[:rows], band, vectors.T)
            _anchor_statistics[(rows // STATISTICS_TILE["ROWS"],)](
                *shared, start, losses, pairs, PARTNER_ONLY=partner_only, **STATISTICS_TILE
            )
            if gradient is None:
                continue
            _score_gradients[(triton.cdiv(stop, GRADIENT_TILE["COLUMNS"]), rows // GRADIENT_TILE["ROWS"])](
                *shared, start, stop, weights, PARTNER_ONLY=partner_only, **GRADIENT_TILE
            )
            multiply_into(gradient[start:stop], weights[:rows, :stop], vectors[:stop])
            if start:
                multiply_into(gradient[:start], weights[:rows, :start].T, band, add=start > first)

        loss, divisor = statistics[3:, first:].sum(1)
        divisor = divisor.clamp(min=1) if mean else None
        ctx.save_for_backward(gradient, vectors, inverse_norms, order, divisor)
        ctx.settings = (layout, width, columns.dtype, temperature, normalize)
        return loss / divisor if mean else loss.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradient, vectors, inverse_norms, order, divisor = ctx.saved_tensors
        layout, width, dtype, temperature, normalize = ctx.settings
        result = gradient.new_empty(len(order), width, dtype=dtype)
        _scatter_gradients[(layout.size // VECTOR_TILE["ROWS"],)](
            gradient, vectors, inverse_norms, order, upstream, divisor, result, 1 / temperature,
            layout.begin, layout.end, width, vectors.shape[1], NORMALIZE=normalize, **VECTOR_TILE,
        )  # fmt: skip
        return result, None, None, None, None, None, None


def _sort_by_label(labels: Tensor, anchors: range) -> tuple[Tensor, Tensor]:
    """The source of each real row, and where each anchor's label starts and stops within each part."""
    own, order = labels[anchors.start : anchors.stop].sort(stable=True)
    parts = [own]
    if len(anchors) < len(labels):
        others, others_order = labels.roll(-anchors.stop)[: -len(anchors)].sort(stable=True)
        order = torch.cat([(others_order + anchors.stop) % len(labels), order + anchors.start])
        parts.append(others)
    spans = labels.new_zeros(4, len(anchors), dtype=torch.int32)
    for number, part in enumerate(parts):
        for right in (False, True):
            torch.searchsorted(part, own, right=right, out_int32=True, out=spans[2 * number + right])
    return order, spans


@triton.jit(do_not_specialize=["begin", "end"])
def _gather_vectors(
    columns, order, vectors, inverse_norms, log_masses, pulls, begin, end, width, padded_width,
    NORMALIZE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    real = _within(row, begin, end)
    source = tl.load(order + row - begin, real, 0)
    squares = tl.zeros((ROWS, COLUMNS), tl.float32)
    for offset in range(0, padded_width, COLUMNS):
        at = offset + tl.arange(0, COLUMNS)[None, :]
        values = tl.load(columns + source * width + at, real & (at < width), 0.0)
        values = values.to(tl.float32).to(vectors.dtype.element_ty)
        tl.store(vectors + row * padded_width + at, values, at < padded_width)
        squares += values.to(tl.float32) * values.to(tl.float32)
    inverse = 1 / tl.maximum(tl.sqrt(tl.sum(squares, 1, keep_dims=True)), 1e-12) if NORMALIZE else 1.0
    tl.store(inverse_norms + row, tl.where(real, inverse, 0.0))
    # Rows that are no anchor keep these, which give no gradient.
    tl.store(log_masses + row, -float("inf"))
    tl.store(pulls + row, 0.0)


@triton.jit
def _label_spans(spans, row, begin, first, end):
    """An anchor's label as two spans of positions: among the anchors, then among the other rows."""
    at = spans + row - first
    count = end - first
    return (
        first + tl.load(at, row < end, 0),
        first + tl.load(at + count, row < end, 0),
        begin + tl.load(at + 2 * count, row < end, 0),
        begin + tl.load(at + 3 * count, row < end, 0),
    )


@triton.jit
def _within(position, low, high):
    return (position - low).to(tl.uint32) < (high - low).to(tl.uint32)


@triton.jit
def _may_pair(order, row, column, begin, end, PARTNER_ONLY: tl.constexpr):
    if PARTNER_ONLY:
        partner = tl.load(order + row - begin, row < end, 0) ^ 1
        allowed = tl.load(order + column - begin, _within(column, begin, end), -1) == partner
    else:
        allowed = column != row
    return allowed


@triton.jit
def _load_scores(score_rows, inverse_norms, row_scale, column, limit):
    dots = tl.load(score_rows + column, column < limit, 0.0)
    return dots * tl.load(inverse_norms + column, column < limit, 0.0) * row_scale


@triton.jit(do_not_specialize=["begin", "end"])
def _anchor_statistics(
    scores, order, spans, inverse_norms, log_masses, pulls, scale, begin, first, end, size, start,
    losses, pairs, PARTNER_ONLY: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """For each anchor: its negatives' log-sum-exp, its loss, and that loss's derivative by the former."""
    row = start + tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    score_rows = scores + (row - start).to(tl.int64) * size
    row_scale = tl.load(inverse_norms + row) * scale
    own_low, own_high, other_low, other_high = _label_spans(spans, row, begin, first, end)

    # Each lane keeps its own peak, so the loop needs one exponential an element and no reduction.
    peaks = tl.full((ROWS, COLUMNS), -3e38, tl.float32)
    masses = tl.zeros((ROWS, COLUMNS), tl.float32)
    for offset in range(0, size, COLUMNS):
        column = offset + tl.arange(0, COLUMNS)[None, :]
        score = _load_scores(score_rows, inverse_norms, row_scale, column, size)
        same = _within(column, own_low, own_high) | _within(column, other_low, other_high)
        score = tl.where(_within(column, begin, end) & ~same, score, -float("inf"))
        ratio = tl.exp2(-tl.abs(score - peaks))
        masses = tl.where(score > peaks, masses * ratio + 1, masses + ratio)
        peaks = tl.maximum(peaks, score)
    peak = tl.max(peaks, 1, keep_dims=True)
    log_mass = peak + tl.log2(tl.sum(masses * tl.exp2(peaks - peak), 1, keep_dims=True))

    # The spans are short, and narrow tiles spare registers for the loop above.
    narrow: tl.constexpr = COLUMNS // 4
    loss = tl.zeros((ROWS, narrow), tl.float32)
    pull = tl.zeros((ROWS, narrow), tl.float32)
    for part in tl.static_range(2):
        low = other_low if part else own_low
        high = other_high if part else own_high
        for tile in range(tl.min(tl.where(high > low, low, size)) // narrow, tl.cdiv(tl.max(high), narrow)):
            column = tile * narrow + tl.arange(0, narrow)[None, :]
            positive = _within(column, low, high) & _may_pair(order, row, column, begin, end, PARTNER_ONLY)
            margin = log_mass - _load_scores(score_rows, inverse_norms, row_scale, column, size)
            ratio = tl.exp2(-tl.abs(margin))
            loss += tl.where(positive, tl.maximum(margin, 0.0) + tl.log2(1 + ratio), 0.0)
            pull += tl.where(positive, tl.where(margin > 0, 1.0, ratio) / (1 + ratio), 0.0)

    tl.store(log_masses + row, log_mass)
    tl.store(pulls + row, tl.sum(pull, 1, keep_dims=True))
    tl.store(losses + row, tl.sum(loss, 1, keep_dims=True) * 0.6931471805599453)
    tl.store(pairs + row, tl.maximum(own_high - own_low + other_high - other_low - 1, 0).to(tl.float32))


@triton.jit(do_not_specialize=["begin", "end"])
def _score_gradients(
    scores, order, spans, inverse_norms, log_masses, pulls, scale, begin, first, end, size, start,
    stop, weights, PARTNER_ONLY: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """G + G^T over the columns before `stop`, divided by both vectors' norms."""
    left = tl.program_id(0) * COLUMNS
    right = left + COLUMNS
    # Four to a thread for every type, or the compiler reshuffles each row through shared memory.
    column = tl.max_contiguous(left + tl.arange(0, COLUMNS), 4)
    column_inverse = tl.load(inverse_norms + column, column < stop, 0.0)
    column_log_mass = tl.load(log_masses + column, column < stop, 0.0)
    column_pull = tl.load(pulls + column, column < stop, 0.0)
    for step in range(ROWS):
        row = start + tl.program_id(1) * ROWS + step
        offset = (row - start).to(tl.int64) * size
        own_low, own_high, other_low, other_high = _label_spans(spans, row, begin, first, end)
        row_inverse = tl.load(inverse_norms + row)
        score = tl.load(scores + offset + column, column < stop, 0.0) * column_inverse * (row_inverse * scale)
        row_ratio = tl.exp2(score - tl.load(log_masses + row))
        column_ratio = tl.exp2(score - column_log_mass)
        # A negative's ratio is at most 1, but padding and rows that are no anchor would give 0 * inf.
        weight = tl.minimum(row_ratio, 1.0) * tl.load(pulls + row)
        weight += tl.minimum(column_ratio, 1.0) * column_pull
        if (own_low < right) & (own_high > left) | (other_low < right) & (other_high > left):
            attraction = -1 / (1 + row_ratio) - 1 / (1 + column_ratio)
            attraction = tl.where(_may_pair(order, row, column, begin, end, PARTNER_ONLY), attraction, 0.0)
            same = _within(column, own_low, own_high) | _within(column, other_low, other_high)
            weight = tl.where(same, attraction, weight)
        tl.store(weights + offset + column, weight * column_inverse * row_inverse, column < stop)


@triton.jit(do_not_specialize=["begin", "end"])
def _scatter_gradients(
    gradient, vectors, inverse_norms, order, upstream, divisor, result, scale, begin, end, width,
    padded_width, NORMALIZE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Back to the caller's order and type, less the part along each vector, which a cosine cannot see."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    real = _within(row, begin, end)
    factor = tl.load(upstream) * scale
    if divisor is not None:
        factor /= tl.load(divisor)
    inverse = tl.load(inverse_norms + row)
    products = tl.zeros((ROWS, COLUMNS), tl.float32)
    if NORMALIZE:
        for offset in range(0, width, COLUMNS):
            at = offset + tl.arange(0, COLUMNS)[None, :]
            unit = tl.load(vectors + row * padded_width + at, at < width, 0.0).to(tl.float32) * inverse
            products += unit * tl.load(gradient + row * padded_width + at, at < width, 0.0)
    along = tl.sum(products, 1, keep_dims=True)
    target = tl.load(order + row - begin, real, 0)
    for offset in range(0, width, COLUMNS):
        at = offset + tl.arange(0, COLUMNS)[None, :]
        values = tl.load(gradient + row * padded_width + at, at < width, 0.0)
        if NORMALIZE:
            values -= (
                tl.load(vectors + row * padded_width + at, at < width, 0.0).to(tl.float32) * inverse * along
            )
        tl.store(result + target * width + at, values * factor, real & (at < width))
