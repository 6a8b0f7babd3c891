"""What completion keeps of sentences: their entities, their paths and their labels."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from relspace.data.facts import plain_name
from relspace.data.identity import name_key
from relspace.glore.completion.data import FACTS, TEXT, vocabulary
from relspace.glore.graph.chunks import Chunk
from relspace.glore.paths.parsing import paths_by_parsing
from relspace.runtime.parallel import ordered_map
from relspace.runtime.progress import Progress

SENTENCES = pa.schema(
    dict.fromkeys(("head_id", "tail_id", "head_name", "tail_name", "path"), pa.large_string())
    | {"labels": pa.list_(pa.large_string())}
)


@dataclass(frozen=True)
class Sentences:
    """An entity goes by its id, or by its name if it has none.

    Given the `entities` of a table of facts, all go by name if more of the names are among those.
    """

    table: pa.Table

    @classmethod
    def of(cls, chunks: Iterable[Chunk], pipeline: str | None, labelled: bool) -> Self:
        """Without a `pipeline`, rows that have no parse get no path."""
        batches = []
        with Progress("reading") as progress:
            for batch in ordered_map(partial(_batch, pipeline=pipeline, labelled=labelled), lambda: chunks):
                batches.append(batch)
                progress.advance(len(batch))
        return cls(pa.Table.from_batches(batches, SENTENCES))

    def _ends(self, entities: pa.Array | None) -> list[pa.ChunkedArray]:
        names = [self.table["head_name"], self.table["tail_name"]]
        ids = list(map(pc.coalesce, [self.table["head_id"], self.table["tail_id"]], names))
        if entities is None:
            return ids
        choices = ([_spelt_as(end, entities) for end in ends] for ends in (ids, names))
        return max(choices, key=lambda ends: pc.is_in(entities, vocabulary(*ends)).true_count)

    def facts(self, entities: pa.Array | None = None) -> pa.Table:
        """What the labels say."""
        labels = self.table["labels"]
        heads, tails = (end.take(pc.list_parent_indices(labels)) for end in self._ends(entities))
        return pa.table([heads, pc.list_flatten(labels), tails], schema=FACTS)

    def text(self, entities: pa.Array | None = None) -> pa.Table:
        """A row for each sentence with a path."""
        heads, tails = self._ends(entities)
        return pa.table([heads, self.table["path"], tails, pa.repeat(1, len(heads))], schema=TEXT).drop_null()


def _spelt_as(names: pa.ChunkedArray, entities: pa.Array) -> pa.ChunkedArray:
    """A name that is an entity's in another spelling becomes that entity."""
    by_key = {name_key(entity): entity for entity in reversed(entities.to_pylist())}
    distinct = pc.unique(names)
    found = pa.array([by_key.get(name_key(name)) for name in distinct.to_pylist()], entities.type)
    alike = found.take(pc.index_in(names, distinct))
    return pc.if_else(pc.is_in(names, entities), names, pc.coalesce(alike, names))


def _batch(chunk: Chunk, pipeline: str | None, labelled: bool) -> pa.RecordBatch:
    instances, paths = chunk.decode(labelled)
    if pipeline:
        paths = paths_by_parsing(instances, paths, pipeline)
    ends = (
        [each.head.id for each in instances],
        [each.tail.id for each in instances],
        [each.name(each.head) for each in instances],
        [each.name(each.tail) for each in instances],
    )
    columns = [[name and plain_name(name) for name in names] for names in ends]
    found = [path if isinstance(path, str) else None for path in paths]
    return pa.record_batch([*columns, found, [each.labels for each in instances]], schema=SENTENCES)
