"""Self-attention within each sentence of a flat run of tokens, and its PyTorch twin."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from relspace.kernels.dropout import Dropout, dropout_twin
from relspace.kernels.linear import linear

GROUP_STEP = 8
"""The twin pads each sentence to a multiple of this, and runs those of one padded length together."""
LONGEST_UNFUSED = 128
"""Up to this length plain products beat torch's fused CPU attention."""


class Tiles(NamedTuple):
    """The kernel's view of a batch. A tile is up to 64 tokens that one program attends from.

    A row of a table is (start, stop, first key, end of keys). Rows of zeros are ignored.
    """

    short: Tensor
    """Tiles of whole sentences."""
    long: Tensor
    """Tiles that are part of one longer sentence."""
    sentences: Tensor
    """Each token's sentence."""


class Groups(NamedTuple):
    """The twin's view of a batch: sentences of similar length, padded to the same."""

    sources: Tensor
    """The token at each padded place, group after group."""
    places: Tensor
    """Each token's padded place."""
    key_biases: list[Tensor]
    """For each group, (sentences, 1, 1, length): zero at tokens and minus infinity at padding."""


def plan_groups(bounds: np.ndarray, device: torch.device, dtype: torch.dtype) -> Groups:
    lengths = np.diff(bounds)
    classes = -(-lengths // GROUP_STEP)
    sources, real, key_biases = [], [], []
    for size in np.unique(classes[classes > 0]):
        starts, sizes = bounds[:-1][classes == size, None], lengths[classes == size, None]
        steps = np.arange(sizes.max())
        sources.append((starts + np.minimum(steps, sizes - 1)).ravel())
        real.append((steps < sizes).ravel())
        bias = np.where(steps < sizes, 0, -np.inf)[:, None, None]
        key_biases.append(torch.from_numpy(bias).to(dtype).to(device))
    tokens, occupied = np.concatenate(sources), np.flatnonzero(np.concatenate(real))
    places = np.empty_like(occupied)
    places[tokens[occupied]] = occupied
    return Groups(torch.from_numpy(tokens).to(device), torch.from_numpy(places).to(device), key_biases)


def self_attention(
    x: Tensor, weight: Tensor, bias: Tensor, plan: Tiles | Groups, heads: int, noise: Dropout
) -> Tensor:
    """Projects `x` to queries, keys and values, stacked in that order in `weight`, and attends."""
    if isinstance(plan, Groups):
        return attention_twin(linear(x, weight, bias), plan, heads, noise)
    from relspace.kernels.attention_triton import Attention

    # The product adds the bias, and the kernel sums its gradient.
    qkv = functional.linear(x, weight, bias.detach().to(x.dtype))
    return Attention.apply(qkv, bias, *plan, heads, *noise)


def attention_twin(qkv: Tensor, plan: Groups, heads: int, noise: Dropout) -> Tensor:
    padded = qkv.index_select(0, plan.sources).split([bias.numel() for bias in plan.key_biases])
    attended = []
    for group, (tokens, bias) in enumerate(zip(padded, plan.key_biases, strict=True)):
        count, length = len(bias), bias.shape[-1]
        stacked = tokens.view(count, length, 3, heads, -1).permute(2, 0, 3, 1, 4)
        if qkv.is_cpu and (noise.rate or length <= LONGEST_UNFUSED):
            q, k, v = stacked.contiguous()
            weights = torch.add(bias, q @ k.mT, alpha=1 / math.sqrt(q.shape[-1])).softmax(-1)
            out = dropout_twin(weights, noise, group) @ v
        else:
            q, k, v = stacked
            out = functional.scaled_dot_product_attention(q, k, v, bias, noise.rate)
        attended.append(out.transpose(1, 2).reshape(count * length, -1))
    return (torch.cat(attended) if len(attended) > 1 else attended[0]).index_select(0, plan.places)
