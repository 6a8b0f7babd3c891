"""`relspace crossval`: a method's score without a dev file, and whether pre-training helped."""

import json
from dataclasses import dataclass, replace

from relspace.apps.fitting import Folding, print_trigger_source
from relspace.apps.output.scores import headline, printable, span
from relspace.errors import UserError
from relspace.model.folder.source import base_encoder, check_model

VERDICTS = {
    "better": "the model is better than the baseline",
    "worse": "the model is worse than the baseline",
    "unclear": "this data cannot tell the model from the baseline",
}


@dataclass(kw_only=True)
class Arguments(Folding):
    """Cross-validate a method, in folds grouped by entity pair. Can compare two encoders on those folds."""

    baseline: str | None = None
    """A second encoder to compare with. `base` is the one that --model was pre-trained from."""


def run(arguments: Arguments) -> None:
    baseline = arguments.baseline
    if baseline:
        if not arguments.model:
            raise UserError("--baseline compares two encoders, so it needs --model")
        baseline = base_encoder(arguments.model) if baseline == "base" else baseline
        check_model(baseline)
    job, rows, test = arguments.start(arguments.data, folded=not arguments.test)

    from relspace.finetune.comparison import Trial
    from relspace.model.folder.stored import load_model

    other = load_model(baseline) if baseline else None
    trial = Trial(job, rows, test, arguments.folds, arguments.all_seeds)
    runs = trial.run(trial.job, "model")
    report = trial.facts() | trial.scores(runs)
    if other:
        others = trial.run(replace(trial.job, model=other), "baseline")
        report |= {"baseline": {"model": baseline, **trial.scores(others)}, **trial.difference(runs, others)}
    if arguments.json:
        print(json.dumps(report))
        return
    print_trigger_source(report)
    print(f"{headline(report)}, on {report['instances']:,} held-out rows")
    if baseline:
        print(f"baseline {printable(baseline)}, {headline(report | report['baseline'])}")
        doubt = f"95% interval {span(report['difference_interval'])}"
        print(f"difference: {report['difference']:+.2f} ({doubt}): {VERDICTS[report['verdict']]}")
