"""The space in which examples and descriptions meet, and the reference sentences that anchor it."""

from collections.abc import Sequence
from functools import cached_property
from importlib.resources import files

import numpy as np
import torch

from relspace.data.descriptions import describe
from relspace.data.instance import Instance
from relspace.model.relation_model import RelationModel
from relspace.model.vectors import unit


def centred(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    return unit(unit(vectors) - centre)


def blend(sums: np.ndarray, described: np.ndarray) -> np.ndarray:
    """Prototypes from the sums of centred examples and centred descriptions. Either may be zero."""
    return unit(unit(sums) + described)


def reference_relations() -> list[tuple[Instance, list[str]]]:
    """Model-written relations, each with its description and the same number of marked sentences."""
    text = files("relspace.finetune.fewshot").joinpath("reference_sentences.txt").read_text(encoding="utf-8")
    blocks = [block.splitlines() for block in text.split("\n\n")[1:]]
    return [(describe(*title.split(": ")), sentences) for title, *sentences in blocks]


class Space:
    """Sentences and descriptions each lie in a cone of their own, so each kind loses its own mean.

    The means are pre-training's if the model has them, else those of the reference sentences.
    """

    def __init__(self, model: RelationModel, centres: dict[str, torch.Tensor]) -> None:
        self._model, self._centres = model, centres

    @cached_property
    def _raw_reference(self) -> dict[str, np.ndarray]:
        descriptions, groups = zip(*reference_relations(), strict=True)
        return {
            "sentences": self._model.encode([sentence for group in groups for sentence in group]),
            "descriptions": self._model.encode(descriptions, hide_names=True),
        }

    def _centre(self, kind: str) -> np.ndarray:
        if self._model.matches_phrases:  # its sentences and phrases were trained into one space
            return np.zeros(self._model.dimension, np.float32)
        if kind in self._centres:
            return self._centres[kind].float().numpy()
        return unit(self._raw_reference[kind]).mean(0)

    @property
    def sentence_centre(self) -> np.ndarray:
        return self._centre("sentences")

    @property
    def reference(self) -> tuple[np.ndarray, np.ndarray]:
        """Centred sentences, shaped (relations, examples, width), and the relations' descriptions."""
        sentences, descriptions = (
            centred(raw, self._centre(kind)) for kind, raw in self._raw_reference.items()
        )
        return sentences.reshape(len(descriptions), -1, sentences.shape[1]), descriptions

    def sentences(self, vectors: np.ndarray) -> np.ndarray:
        return centred(vectors, self.sentence_centre)

    def descriptions(self, descriptions: Sequence[Instance | None]) -> np.ndarray:
        """Centred vectors, and zeros for None."""
        vectors = np.zeros((len(descriptions), self._model.dimension), np.float32)
        if given := {row: each for row, each in enumerate(descriptions) if each}:
            raw = self._model.encode(given.values(), hide_names=True)
            vectors[list(given)] = centred(raw, self._centre("descriptions"))
        return vectors
