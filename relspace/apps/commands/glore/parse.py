"""`relspace glore parse`: instances with their parses and shortest paths."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from relspace import glore
from relspace.apps.fitting import keywords
from relspace.data.options import ReadOptions
from relspace.glore.options import DEFAULT_PIPELINE


@dataclass
class GloreParseFlags:
    """Write instances as JSON lines, each with its parsed words and its shortest dependency path."""

    data: list[Path]
    """Data files or folders. Rows that have a parse, as TACRED's do, keep it."""
    out: Path
    """The .jsonl or .json file to write; gzipped if its name ends in .gz."""
    conllu: Path | None = None
    """A CoNLL-U file with a parse of every sentence, in any order, to use in place of any other."""
    spacy: str = DEFAULT_PIPELINE
    """The spaCy pipeline that parses the other rows."""
    overwrite: bool = False
    """Replace --out if it exists. An input is never replaced."""
    json: bool = False
    """Print the counts as one JSON object."""
    read: ReadOptions = field(default_factory=ReadOptions)


def run(arguments: GloreParseFlags) -> None:
    report = glore.parse(**keywords(arguments))
    from relspace.glore.paths.shortest import describe_skipped

    lines = [f"wrote {report.instances:,} instances to {report.out}", *describe_skipped(report.without_path)]
    print(json.dumps(report) if arguments.json else "\n".join(lines))
