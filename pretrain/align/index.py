"""A knowledge base arranged for alignment, in arrays that Ray's workers share without copying."""

import numpy as np

from relspace.data.facts import KnowledgeBase, strings
from relspace.data.key_table import Indices, Keys, KeyTable, run_starts, scramble
from relspace.data.names import NameMatcher

# A name that more entities share says too little about which is meant.
MOST_BEARERS = 100


def _packed(high: np.ndarray, low: np.ndarray) -> Keys:
    return high.astype(np.uint64) << np.uint64(32) | low.astype(np.uint64)


def pair_keys(heads: np.ndarray, tails: np.ndarray) -> Keys:
    return scramble(_packed(heads, tails))


class FactIndex:
    """A *pair* is a head and tail with at least one fact; it has the labels `label_sets[labels[pair]]`."""

    def __init__(self, base: KnowledgeBase, *, ignore_case: bool = False) -> None:
        self.entities, self.types, self.relations = base.entities, base.types, base.relations
        self.matcher = NameMatcher(strings(base.names), ignore_case=ignore_case)
        facts = self._index_pairs(base.facts)
        self._index_bearers(base.named, np.bincount(facts[:, ::2].ravel(), minlength=len(base.entities)))
        has_name = np.zeros(len(base.entities), bool)
        has_name[self.bearers] = True
        self.counts = {
            "facts": len(facts),
            "facts_repeated_or_reflexive": len(base.facts) - len(facts),
            "facts_without_names": int((~has_name[facts[:, ::2]].all(axis=1)).sum()),
            "names": self.matcher.spelling_count,
            "names_unusable": int((self.matcher.spellings < 0).sum() + (self.bearer_counts == 0).sum()),
        }

    def _index_pairs(self, facts: np.ndarray) -> np.ndarray:
        """Returns the distinct facts between two different entities."""
        facts = facts[facts[:, 0] != facts[:, 2]]
        keys = pair_keys(facts[:, 0], facts[:, 2])
        order = np.argsort(keys)
        keys, facts = keys[order], facts[order]
        firsts = run_starts(keys)
        self._pairs = KeyTable(keys[firsts])
        pairs = np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(keys)))
        _, distinct = np.unique(_packed(pairs, facts[:, 1]), return_index=True)
        facts, bounds = facts[distinct], np.append(run_starts(pairs[distinct]), len(distinct))
        # Pairs with the same relations have the same sum.
        sums = np.add.reduceat(scramble(facts[:, 1].astype(np.uint64) + np.uint64(1)), bounds[:-1])
        _, examples, labels = np.unique(sums, return_index=True, return_inverse=True)
        self.labels = labels.astype(np.int32)
        self.label_sets = [
            tuple(sorted(self.relations[relation] for relation in facts[bounds[pair] : bounds[pair + 1], 1]))
            for pair in examples
        ]
        return facts

    def _index_bearers(self, named: np.ndarray, fact_counts: Indices) -> None:
        """The entities that bear each spelling, the one with the most facts first."""
        by_rank = np.argsort(-fact_counts, kind="stable")
        ranks = np.empty_like(by_rank)
        ranks[by_rank] = np.arange(len(by_rank))
        usable = self.matcher.spellings >= 0
        rows = np.sort(_packed(self.matcher.spellings[usable], ranks[named[usable]]))
        rows = rows[run_starts(rows)]
        spellings = (rows >> np.uint64(32)).astype(np.intp)
        counts = np.bincount(spellings, minlength=self.matcher.spelling_count)
        counts[counts > MOST_BEARERS] = 0
        self.bearers = by_rank[rows[counts[spellings] > 0].astype(np.uint32)].astype(np.int32)
        self.bearer_counts = counts.astype(np.uint8)
        self.first_bearers = (np.cumsum(counts) - counts).astype(np.int32)

    def find_pairs(self, heads: np.ndarray, tails: np.ndarray) -> Indices:
        """The number of each pair, or -1 where no fact leads from the head to the tail."""
        return self._pairs.find(pair_keys(heads, tails))

    def coverage(self, instances_of_pair: np.ndarray) -> dict[str, dict[str, int]]:
        """Each relation's facts, those of them in some instance, and its instances. Commonest first."""
        totals = {relation: np.zeros(3, np.int64) for relation in sorted(self.relations)}
        sums = [
            np.bincount(self.labels, weights) for weights in (None, instances_of_pair > 0, instances_of_pair)
        ]
        for labels, row in zip(self.label_sets, np.stack(sums, axis=1).astype(np.int64), strict=True):
            for relation in labels:
                totals[relation] += row
        return {
            relation: dict(zip(("facts", "facts_found", "instances"), row.tolist(), strict=True))
            for relation, row in sorted(totals.items(), key=lambda item: -item[1][2])
        }
