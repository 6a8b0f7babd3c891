"""Scores of predicted labels, in percent. A row's labels are a tuple; an empty one is no answer."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self, TypeVar

import numpy as np
from scipy import sparse

from relspace.data.labels import NUMBER, OFF, no_relation_label, spelling_key
from relspace.errors import UserError

T = TypeVar("T", bound=Hashable)
Labels = tuple[str, ...]
MetricKind = Literal["accuracy", "micro-f1", "macro-f1", "semeval"]

DIRECTION = re.compile(r"\(e1, ?e2\)$|\(e2, ?e1\)$")
RESAMPLES, RESAMPLES_AT_ONCE = 1000, 50
ROWS_AT_ONCE = 4096
RIGHT, PREDICTED, GOLD = range(3)


def undirected(label: str) -> str:
    return DIRECTION.sub("", label)


def _are_numbers(labels: set[str]) -> bool:
    return all(map(NUMBER.fullmatch, labels))


def check_comparable(gold: set[str], given: set[str]) -> None:
    """Refuses labels that differ only in how they are written, which would score as all wrong."""
    if gold and given and gold.isdisjoint(given) and _are_numbers(gold) != _are_numbers(given):
        raise UserError(
            f"the gold labels are like {min(gold)!r} and the predicted ones like {min(given)!r}; "
            "give both as names, or both as numbers"
        )
    spellings = {spelling_key(label): label for label in given}
    bare = {undirected(label): label for label in given if DIRECTION.search(label)}
    for label in sorted(gold - given):
        if label in bare:
            raise UserError(
                f"the gold label {label!r} has no direction, unlike {bare[label]!r}; use a key that has"
            )
        if undirected(label) in given and undirected(label) not in gold:
            raise UserError(
                f"the gold label {label!r} has a direction, and {undirected(label)!r} is predicted"
            )
        if (other := spellings.get(spelling_key(label))) and other not in gold:
            raise UserError(f"the gold label {label!r} is predicted as {other!r}; use one spelling")


def no_relation_alias(labels: set[str], wanted: set[str], given: str | None = None) -> dict[str, str]:
    """Renames no relation in `labels`, if they have another usual name for it than `wanted`."""
    if given == OFF:
        return {}
    ours = given if given in wanted else no_relation_label(wanted)
    # A usual name counts only if it is not a relation of `wanted`.
    theirs = given if given in labels else no_relation_label(labels - wanted)
    return {theirs: ours} if theirs and ours and ours not in labels else {}


def percent(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return 100 * part / np.maximum(whole, 1)


def precision_recall_f1(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The last axis of `counts` holds the right, predicted and gold counts."""
    right, predicted, gold = np.moveaxis(counts, -1, 0)
    return percent(right, predicted), percent(right, gold), percent(2 * right, predicted + gold)


