"""What a row can be looked up by. Each property is stored as a 64-bit hash."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import TypedDict

from xxhash import xxh3_64_intdigest

from relspace.data.identity import name_key
from relspace.data.instance import Instance
from relspace.errors import UserError

Values = str | Iterable[str] | None


class FilterOptions(TypedDict, total=False):
    """Each takes one value or several, of which a row needs one."""

    label: Values
    entity: Values
    """The head's or the tail's id, name, or some words of its name."""
    head: Values
    tail: Values
    type: Values
    """The head's or the tail's type."""
    head_type: Values
    tail_type: Values


FILTERS = tuple(FilterOptions.__annotations__)
ROLES = ("head", "tail")
# The kinds of key that each filter looks among.
KEY_KINDS = {
    "id": ["id"],
    "label": ["label"],
    "entity": ["head", "head_id", "tail", "tail_id"],
    "type": ["head_type", "tail_type"],
    **{role: [role, f"{role}_id"] for role in ROLES},
    **{f"{role}_type": [f"{role}_type"] for role in ROLES},
}
NAME_WORD = re.compile(r"[^\s\-‐–—_/,:;·・()'’]+")
MOST_WORDS_IN_PART = 4


def key(kind: str, value: str) -> int:
    """Letter case and spacing do not count, except in row ids."""
    if kind in ROLES:
        value = name_key(value)
    elif kind != "id":
        value = " ".join(unicodedata.normalize("NFKC", value).casefold().split())
    return xxh3_64_intdigest(f"{kind}:{value}".encode(errors="replace"))


# These two caches are only for rows: a service must not keep the values that its clients filter by.
_row_key = lru_cache(maxsize=65536)(key)


@lru_cache(maxsize=65536)
def _name_keys(role: str, name: str) -> frozenset[int]:
    """Of the name, and of each run of its words."""
    words = NAME_WORD.findall(name)
    sizes = range(1, min(MOST_WORDS_IN_PART, len(words)) + 1)
    parts = (" ".join(words[at : at + size]) for size in sizes for at in range(len(words) - size + 1))
    return frozenset(key(role, part) for part in {name, *parts})


def pair_key(instance: Instance) -> int:
    """Equal for the same text with the same two spans, whatever the labels and ids."""
    head, tail = instance.head, instance.tail
    return xxh3_64_intdigest(f"pair:{head.start}:{head.end}:{tail.start}:{tail.end}:{instance.text}".encode())


def role_keys(instance: Instance) -> list[int]:
    """Those of the two entities."""
    keys = list[int]()
    for role, entity in zip(ROLES, (instance.head, instance.tail), strict=True):
        keys += _name_keys(role, instance.name(entity))
        if entity.id is not None:
            keys.append(_row_key(f"{role}_id", str(entity.id)))
        if entity.type is not None:
            keys.append(_row_key(f"{role}_type", entity.type))
    return keys


def keys_of(instance: Instance) -> list[int]:
    keys = [pair_key(instance), *(_row_key("label", label) for label in instance.labels)]
    if instance.id is not None:
        keys.append(key("id", str(instance.id)))
    return keys + role_keys(instance)


@dataclass(frozen=True)
class Filter:
    """A row passes if it has at least one key of every group."""

    groups: tuple[tuple[int, ...], ...] = ()
    by_entity: bool = False
    """Whether it needs `role_keys`."""

    @classmethod
    def of(cls, **kinds: object) -> "Filter":
        listed = {kind: values for kind, given in kinds.items() if (values := _listed(kind, given))}
        groups = tuple(
            tuple(key(each, value) for value in values for each in KEY_KINDS[kind])
            for kind, values in listed.items()
        )
        return cls(groups, bool(listed.keys() - {"id", "label"}))


def _listed(kind: str, given: object) -> list[str]:
    if kind not in KEY_KINDS:
        raise UserError(f"there is no option {kind!r}; the filters are {', '.join(FILTERS)}")
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return [*map(str, given)] if several else [] if given is None else [str(given)]  # type: ignore[call-overload]
