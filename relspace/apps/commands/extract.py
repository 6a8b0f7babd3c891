import sys
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from relspace.apps.output.json_list import print_list
from relspace.data.writing import json_line, output_format, write_rows
from relspace.errors import UserError
from relspace.extraction.options import TextOptions
from relspace.model.folder.source import check_model
from relspace.runtime.atomic import check_output_file

FORCED_CHOICE = (
    "note: this model has no label for no relation, so it gives unrelated entities a relation too; "
    "fine-tune it with such pairs labelled NA"
)


@dataclass
class ExtractFlags:
    """Find entities in raw documents, classify every directed pair, and write the triples."""

    model: str
    """A model with a head, from `relspace finetune`."""
    text: list[Path]
    """Documents: text files, JSON lines, Parquet or tables, or folders of them."""
    out: Path | None = None
    """A .jsonl, .json, .csv or .tsv file, each also with .gz, or .parquet. By default, standard output."""
    min_score: float | None = None
    """The lowest probability kept. By default 0, or 0.5 if the model has no label for no relation."""
    overwrite: bool = False
    """Replace --out if it exists."""
    device: str | None = None
    """cpu, cuda or cuda:N. By default, the GPU if there is one."""
    encoding: str | None = None
    """Of the text files, such as cp1252 or utf-16. UTF-8 by default."""
    json: bool = False
    """Print one JSON value: the counts with --out, and otherwise the list of triples."""
    entities: TextOptions = field(default_factory=TextOptions)


def check(arguments: ExtractFlags) -> None:
    if not arguments.text:
        raise UserError("--text needs at least one file or folder")
    arguments.entities.check(arguments.text)
    if not 0 <= (arguments.min_score or 0) <= 1:
        raise UserError(f"--min-score is a probability from 0 to 1, not {arguments.min_score}")
    if arguments.out:
        check_output_file(arguments.out, [*arguments.text, arguments.entities.names], arguments.overwrite)
        output_format(arguments.out)
    check_model(arguments.model)


def run(arguments: ExtractFlags) -> None:
    check(arguments)
    from relspace.extraction.candidates import Candidates
    from relspace.extraction.triples import extract
    from relspace.finetune.classifier import Classifier

    model = Classifier.load(arguments.model, arguments.device)
    if model.no_relation is None:
        print(FORCED_CHOICE, file=sys.stderr)
    candidates = Candidates(arguments.text, arguments.entities, arguments.device, arguments.encoding)
    triples = extract(model, candidates, arguments.min_score)
    if out := arguments.out:
        count = write_rows(out, triples)
        if arguments.json:
            print(orjson.dumps({"triples": count, **candidates.counts}).decode())
    elif arguments.json:
        count = print_list(triples)
    else:
        count = sum(bool(sys.stdout.buffer.write(json_line(triple))) for triple in triples)
    print(f"{count:,} triples from {candidates.summary()}", file=sys.stderr)
