"""`relspace finetune`: a classifier from labelled sentences, from descriptions, or from both."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

from relspace.apps.fitting import Fitting
from relspace.apps.output.scores import headline
from relspace.errors import UserError


@dataclass(kw_only=True)
class Arguments(Fitting):
    """Train a classifier, and save it as a model folder."""

    train: list[Path] = field(default_factory=list)
    """Labelled files. Without any, the classifier is made from --descriptions alone."""
    out: Path
    """The new model folder. It also gets metrics.jsonl, TensorBoard events and loss.png."""


def run(arguments: Arguments) -> None:
    from relspace.finetune.run_folder import check_run_folder

    if not arguments.train:
        if not arguments.descriptions or arguments.method.recipe not in ("default", "prototypes"):
            raise UserError("--train is required, unless the classifier is made from --descriptions alone")
        arguments.method = replace(arguments.method, recipe="prototypes")
    check_run_folder(arguments.out)
    job, rows, test = arguments.start(arguments.train)

    from relspace.finetune.runs import fit_and_save

    report = fit_and_save(job, rows, test, arguments.all_seeds, arguments.out)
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
