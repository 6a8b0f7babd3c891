"""Scores a classifier on labelled sentences."""

from collections.abc import Sequence

import numpy as np

from relspace.data.instance import Instance
from relspace.data.labels import OFF, no_relation_label
from relspace.errors import UserError, flag
from relspace.finetune.classifier import Classifier, Prediction
from relspace.finetune.rationale.triggers import trigger_match
from relspace.finetune.splits import merge_repeats, split_off
from relspace.metrics.classification import Metric, MetricKind, check_comparable
from relspace.metrics.report import Report, score_report
from relspace.runtime.arguments import checked
from relspace.runtime.result import Result

CONFIDENCE_BINS = 10


def evaluate(
    classifier: Classifier,
    rows: Sequence[Instance],
    kind: MetricKind | None = None,
    no_relation: str | None = None,
    filtered: bool = False,
) -> Result:
    """`filtered` keeps only the rows whose two entity names were both absent from training."""
    checked("metric", kind, MetricKind | None)
    known, found = set(classifier.labels), {label for each in rows for label in each.labels}
    check_comparable(found, known)
    own = no_relation if no_relation in known else None if no_relation == OFF else classifier.no_relation
    # A usual name counts only if the model does not know it as a relation.
    theirs = no_relation_label(found | known if no_relation else found - known, no_relation)
    no_relation = own or theirs
    if classifier.decision.loss == "multi-label":
        rows = merge_repeats(rows, theirs or own)
    extra: Report = {"overlap": classifier.seen and classifier.seen.overlap(rows)}
    if filtered:
        if classifier.seen is None:
            needs = "a model that relspace trained, to know its training entities"
            raise UserError(f"{flag('filtered')} needs {needs}")
        extra["filtered_from"] = len(rows)
        rows, _ = split_off(rows, classifier.seen.has_seen_entity(rows))
        if not rows:
            cause = "every row has an entity that was seen in training"
            raise UserError(f"{cause}, so {flag('filtered')} leaves none")
    renamed = {theirs: own} if theirs and own and own not in found else {}
    gold = [tuple(renamed.get(label, label) for label in each.labels) for each in rows]
    predictions: Sequence[Prediction]
    if classifier.explains and any(each.trigger for each in rows):
        predictions = explanations = classifier.explain(rows)
        if explanations[0].trigger_source:
            extra["triggers"] = trigger_match(rows, [each.trigger_pos for each in explanations])
    else:
        predictions = classifier.predict(rows)
    predicted = [each.relations for each in predictions]
    metric = Metric.for_labels([*gold, *((label,) for label in known)], no_relation or OFF, kind)
    right = np.array([each.relation in labels for each, labels in zip(predictions, gold, strict=True)])
    extra["calibration_error"] = calibration_error(np.array([each.score for each in predictions]), right)
    extra["unknown_labels"] = sorted(found - known - set(renamed))
    return Result(score_report(metric, gold, predicted) | extra, gold=gold, predicted=predicted)


def calibration_error(scores: np.ndarray, right: np.ndarray) -> float:
    """How far, in points, the scores lie from the share of right answers, over ten bins of score."""
    bins = np.minimum(scores * CONFIDENCE_BINS, CONFIDENCE_BINS - 1).astype(int)
    return float(100 * np.abs(np.bincount(bins, scores - right)).sum() / len(scores))
