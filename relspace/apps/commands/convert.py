"""`relspace convert`: any readable file to JSON lines."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from tyro.conf import Positional

import relspace
from relspace.apps.fitting import keywords
from relspace.data.options import NAME_THE_LABEL, ReadOptions
from relspace.errors import UserError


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
    if not arguments.files:
        raise UserError("name at least one file to convert")
    report = relspace.convert(arguments.files, **keywords(arguments, "files"))
    if arguments.json:
        print(json.dumps(report))
        return
    notes = report.notes and f" ({report.notes})"
    print(f"wrote {report.instances:,} instances from {report.format} to {report.out}{notes}")
    if report.unlabelled:
        print(f"{report.unlabelled:,} have no label ({NAME_THE_LABEL})")
