"""Parts of a labelled set: per-label subsets, folds, and pairs with all their labels."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from relspace.data.instance import Instance
from relspace.errors import UserError
from relspace.finetune.seen import pair_groups


def rows_by_label(instances: Sequence[Instance]) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row, each in enumerate(instances):
        for label in each.labels:
            rows[label].append(row)
    return dict(sorted(rows.items()))


def per_label_subset(
    instances: Sequence[Instance], seed: int, fraction: float = 1.0, most: float = math.inf
) -> list[Instance]:
    """ceil(fraction x count) random rows of each label, up to `most`, in their order."""
    random, chosen = np.random.default_rng(seed), set()
    for rows in rows_by_label(instances).values():
        count = max(1, math.ceil(round(fraction * len(rows), 9)))
        chosen.update(random.permutation(rows)[: int(min(count, most))].tolist())
    return [instances[row] for row in sorted(chosen)]


def fold_numbers(instances: Sequence[Instance], folds: int, seed: int) -> np.ndarray:
    """A fold for each row. An entity pair stays in one fold, and each label spreads over the folds."""
    groups, members = pair_groups(instances), defaultdict(list)
    for row in np.random.default_rng(seed).permutation(len(instances)).tolist():
        members[groups[row]].append(row)
    if len(members) < folds:
        raise UserError(f"{folds} folds need {folds} different entity pairs, and the data has {len(members)}")
    numbers, sizes = np.empty(len(instances), np.int64), [0] * folds
    held: list[Counter[tuple[str, ...]]] = [Counter() for _ in range(folds)]
    for rows in sorted(members.values(), key=len, reverse=True):
        labels = [instances[row].labels for row in rows]
        fold = min(range(folds), key=lambda k: (sum(held[k][each] for each in labels), sizes[k]))
        numbers[rows] = fold
        sizes[fold] += len(rows)
        held[fold].update(labels)
    return numbers


def split_off(instances: Sequence[Instance], chosen: np.ndarray) -> tuple[list[Instance], list[Instance]]:
    """The other rows, and the chosen ones."""
    return list(compress(instances, ~chosen)), list(compress(instances, chosen))


def merge_repeats(instances: Sequence[Instance], no_relation: str | None) -> list[Instance]:
    """Rows with the same text and spans become one row with all their relations.

    It keeps the first trigger. That row's labels go first, since a trigger is the first label's."""
    merged: dict[tuple[object, ...], Instance] = {}
    for each in instances:
        key = (each.text, each.head.start, each.head.end, each.tail.start, each.tail.end)
        if earlier := merged.get(key):
            first, second = (each, earlier) if each.trigger and not earlier.trigger else (earlier, each)
            labels = tuple(
                label for label in dict.fromkeys(first.labels + second.labels) if label != no_relation
            )
            each = replace(earlier, labels=labels or each.labels, trigger=first.trigger)
        merged[key] = each
    return list(merged.values())
