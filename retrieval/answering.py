"""From queries to their hits: the search, what judgements change in it, and one hit a sentence."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import orjson

from relspace.data.json_lines import Record
from relspace.model.relation_model import RelationModel
from relspace.retrieval.neighbours import Neighbours
from relspace.retrieval.queries import SAMPLED_ROWS, Query, QueryEncoder, Unit
from relspace.retrieval.rows import as_floats

if TYPE_CHECKING:
    from relspace.retrieval.feedback import Boundary

CACHED_FILTERS = 16
# Words and means lie between the rows, where the tuned effort misses more neighbours.
EFFORT_BETWEEN_ROWS = 3
# Rows fetched for each sentence wanted, and the factor by which that grows while they do not suffice.
ROWS_PER_SENTENCE = 4
# The nearest rows among which those to judge are sought. Random rows join them, for a bar that lies beyond.
NEAREST_TO_JUDGE = 1_000


class Answer(NamedTuple):
    hits: list[Record]
    """JSON-line records, best first, each with its cosine as `score`."""
    query_vector: np.ndarray
    rows: np.ndarray

    @property
    def hit_vectors(self) -> np.ndarray:
        return as_floats(self.rows)


class Answerer:
    def __init__(self, model: RelationModel, neighbours: Neighbours, per: Unit) -> None:
        """`per` is for queries that do not say."""
        self._neighbours, self._rows, self._per = neighbours, neighbours.rows, per
        self.encode = QueryEncoder(model, self._rows)
        self._passing = lru_cache(CACHED_FILTERS)(self._rows.passing)

    def __call__(self, queries: Sequence[Query]) -> list[Answer]:
        vectors, answers, alike = self.encode(queries), {}, defaultdict(list)
        for place, query in enumerate(queries):
            if query.judged and len(self._rows):
                answers[place] = self._taught(query, vectors[place])
            else:
                alike[self._fetched(query), query.filter, _effort(query)].append(place)
        for (count, _, _), places in alike.items():
            found = self._nearest(queries[places[0]], vectors[places], count)
            for place, answer in zip(places, found, strict=True):
                answers[place] = self._filled(queries[place], answer, count)
        return [answers[place] for place in range(len(queries))]

    def _mask(self, query: Query) -> np.ndarray | None:
        return self._passing(query.filter) if query.filter.groups else None

    def _by_sentence(self, query: Query) -> bool:
        return (query.per or self._per) == "sentence"

    def _fetched(self, query: Query) -> int:
        return query.k * (ROWS_PER_SENTENCE if self._by_sentence(query) else 1) + len(query.judged)

    def _nearest(self, query: Query, vectors: np.ndarray, count: int) -> list[Answer]:
        scores, numbers = self._neighbours.search(vectors, count, self._mask(query), _effort(query))
        rows = self._rows.read(numbers.ravel())
        hits, size = self._hits(rows, scores), numbers.shape[1]
        parts = (slice(turn * size, (turn + 1) * size) for turn in range(len(vectors)))
        return [Answer(hits[own], vector, rows[own]) for own, vector in zip(parts, vectors, strict=True)]

    def _hits(self, rows: np.ndarray, scores: np.ndarray) -> list[Record]:
        hits = list(map(orjson.loads, self._rows.records(rows)))
        for hit, score in zip(hits, np.minimum(scores, 1).astype(float).round(4).flat, strict=True):
            hit["score"] = float(score)
        return hits

    def _filled(self, query: Query, answer: Answer, count: int) -> Answer:
        """The hits that the query wants among `count` nearest rows, or among more if those are too few."""
        while len((kept := self._wanted(query, answer)).hits) < query.k and len(answer.hits) == count:
            count *= ROWS_PER_SENTENCE
            (answer,) = self._nearest(query, answer.query_vector[None], count)
        return kept

    def _wanted(self, query: Query, answer: Answer) -> Answer:
        by_sentence = self._by_sentence(query)
        if not (by_sentence or query.judged):
            return answer
        left_out = {
            (each.text, each.head.start, each.head.end, each.tail.start, each.tail.end)
            for each, accepted in query.judged.values()
            if query.to_judge or not accepted
        }
        firsts: dict[object, int] = {}
        for place, hit in enumerate(answer.hits):
            if (hit["text"], *hit["h"]["pos"], *hit["t"]["pos"]) not in left_out:
                firsts.setdefault(hit["text"] if by_sentence else place, place)
        places = list(firsts.values())[: query.k]
        return Answer([answer.hits[place] for place in places], answer.query_vector, answer.rows[places])

    def _taught(self, query: Query, vector: np.ndarray) -> Answer:
        from relspace.retrieval.feedback import learn  # SciPy is slow to import

        judged, accepted = self.encode.of_judged(query), [each.accepted for each in query.judged.values()]
        boundary = learn(vector, judged, np.array(accepted), self.encode.sample)
        count = self._fetched(query)
        if query.to_judge:
            answer = self._wanted(query, self._useful(query, boundary, judged, count))
            if len(answer.hits) == query.k:
                return answer
        (answer,) = self._nearest(query, boundary.vector[None], count)
        return self._filled(query, answer, count)

    def _useful(self, query: Query, boundary: "Boundary", judged: np.ndarray, count: int) -> Answer:
        from relspace.retrieval.feedback import most_useful

        mask, sampled = self._mask(query), self._rows.sample(SAMPLED_ROWS)
        _, nearest = self._neighbours.search(boundary.vector[None], max(NEAREST_TO_JUDGE, count), mask)
        rows = self._rows.read(np.union1d(nearest, sampled if mask is None else sampled[mask[sampled]]))
        rows = rows[most_useful(boundary, as_floats(rows), judged, self.encode.sample, count)]
        return Answer(self._hits(rows, as_floats(rows) @ boundary.vector), boundary.vector, rows)


def _effort(query: Query) -> int:
    return EFFORT_BETWEEN_ROWS if query.phrases or query.judged or len(query.sentences) > 1 else 1
