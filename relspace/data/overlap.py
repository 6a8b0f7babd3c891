"""What two sets of instances share: sentences, entity pairs and relations."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from relspace.data.instance import Instance
from relspace.data.labels import is_no_relation

Pair = tuple[str, str]
Reason = Literal["sentence", "entity pair", "relation"]

EDGE = 30  # sentences that share this many first or last characters may be two cuts of one
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_ASCII_NOT_ALPHANUMERIC = bytes(code for code in range(128) if not chr(code).isalnum())


def sentence_key(text: str) -> str:
    """Lower-case letters and digits only, so that tokenised and raw copies compare equal."""
    if text.isascii():
        return text.encode().translate(None, _ASCII_NOT_ALPHANUMERIC).lower().decode()
    return _NOT_ALPHANUMERIC.sub("", text.lower())


def id_pair(instance: Instance) -> Pair | None:
    head, tail = instance.head.id, instance.tail.id
    if head is None or tail is None:
        return None
    return (head, tail) if head <= tail else (tail, head)


def name_pair(instance: Instance) -> Pair:
    head, tail = sentence_key(instance.name(instance.head)), sentence_key(instance.name(instance.tail))
    return (head, tail) if head <= tail else (tail, head)


class Exclusion:
    """Tells which instances would leak the evaluation `instances` into training."""

    def __init__(self, instances: Iterable[Instance], *, relations: bool = False) -> None:
        self._sentences: set[str] = set()
        self._ids: set[Pair] = set()
        self._names: set[Pair] = set()
        self._names_without_ids: set[Pair] = set()
        self._relations: set[str] = set()
        for instance in instances:
            self._sentences.add(sentence_key(instance.text))
            names = name_pair(instance)
            self._names.add(names)
            if ids := id_pair(instance):
                self._ids.add(ids)
            else:
                self._names_without_ids.add(names)
            if relations:
                self._relations.update(label for label in instance.labels if not is_no_relation(label))
        self._by_edge: dict[str, list[str]] = defaultdict(list)
        for key in self._sentences:
            self._by_edge[key[:EDGE]].append(key)
            self._by_edge[key[-EDGE:]].append(key)

    def reason(self, instance: Instance) -> Reason | None:
        key = sentence_key(instance.text)
        for edge in (key[:EDGE], key[-EDGE:]):
            if any(key in known or known in key for known in self._by_edge.get(edge, ())):
                return "sentence"
        ids = id_pair(instance)
        names = self._names_without_ids if ids else self._names
        if ids in self._ids or (names and name_pair(instance) in names):
            return "entity pair"
        return None if self._relations.isdisjoint(instance.labels) else "relation"
