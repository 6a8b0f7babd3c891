import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import relspace
from relspace.apps.fitting import keywords

RELATIONS_SHOWN = 30
NOTES = {
    "instances_without_relation": "instances labelled NA",
    "repeats": "repeated instances removed",
    "pairs_ambiguous": "pairs of mentions left out, because their names fit facts with different relations",
    "sentences_too_large": "sentences left out for their length or their number of entities",
    "facts_repeated_or_reflexive": "facts left out as repeats, or because the head is the tail",
    "facts_without_names": "facts whose head or tail has no usable name",
    "names_unusable": "names left out: empty, only signs, too long, or shared by too many entities",
}


@dataclass
class AlignFlags:
    """Label each sentence that names both entities of a fact with that fact's relation."""

    text: list[Path]
    """Documents: text files, JSON lines, Parquet or tables, or folders of them."""
    facts: Path
    """A table of head, relation and tail."""
    out: Path
    """The instances: a .jsonl, .json, .csv or .tsv file, each also with .gz, or a .parquet file."""
    names: Path | None = None
    """A table of each entity's id and names. Without it, the heads and tails are the names."""
    text_field: str | None = None
    """The field or column that holds a document's text, if it is not `text` or the like."""
    ignore_case: bool = False
    """Match names in any letter case."""
    negatives: float = 0.0
    """The share, from 0 to 1, of a sentence's unrelated entity pairs to write with the label NA."""
    seed: int = 0
    """Chooses the unrelated pairs."""
    encoding: str | None = None
    """Of the text files and tables, if it is not UTF-8, such as cp1252."""
    ray_address: str | None = None
    """A Ray cluster to run on, whose nodes see the documents at the same path. By default, this machine."""
    overwrite: bool = False
    """Replace --out if it exists."""
    json: bool = False
    """Print the counts and every relation's coverage as JSON."""


def show(report: dict[str, Any], out: Path) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    figures = (Column(title, justify="right") for title in ("facts", "found", "coverage", "instances"))
    table = Table("relation", *figures, box=None, pad_edge=False)
    for relation, row in [*list(report["relations"].items())[:RELATIONS_SHOWN], ("all", report)]:
        facts, found = row["facts"], row["facts_found"]
        name = Text(relation if relation.isprintable() else ascii(relation))
        table.add_row(
            name, f"{facts:,}", f"{found:,}", f"{found / max(1, facts):.0%}", f"{row['instances']:,}"
        )
    Console().print(table)
    if len(report["relations"]) > RELATIONS_SHOWN:
        print(f"--json lists all {len(report['relations']):,} relations")
    print(
        f"wrote {report['instances']:,} instances to {out}, "
        f"from {report['sentences']:,} sentences in {report['documents']:,} documents"
    )
    for count, note in NOTES.items():
        if report[count]:
            print(f"  {report[count]:,} {note}")


def run(arguments: AlignFlags) -> None:
    report = relspace.align(**keywords(arguments))
    if arguments.json:
        print(json.dumps(report))
    else:
        show(report, arguments.out)
