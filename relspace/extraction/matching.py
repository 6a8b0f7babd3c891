"""Relations by phrase, with nothing trained: which of a schema's relations a pair's sentence states."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache

import numpy as np
from scipy.special import expit

from relspace.data.descriptions import describe
from relspace.data.instance import Instance
from relspace.extraction.candidates import Passage
from relspace.extraction.entity_types import is_value, matching_types
from relspace.extraction.schema import RelationType
from relspace.extraction.triples import ScoredPair, reversed_pair
from relspace.model.relation_model import RelationModel
from relspace.model.vectors import swapped, unit

MIN_SCORE = 0.5
# The cosine of a phrase to its own reverse.
SYMMETRIC_COSINE = 0.9


class PhraseScorer:
    """`types` are those that the entities can have."""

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
        self._phrases = model.encode_phrases(describe(each.phrase, each.description) for each in schema)
        alike = (self._phrases * swapped(self._phrases)).sum(1) > SYMMETRIC_COSINE
        self.symmetric = frozenset(
            each.label
            for each, guess in zip(schema, alike, strict=True)
            if each.symmetric or (each.symmetric is None and guess)
        )
        self._allowed = cache(self._allowed_for)

    def _allowed_for(self, head: str | None, tail: str | None) -> np.ndarray:
        """Which relations the types allow. Unless the schema says otherwise, a value is never a head."""
        return np.array(
            [
                (head is None or head in heads if heads else not is_value(head))
                and (tail is None or tail in tails or not tails)
                for heads, tails in self._types
            ]
        )

    def pairs_of(self, passage: Passage) -> list[tuple[int, int]]:
        kinds = [each.type for each in passage.entities]
        return [
            (a, b)
            for a, b in passage.pairs()
            if self._allowed(kinds[a], kinds[b]).any() or self._allowed(kinds[b], kinds[a]).any()
        ]

    def both_ways(self, pairs: Sequence[Instance]) -> np.ndarray:
        """Unit vectors, shaped (pairs, 2, width): as given, and reversed."""
        vectors = unit(self._model.encode(pairs))
        mirrored = self._model.marking.mirrored
        reverse = swapped(vectors) if mirrored else unit(self._model.encode(map(reversed_pair, pairs)))
        return np.stack([vectors, reverse], 1)

    def __call__(self, pairs: list[Instance], min_score: float) -> Iterator[ScoredPair]:
        ends = [(each.head.type, each.tail.type) for each in pairs]
        allowed = np.array([[self._allowed(a, b), self._allowed(b, a)] for a, b in ends])
        scores = expit(self._model.match(self.both_ways(pairs), self._phrases))
        for pair, way, column in np.argwhere(allowed & (scores >= min_score)).tolist():
            yield ScoredPair(pair, bool(way), self._schema[column].label, float(scores[pair, way, column]))
