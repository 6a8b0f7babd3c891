"""The graph of type pairs, triggers and relations, counted over training rows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from relspace.data.cooccurrence import Cooccurrence
from relspace.data.instance import Instance
from relspace.finetune.rationale.triggers import Trigger
from relspace.model.inputs.marking import UNKNOWN_TYPE

Name = TypeVar("Name")
TriggerSource = Literal["annotated", "derived"]

UNKNOWN_PAIR, NO_TRIGGER = (UNKNOWN_TYPE, UNKNOWN_TYPE), ""
NO_NODE = -1
MOST_TYPE_PAIRS = 4096


@dataclass(frozen=True)
class Nodes:
    """The names. Type pair 0 is the unknown one, and trigger 0 stands for none."""

    types: Sequence[Sequence[str]]
    triggers: Sequence[str]
    relations: Sequence[str]


@dataclass(frozen=True)
class Graph:
    nodes: Nodes
    edges: dict[str, np.ndarray]
    """Under names like `types_to_relations`. Each row is a distribution."""
    row_types: np.ndarray
    row_triggers: np.ndarray
    """Each training row's node, or NO_NODE for a trigger too rare to have one."""


def _commonest(names: Iterable[Name], first: Name, most: int) -> dict[Name, int]:
    """Node numbers: `first`, and then up to `most` others."""
    counts = Counter(name for name in names if name != first)
    return {name: number for number, name in enumerate([first, *dict(counts.most_common(most))])}


def count_graph(
    rows: Sequence[Instance], triggers: Sequence[Trigger | None], labels: Sequence[str], most_triggers: int
) -> Graph:
    pairs = [(each.head.type or UNKNOWN_TYPE, each.tail.type or UNKNOWN_TYPE) for each in rows]
    names = [each.name if each else NO_TRIGGER for each in triggers]
    types, kept = (
        _commonest(pairs, UNKNOWN_PAIR, MOST_TYPE_PAIRS),
        _commonest(names, NO_TRIGGER, most_triggers),
    )
    row_types = [types.get(pair, 0) for pair in pairs]

    typed, triggered, both = [], [], []
    for row, number, name, trigger in zip(rows, map(str, row_types), names, triggers, strict=True):
        typed += [(number, label) for label in row.labels]
        if name in kept:
            triggered += [(name, label) for label in ([trigger.label] if trigger else row.labels)]
            both.append((number, name))
    numbers = [str(number) for number in types.values()]
    between = Cooccurrence.of(both, numbers, list(kept))
    edges = {
        "types_to_relations": Cooccurrence.of(typed, numbers, labels),
        "triggers_to_relations": Cooccurrence.of(triggered, list(kept), labels),
        "types_to_triggers": between,
        "triggers_to_types": between.transposed(),
    }
    return Graph(
        Nodes(list(types), list(kept), labels),
        {name: counts.matrix() for name, counts in edges.items()},
        np.array(row_types),
        np.array([kept.get(name, NO_NODE) for name in names]),
    )
