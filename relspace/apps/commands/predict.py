"""`relspace predict`: a label for each row of a file."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from relspace.apps.fitting import Hardware, keywords
from relspace.data.options import ReadOptions
from relspace.data.writing import json_line, table_line
from relspace.errors import UserError


@dataclass
class PredictFlags:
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


def run(arguments: PredictFlags) -> None:
    from relspace.api.classifying import predictions

    if arguments.tsv and arguments.json:
        raise UserError("give --tsv or --json, not both")
    if arguments.tsv and arguments.explain:
        raise UserError("--tsv has no place for a reason, so it takes no --explain")
    for number, record in enumerate(predictions(**keywords(arguments, "tsv")), 1):
        if arguments.tsv:
            line = table_line([record.get("id", number), *record.get("relations", [record["relation"]])])
        else:
            line = json_line(record).decode()
        sys.stdout.write(("[" if number == 1 else ",\n") + line[:-1] if arguments.json else line)
    if arguments.json:
        print("]")
