"""Which unlabelled pairs are safe to call unrelated."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations

from launch.open_corpus.labels import HELD_OUT
from launch.open_corpus.rows import NO_RELATION, Row

MAX_LINK_WORDS = 5
_LIST_WORDS = frozenset({"and", "or", "the", "a", "an", "as", "well", "both", "also", "later", "then", "but"})
_DATE_WORDS = frozenset({"in", "on", "of", "at", "from", "to", "until", "since", "by", "between", "for"})
_FIGURES = {"TIME", "NUM", "Date", "Money", "Quantity"}
_COORDINATION = re.compile(r"[\s,\"]*\b(and|or)( the| an?)?[\s\"]+")
# Two places, parents or kinds that are listed together are often related to each other.
_RELATED_IN_LISTS = re.compile(r"locat|country|place|residence|border|class|taxon|instance|known as|sibling")


def is_linked(row: Row) -> bool:
    """Whether a short phrase joins the two, as in "X defeated Y": a relation, if not one of the set's own."""
    words = re.findall(r"[^\W\d]+", row.gap)
    ignored = _LIST_WORDS | _DATE_WORDS if _FIGURES & {row.head.type, row.tail.type} else _LIST_WORDS
    has_other_name = any(word[0].isupper() for word in words)
    return len(words) <= MAX_LINK_WORDS and not has_other_name and not ignored.issuperset(words)


def co_arguments(rows: Iterable[Row]) -> Iterator[Row]:
    """Pairs such as B and C in "A starred B and C"."""
    lists = defaultdict(list)
    for row in rows:
        if row.label not in {*HELD_OUT, NO_RELATION} and not _RELATED_IN_LISTS.search(row.label):
            lists[row.text, row.label, "head", row.head.start].append(row.tail)
            lists[row.text, row.label, "tail", row.tail.start].append(row.head)
    for (text, *_), entities in lists.items():
        pairs = (Row(text, one, other, NO_RELATION) for one, other in combinations(entities, 2))
        yield from (row for row in pairs if _COORDINATION.fullmatch(row.gap))
