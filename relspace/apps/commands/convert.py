"""`relspace convert`: any readable file to JSON lines."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tyro.conf import Positional

from relspace.data.instance import Instance
from relspace.data.options import NAME_THE_LABEL, ReadOptions
from relspace.errors import UserError
from relspace.runtime.atomic import check_output_file


@dataclass
class ConvertFlags:
    """Write data files as OpenNRE's JSON lines, with character offsets."""

    files: Positional[list[Path]]
    """Data files or folders, joined in the order given."""
    out: Path
    """The file to write: .jsonl, .json, .csv or .tsv, each also with .gz, or .parquet."""
    overwrite: bool = False
    """Replace --out if it exists. An input is never replaced."""
    json: bool = False
    """Print the counts as one JSON object."""
    read: ReadOptions = field(default_factory=ReadOptions)


def run(arguments: ConvertFlags) -> None:
    from relspace.data.json_lines import to_record
    from relspace.data.reading import ReadReport, expand_paths, read_instances
    from relspace.data.writing import output_format, write_rows

    if not arguments.files:
        raise UserError("name at least one file to convert")
    output_format(out := arguments.out)
    check_output_file(out, [*expand_paths(arguments.files), arguments.read.label_names], arguments.overwrite)
    report, unlabelled = ReadReport(), 0

    def instances() -> Iterator[Instance]:
        nonlocal unlabelled
        for instance in read_instances(arguments.files, arguments.read, report=report):
            unlabelled += not instance.labels
            yield instance

    count = write_rows(out, map(to_record, instances()))
    if arguments.json:
        written = {"out": str(arguments.out), "instances": count, "unlabelled": unlabelled}
        print(json.dumps(written | report.to_json()))
    else:
        notes = report.summary() and f" ({report.summary()})"
        print(f"wrote {count:,} instances from {report.format} to {arguments.out}{notes}")
        if unlabelled:
            print(f"{unlabelled:,} have no label ({NAME_THE_LABEL})")
