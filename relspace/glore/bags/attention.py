"""Selective attention over the sentences of a bag (Lin et al. 2016), for bags that lie end to end."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from relspace.finetune.heads import Head
from relspace.kernels.linear import linear
from relspace.model.encoder.inference import length_sorted_batches
from relspace.model.inputs.packing import bounds_of, concatenated_ranges

DROPOUT = 0.5
CELLS_AT_ONCE = 2**21


def owners_of(sizes: np.ndarray, device: torch.device) -> Tensor:
    """Each sentence's bag."""
    return torch.from_numpy(np.repeat(np.arange(len(sizes)), sizes)).to(device, non_blocking=True)


def bag_sums(values: Tensor, owner: Tensor, count: int) -> Tensor:
    return values.new_zeros(count, values.shape[1]).index_add_(0, owner, values)


def bag_softmax(scores: Tensor, owner: Tensor, count: int) -> Tensor:
    """Normalises each column within each bag."""
    largest = scores.new_full((count, scores.shape[1]), -torch.inf)
    largest.scatter_reduce_(0, owner[:, None].expand_as(scores), scores.detach(), "amax")
    weights = (scores - largest[owner]).exp()
    return weights / bag_sums(weights, owner, count)[owner]


class BagAttention(Head):
    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.output, self.diagonal = nn.Linear(2 * width, outputs), nn.Parameter(torch.ones(2 * width))

    def bag_logits(self, features: Tensor, sizes: np.ndarray, labels: Tensor) -> Tensor:
        """For training: each bag attends with its own label."""
        owner, count = owners_of(sizes, features.device), len(sizes)
        queries = (self.output.weight[labels] * self.diagonal).index_select(0, owner)
        weights = bag_softmax((features * queries).sum(1, keepdim=True), owner, count)
        return self.output(F.dropout(bag_sums(weights * features, owner, count), DROPOUT, self.training))

    def forward(self, features: Tensor) -> Tensor:
        """All that scoring needs of a sentence: its logits, then its raw attention under each label."""
        weight, bias = self.output.weight, self.output.bias
        return linear(features, torch.cat([weight, weight * self.diagonal]), F.pad(bias, (0, len(bias))))


def bag_probabilities(logits: Tensor, attention: Tensor, sizes: np.ndarray) -> Tensor:
    """A row a bag: each label's probability when the bag attends with that label."""
    starts, labels, device = bounds_of(sizes)[:-1], logits.shape[1], logits.device
    probabilities = logits[starts].softmax(1)  # right for a bag of one sentence, as most are
    several = np.flatnonzero(sizes > 1)
    for group in length_sorted_batches((sizes[several] + labels) * labels, CELLS_AT_ONCE):
        bags = several[group]
        rows = torch.from_numpy(concatenated_ranges(starts[bags], sizes[bags])).to(device, non_blocking=True)
        probabilities[bags] = _attended(logits[rows], attention[rows], sizes[bags])
    return probabilities


def _attended(logits: Tensor, attention: Tensor, sizes: np.ndarray) -> Tensor:
    """The classifier is linear, so the sentences' logits are averaged in place of their longer vectors."""
    (sentences, labels), count, device = logits.shape, len(sizes), logits.device
    weights = bag_softmax(attention, owners_of(sizes, device), count)
    starts = torch.from_numpy(bounds_of(sizes)[:-1]).to(device, non_blocking=True)
    offsets = (torch.arange(labels, device=device)[:, None] * sentences + starts).flatten()
    rows = torch.arange(sentences, device=device).repeat(labels)
    mixed = F.embedding_bag(rows, logits, offsets, mode="sum", per_sample_weights=weights.T.flatten())
    return mixed.softmax(1).view(labels, count, labels).diagonal(dim1=0, dim2=2)
