"""A loaded encoder, as `relspace.load` returns it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from relspace.data.descriptions import describe
from relspace.data.instance import Instance
from relspace.data.reading import as_instances as as_instances
from relspace.errors import UserError
from relspace.model.devices import Precision, choose_device, download
from relspace.model.encoder.inference import queued_vectors
from relspace.model.encoder.precision import inference_encoder
from relspace.model.encoder.probe import marked_probe
from relspace.model.folder.stored import StoredModel, load_model
from relspace.model.vectors import unit
from relspace.runtime.lazy import torch

Sentence = str | dict[str, Any] | Instance
"""Text with <e1> and <e2> tags, a record, or an instance."""

SENTENCES_AT_ONCE = 8192


class RelationModel:
    """An encoder, which turns a sentence with two entities into a vector for the relation between them.

    Args:
        stored: The model's weights and tokenizer. `relspace.load` and `RelationModel.load` take a folder or
            a hub name instead.
        device: cpu, cuda or cuda:N. By default the GPU, if there is one.
        precision: auto, bf16 or fp32. auto takes the quickest type that keeps the model's vectors.

    Attributes:
        precision: The type that it runs in: int8, bf16, fp16 or fp32.

    Example:
        >>> model = RelationModel.load("run/model")
        >>> model.encode(["<e1>Ada</e1> married <e2>William</e2>."]).shape == (1, model.dimension)
        True
    """

    classifies = False

    def __init__(self, stored: StoredModel, device: str | None = None, precision: Precision = "auto") -> None:
        self.device = choose_device(device)
        self.tokenizer, self.matching = stored.vocabulary.tokenizer, stored.matching
        marking = stored.vocabulary.marking
        probe = marked_probe(self.tokenizer, marking, stored.config)
        self.encoder, self.precision = inference_encoder(
            stored.config, stored.weights, probe, self.device, precision, classifies=self.classifies
        )
        self.marking = replace(marking, max_length=min(marking.max_length, self.encoder.max_length))

    @classmethod
    def load(cls, source: str | Path, device: str | None = None, precision: Precision = "auto") -> Self:
        return cls(load_model(source), device, precision)

    @property
    def dimension(self) -> int:
        return 2 * self.encoder.hidden_size

    def encode(self, sentences: Iterable[Sentence], *, hide_names: bool = False) -> np.ndarray:
        """A float32 array with one row of `dimension` numbers for each sentence, in order.

        Args:
            sentences: Marked strings, dicts or instances, or a DataFrame or a Dataset with a file's columns.
            hide_names: Replace both entities by blanks, so that only their context counts.

        Raises:
            UserError: With the position of the first item that is None or NaN or holds a lone surrogate, or
                whose span is empty, reversed, outside its text or cuts a word.

        Example:
            >>> row = {"text": "Ada married William.", "head": "Ada", "tail": "William"}
            >>> first, second = model.encode(["<e1>Bo</e1> wed <e2>Eve</e2>.", row])
        """
        instances = as_instances(sentences)
        vectors = np.empty((len(instances), self.dimension), np.float32)
        waiting: deque[Callable[[], object]] = deque()
        for start in range(0, len(instances), SENTENCES_AT_ONCE):
            part = slice(start, start + SENTENCES_AT_ONCE)
            waiting.append(download(self._encode(instances[part], hide_names), vectors[part]))
            if len(waiting) > 1:  # a GPU encodes this part while the last is copied and the next tokenised
                waiting.popleft()()
        for finish in waiting:
            finish()
        return vectors

    @property
    def matches_phrases(self) -> bool:
        return self.matching is not None

    def encode_phrases(self, phrases: Iterable[str | Instance]) -> np.ndarray:
        """A unit vector for each relation that is put into words.

        Args:
            phrases: What stands between the head and the tail, or a wording with X and Y for them.

        Example:
            >>> founded_by, founder = model.encode_phrases(["founded by", "Y is the founder of X"])
        """
        instances = [describe(each) if isinstance(each, str) else each for each in phrases]
        return unit(self.encode(instances, hide_names=True))

    def match(self, vectors: np.ndarray, phrases: np.ndarray) -> np.ndarray:
        """For each sentence and phrase, the logit that the sentence states it, in that direction.

        Args:
            vectors: From `encode`.
            phrases: From `encode_phrases`.

        Example:
            >>> vectors = model.encode(["<e1>Acme</e1> was set up by <e2>Ada Voss</e2>."])
            >>> model.match(vectors, model.encode_phrases(["founded by", "works for"])) > 0
            array([[ True, False]])
        """
        if self.matching is None:
            raise UserError("only a model of the phrases recipe, such as relspace-en, has a bar for a match")
        return (unit(vectors) @ phrases.T - self.matching["bar"]) / self.matching["temperature"]

    def _encode(self, instances: Sequence[Instance], hide_names: bool) -> torch.Tensor | np.ndarray:
        return queued_vectors(self.encoder, self.tokenizer(instances), self.marking, hide_names)
