import json
import sys
from dataclasses import dataclass, field
from pathlib import Path

from relspace.api.extraction import Extraction
from relspace.apps.fitting import keywords
from relspace.apps.output.json_list import print_list
from relspace.data.writing import json_line, output_format, write_rows
from relspace.extraction.options import TextOptions
from relspace.model.folder.source import DEFAULT_ENCODER
from relspace.runtime.atomic import check_output_file


@dataclass
class ExtractFlags:
    """Find entities in raw documents and the relations between them, and write the triples."""

    text: list[Path]
    """Documents: text files, JSON lines, Parquet or tables, or folders of them."""
    relations: list[str] = field(default_factory=list)
    """Phrases that stand between a head and a tail, such as "founded by" "headquartered in"."""
    schema: Path | None = None
    """Instead of --relations, a table of phrase, description, head type, tail type and symmetric."""
    examples: list[Path] = field(default_factory=list)
    """A few labelled sentences. Those labelled NA state none of the relations."""
    model: str = DEFAULT_ENCODER
    """The encoder that matches phrases or, without those three, a model from `relspace finetune`."""
    out: Path | None = None
    """A .jsonl, .json, .csv or .tsv file, each also with .gz, or .parquet. By default, standard output."""
    min_score: float | None = None
    """The lowest probability kept: 0.5, or 0 for a classifier with a label for no relation."""
    overwrite: bool = False
    """Replace --out if it exists."""
    device: str | None = None
    """cpu, cuda or cuda:N. By default, the GPU if there is one."""
    encoding: str | None = None
    """Of the text files, such as cp1252 or utf-16. UTF-8 by default."""
    json: bool = False
    """Print one JSON value: the counts with --out, and otherwise the list of triples."""
    entities: TextOptions = field(default_factory=TextOptions)


def run(arguments: ExtractFlags) -> None:
    if out := arguments.out:
        inputs = [*arguments.text, *arguments.examples, arguments.schema, arguments.entities.names]
        check_output_file(out, inputs, arguments.overwrite)
        output_format(out)
    triples = Extraction(**keywords(arguments, "out", "overwrite"))
    if out:
        count = write_rows(out, triples)
        if arguments.json:
            print(json.dumps({"triples": count, **triples.candidates.counts}))
    elif arguments.json:
        count = print_list(triples)
    else:
        count = sum(bool(sys.stdout.buffer.write(json_line(triple))) for triple in triples)
    print(f"{count:,} triples from {triples.candidates.summary()}", file=sys.stderr)
