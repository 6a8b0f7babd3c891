"""Builds the rationale head from training rows, and gives the losses on types and triggers."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from relspace.data.instance import Instance
from relspace.finetune.decision import Decision
from relspace.finetune.network import EncoderNetwork
from relspace.finetune.rationale.graph import NO_NODE, TriggerSource, count_graph
from relspace.finetune.rationale.head import NO_TOKEN, Parts, RationaleHead, on_device
from relspace.finetune.rationale.triggers import Trigger, annotated_triggers, derived_triggers, overlap
from relspace.finetune.recipes import Recipe
from relspace.model.folder.stored import StoredModel
from relspace.model.folder.word_table import word_table_name
from relspace.model.inputs.tokenizing import SentenceTokenizer, Tokenized

MARGIN = 1.0
MOST_TRIGGER_TOKENS = 64
DEFAULT_TRIGGERS = 1000
LOST = -2
SOURCES = {
    "annotated": "annotated in the training data",
    "derived": "derived from word counts in the training data, not annotated",
}


class RationaleTraining:
    def __init__(
        self,
        network: EncoderNetwork,
        model: StoredModel,
        recipe: Recipe,
        decision: Decision,
        rows: Sequence[Instance],
    ) -> None:
        source: TriggerSource | None
        triggers: Sequence[Trigger | None]
        if recipe.omit_trigger_branch:
            source, triggers = None, [None] * len(rows)
        elif recipe.derive_triggers or not any(each.trigger for each in rows):
            source, triggers = "derived", derived_triggers(rows, decision.no_relation)
        else:
            source, triggers = "annotated", annotated_triggers(rows)
        self.network = network
        self.graph = graph = count_graph(
            rows, triggers, decision.labels, recipe.max_triggers or DEFAULT_TRIGGERS
        )
        self.tokens = trigger_tokens(network.tokenizer, rows, triggers)
        parts = Parts(
            types=not recipe.omit_type_branch,
            triggers=source,
            rgcn=not recipe.omit_rgcn,
            entity_states=not recipe.omit_entity_states,
            longest_trigger=min(int(np.diff(self.tokens).max()) + 1, MOST_TRIGGER_TOKENS),
            triggers_in_names=source == "annotated" and any(map(_trigger_in_name, rows)),
        )
        self.head = RationaleHead(network.width, len(decision.outputs), vars(graph.nodes), vars(parts))
        for name, edges in self.head.edges.named_buffers():
            edges.copy_(torch.from_numpy(graph.edges[name]))
        _start_at_names(self.head, model)
        self.head.to(network.device)
        summary = {
            "type_pairs": len(graph.nodes.types) - 1 if parts.types else None,
            "triggers": source and len(graph.nodes.triggers) - 1,
            "rows_with_a_trigger": source and sum(map(bool, triggers)),
            "trigger_source": source and SOURCES[source],
        }
        self.facts = {"graph": summary}

    def forward(self, sentences: Tokenized, batch: np.ndarray) -> tuple[Tensor, dict[str, Tensor]]:
        part = sentences[batch]
        features, ends, sources = self.head.read(*self.network.read(part))
        logits, scores, vectors = self.head.reason(features)
        losses = {}
        if "types" in scores:
            losses["type_loss"] = F.cross_entropy(
                scores["types"], on_device(self.graph.row_types[batch], logits)
            )
        if ends is not None and sources is not None:
            choices, shown = gold_choices(self.tokens[batch], part.cuts[:, :1], sources)
            nll = -ends.gather(2, on_device(choices, logits)[..., None])[..., 0]
            losses["start_loss"], losses["end_loss"] = (nll * on_device(shown, logits)[:, None]).mean(0)
            gold = on_device(np.where(shown, self.graph.row_triggers[batch], NO_NODE), logits)
            matches = scores["triggers"]
            losses["match_loss"] = matching_loss(
                vectors["triggers"], self.head.vectors["triggers"], matches, gold
            )
            # The margin moves two nodes a row, which leaves most triggers nearest to another's node.
            losses["node_loss"] = F.cross_entropy(
                matches, gold, ignore_index=NO_NODE, reduction="none"
            ).mean()
        return logits, losses


def _trigger_in_name(row: Instance) -> bool:
    trigger = row.trigger
    return trigger is not None and any(overlap(trigger, (e.start, e.end)) for e in (row.head, row.tail))


def trigger_tokens(
    tokenizer: SentenceTokenizer, rows: Sequence[Instance], triggers: Sequence[Trigger | None]
) -> np.ndarray:
    """Each trigger's first and last token within its sentence: NO_TOKEN for none, LOST if it has none."""
    tokens = np.full((len(rows), 2), NO_TOKEN)
    spans = {number: each.span for number, each in enumerate(triggers) if each}
    chosen = [rows[number] for number in spans]
    offsets, cuts = tokenizer.offsets(chosen), tokenizer(chosen).cuts
    for (number, (start, end)), cut in zip(spans.items(), cuts, strict=True):
        starts, ends = offsets[cut[0] : cut[5]].T
        inside = np.flatnonzero(np.maximum(starts, start) < np.minimum(ends, end))
        tokens[number] = inside[[0, -1]] if len(inside) else LOST
    return tokens


def gold_choices(
    tokens: np.ndarray, firsts: np.ndarray, sources: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The choices at each trigger's two ends, and whether the window shows all of the trigger."""
    wanted = np.where(tokens < 0, tokens, tokens + firsts)
    hits = sources[:, None] == wanted[..., None]
    choices = hits.argmax(2)
    return choices, hits.any(2).all(1) & (np.diff(choices) == np.diff(wanted))[:, 0]


def matching_loss(found: Tensor, nodes: Tensor, scores: Tensor, gold: Tensor) -> Tensor:
    """Draws each vector to its gold node, and out of the margin of the best wrong one, at unit length."""
    known, gold = gold != NO_NODE, gold.clamp(min=0)
    wrong = scores.detach().scatter(1, gold[:, None], -torch.inf).argmax(1)
    near, far = ((F.normalize(found) - F.normalize(nodes[each])).norm(dim=1) for each in (gold, wrong))
    return (known * (near**2 + (wrong != gold) * (MARGIN - far).relu() ** 2)).mean()


@torch.no_grad()
def _start_at_names(head: RationaleHead, model: StoredModel) -> None:
    """Each node starts at its name's mean word embedding, centred, at the scale of the encoder's states.

    At the embeddings' own scale, a vector's products with all nodes would be near 0."""
    words = model.weights[word_table_name(model.config, model.weights)].float()
    names = vars(head.nodes) | {"types": map(" ".join, head.nodes.types)}
    for kind, vectors in head.vectors.items():
        ids = [model.vocabulary.tokenizer.ids(name.replace("_", " ") or "none") for name in names[kind]]
        means = torch.stack([words[each].mean(0) if each else torch.randn_like(words[0]) for each in ids])
        means -= words.mean(0)
        if words.shape[1] != head.width:  # ALBERT and ELECTRA embed words in fewer dimensions
            means = means @ torch.randn(words.shape[1], head.width)
        vectors.copy_(F.layer_norm(means, [head.width], eps=1e-12))
