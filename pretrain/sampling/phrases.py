"""The phrases recipe's batch: sentences, wordings of their relations, and which sentence states which."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from xxhash import xxh3_64_intdigest

from relspace.data.descriptions import describe
from relspace.data.instance import Instance
from relspace.data.wordings import Wordings, wordings_of
from relspace.model.inputs.packing import bounds_of, concatenated_ranges
from relspace.pretrain.corpus.stored import NO_RELATION, Corpus
from relspace.pretrain.sampling.pairs import RelationPairs
from relspace.pretrain.sampling.randomness import below, key_of, random_bits, shuffled, uniform
from relspace.pretrain.settings import Training

STATED, NOT_STATED, UNKNOWN = 1, -1, 0
FILLERS = frozenset({"is", "was", "are", "were", "a", "an", "the"})


class PhraseBatch(NamedTuple):
    rows: np.ndarray
    """Of the corpus."""
    phrases: list[Instance]
    classes: np.ndarray
    """For the contrastive loss: of each sentence, and then of each with its pair reversed."""
    truth: np.ndarray
    """For the same rows and each phrase: STATED, NOT_STATED or UNKNOWN."""


class _Labels:
    """The relations of all the corpus's rows that share a key."""

    def __init__(self, keys: np.ndarray, relations: np.ndarray, count: int) -> None:
        labelled = np.flatnonzero(relations != NO_RELATION)
        order = labelled[np.argsort(keys[labelled])]
        self._keys, self._relations, self._count = keys[order], relations[order], count

    def __call__(self, keys: np.ndarray) -> sparse.csr_array:
        first, last = (np.searchsorted(self._keys, keys, side) for side in ("left", "right"))
        found = self._relations[concatenated_ranges(first, last - first)]
        parts = np.ones(len(found), bool), found, bounds_of(last - first)
        return sparse.csr_array(parts, (len(keys), self._count))


