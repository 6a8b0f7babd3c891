"""`relspace glore show`: paths' distributions over relations."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro
from tyro.conf import Positional

from relspace import glore
from relspace.apps.fitting import keywords
from relspace.errors import UserError
from relspace.glore.jobs.paths import opened_graph
from relspace.glore.options import DEFAULT_PIPELINE
from relspace.runtime.terminal import without_controls

SHOWN_RELATIONS = 5


@dataclass
class GloreShowFlags:
    """Show paths' distributions over relations, as counted in a graph or as an encoder predicts them."""

    queries: Positional[tuple[str, ...]] = ()
    """Paths, or sentences marked with <e1> and <e2>. By default the graph's most frequent paths."""
    graph: Path | None = None
    """A folder from `relspace glore count`, or a file of GloRE's lines."""
    model: Path | None = None
    """A path encoder, which also answers for paths that were never counted."""
    relation: str | None = None
    """Without a query, show the most frequent paths of this relation."""
    k: Annotated[int, tyro.conf.arg(aliases=["-k"])] = 20
    """How many paths to show without a query."""
    lines: bool = False
    """Print the whole graph as GloRE's lines: path, relation and weight."""
    spacy: str = DEFAULT_PIPELINE
    """The spaCy pipeline that parses a sentence."""
    device: str | None = None
    """cpu, cuda or cuda:N. By default the GPU, if there is one."""
    json: bool = False
    """Print one JSON list."""


def describe_shares(shares: dict[str, float]) -> str:
    shown = list(shares.items())[:SHOWN_RELATIONS]
    return without_controls(", ".join(f"{relation} {share:.2f}" for relation, share in shown))


def run(arguments: GloreShowFlags) -> None:
    if arguments.lines:
        if (
            not arguments.graph
            or arguments.queries
            or arguments.model
            or arguments.relation
            or arguments.json
        ):
            raise UserError("--lines prints the whole graph, and goes with --graph alone")
        sys.stdout.writelines(opened_graph(arguments.graph).lines())
        return
    rows = glore.describe_paths(**keywords(arguments, "lines"))
    if arguments.json:
        print(json.dumps(rows))
        return
    for row in rows:
        print(without_controls(row["path"]))
        if row.get("count"):
            print(f"  counted ({row['count']:,.10g}): {describe_shares(row['relations'])}")
        elif arguments.graph:
            print("  not in the graph")
        if arguments.model:
            print(f"  predicted: {describe_shares(row['predicted'])}")
