"""A loaded encoder, as `relspace.load` returns it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from relspace.data.instance import Instance
from relspace.data.json_lines import from_record
from relspace.data.marked_text import parse_marked
from relspace.errors import UserError
from relspace.model.devices import Precision, choose_device, inference_dtype
from relspace.model.encoder.building import build_encoder
from relspace.model.encoder.inference import text_vectors
from relspace.model.folder.stored import StoredModel, load_model

Sentence = str | dict[str, Any] | Instance
"""Text with <e1> and <e2> tags, a JSON-line record, or an instance."""

SENTENCES_AT_ONCE = 16384


def as_instances(sentences: Iterable[Sentence]) -> list[Instance]:
    if isinstance(sentences, str | dict):
        raise UserError("give a list of sentences, even for one")
    return [
        parse_marked(each) if isinstance(each, str) else from_record(each) if isinstance(each, dict) else each
        for each in sentences
    ]


class RelationModel:
    def __init__(self, stored: StoredModel, device: str | None = None, precision: Precision = "auto") -> None:
        self.device = choose_device(device)
        encoder = build_encoder(stored.config, stored.weights)
        dtype = inference_dtype(precision, self.device, encoder.hidden_size)
        self.encoder = encoder.to(self.device, dtype).eval().requires_grad_(False)
        self.tokenizer = stored.vocabulary.tokenizer
        marking = stored.vocabulary.marking
        self.marking = replace(marking, max_length=min(marking.max_length, encoder.max_length))

    @classmethod
    def load(cls, source: str | Path, device: str | None = None, precision: Precision = "auto") -> Self:
        return cls(load_model(source), device, precision)

    @property
    def dimension(self) -> int:
        return 2 * self.encoder.hidden_size

    def encode(self, sentences: Iterable[Sentence], *, hide_names: bool = False) -> np.ndarray:
        """A float32 vector a sentence. With `hide_names`, only the context counts."""
        instances = as_instances(sentences)
        vectors = np.empty((len(instances), self.dimension), np.float32)
        for start in range(0, len(instances), SENTENCES_AT_ONCE):
            part = slice(start, start + SENTENCES_AT_ONCE)
            torch.from_numpy(vectors[part]).copy_(self._encode(instances[part], hide_names))
        return vectors

    def _encode(self, instances: Sequence[Instance], hide_names: bool) -> torch.Tensor:
        return text_vectors(self.encoder, self.tokenizer, instances, self.marking, hide_names)