@dataclass(frozen=True)
class Metric:
    kind: MetricKind
    no_relation: str | None = None

    @classmethod
    def for_labels(
        cls, rows: Iterable[Labels], no_relation: str | None = None, kind: MetricKind | None = None
    ) -> Self:
        """The metric that the field uses for such labels. `no_relation` may be OFF; None looks for one."""
        distinct = set(rows)
        labels = {label for row in distinct for label in row}
        if no_relation not in labels:
            no_relation = None if no_relation == OFF else no_relation or no_relation_label(labels)
        relations = labels - {no_relation}
        if kind is None and relations and all(map(DIRECTION.search, relations)):
            kind = "semeval"
        several = any(len(row) > 1 for row in distinct)
        return cls(kind or ("micro-f1" if no_relation or several else "accuracy"), no_relation)

    @property
    def name(self) -> str:
        if self.kind in ("accuracy", "semeval"):
            return "accuracy" if self.kind == "accuracy" else "SemEval official macro-F1"
        return self.kind.replace("f1", "F1") + (f" without {self.no_relation}" if self.no_relation else "")

    def tallies(
        self, gold: Sequence[Labels], predicted: Sequence[Labels]
    ) -> tuple[list[str], sparse.csr_array]:
        """The classes, and for each row its three counts in each class, side by side."""
        outcomes, numbers = _distinct(zip(gold, predicted, strict=True))
        classes: dict[str, int] = {}
        cells = [
            (row, 3 * classes.setdefault(name, len(classes)) + count)
            for row, outcome in enumerate(outcomes)
            for name, count in self._events(*outcome)
        ]
        places = tuple(np.array(cells, np.int64).reshape(-1, 2).T)
        table = sparse.csr_array((np.ones(len(cells)), places), (len(outcomes), 3 * max(len(classes), 1)))
        return list(classes), table[numbers]

    def _events(self, gold: Labels, predicted: Labels) -> list[tuple[str, int]]:
        if self.kind == "accuracy":
            return [("", PREDICTED), ("", GOLD)] + [("", RIGHT)] * (set(gold) == set(predicted))
        sets = {RIGHT: set(gold) & set(predicted), PREDICTED: set(predicted), GOLD: set(gold)}
        return [
            (undirected(label) if self.kind == "semeval" else label, count)
            for count, labels in sets.items()
            for label in sorted(labels - {self.no_relation})
        ]

    def figures(self, totals: np.ndarray) -> list[np.ndarray]:
        """Precision, recall and the score, from sums of `tallies` along the last axis."""
        counts = totals.reshape(*totals.shape[:-1], -1, 3)
        if self.kind in ("accuracy", "micro-f1"):
            return list(precision_recall_f1(counts.sum(-2)))
        in_gold = counts[..., GOLD] > 0
        return [
            (each * in_gold).sum(-1) / np.maximum(in_gold.sum(-1), 1) for each in precision_recall_f1(counts)
        ]

    def score(self, gold: Sequence[Labels], predicted: Sequence[Labels]) -> float:
        return float(self.figures(self.tallies(gold, predicted)[1].sum(0))[2])

    def resampled(
        self,
        gold: Sequence[Labels],
        runs: Sequence[Sequence[Labels]],
        groups: Iterable[Hashable] | None = None,
    ) -> np.ndarray:
        """Bootstrap scores, a row a run. All runs get the same draws, which keep each group whole."""
        members = defaultdict(list)
        for row, group in enumerate(range(len(gold)) if groups is None else groups):
            members[group].append(row)
        outcomes, units = list(zip(gold, *runs, strict=True)), list(members.values())
        # Groups with the same outcomes are drawn as one, so the cost hardly grows with the file.
        _, kinds = _distinct(tuple(outcomes[row] for row in rows) for rows in units)
        _, firsts, sizes = np.unique(kinds, return_index=True, return_counts=True)
        cells = np.array([(kind, row) for kind, first in enumerate(firsts) for row in units[first]])
        adder = sparse.csr_array((np.ones(len(cells)), tuple(cells.T)), (len(firsts), len(gold)))
        tables = [adder @ self.tallies(gold, run)[1] for run in runs]
        random, scores = np.random.default_rng(0), []
        for _ in range(RESAMPLES // RESAMPLES_AT_ONCE):
            draws = random.multinomial(len(units), sizes / len(units), RESAMPLES_AT_ONCE)
            scores.append([self.figures(draws @ table)[2] for table in tables])
        return np.concatenate(scores, axis=1)

    def interval(self, gold: Sequence[Labels], scores: np.ndarray) -> list[float]:
        """If all is right or all wrong, resampling sees no doubt, so this takes the binomial bound."""
        low, high = interval(scores)
        if low == high:
            counted = sum(self.kind == "accuracy" or row != (self.no_relation,) for row in gold)
            margin = 100 * (1 - 0.025 ** (1 / max(counted, 1)))
            low, high = max(0, low - margin), min(100, high + margin)
        return [low, high]

    def best_threshold(
        self, gold: Sequence[Labels], answers: Sequence[Labels], confidences: np.ndarray, highest: float = 1.0
    ) -> float:
        """The threshold that scores best when the answers below it become no relation."""
        assert self.no_relation is not None
        count, order = len(gold), np.argsort(-confidences, kind="stable")
        _, table = self.tallies([*gold, *gold], [*answers, *[(self.no_relation,)] * count])
        gains, totals = (table[:count] - table[count:])[order], table[count:].sum(0)[None]
        scores = [self.figures(totals)[2]]
        for start in range(0, count, ROWS_AT_ONCE):
            totals = totals[-1] + np.cumsum(gains[start : start + ROWS_AT_ONCE].toarray(), axis=0)
            scores.append(self.figures(totals)[2])
        # Answering the first i rows takes a threshold between edges i and i + 1.
        edges = np.concatenate([[1.0], confidences[order], [0.0]])
        possible = (edges[:-1] > edges[1:]) & (edges[1:] < highest)
        best = np.where(possible, np.concatenate(scores), -1).argmax()
        return float(min(highest, edges[best : best + 2].mean()))


def _distinct(values: Iterable[T]) -> tuple[list[T], np.ndarray]:
    numbers: dict[T, int] = {}
    found = np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int64)
    return list(numbers), found


def interval(scores: np.ndarray) -> list[float]:
    """The central 95% of resampled scores."""
    return np.percentile(scores, [2.5, 97.5]).tolist()


def confusions(gold: Sequence[Labels], predicted: Sequence[Labels]) -> Counter[tuple[str, str]]:
    """Counts of (gold, predicted). With several labels, each missed one meets each wrong one."""
    found: Counter[tuple[str, str]] = Counter()
    for (wanted, given), count in Counter(zip(gold, predicted, strict=True)).items():
        wrong = [label for label in given if label not in wanted] or ["(no answer)"]
        for label in wanted:
            for answer in [label] if label in given else wrong:
                found[label, answer] += count
    return found
