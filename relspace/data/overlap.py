"""What two sets of instances share: sentences, entity pairs and relations."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from relspace.data.identity import Pair, id_pair, name_pair, needs_names, sentence_key
from relspace.data.instance import Instance
from relspace.data.labels import is_no_relation, spelling_key
from relspace.errors import UserError, flag

Reason = Literal["sentence", "entity pair", "relation"]

EDGE = 30  # sentences that share this many first or last characters may be two cuts of one
_WIKIDATA_PROPERTY = re.compile(r"p\d+")


def shared_sentences(instances: Iterable[Instance], others: Iterable[Instance]) -> int:
    """How many of `instances` have a sentence that one of `others` has."""
    known = {sentence_key(each.text) for each in others}
    return sum(sentence_key(each.text) in known for each in instances)


class Exclusion:
    """Tells which instances would leak the evaluation `instances` into training."""

    def __init__(self, instances: Iterable[Instance], *, relations: bool = False) -> None:
        sentences: set[str] = set()
        self._ids: set[Pair] = set()
        self._names: set[Pair] = set()
        self._names_without_ids: set[Pair] = set()
        self._relations: set[str] = set()
        for instance in instances:
            sentences.add(sentence_key(instance.text))
            names, ids = name_pair(instance), id_pair(instance)
            self._names.add(names)
            if ids:
                self._ids.add(ids)
            if needs_names(ids):
                self._names_without_ids.add(names)
            if relations:
                self._relations.update(spelling_key(x) for x in instance.labels if not is_no_relation(x))
        self._by_edge: dict[str, list[str]] = defaultdict(list)
        for key in sentences:
            self._by_edge[key[:EDGE]].append(key)
            self._by_edge[key[-EDGE:]].append(key)

    def reason(self, instance: Instance) -> Reason | None:
        key = sentence_key(instance.text)
        for edge in (key[:EDGE], key[-EDGE:]):
            if edge in self._by_edge and any(key in known or known in key for known in self._by_edge[edge]):
                return "sentence"
        ids = id_pair(instance)
        names = self._names if needs_names(ids) else self._names_without_ids
        if ids in self._ids or (names and name_pair(instance) in names):
            return "entity pair"
        if not self._relations:
            return None
        return None if self._relations.isdisjoint(map(spelling_key, instance.labels)) else "relation"

    def check_relations_compared(self, others: Iterable[str]) -> None:
        """With the data's labels. Refuses if one side says P26 where the other says `spouse`."""
        excluded, seen = (
            {bool(_WIKIDATA_PROPERTY.fullmatch(label)) for label in labels if not is_no_relation(label)}
            for labels in (self._relations, map(spelling_key, others))
        )
        if excluded and seen and excluded.isdisjoint(seen):
            raise UserError(
                "relations cannot be excluded, because one side gives them as Wikidata ids and the other by "
                f"name; give {flag('label_names')} a JSON file from ids to names, as FewRel's pid2name.json"
            )
