"""What two sets of instances share: sentences, entity pairs and relations."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from relspace.data.instance import Instance
from relspace.data.labels import is_no_relation
from relspace.errors import UserError

Pair = tuple[str, str]
Reason = Literal["sentence", "entity pair", "relation"]

EDGE = 30  # sentences that share this many first or last characters may be two cuts of one
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_ASCII_NOT_ALPHANUMERIC = bytes(code for code in range(128) if not chr(code).isalnum())
_WIKIDATA_ITEM = re.compile(r"Q\d+")
_WIKIDATA_PROPERTY = re.compile(r"P\d+")


def sentence_key(text: str) -> str:
    """Lower-case letters and digits only, so that tokenised and raw copies compare equal."""
    if text.isascii():
        return text.encode().translate(None, _ASCII_NOT_ALPHANUMERIC).lower().decode()
    return _NOT_ALPHANUMERIC.sub("", unicodedata.normalize("NFC", text).lower())


def id_pair(instance: Instance) -> Pair | None:
    head, tail = instance.head.id, instance.tail.id
    if head is None or tail is None:
        return None
    return (head, tail) if head <= tail else (tail, head)


def name_pair(instance: Instance) -> Pair:
    head, tail = sentence_key(instance.name(instance.head)), sentence_key(instance.name(instance.tail))
    return (head, tail) if head <= tail else (tail, head)


def needs_names(ids: Pair | None) -> bool:
    """Only Wikidata ids are sure to mean the same in two files; any other pair is also compared by name."""
    return ids is None or not (_WIKIDATA_ITEM.fullmatch(ids[0]) and _WIKIDATA_ITEM.fullmatch(ids[1]))


class Exclusion:
    """Tells which instances would leak the evaluation `instances` into training."""

    def __init__(self, instances: Iterable[Instance], *, relations: bool = False) -> None:
        sentences: set[str] = set()
        self._ids: set[Pair] = set()
        self._names: set[Pair] = set()
        self._names_without_ids: set[Pair] = set()
        self._relations: set[str] = set()
        self._seen_labels: set[str] = set()
        for instance in instances:
            sentences.add(sentence_key(instance.text))
            names, ids = name_pair(instance), id_pair(instance)
            self._names.add(names)
            if ids:
                self._ids.add(ids)
            if needs_names(ids):
                self._names_without_ids.add(names)
            if relations:
                self._relations.update(label for label in instance.labels if not is_no_relation(label))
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
        self._seen_labels.update(instance.labels)
        return None if self._relations.isdisjoint(instance.labels) else "relation"

    def check_relations_compared(self) -> None:
        """Call after the last `reason`. Refuses if one side says P26 where the other says `spouse`."""
        excluded, seen = (
            {bool(_WIKIDATA_PROPERTY.fullmatch(label)) for label in labels if not is_no_relation(label)}
            for labels in (self._relations, self._seen_labels)
        )
        if excluded and seen and excluded.isdisjoint(seen):
            raise UserError(
                "relations cannot be excluded, because one side gives them as Wikidata ids and the other by "
                "name; add --label-names with a JSON file from ids to names, such as FewRel's pid2name.json"
            )
