"""The relations that an index holds: groups of its rows, each with a phrase and typical sentences."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import orjson

from relspace.data.descriptions import describe
from relspace.data.json_lines import Record
from relspace.model.builtin import known_relations
from relspace.model.relation_model import RelationModel
from relspace.model.vectors import swapped, unit
from relspace.retrieval.grouping import group
from relspace.retrieval.rows import Rows, as_floats

SAMPLED_ROWS = 20_000
FEWEST_SENTENCES = 3
EXAMPLES = 3
# The logit that a pair must reach with some known relation, or else it is taken for unrelated.
RELATED = 0.0
# The mean cosine at which two groups are one, and the same for centred vectors of a model without a bar.
LIKENESS, CENTRED_LIKENESS = 0.5, 0.25
LONGEST_WORDING = 40
LONGEST_EXAMPLE = 200


class RowGroup(NamedTuple):
    places: np.ndarray
    known: str | None
    """The phrase of the known relation that its rows state, if there is one."""


class Discovery:
    def __init__(self, model: RelationModel) -> None:
        self._model, known = model, known_relations().values() if model.matches_phrases else ()
        self._phrases = [each.phrase for each in known]
        self._known = model.encode_phrases([describe(each.phrase, each.description) for each in known])

    def groups(self, vectors: np.ndarray, both_ways: bool) -> list[RowGroup]:
        """Largest first. With `both_ways`, each pair is also there reversed, and only one way is listed."""
        if not self._phrases:
            numbers = group(unit(vectors - vectors.mean(0)), CENTRED_LIKENESS)
            return [
                RowGroup(np.flatnonzero(numbers == each), None) for each, _ in Counter(numbers).most_common()
            ]
        logits = self._model.match(vectors, self._known)
        if not len(related := np.flatnonzero(logits.max(1) > RELATED)):
            return []
        numbers, named = group(vectors[related], LIKENESS), dict[object, RowGroup]()
        for number in range(numbers.max() + 1):
            places = related[numbers == number]
            mean = logits[places].mean(0)
            known = self._phrases[mean.argmax()] if mean.max() > 0 else None
            earlier = named.get(known or number, RowGroup(places[:0], known))
            named[known or number] = RowGroup(np.union1d(earlier.places, places), known)
        found = sorted(named.values(), key=lambda each: -len(each.places))
        return _one_way(found, vectors) if both_ways and self._model.marking.mirrored else found

    def __call__(self, rows: Rows, both_ways: bool) -> list[Record]:
        if not len(sample := rows.read(np.sort(rows.sample(SAMPLED_ROWS)))):
            return []
        vectors, found = as_floats(sample), []
        for places, known in self.groups(vectors, both_ways):
            typical = places[np.argsort(-vectors[places] @ vectors[places].mean(0), kind="stable")]
            records = list(map(orjson.loads, rows.records(sample[typical])))
            if len({each["text"] for each in records}) >= FEWEST_SENTENCES:
                examples = _examples(records)
                found.append(
                    {
                        "phrase": known or _commonest_wording(records),
                        "size": round(len(places) * len(rows) / len(sample)),
                        "examples": examples,
                        "query": [known, *examples] if known else examples,
                    }
                )
        return found


def _one_way(groups: list[RowGroup], vectors: np.ndarray) -> list[RowGroup]:
    means = np.array([vectors[each.places].mean(0) for each in groups])
    is_reverse = np.tril(swapped(means) @ means.T >= LIKENESS, -1)
    kept = np.zeros(len(groups), bool)
    for number in range(len(groups)):
        kept[number] = not (is_reverse[number] & kept).any()
    return [each for each, keep in zip(groups, kept, strict=True) if keep]


def _wording(record: Record) -> str:
    """The words from one entity to the other, with X for the head and Y for the tail."""
    head, tail = record["h"]["pos"], record["t"]["pos"]
    between = re.sub(r"\s+", " ", record["text"][min(head[1], tail[1]) : max(head[0], tail[0])])
    if len(between) > LONGEST_WORDING:
        between = " … " + between[-LONGEST_WORDING:].split(" ", 1)[-1]
    return f"X{between}Y" if head < tail else f"Y{between}X"


def _commonest_wording(records: Sequence[Record]) -> str:
    wordings = Counter(map(_wording, records))
    return max(wordings, key=lambda each: (any(map(str.isalpha, each[1:-1])), wordings[each]))


def _examples(records: Sequence[Record]) -> list[Record]:
    """The most typical short sentences, with different wordings and heads as far as there are any."""
    chosen: dict[str, Record] = {}
    for strict in (True, False):
        for record in records:
            alike = any(
                _wording(x) == _wording(record) or x["h"]["name"] == record["h"]["name"]
                for x in chosen.values()
            )
            if not (strict and (alike or len(record["text"]) > LONGEST_EXAMPLE)):
                chosen.setdefault(record["text"], record)
            if len(chosen) == EXAMPLES:
                return list(chosen.values())
    return list(chosen.values())
