"""What a row can be looked up by. Each property is stored as a 64-bit hash."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from xxhash import xxh3_64_intdigest

from relspace.data.identity import name_key
from relspace.data.instance import Instance

Values = str | Iterable[str] | None

# An entity is wanted by its id or by its name. Rows of format 1 have both under `entity`.
KEY_KINDS = {"entity": ["entity", "name"]}


def key(kind: str, value: str) -> int:
    """Letter case and spacing do not count, except in row ids."""
    if kind == "name":
        value = name_key(value)
    elif kind != "id":
        value = " ".join(unicodedata.normalize("NFKC", value).casefold().split())
    return xxh3_64_intdigest(f"{kind}:{value}".encode(errors="replace"))


# Only for rows: a service must not keep the values that its clients filter by.
_row_key = lru_cache(maxsize=65536)(key)


def pair_key(instance: Instance) -> int:
    """Equal for the same text with the same two spans, whatever the labels and ids."""
    head, tail = instance.head, instance.tail
    return xxh3_64_intdigest(f"pair:{head.start}:{head.end}:{tail.start}:{tail.end}:{instance.text}".encode())


def keys_of(instance: Instance) -> list[int]:
    keys = [pair_key(instance), *(_row_key("label", label) for label in instance.labels)]
    if instance.id is not None:
        keys.append(key("id", str(instance.id)))
    for entity in (instance.head, instance.tail):
        keys.append(_row_key("name", instance.name(entity)))
        if entity.id is not None:
            keys.append(_row_key("entity", str(entity.id)))
        if entity.type is not None:
            keys.append(_row_key("type", entity.type))
    return keys


@dataclass(frozen=True)
class Filter:
    """A row passes if it has at least one key of every group."""

    groups: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def of(cls, **kinds: Values) -> "Filter":
        listed = {kind: [given] if isinstance(given, str) else given or () for kind, given in kinds.items()}
        groups = (
            tuple(key(each, value) for value in values for each in KEY_KINDS.get(kind, [kind]))
            for kind, values in listed.items()
        )
        return cls(tuple(filter(None, groups)))
