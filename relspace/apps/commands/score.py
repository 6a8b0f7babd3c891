"""`relspace score`: predictions from any system against a key."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import relspace
from relspace.apps.fitting import keywords
from relspace.apps.output.scores import (
    check_plot,
    headline,
    plot_confusions,
    print_scores,
    print_table,
    printable,
)


@dataclass
class ScoreFlags:
    """Score id<TAB>label files. On SemEval's labels the figures are those of its official scorer."""

    gold: Path
    """The key. Several labels for one id go in further columns."""
    predicted: Path
    """The answers, in any order. An id without an answer counts as missed."""
    metric: Literal["accuracy", "micro-f1", "macro-f1", "semeval"] | None = None
    """By default what the field uses for such labels."""
    no_relation: str | None = None
    """The label that means no relation, if it has none of the usual names; `off` if there is none."""
    plot: Path | None = None
    """Draw the confusion matrix in this .png, .svg or .pdf file."""
    encoding: str | None = None
    """Of the two files, such as cp1252 or utf-16. UTF-8 by default."""
    json: bool = False
    """Print one JSON object."""


def run(arguments: ScoreFlags) -> None:
    check_plot(arguments.plot)
    report = relspace.score(**keywords(arguments))
    if arguments.plot:
        from relspace.metrics.classification import confusions

        plot_confusions(arguments.plot, confusions(report.gold, report.predicted), headline(report))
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
    print(f"answered: {report['answered']:,} of {len(report.gold):,}")
    if unknown := report["unknown_labels"]:
        print(f"answers that the key never has: {printable(', '.join(unknown))}")
