import json
from dataclasses import dataclass
from pathlib import Path

from relspace.api.extraction import write_facts
from relspace.apps.fitting import keywords
from relspace.runtime.arguments import require


@dataclass
class FactsFlags:
    """Merge triples by entity into facts, each with its count, its score and its evidence."""

    data: list[Path]
    """Triples from `relspace extract`, or any tables of head, relation and tail."""
    out: Path
    """A .csv, .tsv, .parquet, .jsonl, .json, .ttl (Turtle) or .graphml file."""
    min_score: float = 0.0
    """Leave out the triples that score less."""
    overwrite: bool = False
    """Replace --out if it exists."""
    encoding: str | None = None
    """Of the triples, such as cp1252 or utf-16. UTF-8 by default."""
    json: bool = False
    """Print the numbers of triples, facts and entities as JSON."""


def run(arguments: FactsFlags) -> None:
    require(data=arguments.data)
    report = write_facts(**keywords(arguments))
    counts = f"{report.facts:,} facts about {report.entities:,} entities, from {report.triples:,} triples"
    print(json.dumps(report) if arguments.json else f"{arguments.out}: {counts}")
