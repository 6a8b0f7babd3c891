"""Using a classifier, and scoring answers."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice
from os import PathLike
from typing import TYPE_CHECKING, Any

from relspace.api.inputs import read_labelled
from relspace.data.inputs import Data
from relspace.data.instance import Instance
from relspace.data.json_lines import Record, to_record
from relspace.data.options import ReadOptions
from relspace.data.reading import read_every_row
from relspace.model.folder.argument import Model, name_of, stored_model
from relspace.model.folder.source import check_classifier
from relspace.runtime.arguments import check_inputs, checked, require, take_all
from relspace.runtime.progress import Progress
from relspace.runtime.result import Result

if TYPE_CHECKING:
    from relspace.finetune.classifier import Classifier
    from relspace.metrics.classification import MetricKind
    from relspace.model.devices import Precision

ROWS_AT_ONCE = 8192


def _check(model: Model, data: Data) -> None:
    require(data=data)
    check_inputs(data)
    if name := name_of(model):
        check_classifier(name)


def _classifier(model: Model, device: str | None, precision: Precision) -> Classifier:
    from relspace.finetune.classifier import Classifier

    if isinstance(model, Classifier) and (device, precision) == (None, "auto"):
        return model
    return Classifier(stored_model(model), device, precision)


def evaluate(
    model: Model,
    data: Data,
    *,
    metric: MetricKind | None = None,
    filtered: bool = False,
    device: str | None = None,
    precision: Precision = "auto",
    **options: Any,
) -> Result:
    """Score a classifier: overall and label by label, with any overlap with its training data.

    Args:
        model: A classifier, or its folder or hub name.
        data: Labelled rows: a path, dicts, a DataFrame or a Dataset.
        metric: accuracy, micro-f1, macro-f1 or semeval. By default what the field uses for such labels.
        filtered: Score only the rows whose two entity names were both absent from training.
        device, precision: As for `load`. By default a loaded classifier runs as it is.
        **options: The fields of `ReadOptions`, such as `text_column` and `no_relation`.

    Returns:
        `metric`, `score` in percent, its `interval`, each of the `labels`, and `overlap`. The attributes
        `gold` and `predicted` have each row's labels.

    Example:
        >>> relspace.evaluate(classifier, "test.csv").score
    """
    read = take_all(ReadOptions, options)
    _check(model, data)
    (rows,) = read_labelled(read, data=data)
    from relspace.finetune import evaluation

    return evaluation.evaluate(
        _classifier(model, device, precision), rows, metric, read.no_relation, filtered
    )


def predict(model: Model, data: Data, **options: Any) -> list[Record]:
    """Label rows in any readable layout, as `relspace predict` does.

    Args:
        model: A classifier, or its folder or hub name.
        data: Sentences with two entities: a path, marked texts, dicts, a DataFrame or a Dataset.
        **options: `explain` adds a rationale graph's reasons. Also `device`, `precision`, and the fields of
            `ReadOptions`.

    Returns:
        A record for each row, in order, with its `relation` and `score`.

    Example:
        >>> pandas.DataFrame(relspace.predict(classifier, "new.csv"))[["text", "relation", "score"]]
    """
    return list(predictions(model, data, **options))


def predictions(
    model: Model,
    data: Data,
    *,
    explain: bool = False,
    device: str | None = None,
    precision: Precision = "auto",
    **options: Any,
) -> Iterator[Record]:
    """`predict`, for more rows than memory holds."""
    read = take_all(ReadOptions, options)
    _check(model, data)
    instances = read_every_row(data, read, labelled=False)
    chunks: Iterator[list[Instance]] = iter(lambda: list(islice(instances, ROWS_AT_ONCE)), [])
    first = next(chunks, [])  # most bad files show here, before the slow imports
    classifier = _classifier(model, device, precision)
    answer_all = classifier.explain if explain else classifier.predict
    with Progress("predict") as progress:
        for rows in chain([first], chunks):
            for row, answer in zip(rows, answer_all(rows), strict=True):
                record = to_record(row) | {"relation": answer.relation, "score": round(answer.score, 6)}
                record.pop("trigger", None)  # it belongs to the row's own label, which the answer replaced
                if classifier.decision.loss == "multi-label":
                    record["relations"] = list(answer.relations)
                yield record | answer.reason() if hasattr(answer, "reason") else record
            progress.advance(len(rows))


def score(
    gold: Data,
    predicted: Data,
    *,
    metric: MetricKind | None = None,
    no_relation: str | None = None,
    encoding: str | None = None,
) -> Result:
    """Score any system's answers against a key. On SemEval's labels these are its official scorer's figures.

    Args:
        gold: The key: a file of id and label, a dict from id to labels, or a list of labels.
        predicted: The answers, in the same forms. An id without an answer counts as missed.
        metric: As for `evaluate`.
        no_relation: The label that means no relation, if it has none of the usual names.
        encoding: Of the files, if it is not UTF-8.

    Example:
        >>> relspace.score(["founded", "NA"], ["founded", "founded"]).score
    """
    check_inputs(*(each for each in (gold, predicted) if isinstance(each, str | PathLike)))
    from relspace.metrics.classification import MetricKind
    from relspace.metrics.scoring import score_answers

    metric = checked("metric", metric, MetricKind | None)
    scored = score_answers(gold, predicted, metric=metric, no_relation=no_relation, encoding=encoding)
    return Result(scored.report, gold=scored.gold, predicted=scored.predicted)
