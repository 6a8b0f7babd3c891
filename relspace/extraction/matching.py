"""Relations by phrase, with nothing trained: which of a schema's relations a pair's sentence states."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache

import numpy as np
from scipy.special import expit

from relspace.data.instance import Instance
from relspace.extraction.candidates import Passage
from relspace.extraction.distance import near_pairs
from relspace.extraction.entity_types import attribute_kind, matching_types
from relspace.extraction.examples import example_truth, fit_correction
from relspace.extraction.phrases import encode_schema
from relspace.extraction.schema import RelationType
from relspace.extraction.triples import ScoredPair, reversed_pair
from relspace.model.relation_model import RelationModel
from relspace.model.vectors import swapped, unit

MIN_SCORE = 0.5
# From a logit to the odds in raw text, where far more pairs are unrelated than in training.
SLOPE, BAR = 0.9, 1.8
# A pair loses these shares of its gap to the best tail for its head, and to the best head for its tail.
RIVAL_TAIL, RIVAL_HEAD = 0.4, 0.8
RULED_OUT = -100.0


def against_rivals(pairs: Sequence[Instance], logits: np.ndarray) -> np.ndarray:
    """The encoder also answers for the neighbours of the right entity, but less strongly."""
    numbers: dict[tuple[str, int, int], int] = {}
    heads = np.array(
        [
            [numbers.setdefault((x.text, e.start, e.end), len(numbers)) for e in (x.head, x.tail)]
            for x in pairs
        ]
    )
    lowered = logits.copy()
    for share, shared in ((RIVAL_TAIL, heads), (RIVAL_HEAD, heads[:, ::-1])):
        best = np.full((len(numbers), logits.shape[2]), RULED_OUT, logits.dtype)
        np.maximum.at(best, shared, logits)
        lowered -= share * (best[shared] - logits)
    return lowered


class PhraseScorer:
    """`types` are those that the entities can have. An example's labels are the schema's, or none."""

    min_score = MIN_SCORE

    def __init__(
        self,
        model: RelationModel,
        schema: Sequence[RelationType],
        types: Collection[str],
        examples: Sequence[Instance] = (),
    ) -> None:
        self._model, self._schema, self.device_type = model, schema, model.device.type
        self._types = [[matching_types(x, types) for x in (r.head_types, r.tail_types)] for r in schema]
        self._phrases, self._both_ways, self._takes = encode_schema(model, schema)
        self.symmetric = frozenset(x.label for x, both in zip(schema, self._both_ways, strict=True) if both)
        self._allowed = cache(self._allowed_for)
        self._correction = None
        if examples:
            pairs, truth = example_truth(examples, [each.label for each in schema], self._both_ways)
            vectors = self._vectors(pairs).reshape(len(truth), -1)
            self._correction = fit_correction(vectors, model.match(vectors, self._phrases), truth)

    def _allowed_for(self, head: str | None, tail: str | None) -> np.ndarray:
        """Which relations the types allow. An attribute is a head only where the schema says so."""
        untyped = self._takes.get(attribute_kind(tail) or "", np.ones(len(self._schema), bool))
        return np.array(
            [
                (head is None or head in heads if heads else not attribute_kind(head))
                and (tail is None or tail in tails if tails else fits)
                for (heads, tails), fits in zip(self._types, untyped, strict=True)
            ]
        )

    def pairs_of(self, passage: Passage) -> list[tuple[int, int]]:
        kinds = [each.type for each in passage.entities]
        return [
            (a, b)
            for a, b in near_pairs(passage)
            if self._allowed(kinds[a], kinds[b]).any() or self._allowed(kinds[b], kinds[a]).any()
        ]

    def _vectors(self, pairs: Sequence[Instance]) -> np.ndarray:
        """Unit vectors, shaped (pairs, 2, width): as given, and reversed."""
        vectors = unit(self._model.encode(pairs))
        mirrored = self._model.marking.mirrored
        reverse = swapped(vectors) if mirrored else unit(self._model.encode(map(reversed_pair, pairs)))
        return np.stack([vectors, reverse], 1)

    def __call__(self, pairs: list[Instance], min_score: float) -> Iterator[ScoredPair]:
        vectors = self._vectors(pairs).reshape(2 * len(pairs), -1)
        logits = self._model.match(vectors, self._phrases)
        if self._correction:
            logits += vectors @ self._correction.weights + self._correction.shifts
        logits = logits.reshape(len(pairs), 2, -1)
        logits = np.where(self._both_ways, logits.max(1, keepdims=True), logits)
        ends = [(each.head.type, each.tail.type) for each in pairs]
        allowed = np.array([[self._allowed(a, b), self._allowed(b, a)] for a, b in ends])
        scores = expit(SLOPE * (against_rivals(pairs, np.where(allowed, logits, RULED_OUT)) - BAR))
        for pair, way, column in np.argwhere(allowed & (scores >= min_score)).tolist():
            yield ScoredPair(pair, bool(way), self._schema[column].label, float(scores[pair, way, column]))
