"""`relspace glore parse`: instances with their parses and shortest paths."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from relspace.apps.fitting import check_files
from relspace.data.options import ReadOptions
from relspace.errors import UserError
from relspace.glore.options import DEFAULT_PIPELINE
from relspace.runtime.atomic import check_output_file


@dataclass
class Arguments:
    """Write instances as JSON lines, each with its parsed words and its shortest dependency path."""

    data: list[Path]
    """Data files or folders. Rows that have a parse, as TACRED's do, keep it."""
    out: Path
    """The file to write; gzipped if its name ends in .gz."""
    conllu: Path | None = None
    """A CoNLL-U file with a parse of every sentence, in any order, to use in place of any other."""
    spacy: str = DEFAULT_PIPELINE
    """The spaCy pipeline that parses the other rows."""
    overwrite: bool = False
    """Replace --out if it exists. An input is never replaced."""
    json: bool = False
    """Print the counts as one JSON object."""
    read: ReadOptions = field(default_factory=ReadOptions)


def run(arguments: Arguments) -> None:
    if not arguments.data:
        raise UserError("--data needs a file")
    check_files(arguments.data, arguments.conllu)
    inputs = [*arguments.data, arguments.conllu, arguments.read.label_names]
    check_output_file(arguments.out, inputs, arguments.overwrite)

    from relspace.data.reading import read_instances
    from relspace.glore.paths.parsed_file import write_parsed
    from relspace.glore.paths.shortest import describe_skipped

    instances = read_instances(arguments.data, arguments.read)
    count, skipped = write_parsed(arguments.out, instances, arguments.spacy, arguments.conllu)
    if arguments.json:
        print(json.dumps({"out": str(arguments.out), "instances": count, "without_path": skipped}))
    else:
        print(f"wrote {count:,} instances to {arguments.out}", *describe_skipped(skipped), sep="\n")
