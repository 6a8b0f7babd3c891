"""What completion keeps of sentences: their entities, their paths and their labels."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from relspace.apps.glore.completion_data import FACTS, TEXT, vocabulary
from relspace.apps.glore.paths import shortest_path
from relspace.data.instance import Instance
from relspace.runtime.progress import Progress

SENTENCES = pa.schema(
    dict.fromkeys(("head_id", "tail_id", "head_name", "tail_name", "path"), pa.large_string())
    | {"labels": pa.list_(pa.large_string())}
)
ROWS_AT_ONCE = 2**11


@dataclass(frozen=True)
class Sentences:
    """An entity goes by its id, or by its name if it has none.

    Given the `entities` of a table of facts, all go by name if more of the names are among those.
    """

    table: pa.Table

    @classmethod
    def of(cls, instances: Iterable[Instance]) -> Self:
        rows, batches = _rows(instances), []
        with Progress("reading") as progress:
            while batch := list(islice(rows, ROWS_AT_ONCE)):
                batches.append(pa.record_batch(list(zip(*batch, strict=True)), schema=SENTENCES))
                progress.advance(len(batch))
        return cls(pa.Table.from_batches(batches, SENTENCES))

    @property
    def labels(self) -> pa.ChunkedArray:
        return pc.list_flatten(self.table["labels"])

    def _ends(self, entities: pa.Array | None) -> list[pa.ChunkedArray]:
        names = [self.table["head_name"], self.table["tail_name"]]
        ids = list(map(pc.coalesce, [self.table["head_id"], self.table["tail_id"]], names))
        if entities is None:
            return ids
        choices = ([_spelt_as(end, entities) for end in ends] for ends in (ids, names))
        return max(choices, key=lambda ends: pc.is_in(entities, vocabulary(*ends)).true_count)

    def facts(self, no_relation: str | None, entities: pa.Array | None = None) -> pa.Table:
        """What the labels say."""
        rows = pc.list_parent_indices(self.table["labels"])
        heads, tails = (end.take(rows) for end in self._ends(entities))
        facts = pa.table([heads, self.labels, tails], schema=FACTS)
        return facts if no_relation is None else facts.filter(pc.not_equal(self.labels, no_relation))

    def text(self, entities: pa.Array | None = None) -> pa.Table:
        """A row for each sentence with a path."""
        heads, tails = self._ends(entities)
        return pa.table([heads, self.table["path"], tails, pa.repeat(1, len(heads))], schema=TEXT).drop_null()


def _spelt_as(names: pa.ChunkedArray, entities: pa.Array) -> pa.ChunkedArray:
    """A name that differs from an entity only in letter case or in `_` for a space becomes that entity."""
    folded = (pc.utf8_lower(pc.replace_substring(each, "_", " ")) for each in (names, entities))
    alike = entities.take(pc.index_in(*folded))
    return pc.if_else(pc.is_in(names, entities), names, pc.coalesce(alike, names))


def _rows(instances: Iterable[Instance]) -> Iterator[tuple[object, ...]]:
    for each in instances:
        ends = each.head.id, each.tail.id, each.name(each.head), each.name(each.tail)
        # Spelt as the reader of facts spells them.
        spelt = (end and " ".join(unicodedata.normalize("NFC", end).split()) for end in ends)
        yield *spelt, shortest_path(each), each.labels