class PhraseBatches:
    def __init__(self, corpus: Corpus, training: Training, wordings: dict[str, Wordings]) -> None:
        """A relation without `wordings` goes by its label."""
        self._facts, self._sentences, self._training = corpus.arrays["facts"], corpus.sentences, training
        self._wordings = [wordings.get(x) or wordings_of(x) for x in corpus.relations]
        self._pairs = RelationPairs(corpus, training.seed, training.relation_power)
        relations, sizes = self._facts["relation"], np.array(list(corpus.relations.values()))
        keys = self._text_keys(unrelated := np.flatnonzero(relations == NO_RELATION))
        self._unrelated_keys = np.sort(keys)
        self._pools = {
            "unrelated": unrelated[np.argsort(keys, kind="stable")],
            "single": corpus.arrays["by_relation"][bounds_of(sizes)[:-1][sizes == 1]],
        }
        self._symmetric = np.array([each.symmetric for each in self._wordings] + [False])
        self._of_mention = _Labels(self._facts["sentence"], relations, len(sizes))
        self._of_entities = _Labels(
            random_bits(self._facts["head"], self._facts["tail"]), relations, len(sizes)
        )
        self._index_meanings()

    def _index_meanings(self) -> None:
        """Wordings that differ only in fillers share an even number, and their reverse has the next."""
        gists: dict[str, int] = {}
        meanings = [_meaning(phrase, gists) for each in self._wordings for phrase in each.phrases]
        counts = np.array([len(each.phrases) for each in self._wordings])
        self._meanings, self._starts = np.array(meanings), bounds_of(counts)
        self._choices = np.column_stack([[each.specific for each in self._wordings], counts])
        owners = np.repeat(np.arange(len(counts)), counts)
        both_ways = self._symmetric[owners]
        places = np.r_[owners, owners[both_ways]], np.r_[self._meanings, self._meanings[both_ways] ^ 1]
        self._says = sparse.csc_array((np.ones(len(places[0]), bool), places), (len(counts), 2 * len(gists)))

    def __call__(self, step: int) -> PhraseBatch:
        single = self._from_pool("single", self._training.method.single_share, step)
        rows = np.concatenate([others := self._rows(step, self._training.sentences - len(single)), single])
        facts = self._facts[rows]
        relations = facts["relation"].astype(np.int64)
        # Each relation gets one of its own wordings, perhaps with its description, and then any of them.
        present = np.unique(relations[relations != NO_RELATION])
        key = key_of(self._training.seed, "wordings", step)
        chosen = below(key, 2 * present[:, None] + [0, 1], self._choices[present])
        defined = np.zeros(chosen.shape, bool)
        defined[:, 0] = uniform(key_of(key), present) < self._training.method.described_share
        wanted = np.ones(chosen.shape, bool)
        wanted[:, 1] = np.isin(present, relations[: len(others)])
        owners, chosen, defined = present.repeat(2)[wanted.ravel()], chosen[wanted], defined[wanted]
        entries = [self._wordings[owner] for owner in owners]
        defined &= [bool(entry.description) for entry in entries]
        phrases = [
            describe(entry.phrases[number], entry.description * with_description)
            for entry, number, with_description in zip(entries, chosen, defined.tolist(), strict=True)
        ]
        alone = -1 - np.arange(2 * len(rows)).reshape(2, -1)
        directed = 2 * relations + [[0], [1]] * ~self._symmetric[relations]
        classes = np.where(relations == NO_RELATION, alone, directed).ravel()
        meanings = self._meanings[self._starts[owners] + chosen]
        return PhraseBatch(rows, phrases, classes, self._truth(facts, meanings, owners, defined))

    def _rows(self, step: int, size: int) -> np.ndarray:
        """Pairs of one relation, and then unrelated pairs."""
        method = self._training.method
        unrelated = self._from_pool("unrelated", method.unrelated_share, step)
        count = (size - len(unrelated)) // 2
        related = self._pairs(step * count + np.arange(count))[0].ravel()
        siblings = self._siblings(related, step)[: int(len(unrelated) * method.sibling_share)]
        return np.concatenate([related, siblings, unrelated[len(siblings) :]])

    def _siblings(self, rows: np.ndarray, step: int) -> np.ndarray:
        """For each row that has one, an unrelated pair of the same sentence: the hardest negative."""
        keys = self._text_keys(rows)
        first, last = (np.searchsorted(self._unrelated_keys, keys, side) for side in ("left", "right"))
        some = np.flatnonzero(last > first)
        key = key_of(self._training.seed, "siblings", step)
        return self._pools["unrelated"][first[some] + below(key, some, (last - first)[some])]

    def _text_keys(self, rows: np.ndarray) -> np.ndarray:
        tokens, cuts = self._sentences.tokens, self._sentences.cuts
        texts = (tokens[start:end].data for start, end in zip(cuts[rows, 0], cuts[rows, 5], strict=True))
        return np.fromiter(map(xxh3_64_intdigest, texts), np.uint64, len(rows))

    def _from_pool(self, name: str, share: float, step: int) -> np.ndarray:
        """An even number of rows. A small pool gives no more than twice its share of the corpus."""
        pool = self._pools[name]
        count = int(self._training.sentences * min(share, 2 * len(pool) / len(self._facts))) // 2 * 2
        lap, place = np.divmod(step * count + np.arange(count), max(len(pool), 1))
        return pool[shuffled(place, len(pool), random_bits(key_of(self._training.seed, name), lap))]

    def _truth(
        self, facts: np.ndarray, meanings: np.ndarray, owners: np.ndarray, defined: np.ndarray
    ) -> np.ndarray:
        """A fact that the corpus has of the two entities elsewhere may well be stated here too."""
        own = self._of_mention(facts["sentence"])
        along = self._of_entities(random_bits(facts["head"], facts["tail"]))
        against = self._of_entities(random_bits(facts["tail"], facts["head"]))
        # A description narrows a wording to its own relation.
        is_owner = own[:, owners].toarray()
        says = self._says[:, meanings], self._says[:, meanings ^ 1]
        truth = np.full((2, *is_owner.shape), NOT_STATED, np.int8)
        for way in (0, 1):
            truth[way][(along @ says[way] + against @ says[1 - way]).toarray()] = UNKNOWN
            truth[way][(own @ says[way]).toarray() & (is_owner | ~defined)] = STATED
        return truth.reshape(-1, len(owners))


def _meaning(phrase: str, gists: dict[str, int]) -> int:
    instance = describe(phrase)
    words = ["_" if word in ("X", "Y") else word.lower() for word in instance.text.split()]
    gist = " ".join(word for word in words if word not in FILLERS)
    return 2 * gists.setdefault(gist, len(gists)) + (instance.head.start > instance.tail.start)
