"""A model with or without a head, as `relspace.load` returns it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from relspace.data.instance import Instance
from relspace.errors import UserError, flag
from relspace.finetune.array_heads import array_head
from relspace.finetune.decision import Decision, Prediction
from relspace.finetune.pairs import pair_instances
from relspace.finetune.recipes import CNN_MODEL_TYPE, HeadName
from relspace.finetune.run_folder import place_model, run_folder
from relspace.finetune.seen import Seen
from relspace.model.devices import Precision, choose_device
from relspace.model.folder.source import how_to_train
from relspace.model.folder.stored import StoredModel
from relspace.model.inputs.styling import check_typed
from relspace.model.relation_model import SENTENCES_AT_ONCE, RelationModel, Sentence, as_instances
from relspace.runtime.arguments import checked
from relspace.runtime.lazy import torch
from relspace.runtime.process import seeded
from relspace.runtime.result import Result

if TYPE_CHECKING:
    from relspace.finetune.heads import Head
    from relspace.finetune.network import Network
    from relspace.finetune.rationale.explanation import Explanation

__all__ = ["Classifier", "Prediction", "SavableModel", "with_head"]

LOGITS_AT_ONCE = 2**22


def with_head(model: StoredModel, name: HeadName, head: Head, decision: Decision, seen: Seen) -> StoredModel:
    tensors = {key: each.detach().cpu() for key, each in head.state_dict().items()}
    settings = {"kind": name, **asdict(decision), "settings": head.settings()}
    return replace(model, head=settings, head_weights=tensors | seen.tensors())


@contextmanager
def _reading_head() -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, RuntimeError) as error:
        raise UserError(f"the model's head is damaged, or from a newer relspace: {error}") from None


class SavableModel(RelationModel):
    """An encoder that keeps what it was made from, so that it can be saved, trained further and indexed."""

    def __init__(self, stored: StoredModel, device: str | None = None, precision: Precision = "auto") -> None:
        self.stored = stored
        self._build(device, checked("precision", precision, Precision))

    def _build(self, device: str | None, precision: Precision) -> None:
        super().__init__(self.stored, device, precision)

    def __repr__(self) -> str:
        labels = f", {len(head['labels'])} labels" if (head := self.stored.head) else ""
        return f"<{type(self).__name__} on {self.device}: vectors of {self.dimension}{labels}>"

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write a model folder, which `relspace.load` opens.

        Args:
            folder: A new or empty folder.
            overwrite: Replace the model that it holds. Other files stay.
        """
        with run_folder(Path(folder), overwrite) as claim:
            place_model(self.stored, claim)


