"""`relspace finetune`: a classifier from labelled sentences, from descriptions, or from both."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import relspace
from relspace.apps.fitting import Fitting, keywords
from relspace.apps.output.scores import headline


@dataclass(kw_only=True)
class FinetuneFlags(Fitting):
    """Train a classifier, and save it as a model folder."""

    train: list[Path] = field(default_factory=list)
    """Labelled files. Without any, the classifier is made from --descriptions alone."""
    out: Path
    """The new model folder. It also gets metrics.jsonl, TensorBoard events and loss.png."""
    overwrite: bool = False
    """Replace the model in --out, once the new one is trained. Other files stay."""


def run(arguments: FinetuneFlags) -> None:
    report = relspace.train_classifier(**keywords(arguments)).report
    assert report
    if arguments.json:
        print(json.dumps(report))
        return
    if (graph := report["training"].get("graph")) and graph["trigger_source"]:
        print(
            f"triggers: {graph['triggers']:,}, from {graph['rows_with_a_trigger']:,} rows, "
            f"{graph['trigger_source']}"
        )
    for part in ("dev", "test"):
        if part in report:
            print(part, headline(report[part]))
    print(f"saved seed {report['saved_seed']}, with {len(report['labels'])} labels, in {arguments.out}")
