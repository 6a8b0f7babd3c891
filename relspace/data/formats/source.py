"""A file whose format is known: its raw rows, and how to turn one into instances."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from relspace.data.inputs import Origin
from relspace.data.inputs import peek as peek
from relspace.data.instance import Instance

Counts = Counter[str]
Parser = Callable[[Any, Counts], Sequence[Instance]]

SAMPLE_ROWS = 1000


@dataclass
class RowSource:
    """Rows are parsed apart from their iteration, so that reading can go on after a bad one."""

    format: str
    origin: Origin
    rows: Iterable[tuple[int, Any]]
    parse: Parser
