"""Entity types across taggers: PER is PERSON, and a GPE is a LOC."""

from collections.abc import Collection, Iterable
from functools import lru_cache

from relspace.data.files import quote
from relspace.data.tables import bare
from relspace.errors import UserError

# Each family's own names, and then its narrower kinds.
FAMILIES = {
    "PER": ("per person people human", ""),
    "ORG": ("org organization organisation", "company corporation institution university team party"),
    "LOC": ("loc location place", "gpe fac facility city town country state region"),
    "MISC": ("misc miscellaneous", "norp product event workofart work law language"),
    "DATE": ("date", "time year"),
    "NUM": ("num number amount", "cardinal ordinal quantity money percent"),
}
GENERAL = {name: family for family, (names, _) in FAMILIES.items() for name in names.split()}
NARROW = {name: family for family, (_, names) in FAMILIES.items() for name in names.split()}
VALUES = ("DATE", "NUM")


@lru_cache(maxsize=1024)
def family(kind: str | None) -> str | None:
    name = bare(kind or "")
    return GENERAL.get(name) or NARROW.get(name) or name or None


def is_value(kind: str | None) -> bool:
    return family(kind) in VALUES


def attribute_kind(kind: str | None) -> str | None:
    """DATE, NUM or NORP for what describes an entity, as a value or a nationality does."""
    return family(kind) if is_value(kind) else "NORP" if kind == "NORP" else None


def matching_types(wanted: Iterable[str], known: Collection[str]) -> frozenset[str]:
    """Those of a source's types that `wanted` means. A narrow type that the source lacks means its family."""
    found = set[str]()
    for kind in wanted:
        same = [] if bare(kind) in GENERAL else [each for each in known if bare(each) == bare(kind)]
        if not (same := same or [each for each in known if family(each) == family(kind)]):
            others = f"their types are {quote(sorted(known))}" if known else "they have no types"
            raise UserError(f"no entity can have the type {quote(kind)}; {others}")
        found.update(same)
    return frozenset(found)
