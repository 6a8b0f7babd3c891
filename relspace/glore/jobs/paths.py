"""From sentences to paths, their graph, their encoder and its index."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from relspace.data.folders import check_exists
from relspace.data.inputs import Data, one_input, paths_in
from relspace.data.options import ReadOptions
from relspace.data.reading import read_instances
from relspace.data.writing import output_format
from relspace.errors import UserError, check_positive, flag
from relspace.glore.options import DEFAULT_PIPELINE, Filters, PathSettings
from relspace.runtime.arguments import check_inputs, check_new_folder, require, rereadable, take, take_all
from relspace.runtime.atomic import output_file
from relspace.runtime.result import Result

if TYPE_CHECKING:
    from relspace.glore.encoder.model import PathEncoder
    from relspace.glore.encoder.nearest import PathIndex
    from relspace.glore.graph.stored import PathGraph
    from relspace.model.devices import Precision


def opened_graph(graph: PathGraph | str | Path) -> PathGraph:
    from relspace.glore.graph.stored import PathGraph

    return graph if isinstance(graph, PathGraph) else PathGraph.load(graph)


def opened_encoder(encoder: PathEncoder | str | Path, device: str | None) -> PathEncoder:
    from relspace.glore.encoder.model import PathEncoder

    return encoder if isinstance(encoder, PathEncoder) else PathEncoder.load(encoder, device)


def check_stored(*stored: object) -> None:
    """Of folders and of what has been opened from them, the folders must exist."""
    check_exists(*(Path(each) for each in stored if isinstance(each, str | os.PathLike)))


def as_path(query: str, spacy: str = DEFAULT_PIPELINE) -> str:
    """The shortest dependency path of a marked sentence, or a typed path in its usual form.

    Args:
        query: A sentence with <e1> and <e2>, or a path in GloRE's or FB15k-237's notation.
        spacy: The pipeline that parses a sentence.

    Example:
        >>> relspace.glore.as_path("<e1>Ada</e1> founded <e2>Acme</e2>.")
        '<-nsubj>##founded##<dobj>'
    """
    from relspace.glore.paths.parsing import query_path

    return query_path(query, spacy)


def parse(
    data: Data,
    out: str | Path,
    *,
    conllu: str | Path | None = None,
    spacy: str = DEFAULT_PIPELINE,
    overwrite: bool = False,
    **options: Any,
) -> Result:
    """Write instances with their parsed words and their shortest dependency path.

    Args:
        data: A path, marked texts, dicts, a DataFrame or a Dataset. Rows that have a parse keep it.
        out: A .jsonl or .json file, which may end in .gz.
        conllu: A CoNLL-U file with a parse of every sentence, to use in place of any other.
        spacy: The pipeline that parses the other rows.
        overwrite: Replace `out` if it exists.
        **options: The fields of `ReadOptions`.

    Returns:
        The number of `instances`, and of those `without_path` by cause.

    Example:
        >>> relspace.glore.parse("train.csv", "parsed.jsonl").instances
    """
    read, treebank = take_all(ReadOptions, options), Path(conllu) if conllu else None
    require(data=data)
    check_inputs(data, treebank)
    if output_format(Path(out)) not in ("jsonl", "json"):
        raise UserError(f"a table has no place for a parse; end {flag('out')} in .jsonl")
    with output_file(Path(out), [*paths_in(data), treebank, read.label_names], overwrite) as unfinished:
        from relspace.glore.paths.parsed_file import write_parsed

        count, without_path = write_parsed(unfinished, read_instances(data, read), spacy, treebank)
    return Result({"out": str(out), "instances": count, "without_path": dict(without_path)})


def count_paths(
    data: Data,
    facts: Data | None = None,
    *,
    exclude: Data | None = None,
    out: str | Path | None = None,
    spacy: str = DEFAULT_PIPELINE,
    ray_address: str | None = None,
    **options: Any,
) -> PathGraph:
    """Count how often each dependency path joins the entities of each relation.

    Args:
        data: A path, marked texts, dicts, a DataFrame or a Dataset. Rows without a parse are parsed.
        facts: Head, relation and tail, which label the pairs in place of the rows' own labels.
        exclude: Dev and test data, as sentences or triples. Their pairs and sentences are not counted.
        out: A new folder to save the graph in; its `save` can do that later.
        spacy: The pipeline that parses.
        ray_address: HOST:PORT of a Ray cluster, whose nodes need any files at the same path.
        **options: `max_length`, `min_count` and `relations`, and the fields of `ReadOptions`.

    Example:
        >>> graph = relspace.glore.count_paths("parsed.jsonl", exclude="test.jsonl")
        >>> graph.distribution("<-nsubj>##founded##<dobj>")
    """
    filters, read = take(Filters, options), take_all(ReadOptions, options, Filters)
    require(data=data)
    inputs, held_out = rereadable(data, "data"), rereadable(exclude, "exclude")
    table = None if facts is None else one_input(facts, "facts")
    check_inputs(inputs, held_out, table)
    check_new_folder(out)
    from relspace.glore.graph.counting import count_corpus

    graph = count_corpus(inputs, table, held_out, filters, spacy, read, ray_address)
    if out is not None:
        graph.save(out)
    return graph


def train_path_encoder(
    graph: PathGraph | str | Path,
    settings: PathSettings | None = None,
    *,
    out: str | Path | None = None,
    device: str | None = None,
    precision: Precision = "auto",
    **options: Any,
) -> PathEncoder:
    """Train an encoder to give each path's distribution over relations.

    Args:
        graph: From `count_paths`, or its folder, or a file of GloRE's lines.
        settings: By default those of Chen et al. (2019).
        out: A new folder to save the encoder in; its `save` can do that later.
        device, precision: As for `relspace.load`.
        **options: Fields of `PathSettings` to change, such as `layers`, `width` and `epochs`.

    Returns:
        The encoder of the epoch with the lowest held-out loss. Its `report` has the scores.

    Example:
        >>> encoder = relspace.glore.train_path_encoder(graph, layers=2, width=64)
        >>> encoder.embed(["<-nsubj>##founded##<dobj>"])
    """
    settings = take_all(PathSettings, (vars(settings) if settings else {}) | options)
    check_stored(graph)
    check_inputs(settings.word_vectors)
    check_new_folder(out)
    opened = opened_graph(graph)
    from relspace.glore.encoder.training import fit_path_encoder

    encoder = fit_path_encoder(opened, settings, device=device, precision=precision)
    if out is not None:
        encoder.save(out)
    return encoder


def build_path_index(
    model: PathEncoder | str | Path, graph: PathGraph | str | Path, out: str | Path, device: str | None = None
) -> PathIndex:
    """Index a graph's paths by their embeddings.

    Args:
        model: A path encoder, or its folder. The index keeps a copy.
        graph: A graph, or its folder.
        out: A new folder for the index.
        device: As for `relspace.load`.

    Example:
        >>> index = relspace.glore.build_path_index(encoder, graph, "path-index")
        >>> index.nearest(["<-nsubj>##led##<dobj>"], k=3)
    """
    check_stored(model, graph)
    check_new_folder(out)
    from relspace.glore.encoder.nearest import PathIndex

    return PathIndex.build(opened_encoder(model, device), opened_graph(graph), out)


def describe_paths(
    queries: Sequence[str] = (),
    *,
    graph: PathGraph | str | Path | None = None,
    model: PathEncoder | str | Path | None = None,
    relation: str | None = None,
    k: int = 20,
    spacy: str = DEFAULT_PIPELINE,
    device: str | None = None,
) -> list[dict[str, Any]]:
    """Paths' distributions over relations, as a graph counted them and as an encoder predicts them.

    Args:
        queries: Paths or marked sentences. By default the graph's `k` most frequent paths, of any `relation`.
        graph: A graph or its folder, which gives each path's `count` and `relations`.
        model: A path encoder or its folder, which gives `predicted`, also for a path that was never counted.
        spacy, device: The pipeline that parses a sentence, and where the encoder runs.

    Example:
        >>> relspace.glore.describe_paths(graph="path-graph", relation="born in", k=3)
    """
    queries = [queries] if isinstance(queries, str) else list(queries)
    if graph is None and not (model and queries):
        raise UserError(f"give {flag('graph')}, or {flag('model')} and a query")
    if relation and queries:
        raise UserError(f"give either {flag('relation')} or a query")
    check_positive(k=k)
    check_stored(graph, model)
    counted = None if graph is None else opened_graph(graph)
    paths = (
        counted.most_frequent(k, relation)
        if counted and not queries
        else [as_path(each, spacy) for each in queries]
    )
    rows: list[dict[str, Any]] = [{"path": path} for path in paths]
    if counted:
        rows = [
            {"path": path, "count": counted.count(path), "relations": counted.distribution(path)}
            for path in paths
        ]
    if model is not None:
        encoder = opened_encoder(model, device)
        for row, shares in zip(rows, encoder.distributions(paths).tolist(), strict=True):
            row["predicted"] = dict(sorted(zip(encoder.relations, shares, strict=True), key=lambda e: -e[1]))
    return rows
