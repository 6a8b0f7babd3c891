"""An index opened for searching, as `relspace.open_index` returns it."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Literal, Unpack

import orjson

from relspace.data.json_lines import Record
from relspace.data.queries import read_queries
from relspace.data.reading import DEFAULT_OPTIONS
from relspace.errors import UserError
from relspace.model.devices import choose_device
from relspace.model.folder.stored import load_model
from relspace.model.relation_model import RelationModel
from relspace.retrieval import layout
from relspace.retrieval.answering import Answer, Answerer
from relspace.retrieval.discovery import discover
from relspace.retrieval.lesson import Lesson
from relspace.retrieval.names import NameList
from relspace.retrieval.neighbours import Neighbours
from relspace.retrieval.queries import Examples, Query, SearchOptions, Unit, is_table
from relspace.retrieval.votes import count_votes
from relspace.runtime.result import Result

QUERIES_AT_ONCE = 1024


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
            self.model, self.has_head = RelationModel(stored, self._device), stored.head is not None
        self.per: Unit = "sentence" if self.manifest.get("raw_text") else "pair"
        self._answer = Answerer(self.model, self.neighbours, self.per)

    def __len__(self) -> int:
        return len(self.neighbours.rows)

    def is_current(self) -> bool:
        return layout.read_index_manifest(self.folder) == self.manifest

    def reopened(self) -> "Index":
        """The newest version, which may be this one."""
        return self if self.is_current() else Index(self.folder, self._device, self)

    def summary(self) -> dict[str, Any]:
        return layout.summary(self.manifest)

    def search(self, query: Examples, k: int = 10, **options: Unpack[SearchOptions]) -> list[Record]:
        """The k nearest rows, best first, each a JSON-line record with a `score`.

        Args:
            query: A marked sentence, a record, a relation in plain words, or several, which are averaged.
            label, entity, head, tail, type, head_type, tail_type: Filters. Each takes one value or several,
                of which a row needs one. `entity` and `type` hold for either end.
            hide_names: Hide the query's two names, so that only its context counts.
            per: One hit for each "sentence", by its best pair, or for each "pair". By default the first, if
                the index holds raw text.
            accepted, rejected: Hits that the query learns from. Rejected ones are left out.
            to_judge: Give the rows without a judgement from which the query would learn the most.

        Example:
            >>> index.search("<e1>Ada</e1> married <e2>William</e2>.", k=5, head_type="PERSON")
        """
        return self._answer([Query.of(query, k, **options)])[0].hits

    def search_many(
        self, queries: Iterable[Examples], k: int = 10, **options: Unpack[SearchOptions]
    ) -> Iterator[list[Record]]:
        """What `search` gives for each query, computed in batches. A DataFrame or a Dataset will do."""
        if isinstance(queries, str | dict):
            raise UserError("give a list of queries, even for one")
        if is_table(queries):
            queries = read_queries(queries, DEFAULT_OPTIONS)
        parsed = Query.several(queries, k, **options)
        while batch := list(islice(parsed, max(1, min(QUERIES_AT_ONCE, 16 * QUERIES_AT_ONCE // max(1, k))))):
            yield from (answer.hits for answer in self.answer(batch))

    def votes(self, query: Examples, k: int = 10, **options: Unpack[SearchOptions]) -> list[Record]:
        """The labels of the rows that `search` finds, commonest first, with their `votes` and `share`."""
        return count_votes(self.search(query, k, **options))

    def teach(self, query: Examples, **options: Any) -> Lesson:
        """Start judging a query's hits. `options` are the filters, `hide_names` and `per` of `search`."""
        Query.of(query, **options)  # a mistake shows here
        return Lesson(self, query, options)

    def names(
        self, typed: str = "", count: int = 10, role: Literal["entity", "head", "tail"] = "entity"
    ) -> list[Record]:
        """The commonest names with a word that starts with `typed`. The first call reads every record."""
        return self._names.starting(typed, role, count)

    @cached_property
    def _names(self) -> NameList:
        return NameList(self.neighbours.rows)

    def discover(self) -> list[Record]:
        """The relations that it holds, as `relspace.discover` lists them."""
        return deepcopy(self._groups)

    @cached_property
    def _groups(self) -> list[Record]:
        return discover(self.model, self.neighbours.rows)

    def answer(self, queries: Sequence[Query]) -> list[Answer]:
        return self._answer(queries)

    def sample(self, count: int) -> list[Record]:
        """Some rows, the same at every call."""
        rows = self.neighbours.rows
        return list(map(orjson.loads, rows.records(rows.read(rows.sample(count)))))
