"""Everything worth knowing about one set of predictions, as JSON-ready values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from relspace.metrics.classification import GOLD, PREDICTED, Labels, Metric, precision_recall_f1, undirected

Report = dict[str, Any]


def score_report(metric: Metric, gold: Sequence[Labels], predicted: Sequence[Labels]) -> Report:
    precision, recall, score = map(float, metric.figures(metric.tallies(gold, predicted)[1].sum(0)))
    low, high = metric.interval(gold, metric.resampled(gold, [predicted])[0])
    by_label = Metric("semeval" if metric.kind == "semeval" else "macro-f1")
    report = {"metric": metric.name, "score": score, "interval": [low, high], "instances": len(gold)}
    if metric.kind != "accuracy":
        report |= {"precision": precision, "recall": recall}
    report |= {
        "accuracy": Metric("accuracy").score(gold, predicted),
        "labels": _labels(by_label, gold, predicted),
    }
    if metric.kind == "semeval":
        report["semeval"] = _semeval_views(metric.no_relation, gold, predicted)
    return report


def _labels(metric: Metric, gold: Sequence[Labels], predicted: Sequence[Labels]) -> Report:
    names, table = metric.tallies(gold, predicted)
    return {
        name: _named(precision_recall_f1(counts))
        | {"gold": int(counts[GOLD]), "predicted": int(counts[PREDICTED])}
        for name, counts in sorted(
            zip(names, table.sum(0).reshape(-1, 3), strict=False), key=lambda row: row[0]
        )
    }


def _named(figures: Sequence[np.ndarray]) -> Report:
    return dict(zip(("precision", "recall", "f1"), map(float, figures), strict=True))


def _semeval_views(other: str | None, gold: Sequence[Labels], predicted: Sequence[Labels]) -> Report:
    """The three evaluations of the task's scorer, version 1.2."""
    bare = [[tuple(map(undirected, row)) for row in rows] for rows in (gold, predicted)]
    views: dict[str, tuple[Metric, Sequence[Sequence[Labels]]]] = {
        "directed": (Metric("macro-f1", other), (gold, predicted)),
        "undirected": (Metric("macro-f1", other), bare),
        "official": (Metric("semeval", other), (gold, predicted)),
    }
    found = {}
    for name, (metric, rows) in views.items():
        totals = metric.tallies(*rows)[1].sum(0)
        counts = totals.reshape(-1, 3)
        found[name] = {
            # The scorer leaves labels that the key lacks out of its micro average too.
            "micro": _named(precision_recall_f1(counts[counts[:, GOLD] > 0].sum(0))),
            "macro": _named(metric.figures(totals)),
            "labels": _labels(Metric(metric.kind), *rows),
        }
    return found
