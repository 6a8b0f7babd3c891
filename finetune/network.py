"""An encoder under a head: sentences in, a score for each label out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from relspace.data.instance import Instance
from relspace.finetune.heads import Head
from relspace.model.devices import Precision, inference_dtype
from relspace.model.encoder.architecture import Architecture
from relspace.model.encoder.building import Encoder, build_encoder
from relspace.model.encoder.inference import batch_tokens, length_sorted_batches
from relspace.model.encoder.precision import InferenceEncoder
from relspace.model.folder.stored import StoredModel
from relspace.model.folder.word_table import with_word_table, word_table_name
from relspace.model.inputs.marking import Marked, Marking, mark
from relspace.model.inputs.packing import PackedBatch
from relspace.model.inputs.tokenizing import SentenceTokenizer, Tokenized


class Network(nn.Module, ABC):
    width: int
    """Half the length of the relation vector."""

    def __init__(self, tokenizer: SentenceTokenizer, marking: Marking) -> None:
        super().__init__()
        self.tokenizer, self.marking, self.head = tokenizer, marking, Head()

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def tokenize(self, instances: Sequence[Instance]) -> Tokenized:
        return self.tokenizer(instances)

    @abstractmethod
    def features(self, sentences: Tokenized, blanks: np.ndarray | None = None) -> Tensor:
        """The head's input, in fp32."""

    def forward(self, sentences: Tokenized, blanks: np.ndarray | None = None) -> Tensor:
        return self.head(self.features(sentences, blanks))

    def batches(self, sentences: Tokenized) -> list[np.ndarray]:
        """Row numbers, in batches of like length and of a size that suits the device."""
        lengths = np.minimum(sentences.lengths + 6, self.marking.max_length)
        return list(length_sorted_batches(lengths, batch_tokens(self.device)))

    @torch.no_grad()
    def in_batches(
        self, compute: Callable[..., Tensor], sentences: Tokenized, hide_names: bool = False
    ) -> Tensor:
        """The network, or its `features`, over any number of sentences. The result is on the CPU."""
        batches = self.batches(sentences)
        parts = [compute(sentences[rows], np.full((len(rows), 2), hide_names)) for rows in batches]
        return torch.cat(parts).cpu()[np.argsort(np.concatenate(batches))]

    def start_training(self, steps: int, weight_decay: float) -> list[dict[str, Any]]:
        """The optimiser's parameter groups."""
        return decay_groups(self, weight_decay)


def decay_groups(module: nn.Module, weight_decay: float) -> list[dict[str, Any]]:
    return [
        {"params": [p for p in module.parameters() if p.dim() > 1], "weight_decay": weight_decay},
        {"params": [p for p in module.parameters() if p.dim() <= 1], "weight_decay": 0.0},
    ]


class EncoderNetwork(Network):
    def __init__(self, encoder: InferenceEncoder, tokenizer: SentenceTokenizer, marking: Marking) -> None:
        super().__init__(tokenizer, replace(marking, max_length=min(marking.max_length, encoder.max_length)))
        self.encoder, self.width = encoder, encoder.hidden_size

    def states(self, batch: PackedBatch) -> Tensor:
        return self.encoder(batch)

    def read(self, sentences: Tokenized, blanks: np.ndarray | None = None) -> tuple[Tensor, Marked]:
        """The states that the head asks for, in fp32, and the input that they come from."""
        marked = mark(sentences, self.marking, blanks)
        return self.states(PackedBatch(marked.ids, marked.bounds, self.head.rows(marked))).float(), marked

    def features(self, sentences: Tokenized, blanks: np.ndarray | None = None) -> Tensor:
        return self.head.pool(*self.read(sentences, blanks))


class TrainableEncoder(EncoderNetwork):
    """Holds only the word rows that `instances` use; the rest would get no gradient, only optimiser time."""

    encoder: Encoder

    def __init__(
        self,
        model: StoredModel,
        instances: Sequence[Instance],
        device: torch.device,
        precision: Precision = "auto",
    ) -> None:
        vocabulary, config, weights = model.vocabulary, model.config, model.weights
        used, sentences = None, vocabulary.tokenizer(instances)
        if architecture := Architecture.from_config(config):
            up_to_padding = np.arange((architecture.pad_id or 0) + 1)
            used = np.unique(np.concatenate([up_to_padding, vocabulary.marking.ids, sentences.tokens]))
            config, weights = with_word_table(
                config, weights, weights[word_table_name(config, weights)][used]
            )
        super().__init__(build_encoder(config, weights).to(device), vocabulary.tokenizer, vocabulary.marking)
        self._model, self._used = model, used
        # Attention's products are as wide as the inputs are long, so a narrow encoder gains on dialogues.
        length = int(np.minimum(sentences.lengths, self.marking.max_length).mean())
        self._bf16 = inference_dtype(precision, device, max(self.width, length)) == torch.bfloat16

    def states(self, batch: PackedBatch) -> Tensor:
        if self._used is not None:
            rows = np.searchsorted(self._used, batch.ids)
            assert (self._used[rows] == batch.ids).all(), "a sentence that the network was not built for"
            batch = replace(batch, ids=rows)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._bf16):
            return self.encoder(batch)

    def start_training(self, steps: int, weight_decay: float) -> list[dict[str, Any]]:
        self.encoder.accelerate(steps=steps)
        return self.encoder.parameter_groups(weight_decay) + decay_groups(self.head, weight_decay)

    def export(self) -> StoredModel:
        """The present weights, without the head."""
        model = self._model
        weights = self.encoder.to_stock(
            {name: p.detach().cpu() for name, p in self.encoder.named_parameters()}
        )
        if self._used is not None:
            name = word_table_name(model.config, weights)
            table = model.weights[word_table_name(model.config, model.weights)].float()
            weights[name] = table.index_copy(0, torch.from_numpy(self._used), weights[name])
        return StoredModel(
            model.config, weights, replace(model.vocabulary, marking=self.marking), model.history
        )
