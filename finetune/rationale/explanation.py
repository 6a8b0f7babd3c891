"""The reason for an answer: the type pair and the trigger that the rationale head found."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch

from relspace.data.instance import Instance
from relspace.data.mentions import inside_word
from relspace.data.spans import Span
from relspace.finetune.decision import Decision, Prediction
from relspace.finetune.network import EncoderNetwork
from relspace.finetune.rationale.graph import TriggerSource
from relspace.finetune.rationale.head import NO_TOKEN, RationaleHead
from relspace.model.inputs.packing import concatenated_ranges


@dataclass(frozen=True, slots=True)
class Explanation(Prediction):
    """The fields of a branch that the model lacks are None."""

    types: tuple[str, ...] | None = None
    """The head's and the tail's, as predicted."""
    types_weight: float | None = None
    """The share of that pair's training labels that were `relation`."""
    trigger: str | None = None
    trigger_pos: Span | None = None
    trigger_node: str | None = None
    """The training trigger that is nearest to it."""
    trigger_weight: float | None = None
    """Like `types_weight`, for that node, or for the rows that had no trigger."""
    trigger_source: TriggerSource | None = None
    """Whether the triggers that the model learnt from were annotated or derived."""

    def reason(self) -> dict[str, Any]:
        """The fields that a plain prediction lacks."""
        return {each.name: getattr(self, each.name) for each in fields(self)[len(fields(Prediction)) :]}


@torch.no_grad()
def explain(network: EncoderNetwork, decision: Decision, instances: Sequence[Instance]) -> list[Explanation]:
    head = network.head
    assert isinstance(head, RationaleHead)
    sentences, nodes, explained = network.tokenize(instances), head.nodes, {}
    offsets = network.tokenizer.offsets(instances if head.parts.triggers else [])
    if len(offsets) and not head.parts.triggers_in_names:
        firsts, stops = sentences.cuts[:, 1:5].reshape(-1, 2).T
        offsets[concatenated_ranges(firsts, stops - firsts)] = 0  # as if they held no characters
    edges = {kind: head.toward_relations(kind).cpu().double().numpy().round(6) for kind in head.branches}
    columns = {label: column for column, label in enumerate(nodes.relations)}
    for rows in network.batches(sentences):
        features, ends, sources = head.read(*network.read(sentences[rows]))
        logits, scores, _ = head.reason(features)
        ranks = {kind: each.cpu().numpy() for kind, each in scores.items()}
        spans: list[Span | None] = [None] * len(rows)
        if ends is not None and sources is not None and len(nodes.triggers) > 1 and len(offsets):
            spans = best_spans(ends.cpu().numpy(), sources, offsets, head.parts.longest_trigger)
        for place, (row, answer) in enumerate(
            zip(rows.tolist(), decision.predict(logits.cpu()), strict=True)
        ):
            reason: dict[str, Any] = {}
            column, text, node = columns[answer.relation], instances[row].text, 0
            if head.parts.types:
                pair = int(ranks["types"][place].argmax())
                reason |= {
                    "types": tuple(nodes.types[pair]),
                    "types_weight": edges["types"][pair, column].item(),
                }
            if span := spans[place]:
                span, node = _whole_words(text, *span), 1 + int(ranks["triggers"][place, 1:].argmax())
                reason |= {
                    "trigger": text[slice(*span)],
                    "trigger_pos": span,
                    "trigger_node": nodes.triggers[node],
                }
            if source := head.parts.triggers:
                reason |= {"trigger_weight": edges["triggers"][node, column].item(), "trigger_source": source}
            explained[row] = Explanation(answer.relation, answer.score, answer.relations, **reason)
    return [explained[row] for row in range(len(instances))]


def best_spans(ends: np.ndarray, sources: np.ndarray, offsets: np.ndarray, longest: int) -> list[Span | None]:
    """The characters of each sentence's likeliest run of tokens, or None if it likelier has no trigger.

    A run begins and ends on characters, and spans nothing that the window cut out."""
    characters = offsets[sources]
    real = (sources != NO_TOKEN) & (characters[..., 0] < characters[..., 1])
    starts, stops = np.where(real[:, None], ends, -np.inf).transpose(1, 0, 2)
    count, choices = sources.shape
    runs = np.full((count, choices, min(longest, choices)), -np.inf, ends.dtype)
    for extra in range(runs.shape[2]):
        unbroken = sources[:, extra:] - sources[:, : choices - extra] == extra
        scores = starts[:, : choices - extra] + stops[:, extra:]
        runs[:, : choices - extra, extra] = np.where(unbroken, scores, -np.inf)
    firsts, extras = np.divmod(runs.reshape(count, -1).argmax(1), runs.shape[2])
    present = ((np.exp(ends).mean(1) * ~real).sum(1) < 0.5) & real.any(1)
    return [
        (characters.item(row, first, 0), characters.item(row, first + extra, 1)) if present[row] else None
        for row, (first, extra) in enumerate(zip(firsts.tolist(), extras.tolist(), strict=True))
    ]


def _whole_words(text: str, start: int, end: int) -> Span:
    while inside_word(text, start):
        start -= 1
    while inside_word(text, end):
        end += 1
    return start, end
