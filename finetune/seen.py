"""What a classifier was trained on, kept as hashes, so that `evaluate` can find overlap."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Self

import numpy as np
import torch

from relspace.data.instance import Instance
from relspace.data.overlap import id_pair, name_pair, sentence_key

PREFIX = "seen."


def _hashes(keys: Iterable[str]) -> np.ndarray:
    digests = (blake2b(key.encode(errors="replace"), digest_size=8).digest() for key in keys)
    return np.frombuffer(b"".join(digests), "<i8")


def _sentences(instances: Sequence[Instance]) -> np.ndarray:
    return _hashes(sentence_key(each.text) for each in instances)


def _pairs(instances: Sequence[Instance]) -> np.ndarray:
    """Two a row: by names, and by ids where it has them."""
    keys = (repr(pair) for each in instances for pair in (name_pair(each), id_pair(each) or name_pair(each)))
    return _hashes(keys).reshape(-1, 2)


def _names(instances: Sequence[Instance]) -> np.ndarray:
    names = (each.name(entity) for each in instances for entity in (each.head, each.tail))
    return _hashes(" ".join(name.lower().split()) for name in names).reshape(-1, 2)


@dataclass(frozen=True)
class Seen:
    sentences: np.ndarray
    pairs: np.ndarray
    names: np.ndarray
    dev_sentences: np.ndarray

    @classmethod
    def of(cls, train: Sequence[Instance], dev: Sequence[Instance], earlier: Self | None = None) -> Self:
        """A classifier that is trained further keeps what it saw `earlier`."""
        parts = _sentences(train), _pairs(train), _names(train), _sentences(dev)
        return cls(*(map(np.union1d, parts, vars(earlier).values()) if earlier else map(np.unique, parts)))

    @classmethod
    def among(cls, tensors: dict[str, torch.Tensor]) -> Self | None:
        found = {
            name.removeprefix(PREFIX): each.numpy()
            for name, each in tensors.items()
            if name.startswith(PREFIX)
        }
        return cls(**found) if found else None

    def tensors(self) -> dict[str, torch.Tensor]:
        return {PREFIX + name: torch.from_numpy(hashes) for name, hashes in vars(self).items()}

    def has_seen_sentence(self, instances: Sequence[Instance]) -> np.ndarray:
        return np.isin(_sentences(instances), self.sentences)

    def has_seen_entity(self, instances: Sequence[Instance]) -> np.ndarray:
        return np.isin(_names(instances), self.names).max(1, initial=False)

    def overlap(self, instances: Sequence[Instance]) -> dict[str, int]:
        """How many of `instances` share each thing."""
        return {
            "training_sentence": int(self.has_seen_sentence(instances).sum()),
            "training_entity_pair": int(np.isin(_pairs(instances), self.pairs).any(1).sum()),
            "training_entity": int(self.has_seen_entity(instances).sum()),
            "dev_sentence": int(np.isin(_sentences(instances), self.dev_sentences).sum()),
        }


def pair_groups(instances: Sequence[Instance]) -> np.ndarray:
    """A number a row, equal for rows with the same unordered entity pair, by name or by id."""
    from scipy.sparse import coo_array, csgraph

    keys, ends = np.unique(_pairs(instances), return_inverse=True)
    ends = ends.reshape(-1, 2)
    links = coo_array((np.ones(len(ends)), tuple(ends.T)), (len(keys), len(keys)))
    return csgraph.connected_components(links, directed=False)[1][ends[:, 0]]
