"""Losses over a head's outputs. A row of `targets` is 1 at each of its labels and 0 elsewhere."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from relspace.finetune.recipes import LossName


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Several labels share their row's probability equally."""
    return F.cross_entropy(logits, targets / targets.sum(1, keepdim=True).clamp(min=1))


def confidence_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy, and -log(1 - sum of squared probabilities) for the rows with no relation."""
    log_p = logits.log_softmax(1)
    # 1 - p rounds to 0 only for the top label, so that one is summed from the others.
    top = torch.zeros_like(log_p, dtype=torch.bool).scatter(1, log_p.argmax(1, keepdim=True), True)
    others = log_p.masked_fill(top, -torch.inf)
    log_rest = torch.where(top, others.logsumexp(1, keepdim=True), torch.log1p(-others.exp()))
    unrelated = -(log_p + log_rest).logsumexp(1) * (targets.sum(1) == 0)
    return cross_entropy(logits, targets) + unrelated.mean()


def multi_label_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="sum") / len(logits)


LOSSES: dict[LossName, Callable[[Tensor, Tensor], Tensor]] = {
    "cross-entropy": cross_entropy,
    "confidence": confidence_loss,
    "multi-label": multi_label_loss,
}
