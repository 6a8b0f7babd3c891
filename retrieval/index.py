"""An index opened for searching, as `relspace.open_index` returns it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson

from relspace.data.json_lines import Record
from relspace.data.queries import read_queries
from relspace.data.reading import DEFAULT_OPTIONS
from relspace.errors import UserError
from relspace.model.devices import choose_device
from relspace.model.folder.stored import load_model
from relspace.model.relation_model import RelationModel
from relspace.retrieval import layout
from relspace.retrieval.keys import Filter, Values
from relspace.retrieval.neighbours import Neighbours
from relspace.retrieval.queries import Examples, Query, QueryEncoder, is_table
from relspace.retrieval.rows import as_floats
from relspace.retrieval.votes import count_votes
from relspace.runtime.process import seeded
from relspace.runtime.result import Result

QUERIES_AT_ONCE = 1024
CACHED_FILTERS = 16
# Words and means lie between the rows, where the tuned effort misses more neighbours.
EFFORT_BETWEEN_ROWS = 3


class Answer(NamedTuple):
    hits: list[Record]
    """The nearest rows as JSON-line records, best first, each with its cosine as `score`."""
    query_vector: np.ndarray
    rows: np.ndarray

    @property
    def hit_vectors(self) -> np.ndarray:
        return as_floats(self.rows)


class Index:
    """The version that was published when it was opened. Later changes to the folder do not affect it."""

    report: Result | None = None
    """Its size, its kind and what changed, if a job has just written it."""

    def __init__(
        self, folder: str | Path, device: str | None = None, previous: "Index | None" = None
    ) -> None:
        """The encoder of a `previous` version is used again if it is the same."""
        self.folder, self._device = Path(folder), device
        while True:
            self.manifest = layout.read_index_manifest(self.folder)
            try:
                self._open(previous)
                return
            except (OSError, UserError) as error:
                if not self.is_current():  # a writer has cleared this version away meanwhile
                    continue
                if isinstance(error, FileNotFoundError):
                    raise UserError(f"the index lacks {error.filename}; restore it or rebuild") from None
                raise

    def _open(self, previous: "Index | None") -> None:
        self.neighbours = Neighbours(self.folder, self.manifest, choose_device(self._device))
        self.model_folder = self.folder / self.manifest["model"]["name"]
        self.model: RelationModel
        self.has_head: bool
        if previous and previous.manifest["model"] == self.manifest["model"]:
            self.model, self.has_head = previous.model, previous.has_head
        else:
            stored = load_model(layout.checked_part(self.folder, self.manifest["model"]))
            with seeded():
                self.model, self.has_head = RelationModel(stored, self._device), stored.head is not None
        self._encode = QueryEncoder(self.model, self.neighbours.rows)
        self._passing = lru_cache(CACHED_FILTERS)(self.neighbours.rows.passing)

    def __len__(self) -> int:
        return len(self.neighbours.rows)

    def is_current(self) -> bool:
        return layout.read_index_manifest(self.folder) == self.manifest

    def reopened(self) -> "Index":
        """The newest version, which may be this one."""
        return self if self.is_current() else Index(self.folder, self._device, self)

    def summary(self) -> dict[str, Any]:
        return layout.summary(self.manifest)

    def search(
        self,
        query: Examples,
        k: int = 10,
        *,
        label: Values = None,
        entity: Values = None,
        type: Values = None,
        hide_names: bool = False,
    ) -> list[Record]:
        """The k nearest rows, best first, each a JSON-line record with a `score`.

        Args:
            query: A marked sentence, a record, a relation in plain words, or several, which are averaged.
            label, entity, type: Filters. Each takes one value or several, of which a row needs one.
            hide_names: Hide the query's two names, so that only its context counts.

        Example:
            >>> index.search("<e1>Ada</e1> married <e2>William</e2>.", k=5, type="PERSON")
        """
        return next(
            self.search_many([query], k, label=label, entity=entity, type=type, hide_names=hide_names)
        )

    def search_many(
        self,
        queries: Iterable[Examples],
        k: int = 10,
        *,
        label: Values = None,
        entity: Values = None,
        type: Values = None,
        hide_names: bool = False,
    ) -> Iterator[list[Record]]:
        """What `search` gives for each query, computed in batches. A DataFrame or a Dataset will do."""
        if isinstance(queries, str | dict):
            raise UserError("give a list of queries, even for one")
        if is_table(queries):
            queries = read_queries(queries, DEFAULT_OPTIONS)
        wanted = Filter.of(label=label, entity=entity, type=type)
        parsed = (Query.of(examples, k, wanted, hide_names) for examples in queries)
        while batch := list(islice(parsed, max(1, min(QUERIES_AT_ONCE, 16 * QUERIES_AT_ONCE // max(1, k))))):
            yield from (answer.hits for answer in self.answer(batch))

    def votes(self, query: Examples, k: int = 10, **options: Any) -> list[Record]:
        """The labels of the rows that `search` finds, commonest first, with their `votes` and `share`."""
        return count_votes(self.search(query, k, **options))

    def answer(self, queries: Sequence[Query]) -> list[Answer]:
        vectors, rows = self._encode(queries), self.neighbours.rows
        alike = defaultdict(list)
        for place, query in enumerate(queries):
            scale = EFFORT_BETWEEN_ROWS if query.phrases or len(query.sentences) > 1 else 1
            alike[query.k, query.filter, scale].append(place)
        answers = {}
        for (k, wanted, scale), places in alike.items():
            mask = self._passing(wanted) if wanted.groups else None
            scores, numbers = self.neighbours.search(vectors[places], k, mask, scale)
            found = rows.read(numbers.ravel())
            hits = list(map(orjson.loads, rows.records(found)))
            for hit, score in zip(hits, np.minimum(scores, 1).astype(float).round(4).flat, strict=True):
                hit["score"] = float(score)
            for turn, place in enumerate(places):
                own = slice(turn * numbers.shape[1], (turn + 1) * numbers.shape[1])
                answers[place] = Answer(hits[own], vectors[place], found[own])
        return [answers[place] for place in range(len(queries))]

    def sample(self, count: int) -> list[Record]:
        """Some rows, the same at every call."""
        rows = self.neighbours.rows
        return list(map(orjson.loads, rows.records(rows.read(rows.sample(count)))))
