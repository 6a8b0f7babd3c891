"""The head of Zhang et al. (2021): it finds a type pair and a trigger, and classifies through their graph."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from relspace.finetune.head_base import DROPOUT, Head
from relspace.finetune.rationale.graph import Nodes, TriggerSource
from relspace.finetune.rationale.layers import RELATIONS, Gate, Rgcn, edge_name
from relspace.model.inputs.marking import Marked
from relspace.model.inputs.packing import concatenated_ranges

NO_TOKEN = -1
# oneDNN generates and keeps code for each new number of rows.
ROWS_MULTIPLE = 64


@dataclass(frozen=True)
class Parts:
    types: bool = True
    triggers: TriggerSource | None = "annotated"
    rgcn: bool = True
    entity_states: bool = True
    longest_trigger: int = 1
    """In tokens."""
    triggers_in_names: bool = True
    """Whether any training trigger overlaps a mention."""


class Readout(NamedTuple):
    """What the head takes from the encoder's states."""

    features: Tensor
    """The context, and then the trigger's vector if there is a trigger branch."""
    ends: Tensor | None = None
    """Sentences x 2 x choices: log-probabilities of the trigger's start and end. Choice 0 is no trigger."""
    sources: np.ndarray | None = None
    """Sentences x choices: each choice's place in the sentences' `tokens`, or NO_TOKEN."""


class Reasoning(NamedTuple):
    logits: Tensor
    scores: dict[str, Tensor]
    """For each branch, the logits of its nodes."""
    vectors: dict[str, Tensor]
    """For each branch, the vector that it found."""


def on_device(array: np.ndarray, like: Tensor) -> Tensor:
    return torch.from_numpy(array).to(like.device, non_blocking=True)


class RationaleHead(Head):
    def __init__(self, width: int, outputs: int, nodes: dict[str, Any], parts: dict[str, Any]) -> None:
        """`nodes` and `parts` hold the fields of `Nodes` and `Parts`."""
        super().__init__()
        self.nodes, self.parts, self.width = Nodes(**nodes), Parts(**parts), width
        self.branches = ["types"] * self.parts.types + ["triggers"] * bool(self.parts.triggers)
        self.context_width = width * (3 if self.parts.entity_states else 1)
        sizes = {kind: len(nodes[kind]) for kind in (*self.branches, RELATIONS)}
        self.vectors = nn.ParameterDict({kind: torch.zeros(size, width) for kind, size in sizes.items()})
        self.edges = nn.Module()
        for source in self.branches:
            for target in (kind for kind in sizes if kind != source):
                self.edges.register_buffer(
                    edge_name(source, target), torch.zeros(sizes[source], sizes[target])
                )
        if self.parts.types:
            self.type_vector = nn.Linear(self.context_width, width)
            self.type_scores = nn.Linear(width, sizes["types"])
        if self.parts.triggers:
            self.end_scores = nn.Linear(width, 2)
        if self.parts.triggers and self.parts.entity_states:  # whether there is a trigger depends on the pair
            self.none_scores = nn.Linear(self.context_width, 2, bias=False)
        if self.parts.rgcn and self.branches:
            self.gates = nn.ModuleDict({kind: Gate(width) for kind in self.branches})
            self.rgcn = Rgcn(width, self.branches)
        self.output = nn.Linear(self.context_width + width * len(self.branches), outputs)

    def settings(self) -> dict[str, Any]:
        return {"nodes": asdict(self.nodes), "parts": asdict(self.parts)}

    def toward_relations(self, kind: str) -> Tensor:
        return self.edges.get_buffer(edge_name(kind, RELATIONS))

    def rows(self, marked: Marked) -> np.ndarray:
        """Each sentence's context, and then each sentence's choices: its start token and its own tokens."""
        starts = marked.bounds[:-1]
        context = np.column_stack([starts, marked.markers[:, ::2]]) if self.parts.entity_states else starts
        if not self.parts.triggers:
            return context.ravel()
        choices = np.insert(marked.text_places, np.searchsorted(marked.text_places, starts), starts)
        filler = np.zeros(-(context.size + len(choices)) % ROWS_MULTIPLE, np.int64)
        return np.concatenate([context.ravel(), choices, filler])

    def read(self, states: Tensor, marked: Marked) -> Readout:
        count = len(marked.markers)
        in_context = count * self.context_width // self.width
        in_choices = count + len(marked.text_places) if self.parts.triggers else 0
        context, choices, _ = states.split([in_context, in_choices, len(states) - in_context - in_choices])
        context = context.reshape(count, -1)
        if not self.parts.triggers:
            return Readout(context)
        # Only the two scores of each choice are padded, never the states.
        text_bounds = np.searchsorted(marked.text_places, marked.bounds)
        lengths = np.diff(text_bounds) + 1
        slots = concatenated_ranges(np.arange(count) * lengths.max(), lengths)
        sources = np.full((count, lengths.max()), NO_TOKEN)
        sources.flat[slots] = np.insert(marked.text_sources, text_bounds[:-1], NO_TOKEN)
        places = on_device(slots, states)
        scores = states.new_full((2, sources.size), -torch.inf).index_copy(
            1, places, self.end_scores(choices).T
        )
        scores = scores.view(2, count, -1)
        if self.parts.entity_states:
            scores[:, :, 0] += self.none_scores(context).T
        ends = scores.log_softmax(2)
        trigger = F.embedding_bag(
            torch.arange(len(choices), device=states.device),
            choices,
            on_device(text_bounds[:-1] + np.arange(count), states),
            mode="sum",
            per_sample_weights=ends.exp().mean(0).flatten().index_select(0, places),
        )
        return Readout(torch.cat([context, trigger], 1), ends.transpose(0, 1), sources)

    def pool(self, states: Tensor, marked: Marked) -> Tensor:
        return self.read(states, marked).features

    def reason(self, features: Tensor) -> Reasoning:
        context, scores, found = features[:, : self.context_width], {}, {}
        nodes = self.vectors
        if self.parts.types:
            found["types"] = self.type_vector(context).tanh()
            scores["types"] = self.type_scores(found["types"])
        if self.parts.triggers:
            found["triggers"] = features[:, self.context_width :]
            scores["triggers"] = F.linear(found["triggers"] / self.width**0.5, nodes["triggers"])
        shares, relations = {kind: each.softmax(1) for kind, each in scores.items()}, nodes[RELATIONS]
        if self.parts.rgcn and shares:
            updated = {kind: self.gates[kind](nodes[kind], shares[kind], found[kind]) for kind in shares}
            relations = self.rgcn(updated, relations, dict(self.edges.named_buffers()))
        attended = [
            ((shares[kind] @ self.toward_relations(kind))[:, None] @ relations)[:, 0] for kind in shares
        ]
        logits = self.output(F.dropout(torch.cat([context, *attended], 1), DROPOUT, self.training))
        return Reasoning(logits, scores, found)

    def forward(self, features: Tensor) -> Tensor:
        return self.reason(features).logits
