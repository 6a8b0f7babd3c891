"""The entity pairs that a graph counted, as 64-bit hashes, so that a leak of held-out data can be told."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from relspace.data.identity import id_pair, needs_names
from relspace.data.instance import Instance
from relspace.data.key_table import Keys, run_starts
from relspace.glore.graph.pairs import (
    Triple,
    entity_keys,
    format_1_name_hash,
    name_hash,
    pair_hashes,
    triple_keys,
)

# By file name, how the names in it were hashed.
FILE = "pair_hashes.npy"
NAME_HASHES: dict[str, Callable[[str], int]] = {FILE: name_hash, "pairs.npy": format_1_name_hash}


def _keys(items: Sequence[Instance | Triple], file: str = FILE) -> tuple[Keys, np.ndarray]:
    """Each item's unordered pair by id and by name, and whether it has Wikidata's ids."""
    are_instances = np.array([isinstance(each, Instance) for each in items], bool)
    instances = [each for each in items if isinstance(each, Instance)]
    entities, linked = np.empty((len(items), 2, 2), np.uint64), np.zeros(len(items), bool)
    entities[are_instances] = entity_keys(instances, NAME_HASHES[file])
    entities[~are_instances] = triple_keys(
        (each for each in items if not isinstance(each, Instance)), NAME_HASHES[file]
    )
    linked[are_instances] = [not needs_names(id_pair(each)) for each in instances]
    return pair_hashes(np.sort(entities)), linked


def _distinct(keys: Keys) -> Keys:
    keys.sort()
    return keys[run_starts(keys)]


class CountedPairs:
    """At most 16 bytes for each distinct pair. Pairs are compared as `count --exclude` compares them.

    Two pairs with different Wikidata ids differ, whatever their names. So the hash of such a pair's names is
    kept inverted, where only a pair without those ids looks for it.
    """

    def __init__(self, keys: Keys | None = None, file: str = FILE) -> None:
        """`keys` are sorted and distinct."""
        self._parts = [np.empty(0, np.uint64) if keys is None else keys]
        self._unmerged, self._file = 0, file

    @classmethod
    def of(cls, items: Sequence[Instance | Triple]) -> Self:
        keys, linked = _keys(items)
        keys[linked, 1] = ~keys[linked, 1]
        return cls(_distinct(keys.ravel()))

    @property
    def keys(self) -> Keys:
        return self._merge()

    def _merge(self) -> Keys:
        if len(self._parts) > 1:
            self._parts, self._unmerged = [np.concatenate(self._parts)], 0
            self._parts = [_distinct(self._parts[0])]
        return self._parts[0]

    def add(self, other: "CountedPairs") -> None:
        self._parts.append(other.keys)
        self._unmerged += len(other.keys)
        if self._unmerged > len(self._parts[0]):  # so that all merges together cost little more than one
            self._merge()

    def holds(self, items: Sequence[Instance | Triple]) -> np.ndarray:
        keys, linked = _keys(items, self._file)
        wanted = np.column_stack([keys, np.where(linked, keys[:, 1], ~keys[:, 1])])
        matches = np.searchsorted(self.keys, wanted, "right") - np.searchsorted(self.keys, wanted)
        return matches.sum(axis=1) > 0

    def save(self, folder: Path) -> None:
        np.save(folder / self._file, self.keys)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Mapped, not read."""
        file = next((name for name in NAME_HASHES if (folder / name).exists()), FILE)
        keys = np.load(folder / file, mmap_mode="r")
        if keys.dtype != np.uint64 or keys.ndim != 1:
            raise ValueError(f"{file} holds no hashes")
        return cls(keys, file)
