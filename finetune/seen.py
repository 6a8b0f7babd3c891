"""What a classifier was trained on, kept as hashes, so that `evaluate` can find overlap."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple, Self

import numpy as np

from relspace.data.identity import id_pair, letters_key, name_key, sentence_key
from relspace.data.instance import Instance
from relspace.model.folder.tensor_files import array_of
from relspace.runtime.lazy import torch


def _hashes(keys: Iterable[str]) -> np.ndarray:
    digests = (blake2b(key.encode(errors="replace"), digest_size=8).digest() for key in keys)
    return np.frombuffer(b"".join(digests), "<i8")


class Hashing(NamedTuple):
    """The keys behind stored hashes. Each method gives a row of hashes an instance."""

    prefix: str
    sentence: Callable[[str], str]
    name_in_pair: Callable[[str], str]
    name: Callable[[str], str]

    def sentences(self, instances: Sequence[Instance]) -> np.ndarray:
        return _hashes(self.sentence(each.text) for each in instances).reshape(-1, 1)

    def pairs(self, instances: Sequence[Instance]) -> np.ndarray:
        """By names, and by ids where there are any."""
        keys: list[str] = []
        for each in instances:
            names = tuple(sorted(self.name_in_pair(each.name(end)) for end in (each.head, each.tail)))
            keys += repr(names), repr(id_pair(each) or names)
        return _hashes(keys).reshape(-1, 2)

    def names(self, instances: Sequence[Instance]) -> np.ndarray:
        names = (each.name(entity) for each in instances for entity in (each.head, each.tail))
        return _hashes(map(self.name, names)).reshape(-1, 2)


HASHING = Hashing("seen2.", sentence_key, name_key, name_key)
FORMAT_1_HASHING = Hashing("seen.", letters_key, letters_key, lambda name: " ".join(name.lower().split()))


@dataclass(frozen=True)
class Seen:
    hashes: dict[str, np.ndarray]
    """By a `Hashing`'s prefix and a kind. A classifier of format 1 that is trained further has both."""

    @classmethod
    def of(cls, train: Sequence[Instance], dev: Sequence[Instance], earlier: Self | None = None) -> Self:
        """A classifier that is trained further keeps what it saw `earlier`."""
        hashes = dict(earlier.hashes) if earlier else {}
        new = {kind: getattr(HASHING, kind)(train) for kind in ("sentences", "pairs", "names")}
        for kind, each in (new | {"dev_sentences": HASHING.sentences(dev)}).items():
            hashes[HASHING.prefix + kind] = np.union1d(each, hashes.get(HASHING.prefix + kind, each))
        return cls(hashes)

    @classmethod
    def among(cls, tensors: dict[str, torch.Tensor]) -> Self | None:
        prefixes = HASHING.prefix, FORMAT_1_HASHING.prefix
        found = {name: array_of(tensors, name) for name in tensors if name.startswith(prefixes)}
        return cls(found) if found else None

    def tensors(self) -> dict[str, torch.Tensor]:
        return {name: torch.from_numpy(hashes) for name, hashes in self.hashes.items()}

    def _has(self, kind: str, instances: Sequence[Instance]) -> np.ndarray:
        found = np.zeros(len(instances), bool)
        for hashing in (HASHING, FORMAT_1_HASHING):
            if (known := self.hashes.get(hashing.prefix + kind)) is not None:
                found |= np.isin(getattr(hashing, kind.removeprefix("dev_"))(instances), known).any(1)
        return found

    def has_seen_sentence(self, instances: Sequence[Instance]) -> np.ndarray:
        return self._has("sentences", instances)

    def has_seen_entity(self, instances: Sequence[Instance]) -> np.ndarray:
        return self._has("names", instances)

    def overlap(self, instances: Sequence[Instance]) -> dict[str, int]:
        """How many of `instances` share each thing."""
        return {
            "training_sentence": int(self.has_seen_sentence(instances).sum()),
            "training_entity_pair": int(self._has("pairs", instances).sum()),
            "training_entity": int(self.has_seen_entity(instances).sum()),
            "dev_sentence": int(self._has("dev_sentences", instances).sum()),
        }


def pair_groups(instances: Sequence[Instance]) -> np.ndarray:
    """A number a row, equal for rows with the same unordered entity pair, by name or by id."""
    from scipy.sparse import coo_array, csgraph

    keys, ends = np.unique(HASHING.pairs(instances), return_inverse=True)
    ends = ends.reshape(-1, 2)
    links = coo_array((np.ones(len(ends)), tuple(ends.T)), (len(keys), len(keys)))
    return csgraph.connected_components(links, directed=False)[1][ends[:, 0]]
