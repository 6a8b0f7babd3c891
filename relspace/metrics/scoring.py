"""Any system's answers against a key."""

from typing import NamedTuple

from relspace.data.answers import read_answers
from relspace.data.inputs import Data
from relspace.data.labels import OFF, choose_no_relation
from relspace.metrics.classification import Labels, Metric, MetricKind, check_comparable, no_relation_alias
from relspace.metrics.report import Report, score_report


class ScoredAnswers(NamedTuple):
    report: Report
    gold: list[Labels]
    predicted: list[Labels]
    """In the key's order; empty where there is no answer."""


def score_answers(
    gold: Data,
    predicted: Data,
    *,
    metric: MetricKind | None = None,
    no_relation: str | None = None,
    encoding: str | None = None,
) -> ScoredAnswers:
    key = read_answers(gold, encoding=encoding, name="gold")
    answers = read_answers(predicted, key, encoding=encoding, name="predicted")
    wanted, given = ({label for row in rows.values() for label in row} for rows in (key, answers))
    alias = no_relation_alias(given, wanted, no_relation)
    check_comparable(wanted, {alias.get(label, label) for label in given})
    none = next(iter(alias.values()), None) or choose_no_relation(wanted | given, no_relation)
    rows = list(key.values())
    aligned = [tuple(alias.get(label, label) for label in answers.get(each, ())) for each in key]
    report = score_report(Metric.for_labels(rows, none or OFF, metric), rows, aligned)
    report |= {"answered": len(answers), "unknown_labels": sorted(given - wanted - set(alias))}
    return ScoredAnswers(report, rows, aligned)
