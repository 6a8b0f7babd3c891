"""The gated update of the graph's nodes by one sentence, and the two R-GCN layers that follow it.

An updated node is `keep * node + take * vector`, with two numbers a sentence and node. So the first layer's
matrices are applied once to the nodes and once to each sentence's vector, never to sentences x nodes. The
second layer computes only the relations, and averages their neighbours before it applies a matrix.
"""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

RELATIONS = "relations"


def edge_name(source: str, target: str) -> str:
    return f"{source}_to_{target}"


class Updated(NamedTuple):
    """One kind of node, for each sentence of a batch."""

    nodes: Tensor
    """Nodes x width."""
    vector: Tensor
    """Sentences x width."""
    keep: Tensor
    """Sentences x nodes, as `take` is."""
    take: Tensor

    def part(self, rows: slice) -> "Updated":
        return Updated(self.nodes, self.vector[rows], self.keep[rows], self.take[rows])

    def through(self, linear: nn.Module) -> "Updated":
        return self._replace(nodes=linear(self.nodes), vector=linear(self.vector))

    def kept_means(self, weights: Tensor) -> Tensor:
        """`weights @ (keep * nodes)` for each sentence, by way of the smaller intermediate."""
        if len(weights) <= self.nodes.shape[1]:
            return (weights * self.keep[:, None]) @ self.nodes
        return _for_each(weights, self.keep[..., None] * self.nodes)


def _for_each(weights: Tensor, states: Tensor) -> Tensor:
    """`weights @ states`, which would copy `states` to transpose them."""
    return torch.bmm(weights.expand(len(states), -1, -1), states)


class Gate(nn.Module):
    """sigmoid(linear([node; share * vector])), one number a sentence and node."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.of_node, self.of_vector = nn.Linear(width, 1), nn.Linear(width, 1, bias=False)

    def forward(self, nodes: Tensor, shares: Tensor, vector: Tensor) -> Updated:
        gate = torch.addcmul(self.of_node(nodes).T, shares, self.of_vector(vector)).sigmoid()
        return Updated(nodes, vector, 1 - gate, gate * shares)


class Rgcn(nn.Module):
    # The first layer's states, sentences x nodes x width, are computed in parts of this many numbers.
    NUMBERS_AT_ONCE = {"cpu": 2**20, "cuda": 2**27}  # noqa: RUF012

    def __init__(self, width: int, kinds: Iterable[str]) -> None:
        super().__init__()
        kinds = list(kinds)
        inward = [edge_name(kind, RELATIONS) for kind in kinds]
        across = [edge_name(kind, other) for kind in kinds for other in kinds if kind != other]
        self.first, self.second = (
            nn.ModuleDict({name: nn.Linear(width, width, bias=False) for name in ["own", *names]})
            for names in (inward + across, inward)
        )

    def forward(self, updated: dict[str, Updated], relations: Tensor, edges: dict[str, Tensor]) -> Tensor:
        """The relations' vectors, sentences x relations x width."""
        means = {name: (edge / edge.sum(0).clamp(min=1e-12)).T for name, edge in edges.items()}
        own = {kind: each.through(self.first["own"]) for kind, each in updated.items()}
        sent = {
            (kind, target): each.through(self.first[edge_name(kind, target)])
            for kind, each in updated.items()
            for target in (*updated, RELATIONS)
            if target != kind
        }

        def first_layer(target: str, rows: slice) -> Tensor:
            arriving = [
                (means[edge_name(*ends)], each.part(rows)) for ends, each in sent.items() if ends[1] == target
            ]
            takes = [each.take @ weights.T for weights, each in arriving]
            vectors = [each.vector for _, each in arriving]
            terms = [each.kept_means(weights) for weights, each in arriving]
            if target == RELATIONS:
                total = sum(terms, self.first["own"](relations))
            else:
                nodes, vector, keep, take = own[target].part(rows)
                takes.append(take)
                vectors.append(vector)
                total = terms[0].addcmul(keep[..., None], nodes) if terms else keep[..., None] * nodes
            return total.baddbmm_(torch.stack(takes, 2), torch.stack(vectors, 1)).relu_()

        total = self.second["own"](first_layer(RELATIONS, slice(None)))
        for kind, each in updated.items():
            name = edge_name(kind, RELATIONS)
            size = max(1, self.NUMBERS_AT_ONCE[relations.device.type] // each.nodes.numel())
            parts = (slice(start, start + size) for start in range(0, len(total), size))
            averaged = torch.cat([_for_each(means[name], first_layer(kind, rows)) for rows in parts])
            total = total + self.second[name](averaged)
        return total.relu()
