"""`relspace study`: does a classifier learn from the context, or from the names?"""

import json
from dataclasses import dataclass
from pathlib import Path

import relspace
from relspace.apps.fitting import Folding, keywords
from relspace.apps.output.scores import (
    check_plot,
    plot_study,
    print_table,
    print_trigger_source,
    printable,
    span,
)

SHOWN = {
    "C+M": "context and names",
    "C+T": "context and types",
    "OnlyC": "context alone",
    "OnlyM": "names alone",
    "OnlyT": "types alone",
}


@dataclass(kw_only=True)
class StudyFlags(Folding):
    """Train on whole sentences, on contexts alone and on names alone (and on types, if the data has them)."""

    plot: Path | None = None
    """Draw the results in this .png, .svg or .pdf file."""


def run(arguments: StudyFlags) -> None:
    check_plot(arguments.plot)
    report = relspace.study(**keywords(arguments))
    if arguments.plot:
        plot_study(arguments.plot, report)
    if arguments.json:
        print(json.dumps(report))
        return
    print_trigger_source(report)
    shared = {row["with"]: (row["right"], row["wrong"]) for row in report["shared"] if row["of"] == "C+M"}
    rows_shown = [
        (f"{name}: {SHOWN[name]}", found["score"], span(found["interval"]), *shared.get(name, (None, None)))
        for name, found in report["formats"].items()
    ]
    print_table(
        ("format", "score", "95% interval", "% of C+M's right", "% of C+M's wrong"),
        [*rows_shown, ("always the commonest label", report["commonest_label"], None, None, None)],
    )
    print(f"\n{printable(report['metric'])} on {report['instances']:,} held-out rows")
    if report["names_share"] is not None:
        print(f"names alone give {report['names_share']:.0f}% of C+M's gain over the commonest label")
