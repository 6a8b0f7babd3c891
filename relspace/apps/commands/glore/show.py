"""`relspace glore show`: paths' distributions over relations."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import tyro
from tyro.conf import Positional

from relspace.data.folders import check_exists
from relspace.errors import UserError
from relspace.finetune.recipes import check_positive
from relspace.glore.options import DEFAULT_PIPELINE
from relspace.runtime.terminal import without_controls

if TYPE_CHECKING:
    from relspace.glore.graph.stored import PathGraph

SHOWN_RELATIONS = 5


@dataclass
class Arguments:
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


def _check(arguments: Arguments) -> None:
    if not arguments.graph and not (arguments.model and arguments.queries):
        raise UserError("give --graph, or --model and a query")
    if arguments.relation and arguments.queries:
        raise UserError("give either --relation or a query")
    if arguments.lines and (arguments.queries or arguments.model or arguments.relation or arguments.json):
        raise UserError("--lines prints the whole graph, and goes with --graph alone")
    check_positive(k=arguments.k)
    check_exists(arguments.graph, arguments.model)


def _rows(arguments: Arguments, graph: "PathGraph | None") -> list[dict[str, Any]]:
    from relspace.glore.paths.parsing import as_path

    paths = [as_path(query, arguments.spacy) for query in arguments.queries]
    if graph and not paths:
        paths = graph.most_frequent(arguments.k, arguments.relation)
    rows: list[dict[str, Any]] = [{"path": path} for path in paths]
    for row in rows:
        if graph:
            row |= {"count": graph.count(row["path"]), "relations": graph.distribution(row["path"])}
    if arguments.model:
        from relspace.glore.encoder.model import PathEncoder

        encoder = PathEncoder.load(arguments.model, arguments.device)
        for row, shares in zip(rows, encoder.distributions(paths).tolist(), strict=True):
            row["predicted"] = dict(sorted(zip(encoder.relations, shares, strict=True), key=lambda e: -e[1]))
    return rows


def describe_shares(shares: dict[str, float]) -> str:
    shown = list(shares.items())[:SHOWN_RELATIONS]
    return without_controls(", ".join(f"{relation} {share:.2f}" for relation, share in shown))


def run(arguments: Arguments) -> None:
    _check(arguments)
    from relspace.glore.graph.stored import PathGraph

    graph = PathGraph.load(arguments.graph) if arguments.graph else None
    if graph and arguments.lines:
        sys.stdout.writelines(graph.lines())
        return
    rows = _rows(arguments, graph)
    if arguments.json:
        print(json.dumps(rows))
        return
    for row in rows:
        print(without_controls(row["path"]))
        if row.get("count"):
            print(f"  counted ({row['count']:,.10g}): {describe_shares(row['relations'])}")
        elif graph:
            print("  not in the graph")
        if arguments.model:
            print(f"  predicted: {describe_shares(row['predicted'])}")
