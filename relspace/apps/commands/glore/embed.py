"""`relspace glore embed`: path embeddings, as text or in an index."""

import json
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tyro.conf import Positional

from relspace import glore
from relspace.data.files import plain_suffix
from relspace.data.folders import check_exists
from relspace.errors import UserError
from relspace.glore.jobs.paths import opened_encoder, opened_graph
from relspace.glore.options import DEFAULT_PIPELINE
from relspace.runtime.atomic import check_output_folder, output_file

NOT_TEXT = (".csv", ".json", ".jsonl", ".npy", ".npz", ".parquet", ".safetensors", ".tsv", ".xlsx")


@dataclass(kw_only=True)
class GloreEmbedFlags:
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


def _check(arguments: GloreEmbedFlags) -> None:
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
    if out and plain_suffix(out) in NOT_TEXT:
        raise UserError(f"embeddings are lines of text, so {out} would be misnamed; end --out in .txt")
    if index:
        check_output_folder(index)


def run(arguments: GloreEmbedFlags) -> None:
    _check(arguments)
    inputs = [arguments.model, arguments.graph]
    with output_file(arguments.out, inputs, arguments.overwrite) if arguments.out else nullcontext() as out:
        lines = _embed(arguments, out)
    print(*lines, sep="\n")


def _embed(arguments: GloreEmbedFlags, out: Path | None) -> list[str]:
    """Returns the lines to print."""
    graph = opened_graph(arguments.graph) if arguments.graph else None
    paths = (
        graph.edges.rows if graph else [glore.as_path(query, arguments.spacy) for query in arguments.queries]
    )
    encoder = opened_encoder(arguments.model, arguments.device)
    if not graph and not out:
        from relspace.glore.encoder.model import embedding_line

        vectors = encoder.embed(paths)
        if arguments.json:
            return [
                json.dumps([{"path": p, "vector": v} for p, v in zip(paths, vectors.tolist(), strict=True)])
            ]
        return [line.decode().rstrip() for line in map(embedding_line, paths, vectors)]
    report: dict[str, Any] = {"paths": len(paths), "dimension": encoder.dimension}
    lines = []
    if graph and arguments.index:
        recall = glore.build_path_index(encoder, graph, arguments.index).recall
        report |= {"index": str(arguments.index), "recall": recall}
        lines.append(f"indexed {len(paths):,} paths in {arguments.index}, with a recall@10 of {recall:.3f}")
    if out:
        encoder.export(paths, out)
        report["out"] = str(arguments.out)
        lines.append(f"wrote {len(paths):,} embeddings of {encoder.dimension} numbers to {arguments.out}")
    return [json.dumps(report)] if arguments.json else lines
