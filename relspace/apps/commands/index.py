import json
from dataclasses import dataclass, field
from pathlib import Path

from relspace.api.indexing import CHANGES, Change, IndexResources, change_index
from relspace.apps.fitting import keywords
from relspace.data.options import ReadOptions
from relspace.errors import UserError
from relspace.extraction.options import TextOptions


@dataclass
class IndexFlags:
    """Build or change a search index. After an interruption, the same command resumes."""

    out: Path
    """The index folder."""
    model: str | None = None
    """The encoder: a model folder or a hub name; by default relspace-en. The index keeps a copy."""
    data: list[Path] = field(default_factory=list)
    """Files or folders of sentences with two marked entities."""
    text: list[Path] = field(default_factory=list)
    """Raw documents. Every directed pair of entities in a sentence becomes a row."""
    add: bool = False
    """Add the input to the index in --out. Rows that it already has are left out."""
    remove: bool = False
    """Remove the rows that have the text and the two spans of a row of the input."""
    remove_ids: list[str] = field(default_factory=list)
    """Remove the rows with these ids. The id of a row from raw text is its document's."""
    overwrite: bool = False
    """Replace the index in --out."""
    json: bool = False
    """Print the index's size, kind and recall, and what changed, as JSON."""
    resources: IndexResources = field(default_factory=IndexResources)
    entities: TextOptions = field(default_factory=TextOptions)
    read: ReadOptions = field(default_factory=ReadOptions)


def chosen_change(arguments: IndexFlags) -> Change:
    removing = arguments.remove or bool(arguments.remove_ids)
    if arguments.add + removing + arguments.overwrite > 1:
        raise UserError("give only one of --add, --remove and --overwrite")
    if (arguments.data or arguments.text) and removing and not arguments.remove:
        raise UserError("--remove-ids takes no input; add --remove to remove the input's rows too")
    return (
        "remove" if removing else "add" if arguments.add else "overwrite" if arguments.overwrite else "build"
    )


def run(arguments: IndexFlags) -> None:
    options = keywords(arguments, "add", "remove", "remove_ids", "overwrite")
    report = change_index(chosen_change(arguments), ids=arguments.remove_ids, **options)
    if arguments.json:
        print(json.dumps(report))
        return
    done = ", ".join(f"{report[name]:,} {name.replace('_', ' ')}" for name in CHANGES if report[name])
    kind = "exact search" if report.kind == "Flat" else f"compressed, recall@10 {report.recall:.3f}"
    memory = f"{report.memory_bytes / 2**20:,.1f} MB in memory"
    print(f"{arguments.out}: {report.rows:,} rows ({done or 'no change'}), {kind}, {memory}")
