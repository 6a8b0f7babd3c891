"""`relspace crossval`: a method's score without a dev file, and whether pre-training helped."""

import json
from dataclasses import dataclass

import relspace
from relspace.apps.fitting import Folding, keywords
from relspace.apps.output.scores import headline, print_trigger_source, printable, span

VERDICTS = {
    "better": "the model is better than the baseline",
    "worse": "the model is worse than the baseline",
    "unclear": "this data cannot tell the model from the baseline",
}


@dataclass(kw_only=True)
class CrossvalFlags(Folding):
    """Cross-validate a method, in folds grouped by entity pair. Can compare two encoders on those folds."""

    baseline: str | None = None
    """A second encoder to compare with. `base` is the one that --model was pre-trained from."""


def run(arguments: CrossvalFlags) -> None:
    report = relspace.cross_validate(**keywords(arguments))
    if arguments.json:
        print(json.dumps(report))
        return
    print_trigger_source(report)
    print(f"{headline(report)}, on {report['instances']:,} held-out rows")
    if baseline := report.get("baseline"):
        print(f"baseline {printable(baseline['model'])}, {headline(report | baseline)}")
        interval = f"95% interval {span(report['difference_interval'])}"
        print(f"difference: {report['difference']:+.2f} ({interval}): {VERDICTS[report['verdict']]}")
