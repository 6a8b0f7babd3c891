"""The label-aware contrastive loss, and its PyTorch twin.

With s the scaled similarity and L(a) the log-sum-exp of s(a, n) over the rows n of other labels, an anchor a
and its positive p cost softplus(L(a) - s(a, p)). The anchor's other positives are not in the denominator.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from relspace.kernels import dispatch
from relspace.kernels.products import linear, multiply_into, transposed_product_buffer

TWIN_BAND_ROWS = 256
# Smaller terms cannot change a float32 sum, and subnormal numbers are slow on many CPUs.
SMALLEST_EXPONENT = -40.0


def contrastive_loss(vectors: Tensor, labels: Tensor, temperature: float = 0.05) -> Tensor:
    """The mean loss over ordered same-label pairs, by cosine; 0 without a positive or a negative pair."""
    anchors = _anchor_range(vectors, labels, slice(None), temperature)
    if dispatch.has_kernels(vectors.device) and anchors:
        from relspace.kernels.contrastive_triton import fused_contrastive

        return fused_contrastive(vectors, labels, anchors, temperature, mean=True)
    total = contrastive_sum_twin(vectors, labels, slice(None), temperature)
    return total / positive_pairs(labels).clamp(min=1)


def contrastive_sum(
    columns: Tensor,
    labels: Tensor,
    rows: slice,
    temperature: float = 0.05,
    *,
    normalize: bool = True,
    partner_only: bool = False,
) -> Tensor:
    """The summed loss of the anchors `columns[rows]` against the whole batch `columns`.

    `normalize=False` scores by dot product, still over the temperature. `partner_only` ignores every row of
    an anchor a's label but row a ^ 1. An anchor with no negative adds 0.
    """
    anchors = _anchor_range(columns, labels, rows, temperature)
    if dispatch.has_kernels(columns.device) and anchors:
        from relspace.kernels.contrastive_triton import fused_contrastive

        return fused_contrastive(
            columns, labels, anchors, temperature, normalize=normalize, partner_only=partner_only
        )
    return contrastive_sum_twin(
        columns, labels, rows, temperature, normalize=normalize, partner_only=partner_only
    )


def positive_pairs(labels: Tensor) -> Tensor:
    """The number of ordered pairs of distinct rows with one label, without waiting for the device."""
    ordered = labels.sort().values
    first_of_label = torch.searchsorted(ordered, ordered)
    return 2 * (torch.arange(len(labels), device=labels.device) - first_of_label).sum()


def contrastive_sum_twin(
    columns: Tensor,
    labels: Tensor,
    rows: slice,
    temperature: float = 0.05,
    *,
    normalize: bool = True,
    partner_only: bool = False,
) -> Tensor:
    """`contrastive_sum` in plain PyTorch, always in float32."""
    anchors = _anchor_range(columns, labels, rows, temperature)
    if not torch.is_grad_enabled():
        columns = columns.detach()
    with torch.autocast(columns.device.type, enabled=False):
        columns = functional.normalize(columns.float()) if normalize else columns.float()
        return _TwinSum.apply(columns.contiguous(), labels, anchors, 1 / temperature, partner_only)


def _anchor_range(columns: Tensor, labels: Tensor, rows: slice, temperature: float) -> range:
    if columns.ndim != 2 or labels.shape != columns.shape[:1]:
        raise ValueError(f"expected (N, D) vectors and N labels, not {columns.shape} and {labels.shape}")
    if not temperature > 0:
        raise ValueError(f"the temperature must be positive, not {temperature}")
    start, stop, step = rows.indices(len(columns))
    if step != 1:
        raise ValueError(f"the rows must be contiguous, not {rows}")
    return range(start, max(start, stop))


class _TwinSum(torch.autograd.Function):
    """Takes the gradient while each band of scores is at hand, so that no band is kept or computed twice."""

    @staticmethod
    def forward(
        ctx: Any, columns: Tensor, labels: Tensor, anchors: range, scale: float, partner_only: bool
    ) -> Tensor:
        total = columns.new_zeros((), dtype=torch.float64)
        gradient = transposed_product_buffer(columns).zero_() if columns.requires_grad else None
        for start in anchors[::TWIN_BAND_ROWS]:
            band = slice(start, min(start + TWIN_BAND_ROWS, anchors.stop))
            scaled = columns[band] * scale
            scores = linear(scaled, columns)
            total += _replace_scores_by_gradient(scores, labels, band, partner_only)
            if gradient is not None:
                gradient[band].add_(linear(scores, columns.T), alpha=scale)
                multiply_into(gradient, scores.T, scaled, add=True)
        ctx.save_for_backward(gradient)
        return total.float()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.saved_tensors[0].contiguous() * upstream, None, None, None, None


def _replace_scores_by_gradient(scores: Tensor, labels: Tensor, band: slice, partner_only: bool) -> Tensor:
    """Returns the band's loss."""
    row, column = same_label = (labels[band, None] == labels).nonzero(as_tuple=True)
    anchor = row + band.start
    is_positive = column == anchor ^ 1 if partner_only else column != anchor
    positive_scores = scores[same_label]

    scores[same_label] = -torch.inf
    peak = scores.amax(1)
    scores.sub_(peak.nan_to_num(neginf=0)[:, None]).clamp_(min=SMALLEST_EXPONENT)
    mass = scores.mul_(math.log2(math.e)).exp2_().sum(1)  # three times as fast as exp_
    margins = torch.where(is_positive, peak[row] - positive_scores + mass.log()[row], -torch.inf)

    pulls = margins.sigmoid()
    scores *= (torch.zeros_like(mass).index_add_(0, row, pulls) / mass)[:, None]
    scores[same_label] = -pulls
    return functional.softplus(margins).sum()
