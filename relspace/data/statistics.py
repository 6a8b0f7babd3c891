"""Counts, lengths, label balance and repeats of a set of instances, and what it shares with another."""

from array import array
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relspace.data.identity import id_pair, name_pair, needs_names, sentence_key
from relspace.data.instance import Instance
from relspace.data.labels import no_relation_label, spelling_key


def _spread(lengths: Counter[int]) -> dict[str, int]:
    values = sorted(lengths)
    reached = np.cumsum([lengths[value] for value in values])
    shares = {"min": 0, "median": 0.5, "p95": 0.95, "max": 1}
    return {name: values[np.searchsorted(reached, share * reached[-1])] for name, share in shares.items()}


def _distinct(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    ordered = np.sort(keys)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])] if len(keys) else keys


class Statistics:
    """Keeps 64-bit hashes in place of sentences and pairs, 41 bytes an instance."""

    def __init__(self, instances: Iterable[Instance]) -> None:
        self._label_sets: Counter[tuple[str, ...]] = Counter()
        self._types: Counter[str | None] = Counter()
        self._characters: Counter[int] = Counter()
        self._words: Counter[int] = Counter()
        keys, by_name = array("q"), array("b")
        for instance in instances:
            text, head, tail = instance.text, instance.head, instance.tail
            self._label_sets[instance.labels] += 1
            if head.type or tail.type:
                self._types.update((head.type, tail.type))
            self._characters[len(text)] += 1
            self._words[len(text.split())] += 1
            ids, names = id_pair(instance), name_pair(instance)
            marked = hash((text, head.start, head.end, tail.start, tail.end))
            labelled = hash((marked, instance.labels))
            keys.extend((hash(sentence_key(text)), hash(ids or names), hash(names), marked, labelled))
            by_name.append(needs_names(ids))
        columns = np.frombuffer(keys, np.int64).reshape(-1, 5).T
        self._sentences, self._pairs, self._names, self._marked, self._labelled = columns
        self._by_name = np.frombuffer(by_name, np.bool_)
        self._relations: Counter[str] = Counter()
        for labels, count in self._label_sets.items():
            self._relations.update(dict.fromkeys(labels, count))

    def to_json(self, no_relation: str | None = None) -> dict[str, Any]:
        total, labelled = len(self._marked), len(_distinct(self._labelled))
        none = no_relation_label(self._relations, no_relation)
        return {
            "instances": total,
            "sentences": len(_distinct(self._sentences)),
            "entity_pairs": len(_distinct(self._pairs)),
            "repeats": total - labelled,
            "relabelled": labelled - len(_distinct(self._marked)),
            "unlabelled": self._label_sets[()],
            "several_labels": sum(count for labels, count in self._label_sets.items() if len(labels) > 1),
            "no_relation": none,
            "no_relation_share": self._relations[none] / total if none else 0.0,
            "words": _spread(self._words),
            "characters": _spread(self._characters),
            "relations": dict(self._relations.most_common()),
            "types": {kind: count for kind, count in self._types.most_common() if kind},
        }

    def overlap(self, other: "Statistics", no_relation: str | None = None) -> dict[str, int]:
        """How many distinct sentences, entity pairs and relations of this set are also in `other`."""
        by_name = np.isin(self._names, other._names[other._by_name])
        by_name |= self._by_name & np.isin(self._names, other._names)
        shared_pairs = self._pairs[by_name | np.isin(self._pairs, other._pairs)]
        none = no_relation or no_relation_label({*self._relations, *other._relations})
        ours, theirs = ({spelling_key(x) for x in each._relations if x != none} for each in (self, other))
        return {
            "sentences": len(_distinct(self._sentences[np.isin(self._sentences, other._sentences)])),
            "entity_pairs": len(_distinct(shared_pairs)),
            "relations": len(ours & theirs),
        }
