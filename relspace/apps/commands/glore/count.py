"""`relspace glore count`: the graph of paths against relations."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from relspace import glore
from relspace.apps.fitting import keywords
from relspace.data.options import ReadOptions
from relspace.glore.options import DEFAULT_PIPELINE, Filters


@dataclass
class GloreCountFlags:
    """Count how often each dependency path joins the entities of each relation."""

    data: list[Path]
    """Data files or folders. Rows without a parse are parsed."""
    out: Path
    """A new folder for the graph."""
    facts: Path | None = None
    """A table of head, relation and tail that labels the pairs, in place of the rows' own labels."""
    exclude: list[Path] = field(default_factory=list)
    """Dev and test files, of sentences or of triples. Their entity pairs and sentences are not counted."""
    spacy: str = DEFAULT_PIPELINE
    """The spaCy pipeline that parses."""
    ray_address: str | None = None
    """HOST:PORT of a Ray cluster, whose nodes need --data at the same path. By default this machine."""
    json: bool = False
    """Print the counts as one JSON object."""
    filters: Filters = field(default_factory=Filters)
    read: ReadOptions = field(default_factory=ReadOptions)


def run(arguments: GloreCountFlags) -> None:
    graph = glore.count_paths(**keywords(arguments))
    from relspace.glore.graph.tally import describe_left_out

    report, paths, relations = graph.report, len(graph.edges.rows), len(graph.edges.columns) - 1
    if arguments.json:
        print(json.dumps({"out": str(arguments.out), "paths": paths, "relations": relations, **report}))
        return
    counted = f"{report['counted']:,} of {report['instances']:,} instances"
    print(f"wrote {paths:,} paths and {relations:,} relations from {counted} to {arguments.out}")
    if left_out := describe_left_out(report):
        print(f"left out: {left_out}")
