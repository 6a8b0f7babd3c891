"""A file whose format is known: its raw rows, and how to turn one into instances."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, TypeVar

from relspace.data.instance import Instance

T = TypeVar("T")
Counts = Counter[str]
Parser = Callable[[Any, Counts], Sequence[Instance]]

SAMPLE_ROWS = 1000


@dataclass
class Source:
    """Rows are parsed apart from their iteration, so that reading can go on after a bad one."""

    format: str
    rows: Iterator[tuple[int, Any]]
    parse: Parser
    place: str = "line {line}"


def peek(items: Iterator[T], count: int) -> tuple[list[T], Iterator[T]]:
    """The first `count` items, and an iterator that still has them all."""
    first = list(islice(items, count))
    return first, chain(first, items)
