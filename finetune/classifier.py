"""A model with a head, as `relspace.load` returns it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import permutations

import torch

from relspace.data.instance import Entity, Instance
from relspace.data.spans import checked_span
from relspace.errors import UserError
from relspace.finetune import cnn
from relspace.finetune.decision import Decision, Prediction
from relspace.finetune.heads import HEADS, Head
from relspace.finetune.network import EncoderNetwork, Network
from relspace.finetune.rationale.explanation import Explanation, explain
from relspace.finetune.rationale.head import RationaleHead
from relspace.finetune.recipes import HeadName
from relspace.finetune.seen import Seen
from relspace.model.devices import Precision, choose_device
from relspace.model.folder.stored import StoredModel
from relspace.model.inputs.styling import check_typed
from relspace.model.relation_model import SENTENCES_AT_ONCE, RelationModel, Sentence, as_instances

__all__ = ["Classifier", "Explanation", "Prediction", "with_head"]


def with_head(model: StoredModel, name: HeadName, head: Head, decision: Decision, seen: Seen) -> StoredModel:
    tensors = {key: each.detach().cpu() for key, each in head.state_dict().items()}
    settings = {"kind": name, **asdict(decision), "settings": head.settings()}
    return replace(model, head=settings, head_weights=tensors | seen.tensors())


class Classifier(RelationModel):
    """Runs in fp32 unless told otherwise: in bf16, rounding can depend on a sentence's neighbours."""

    def __init__(self, stored: StoredModel, device: str | None = None, precision: Precision = "auto") -> None:
        if not stored.head:
            raise UserError("this model has no head; train one with `relspace finetune`")
        self.network: Network
        if stored.config.get("model_type") == cnn.MODEL_TYPE:
            self.device = choose_device(device)
            self.network = cnn.ConvolutionNetwork(stored)
            self.tokenizer, self.marking = self.network.tokenizer, self.network.marking
        else:
            super().__init__(stored, device, "fp32" if precision == "auto" else precision)
            self.network = EncoderNetwork(self.encoder, self.tokenizer, self.marking)
        settings, self.seen = dict(stored.head), Seen.among(stored.head_weights)
        try:
            kind, own = settings.pop("kind"), settings.pop("settings", {})
            self.decision = Decision(**settings)
            self.network.head = HEADS[kind](self.network.width, len(self.decision.outputs), **own)
            names = self.network.head.state_dict()
            self.network.head.load_state_dict({name: stored.head_weights[name] for name in names})
        except (KeyError, TypeError, RuntimeError) as error:
            raise UserError(f"the model's head is damaged, or from a newer relspace: {error}") from None
        self.network.to(self.device).eval().requires_grad_(False)
        self.labels, self.no_relation = self.decision.labels, self.decision.no_relation

    @property
    def dimension(self) -> int:
        return 2 * self.network.width

    def predict(self, sentences: Iterable[Sentence]) -> list[Prediction]:
        return [each for logits in self._logits(sentences) for each in self.decision.predict(logits)]

    @property
    def explains(self) -> bool:
        return isinstance(head := self.network.head, RationaleHead) and bool(head.branches)

    def explain(self, sentences: Iterable[Sentence]) -> list[Explanation]:
        """What `predict` gives, with the type pair and the trigger behind each answer."""
        if not (self.explains and isinstance(network := self.network, EncoderNetwork)):
            raise UserError(
                "this model has no rationale graph to explain its answers with; "
                "train one with `relspace finetune --recipe rationale`"
            )
        return [each for part in self._parts(sentences) for each in explain(network, self.decision, part)]

    def probabilities(self, sentences: Iterable[Sentence]) -> list[dict[str, float]]:
        """Every output's probability, by label."""
        rows = (
            row for logits in self._logits(sentences) for row in self.decision.probabilities(logits).tolist()
        )
        outputs = self.decision.outputs
        return [dict(zip(outputs, row, strict=True)) for row in rows]

    def predict_pairs(self, text: str, entities: Sequence[Entity]) -> dict[tuple[int, int], Prediction]:
        """Every ordered pair of one sentence's entities, keyed by their places in `entities`."""
        for entity in entities:
            checked_span(text, entity.start, entity.end, "entity")
        pairs = list(permutations(range(len(entities)), 2))
        predictions = self.predict(Instance(text, entities[head], entities[tail]) for head, tail in pairs)
        return dict(zip(pairs, predictions, strict=True))

    def _parts(self, sentences: Iterable[Sentence]) -> Iterator[list[Instance]]:
        instances, style = as_instances(sentences), self.marking.style
        if style and style.typed:
            check_typed(instances, style.name)
        for start in range(0, len(instances), SENTENCES_AT_ONCE):
            yield instances[start : start + SENTENCES_AT_ONCE]

    def _logits(self, sentences: Iterable[Sentence]) -> Iterator[torch.Tensor]:
        for part in self._parts(sentences):
            yield self.network.in_batches(self.network, self.network.tokenize(part))

    def _encode(self, instances: Sequence[Instance], hide_names: bool) -> torch.Tensor:
        if isinstance(self.network, EncoderNetwork):
            return super()._encode(instances, hide_names)
        return self.network.in_batches(self.network.features, self.network.tokenize(instances), hide_names)
