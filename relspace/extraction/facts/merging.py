"""Merges triples by entity. A temporary SQLite file does the sorting, so memory stays bounded."""

import pickle
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from itertools import groupby, islice
from operator import itemgetter
from typing import NamedTuple

import orjson

from relspace.data.inputs import Data
from relspace.data.json_lines import Record
from relspace.data.labels import spelling_key
from relspace.extraction.entity_types import is_value
from relspace.extraction.facts.reading import End, Triple, read_triples
from relspace.extraction.full_names import entity_key, full_names
from relspace.runtime.progress import Progress

MOST_EVIDENCE = 50
TRIPLES_AT_ONCE = 20_000
TABLES = """
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = -65536;
    PRAGMA temp_store = FILE;
    CREATE TABLE unjoined (document, triple);
    CREATE TABLE triples (head, relation, tail, score, symmetric, evidence);
    CREATE TABLE names (key, name, id, type, count);
    CREATE TABLE entities (key PRIMARY KEY, name, id, type) WITHOUT ROWID;
"""


class GraphNode(NamedTuple):
    key: str
    name: str
    id: str
    type: str


@lru_cache(maxsize=65_536)
def _key(name: str, id: str, kind: str) -> str:
    """Signs count in a value: 3.5% is not 3.5."""
    return f"id/{id}" if id else f"value/{name}" if is_value(kind) else f"name/{entity_key(name)}"


def _evidence(triple: Triple, head: End, tail: End) -> bytes:
    return orjson.dumps(
        {
            "document": triple.document or None,
            "sentence": triple.sentence or None,
            "head_pos": head.pos,
            "tail_pos": tail.pos,
            "head_document_pos": head.document_pos,
            "tail_document_pos": tail.document_pos,
            "score": triple.score,
            "triple_id": triple.id or None,
        }
    )


def _with_full_names(triples: list[Triple]) -> Iterator[Triple]:
    """For one document's triples that come without them."""
    full = full_names((end.name, end.type or None, x.sentence) for x in triples for end in (x.head, x.tail))
    for triple in triples:
        head, tail = (
            end._replace(full_name=end.full_name or full.get((end.name, end.type or None), end.name))
            for end in (triple.head, triple.tail)
        )
        yield triple._replace(head=head, tail=tail)


class FactGraph:
    def __init__(self, database: sqlite3.Connection, triples: Iterable[Triple]) -> None:
        self._database, self._relations = database, dict[str, str]()
        self.counts = {"triples": 0, "facts": 0, "entities": 0}
        """`facts` is known once they have been read."""
        self._has_ids = False
        database.executescript(TABLES)
        self._add(self._joined(triples))
        self.counts["entities"] = database.executemany(
            "INSERT INTO entities VALUES (?, ?, ?, ?)", self._named_entities()
        ).rowcount
        self.node = lru_cache(maxsize=65_536)(self._node)

    def _joined(self, triples: Iterable[Triple]) -> Iterator[Triple]:
        for triple in triples:
            if triple.document and not (triple.head.full_name and triple.tail.full_name):
                self._database.execute(
                    "INSERT INTO unjoined VALUES (?, ?)", (triple.document, pickle.dumps(triple))
                )
            else:
                yield triple
        rows = self._database.execute("SELECT document, triple FROM unjoined ORDER BY document, rowid")
        for _, group in groupby(rows, itemgetter(0)):
            while some := [pickle.loads(stored) for _, stored in islice(group, TRIPLES_AT_ONCE)]:
                yield from _with_full_names(some)

    def _add(self, triples: Iterator[Triple]) -> None:
        with Progress("reading", rate_unit="triples") as progress:
            while True:
                names = Counter[tuple[str, ...]]()
                rows = [self._row(triple, names) for triple in islice(triples, TRIPLES_AT_ONCE)]
                if not rows:
                    return
                self._database.executemany("INSERT INTO triples VALUES (?, ?, ?, ?, ?, ?)", rows)
                counted = ((*name, count) for name, count in names.items())
                self._database.executemany("INSERT INTO names VALUES (?, ?, ?, ?, ?)", counted)
                self.counts["triples"] += len(rows)
                progress.advance(len(rows))

    def _row(self, triple: Triple, names: Counter[tuple[str, ...]]) -> tuple[object, ...]:
        head, tail, keys = triple.head, triple.tail, []
        for end in (head, tail):
            keys.append(key := _key(name := end.full_name or end.name, end.id, end.type))
            names[key, name, end.id, end.type] += 1
        if triple.symmetric and keys[0] > keys[1]:
            head, tail, keys = tail, head, keys[::-1]
        relation = self._relations.setdefault(spelling_key(triple.relation), triple.relation)
        return keys[0], relation, keys[1], triple.score, triple.symmetric, _evidence(triple, head, tail)

    def _named_entities(self) -> Iterator[GraphNode]:
        """Each takes its commonest name and type."""
        for key, rows in groupby(self._database.execute("SELECT * FROM names ORDER BY key"), itemgetter(0)):
            names, types = dict[str, int](), {"": 0}
            for _, name, _, kind, count in rows:
                names[name] = names.get(name, 0) + count
                types[kind] = types.get(kind, 0) + count * bool(kind)
            own = key.removeprefix("id/") if key.startswith("id/") else ""
            self._has_ids |= bool(own)
            name = max(names, key=lambda each: (names[each], len(each), each))
            yield GraphNode(key, name, own, max(types, key=lambda each: (types[each], each)))

    def _node(self, key: str) -> GraphNode:
        return GraphNode(*self._database.execute("SELECT * FROM entities WHERE key = ?", (key,)).fetchone())

    def nodes(self) -> Iterator[GraphNode]:
        return map(GraphNode._make, self._database.execute("SELECT * FROM entities"))

    def edges(self) -> Iterator[tuple[GraphNode, GraphNode, Record]]:
        """Each fact with its two entities, by head and relation. Its evidence comes best first."""
        rows = self._database.execute(
            "SELECT * FROM triples ORDER BY head, relation, tail, score DESC, rowid"
        )
        self.counts["facts"] = 0
        with Progress("writing", self.counts["triples"], rate_unit="triples") as progress:
            for (first, relation, second), group in groupby(rows, itemgetter(0, 1, 2)):
                best = []
                for count, row in enumerate(group, 1):
                    if count <= MOST_EVIDENCE:
                        best.append(row)
                head, tail = self.node(first), self.node(second)
                evidence = [orjson.loads(row[-1]) for row in best]
                fact = {"head": head.name, "relation": relation, "tail": tail.name, "count": count}
                fact |= {"score": best[0][3], "head_type": head.type or None, "tail_type": tail.type or None}
                if self._has_ids:
                    fact |= {"head_id": head.id or head.name, "tail_id": tail.id or tail.name}
                self.counts["facts"] += 1
                progress.advance(count)
                yield head, tail, fact | {"symmetric": bool(best[0][4]), "evidence": evidence}

    def facts(self) -> Iterator[Record]:
        return (fact for _, _, fact in self.edges())


@contextmanager
def merged(data: Data, min_score: float = 0.0, encoding: str | None = None) -> Iterator[FactGraph]:
    triples = (
        x for x in read_triples(data, encoding) if not min_score or x.score is None or x.score >= min_score
    )
    try:
        with closing(sqlite3.connect("")) as database:
            yield FactGraph(database, triples)
    except sqlite3.OperationalError as error:
        raise OSError(
            f"cannot sort the triples in the temporary folder, which TMPDIR sets: {error}"
        ) from None
