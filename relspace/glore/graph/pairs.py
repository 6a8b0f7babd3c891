"""An instance's entity pair: its relations in a knowledge base, and whether it is held out."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_intdigest

from relspace.data.facts import plain_name, read_facts, strings
from relspace.data.identity import name_key
from relspace.data.inputs import Items
from relspace.data.instance import Instance
from relspace.data.key_table import scramble, spread
from relspace.data.options import ReadOptions
from relspace.data.overlap import Exclusion
from relspace.data.reading import read_every_row
from relspace.errors import UserError, flag

Triple = tuple[str, str, str]
"""Head, relation and tail."""


def read_triples(table: Path | Items, by_id: bool, encoding: str | None) -> Iterator[Triple]:
    return zip(*map(strings, read_facts(table, by_id, encoding=encoding)), strict=True)


def _id_key(entity: str) -> int:
    return xxh3_64_intdigest(entity.encode())


@lru_cache(maxsize=2**16)
def name_hash(name: str) -> int:
    return _id_key(name_key(name))


def format_1_name_hash(name: str) -> int:
    return _id_key(plain_name(name.replace("_", " ")).casefold())


def pair_hashes(entities: np.ndarray) -> np.ndarray:
    return scramble(entities[..., 0]) ^ entities[..., 1]


def entity_keys(instances: Sequence[Instance], of_name: Callable[[str], int] = name_hash) -> np.ndarray:
    """Shaped (instance, by id or by name, head or tail). An entity without an id has its name twice."""
    keys = array("Q")
    for instance in instances:
        head, tail = instance.head, instance.tail
        names = of_name(instance.name(head)), of_name(instance.name(tail))
        keys.extend((_id_key(head.id), _id_key(tail.id), *names) if head.id and tail.id else 2 * names)
    return np.asarray(keys, np.uint64).reshape(-1, 2, 2)


def triple_keys(triples: Iterable[Triple], of_name: Callable[[str], int] = name_hash) -> np.ndarray:
    """Shaped as `entity_keys`. A table's entities may be ids or names, so each is taken as both."""
    rows = ((_id_key(head), _id_key(tail), of_name(head), of_name(tail)) for head, _, tail in triples)
    return np.fromiter(rows, np.dtype((np.uint64, 4))).reshape(-1, 2, 2)


class Facts:
    """Facts by their pairs' hashes, in plain arrays that Ray's workers share.

    A table's entities may be ids, which must match exactly, or names, however they are spelt.
    """

    def __init__(self, triples: Iterable[Triple]) -> None:
        numbers, relations = dict[str, int](), array("i")

        def noting_relations() -> Iterator[Triple]:
            for triple in triples:
                relations.append(numbers.setdefault(triple[1], len(numbers)))
                yield triple

        entities = triple_keys(noting_relations())
        self.relations, self._entities = list(numbers), np.unique(entities)
        keys = pair_hashes(entities).ravel()
        order = np.argsort(keys)
        self._keys, self._numbers = keys[order], np.asarray(relations)[order // 2]

    def _ranges(self, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        keys = pair_hashes(entities)
        starts = np.searchsorted(self._keys, keys)
        return starts, np.searchsorted(self._keys, keys, "right") - starts

    def relations_of(self, entities: np.ndarray) -> list[tuple[str, ...]]:
        """For the rows of `entity_keys`. Names count only where the ids have no fact."""
        starts, counts = self._ranges(entities)
        choice = np.arange(len(entities)), (counts[:, 0] == 0).astype(np.intp)
        places, owners = spread(starts[choice], counts[choice])
        found: list[set[str]] = [set() for _ in range(len(entities))]
        for owner, number in zip(owners.tolist(), self._numbers[places].tolist(), strict=True):
            found[owner].add(self.relations[number])
        return [tuple(sorted(relations)) for relations in found]

    def link(self, entities: np.ndarray) -> np.ndarray:
        """Whether a fact joins each pair, in either direction."""
        return (self._ranges(entities)[1] + self._ranges(entities[..., ::-1])[1]).any(axis=1)

    def name_any(self, entities: np.ndarray) -> bool:
        places = np.searchsorted(self._entities, entities)
        return bool((self._entities.take(places, mode="clip") == entities).any())


class HeldOut:
    """Dev and test data: files, instances and triples. Instances hold out their sentences too."""

    def __init__(self, items: Iterable[Path | Items | Instance | Triple], options: ReadOptions) -> None:
        self.tables: dict[str, Facts] = {}
        self._exclusion = Exclusion(self._instances(items, options))

    def _instances(
        self, items: Iterable[Path | Items | Instance | Triple], options: ReadOptions
    ) -> Iterator[Instance]:
        """Triples go to `tables` on the way."""
        triples = []
        for item in items:
            if isinstance(item, Instance):
                yield item
            elif isinstance(item, Path | Items):
                yield from self._read(item, options)
            else:
                triples.append(item)
        if triples:
            self.tables["the held-out triples"] = Facts(triples)

    def _read(self, path: Path | Items, options: ReadOptions) -> Iterator[Instance]:
        instances = read_every_row(path, options, labelled=False)
        try:
            return chain([next(instances)], instances)
        except UserError as not_instances:
            if isinstance(path, Path) and path.is_dir():
                raise
            try:
                both = (read_triples(path, by_id, options.encoding) for by_id in (True, False))
                self.tables[str(path)] = Facts(chain.from_iterable(both))
            except UserError as not_triples:
                raise UserError(
                    f"{flag('exclude')} takes sentences or triples. As sentences: {not_instances}. "
                    f"As triples: {not_triples}"
                ) from None
            return iter(())

    def covers(self, instances: Sequence[Instance], entities: np.ndarray) -> np.ndarray:
        found = np.array([self._exclusion.reason(instance) is not None for instance in instances], bool)
        for table in self.tables.values():
            found |= table.link(entities)
        return found
