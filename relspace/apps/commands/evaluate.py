"""`relspace evaluate`: a classifier's scores on a labelled file."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import relspace
from relspace.apps.fitting import Hardware, MetricFlag, keywords
from relspace.apps.output.scores import check_plot, headline, plot_confusions, print_scores, printable
from relspace.data.options import ReadOptions

OVERLAPS = {
    "training_sentence": "a sentence of the training data",
    "training_entity_pair": "an entity pair of the training data",
    "training_entity": "an entity name of the training data",
    "dev_sentence": "a sentence of the dev data, which chose the model",
}


@dataclass
class EvaluateFlags:
    """Score a classifier: overall and label by label, with any overlap with its training data."""

    model: str
    """A folder from `relspace finetune`, or an OpenNRE checkpoint."""
    data: list[Path]
    """Labelled files."""
    metric: MetricFlag = None
    """By default what the field uses for such labels."""
    filtered: bool = False
    """Score only the rows whose two entity names were both absent from training."""
    plot: Path | None = None
    """Draw the confusion matrix in this .png, .svg or .pdf file."""
    json: bool = False
    """Print one JSON object."""
    hardware: Hardware = field(default_factory=Hardware)
    read: ReadOptions = field(default_factory=ReadOptions)


def run(arguments: EvaluateFlags) -> None:
    check_plot(arguments.plot)
    report = relspace.evaluate(**keywords(arguments))
    if arguments.plot:
        from relspace.metrics.classification import confusions

        plot_confusions(arguments.plot, confusions(report.gold, report.predicted), headline(report))
    if arguments.json:
        print(json.dumps(report))
        return
    print_scores(report)
    if arguments.filtered:
        print(f"filtered from {report['filtered_from']:,} rows")
    print(f"calibration error: {report['calibration_error']:.1f} points")
    if match := report.get("triggers"):
        print(
            f"triggers: {match['exact']:.1f}% exact and {match['overlapping']:.1f}% overlapping, "
            f"on the {match['annotated']:,} rows that have one"
        )
    if unknown := report["unknown_labels"]:
        print(f"absent from training, so scored as missed: {printable(', '.join(unknown))}")
    for name, count in (report["overlap"] or {}).items():
        if count:
            print(f"overlap: {count:,} rows have {OVERLAPS[name]}")
