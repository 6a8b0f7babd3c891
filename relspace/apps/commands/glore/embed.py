"""`relspace glore embed`: path embeddings, as text or in an index."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tyro.conf import Positional

from relspace.data.folders import check_exists
from relspace.errors import UserError
from relspace.glore.options import DEFAULT_PIPELINE
from relspace.runtime.atomic import check_output_file, check_output_folder


@dataclass(kw_only=True)
class Arguments:
    """Embed paths. A line of the output is `path v1 v2 ...`, as in GloRE's files."""

    queries: Positional[tuple[str, ...]] = ()
    """Paths, or sentences marked with <e1> and <e2>."""
    model: Path
    """A folder from `relspace glore train`."""
    graph: Path | None = None
    """Embed all paths of this graph."""
    out: Path | None = None
    """The file to write; gzipped if its name ends in .gz. A query's line is printed by default."""
    index: Path | None = None
    """A new folder for an index of the graph's paths, which `relspace glore nearest` searches."""
    overwrite: bool = False
    """Replace --out if it exists. An input is never replaced."""
    spacy: str = DEFAULT_PIPELINE
    """The spaCy pipeline that parses a sentence."""
    device: str | None = None
    """cpu, cuda or cuda:N. By default the GPU, if there is one."""
    json: bool = False
    """Print one JSON value: what was written, or else each query's path and vector."""


def _check(arguments: Arguments) -> None:
    model, graph, out, index = arguments.model, arguments.graph, arguments.out, arguments.index
    if bool(graph) == bool(arguments.queries):
        raise UserError("give either --graph or a query")
    if graph and not (out or index):
        raise UserError("--graph needs --out, --index or both")
    if index and not graph:
        raise UserError("--index needs --graph")
    if index and out and out.resolve().is_relative_to(index.resolve()):
        raise UserError("--out must lie outside --index")
    check_exists(model, graph)
    if out:
        check_output_file(out, [model, graph], arguments.overwrite)
    if index:
        check_output_folder(index)


def run(arguments: Arguments) -> None:
    _check(arguments)
    from relspace.glore.graph.stored import PathGraph
    from relspace.glore.paths.parsing import as_path

    graph = PathGraph.load(arguments.graph) if arguments.graph else None
    paths = graph.edges.rows if graph else [as_path(query, arguments.spacy) for query in arguments.queries]

    from relspace.glore.encoder.model import PathEncoder, embedding_line

    encoder = PathEncoder.load(arguments.model, arguments.device)
    if not graph and not arguments.out:
        vectors = encoder.embed(paths)
        if arguments.json:
            print(
                json.dumps([{"path": p, "vector": v} for p, v in zip(paths, vectors.tolist(), strict=True)])
            )
        else:
            sys.stdout.writelines(line.decode() for line in map(embedding_line, paths, vectors))
        return
    report: dict[str, Any] = {"paths": len(paths), "dimension": encoder.dimension}
    lines = []
    if graph and arguments.index:
        from relspace.glore.encoder.nearest import PathIndex

        recall = PathIndex.build(encoder, graph, arguments.index).recall
        report |= {"index": str(arguments.index), "recall": recall}
        lines.append(f"indexed {len(paths):,} paths in {arguments.index}, with a recall@10 of {recall:.3f}")
    if arguments.out:
        encoder.export(paths, arguments.out)
        report["out"] = str(arguments.out)
        lines.append(f"wrote {len(paths):,} embeddings of {encoder.dimension} numbers to {arguments.out}")
    print(json.dumps(report) if arguments.json else "\n".join(lines))
