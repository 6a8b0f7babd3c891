"""Which sentences are paired. The n-th pair of a run follows from n and the seed alone."""

from itertools import combinations

import numpy as np

from relspace.errors import UserError
from relspace.model.inputs.packing import bounds_of
from relspace.pretrain.corpus.grouping import MTB_SENTENCES_PER_PAIR
from relspace.pretrain.corpus.stored import Corpus, check_relation_sizes
from relspace.pretrain.sampling.randomness import below, key_of, random_bits, shuffled

# Ordered so that the pairs among k sentences are the first k(k-1)/2.
COMBINATIONS = np.array(sorted(combinations(range(MTB_SENTENCES_PER_PAIR), 2), key=lambda pair: pair[::-1]))


class RelationPairs:
    """Each epoch shuffles every relation's sentences, pairs them off, and shuffles all the pairs."""

    def __init__(self, corpus: Corpus, seed: int, power: float = 1.0) -> None:
        self._rows, self._seed = corpus.arrays["by_relation"], seed
        self._sizes = np.array(list(corpus.relations.values()), np.int64)
        check_relation_sizes(self._sizes.tolist())
        self._starts = bounds_of(self._sizes)
        pairs = self._sizes // 2
        weights = np.where(pairs > 0, pairs**power, 0)
        self._quotas = np.rint(weights * pairs.sum() / weights.sum()).astype(np.int64)
        self._quota_starts = bounds_of(self._quotas)
        self.per_epoch = int(self._quotas.sum())

    def __call__(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The two corpus rows and the relation of each pair."""
        epoch, place = np.divmod(numbers, self.per_epoch)
        slot = shuffled(place, self.per_epoch, random_bits(key_of(self._seed, "epoch"), epoch))
        relation = np.searchsorted(self._quota_starts, slot, "right") - 1
        # A reweighted relation goes through its sentences in more or less than one epoch.
        turn = epoch * self._quotas[relation] + slot - self._quota_starts[relation]
        lap, pair = np.divmod(turn, self._sizes[relation] // 2)
        keys = random_bits(random_bits(key_of(self._seed, "relation"), relation), lap)
        places = (2 * pair[:, None] + [0, 1]).ravel()
        members = shuffled(places, self._sizes[relation].repeat(2), keys.repeat(2)).reshape(-1, 2)
        return self._rows[self._starts[relation, None] + members], relation


class EntityPairs:
    """MTB: each positive of an epoch, two sentences of one entity pair, is followed by a fresh negative."""

    def __init__(self, corpus: Corpus, seed: int) -> None:
        self._arrays, self._seed = corpus.arrays, seed
        if not len(self._arrays["neighbours"]):
            raise UserError(
                "the mtb recipe needs two entity pairs that share their head or their tail "
                "and have two sentences each; the data has none"
            )
        self._positives = int(self._arrays["positive_ends"][-1])
        self.per_epoch = 2 * self._positives

    def __call__(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The two corpus rows of each pair, and 1 where they share both entities."""
        matches = 1 - numbers % 2
        places = np.where(matches[:, None], self._positive(numbers // 2), self._negative(numbers))
        return self._arrays["by_pair"][places], matches

    def _positive(self, numbers: np.ndarray) -> np.ndarray:
        epoch, place = np.divmod(numbers, self._positives)
        slot = shuffled(place, self._positives, random_bits(key_of(self._seed, "epoch"), epoch))
        pair = np.searchsorted(self._arrays["positive_ends"], slot, "right")
        within = slot - self._run("positive_ends", pair)[0]
        return self._run("pair_ends", pair)[0][:, None] + COMBINATIONS[within]

    def _negative(self, numbers: np.ndarray) -> np.ndarray:
        neighbours = self._arrays["neighbours"]
        one = below(key_of(self._seed, "one"), numbers, len(neighbours))
        start, size = self._run(
            "neighbour_ends", np.searchsorted(self._arrays["neighbour_ends"], one, "right")
        )
        other = start + (one - start + 1 + below(key_of(self._seed, "other"), numbers, size - 1)) % size
        start, size = self._run("pair_ends", neighbours[np.column_stack([one, other])])
        return start + below(key_of(self._seed, "sentence"), 2 * numbers[:, None] + [0, 1], size)

    def _run(self, name: str, number: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ends = self._arrays[name]
        start = np.where(number > 0, ends[number - 1], 0)
        return start, ends[number] - start
