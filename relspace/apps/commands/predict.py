"""`relspace predict`: a label for each row of a file."""

import sys
from dataclasses import dataclass, field
from itertools import chain, count, islice
from pathlib import Path

from relspace.apps.fitting import Hardware, check_files
from relspace.data.options import ReadOptions
from relspace.errors import UserError
from relspace.model.folder.source import check_classifier

ROWS_AT_ONCE = 8192


@dataclass
class Arguments:
    """Print one JSON line for each input row, in order: the row, with its `relation` and `score`."""

    model: str
    """A folder from `relspace finetune`, or an OpenNRE checkpoint."""
    data: list[Path]
    """Files of sentences with two entities. Labels are not needed."""
    tsv: bool = False
    """Print id<TAB>label lines for `relspace score` instead. A row without an id gets its number."""
    json: bool = False
    """Print one JSON list instead."""
    explain: bool = False
    """Add the reason: `types`, `trigger` and their weights. Needs a model from `--recipe rationale`."""
    hardware: Hardware = field(default_factory=Hardware)
    read: ReadOptions = field(default_factory=ReadOptions)


def run(arguments: Arguments) -> None:
    import csv

    import orjson

    from relspace.data.json_lines import to_record

    if arguments.tsv and arguments.json:
        raise UserError("give --tsv or --json, not both")
    if arguments.tsv and arguments.explain:
        raise UserError("--tsv has no place for a reason, so it takes no --explain")
    check_files(arguments.data)
    check_classifier(arguments.model)
    from relspace.data.reading import read_every_row

    instances = read_every_row(arguments.data, arguments.read, labelled=False)
    chunks = iter(lambda: list(islice(instances, ROWS_AT_ONCE)), [])
    if not (first := next(chunks, None)):
        raise UserError("--data needs a file")

    from relspace.finetune.classifier import Classifier, Explanation
    from relspace.runtime.progress import Progress

    classifier = Classifier.load(arguments.model, arguments.hardware.device, arguments.hardware.precision)
    answer_all = classifier.explain if arguments.explain else classifier.predict
    table, numbers = csv.writer(sys.stdout, delimiter="\t", lineterminator="\n"), count(1)
    with Progress("predict") as progress:
        for rows in chain([first], chunks):
            for row, answer, number in zip(rows, answer_all(rows), numbers, strict=False):
                if arguments.tsv:
                    table.writerow([number if row.id is None else row.id, *answer.relations])
                    continue
                record = to_record(row) | {"relation": answer.relation, "score": round(answer.score, 6)}
                record.pop("trigger", None)  # it belongs to the row's own label, which the answer replaced
                if classifier.decision.loss == "multi-label":
                    record["relations"] = answer.relations
                if isinstance(answer, Explanation):
                    record |= answer.reason()
                line = orjson.dumps(record).decode()
                sys.stdout.write(("[" if number == 1 else ",\n") + line if arguments.json else line + "\n")
            progress.advance(len(rows))
    if arguments.json:
        print("]")
