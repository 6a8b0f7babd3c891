"""The Transformer and the GRU that read a path. Neither computes anything for padding."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from relspace.kernels.dropout import Dropout, dropout_twin


@dataclass(frozen=True)
class Shape:
    architecture: str
    layers: int
    width: int
    heads: int
    dimension: int
    max_length: int
    dropout: float


class Packed(NamedTuple):
    """Paths end to end, longest first, so that those of one length form a dense block."""

    ids: Tensor
    positions: Tensor
    blocks: list[tuple[int, int]]
    """The number of paths and their length."""

    def split(self, states: Tensor) -> list[Tensor]:
        """Each block's states, shaped (paths, length, width)."""
        parts = states.split([count * length for count, length in self.blocks])
        return [part.view(*block, -1) for part, block in zip(parts, self.blocks, strict=True)]

    def by_step(self, states: Tensor, backwards: bool) -> tuple[Tensor, Tensor]:
        """All paths' first states, then their second and so on, and how many paths reach each step."""
        counts, lengths = torch.tensor(self.blocks).T
        lengths, steps = lengths.repeat_interleave(counts), torch.arange(self.blocks[0][1])[:, None]
        ends, running = lengths.cumsum(0), steps < lengths
        order = (ends - 1 - steps if backwards else ends - lengths + steps)[running]
        return states.index_select(0, order.to(states.device)), running.sum(1)


class QuickDropout(nn.Dropout):
    """On a CPU, torch's own would take a third of a small encoder's step."""

    def forward(self, input: Tensor) -> Tensor:
        return dropout_twin(input, Dropout(self.p, torch.randint(2**62, ()))) if self.training else input


class Layer(nn.Module):
    """Post-LayerNorm."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        width, self.heads = shape.width, shape.heads
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.attention_norm, self.output_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = QuickDropout(shape.dropout)

    def forward(self, states: Tensor, packed: Packed) -> Tensor:
        attended = []
        for block in packed.split(self.qkv(states)):
            query, key, value = block.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            # On so few tokens, plain products are quicker than fused attention.
            mixed = (query @ key.mT * query.shape[-1] ** -0.5).softmax(-1) @ value
            attended.append(mixed.transpose(1, 2).reshape(-1, states.shape[1]))
        states = self.attention_norm(states + self.dropout(self.mix(torch.cat(attended))))
        return self.output_norm(states + self.dropout(self.down(self.up(states).relu_())))


class Transformer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.positions = nn.Embedding(shape.max_length, shape.width)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
        self.projection = nn.Linear(shape.max_length * shape.width, shape.dimension)

    def forward(self, states: Tensor, packed: Packed) -> Tensor:
        states = states + self.positions(packed.positions)
        for layer in self.layers:
            states = layer(states, packed)
        # The same as projecting the flattened path, padded with zeros.
        steps, counts = packed.by_step(states, backwards=False)
        weights = self.projection.weight.split(states.shape[1], dim=1)
        total = states.new_zeros(0, self.projection.out_features)
        for step, weight in reversed(list(zip(steps.split(counts.tolist()), weights, strict=False))):
            total = F.pad(total, (0, 0, 0, len(step) - len(total))) + F.linear(step, weight)
        return total + self.projection.bias


class Gru(nn.Module):
    """Reads from the tail to the head."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        between_layers = shape.dropout if shape.layers > 1 else 0
        self.gru = nn.GRU(shape.width, shape.width, shape.layers, dropout=between_layers)
        self.projection = nn.Linear(shape.width, shape.dimension)

    def forward(self, states: Tensor, packed: Packed) -> Tensor:
        _, last = self.gru(PackedSequence(*packed.by_step(states, backwards=True)))
        return self.projection(last[-1])


class PathNetwork(nn.Module):
    def __init__(self, shape: Shape, tokens: int, relations: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(tokens, shape.width)
        nn.init.uniform_(self.tokens.weight, -math.sqrt(3), math.sqrt(3))
        self.dropout = QuickDropout(shape.dropout)
        self.reader = {"transformer": Transformer, "gru": Gru}[shape.architecture](shape)
        self.classifier = nn.Linear(shape.dimension, relations)

    def forward(self, packed: Packed) -> Tensor:
        """The embeddings. `classifier` turns them into the relations' logits."""
        return self.reader(self.dropout(self.tokens(packed.ids)), packed).tanh()
