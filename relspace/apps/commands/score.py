"""`relspace score`: predictions from any system against a key."""

import json
from dataclasses import dataclass
from pathlib import Path

from relspace.apps.fitting import MetricFlag, check_files
from relspace.apps.output.scores import (
    check_plot,
    headline,
    plot_confusions,
    print_scores,
    print_table,
    printable,
)


@dataclass
class Arguments:
    """Score id<TAB>label files. On SemEval's labels the figures are those of its official scorer."""

    gold: Path
    """The key. Several labels for one id go in further columns."""
    predicted: Path
    """The answers, in any order. An id without an answer counts as missed."""
    metric: MetricFlag = None
    """By default what the field uses for such labels."""
    no_relation: str | None = None
    """The label that means no relation, if it has none of the usual names."""
    plot: Path | None = None
    """Draw the confusion matrix in this .png, .svg or .pdf file."""
    json: bool = False
    """Print one JSON object."""


def run(arguments: Arguments) -> None:
    from relspace.data.answers import read_answers
    from relspace.data.labels import no_relation_label

    check_plot(arguments.plot)
    check_files(arguments.gold, arguments.predicted)
    key = read_answers(arguments.gold)
    answers = read_answers(arguments.predicted, key)

    from relspace.metrics.classification import Metric, check_comparable, confusions, no_relation_alias
    from relspace.metrics.report import score_report

    gold, predicted = list(key.values()), [answers.get(each, ()) for each in key]
    wanted, given = ({label for row in rows for label in row} for rows in (gold, predicted))
    check_comparable(wanted, given)
    no_relation = no_relation_label(wanted | given, arguments.no_relation)
    if alias := no_relation_alias(given, wanted, arguments.no_relation):
        predicted = [tuple(alias.get(label, label) for label in row) for row in predicted]
        (no_relation,) = alias.values()
    report = score_report(Metric.for_labels(gold, no_relation, arguments.metric), gold, predicted)
    report |= {"answered": len(answers), "unknown_labels": sorted(given - wanted - set(alias))}
    if arguments.plot:
        plot_confusions(arguments.plot, confusions(gold, predicted), headline(report))
    if arguments.json:
        print(json.dumps(report))
        return
    if views := report.get("semeval"):
        rows = [
            (f"{name}, {mean}", *view[mean].values())
            for name, view in views.items()
            for mean in ("micro", "macro")
        ]
        print_table(("evaluation", "precision", "recall", "F1"), rows)
        print()
    print_scores(report)
    print(f"answered: {len(answers):,} of {len(key):,}")
    if unknown := report["unknown_labels"]:
        print(f"answers that the key never has: {printable(', '.join(unknown))}")