class Classifier(SavableModel):
    """An encoder with a head, from `relspace.train_classifier` or `relspace.load`.

    Attributes:
        labels: Every answer that it can give.
        no_relation: The one of them that means no relation, or None.
        report: The scores and settings of training, if `train_classifier` has just made it.
    """

    classifies = True
    report: Result | None = None

    def _build(self, device: str | None, precision: Precision) -> None:
        if not (stored := self.stored).head:
            raise UserError(f"this model has no head; train one with {how_to_train()}")
        settings, self.seen = dict(stored.head or {}), Seen.among(stored.head_weights)
        with _reading_head():
            self._kind, self._head_settings = settings.pop("kind"), settings.pop("settings", {})
            self.decision = Decision(**settings)
        self.labels, self.no_relation = self.decision.labels, self.decision.no_relation
        self._is_cnn = stored.config.get("model_type") == CNN_MODEL_TYPE
        if self._is_cnn:
            self.device, self.precision = choose_device(device), "fp32"
            self.tokenizer, self.marking = self.network.tokenizer, self.network.marking
        else:
            super()._build(device, precision)
        outputs = len(self.decision.outputs)
        self._array_head = array_head(stored, self.dimension, outputs) if self.precision == "int8" else None
        if not self._array_head:
            _ = self.network  # so that a damaged head shows now

    @cached_property
    def network(self) -> Network:
        from relspace.finetune.cnn import ConvolutionNetwork
        from relspace.finetune.heads import HEADS
        from relspace.finetune.network import EncoderNetwork

        stored = self.stored
        with seeded():  # layers draw weights before they are given theirs
            network = (
                ConvolutionNetwork(stored)
                if self._is_cnn
                else EncoderNetwork(self.encoder, self.tokenizer, self.marking)
            )
            with _reading_head():
                network.head = head = HEADS[self._kind](
                    network.width, len(self.decision.outputs), **self._head_settings
                )
                head.load_state_dict({name: stored.head_weights[name] for name in head.state_dict()})
        return network.to(self.device).eval().requires_grad_(False)

    @property
    def dimension(self) -> int:
        return 2 * self.network.width if self._is_cnn else super().dimension

    def predict(self, sentences: Iterable[Sentence]) -> list[Prediction]:
        """The relation in each sentence.

        Args:
            sentences: Texts with <e1> and <e2> tags, records, instances, a DataFrame or a Dataset.

        Example:
            >>> (answer,) = classifier.predict(["<e1>Ada</e1> founded <e2>Acme</e2>."])
            >>> answer.relation, answer.score
        """
        return [each for logits in self._logits(sentences) for each in self.decision.predict(logits)]

    @property
    def explains(self) -> bool:
        return self._kind == "rationale" and bool(self.network.head.branches)

    def explain(self, sentences: Iterable[Sentence]) -> list[Explanation]:
        """What `predict` gives, with the type pair and the trigger behind each answer."""
        from relspace.finetune.network import EncoderNetwork
        from relspace.finetune.rationale.explanation import explain

        if not (self.explains and isinstance(network := self.network, EncoderNetwork)):
            raise UserError(
                "this model has no rationale graph to explain its answers with; "
                f"train one with {how_to_train()} and {flag('recipe', 'rationale')}"
            )
        return [each for part in self._parts(sentences) for each in explain(network, self.decision, part)]

    def probabilities(self, sentences: Iterable[Sentence]) -> list[dict[str, float]]:
        """Every output's probability, by label."""
        rows = (
            row for logits in self._logits(sentences) for row in self.decision.probabilities(logits).tolist()
        )
        outputs = self.decision.outputs
        return [dict(zip(outputs, row, strict=True)) for row in rows]

    def predict_pairs(self, text: Any, entities: Iterable[Any]) -> dict[tuple[int, int], Prediction]:
        """Every ordered pair of one sentence's entities, keyed by their places in `entities`.

        Args:
            text: The sentence: a string, or a spaCy `Doc` or `Span`.
            entities: Each is (start, end) or (start, end, type) in characters, a spaCy `Span` or an `Entity`.

        Example:
            >>> classifier.predict_pairs("Ada founded Acme.", [(0, 3), (12, 16)])[0, 1].relation
        """
        pairs = pair_instances(text, entities)
        return dict(zip(pairs, self.predict(pairs.values()), strict=True))

    def _parts(self, sentences: Iterable[Sentence]) -> Iterator[list[Instance]]:
        instances, style = as_instances(sentences), self.marking.style
        if style and style.typed:
            check_typed(instances, style.name)
        size = min(SENTENCES_AT_ONCE, max(1, LOGITS_AT_ONCE // len(self.labels)))
        for start in range(0, len(instances), size):
            yield instances[start : start + size]

    def _logits(self, sentences: Iterable[Sentence]) -> Iterator[torch.Tensor | np.ndarray]:
        for part in self._parts(sentences):
            if self._array_head:
                yield self._array_head(np.asarray(self._encode(part, False)))
            else:
                yield self.network.in_batches(self.network, self.network.tokenize(part))

    def _encode(self, instances: Sequence[Instance], hide_names: bool) -> torch.Tensor | np.ndarray:
        if not self._is_cnn:
            return super()._encode(instances, hide_names)
        return self.network.in_batches(self.network.features, self.network.tokenize(instances), hide_names)
