"""`relspace inspect`: what a data file holds."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tyro.conf import Positional

import relspace
from relspace.apps.fitting import keywords
from relspace.apps.output.scores import printable
from relspace.data.options import NAME_THE_LABEL, ReadOptions

LABELS_SHOWN = 100


@dataclass
class InspectFlags:
    """Show a file's format, counts, lengths, labels and repeats, and what it shares with a second file."""

    file: Positional[Path]
    """A data file or a folder of them."""
    other: Positional[Path | None] = None
    """A second file, to count the sentences, entity pairs and relations that the two share."""
    json: bool = False
    """Print one JSON object."""
    read: ReadOptions = field(default_factory=ReadOptions)


def _describe(found: dict[str, Any]) -> Iterator[str]:
    total, relations = found["instances"], found["relations"]
    rows = {
        "format": found["format"],
        "instances": f"{total:,}",
        "sentences": f"{found['sentences']:,} distinct",
        "entity pairs": f"{found['entity_pairs']:,} distinct",
        "repeats": f"{found['repeats']:,} exact, {found['relabelled']:,} under another label",
        **{
            unit: ", ".join(f"{name} {length:,}" for name, length in found[unit].items())
            for unit in ("words", "characters")
        },
        "entity types": len(found["types"]),
        "unlabelled": found["unlabelled"] and f"{found['unlabelled']:,} ({NAME_THE_LABEL})",
        "several labels": found["several_labels"] and f"{found['several_labels']:,}",
        "no relation": found["no_relation"] and f"{found['no_relation']} ({found['no_relation_share']:.1%})",
        "notes": found["notes"],
        "first instance": found["example"][:300],
        "labels": len(relations),
    }
    yield printable(found["path"])
    yield from (f"  {name:<16}{printable(str(value))}" for name, value in rows.items() if value)
    for label, count in list(relations.items())[:LABELS_SHOWN]:
        yield f"  {count:>12,}  {count / total:6.1%}  {printable(label)}"
    if len(relations) > LABELS_SHOWN:
        yield f"  ... and {len(relations) - LABELS_SHOWN:,} more, which --json lists"


def run(arguments: InspectFlags) -> None:
    report = relspace.inspect(arguments.file, **keywords(arguments, "file"))
    if arguments.json:
        print(json.dumps(report))
        return
    print(*_describe(report), sep="\n")
    if arguments.other:
        print(*_describe(report.other), "shared", sep="\n")
        for name, count in report.overlap.items():
            print(f"  {name.replace('_', ' '):<16}{count:,}")
