"""`relspace inspect`: what a data file holds."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tyro.conf import Positional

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


def _describe(found: dict[str, Any], notes: str) -> Iterator[str]:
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
        "notes": notes,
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
    from relspace.data.inputs import peek
    from relspace.data.marked_text import to_marked
    from relspace.data.reading import ReadReport, check_readable, read_instances

    paths = [path for path in (arguments.file, arguments.other) if path]
    check_readable(paths)
    from relspace.data.statistics import Statistics

    sets, results, lines = [], [], list[str]()
    for path in paths:
        report = ReadReport()
        (first,), instances = peek(read_instances(path, arguments.read, report=report), 1)
        sets.append(Statistics(instances))
        counts = sets[-1].to_json(arguments.read.no_relation)
        results.append({"path": str(path), **report.to_json(), "example": to_marked(first), **counts})
        lines += _describe(results[-1], report.summary())
    result = results[0]
    if arguments.other:
        shared = sets[0].overlap(sets[1], arguments.read.no_relation)
        result |= {"other": results[1], "overlap": shared}
        lines.append("shared")
        lines += [f"  {name.replace('_', ' '):<16}{count:,}" for name, count in shared.items()]
    print(json.dumps(result) if arguments.json else "\n".join(lines))
