import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import tyro

from relspace.apps.output.hits import highlighted, plain_console
from relspace.apps.output.json_list import print_list
from relspace.data.folders import check_readable
from relspace.data.instance import Instance
from relspace.data.marked_text import is_marked, parse_marked, to_marked
from relspace.data.options import ReadOptions
from relspace.errors import UserError
from relspace.retrieval.keys import FILTERS
from relspace.retrieval.layout import check_index
from relspace.retrieval.votes import count_votes, labels_of
from relspace.runtime.terminal import without_controls

if TYPE_CHECKING:
    from rich.console import Console

Repeated = tyro.conf.UseAppendAction[list[str]]
Hits = list[dict[str, Any]]


@dataclass
class SearchFlags:
    """Find the sentences whose two entities are related as in the query."""

    index: Path
    """The index folder."""
    query: tyro.conf.Positional[list[str]] = field(default_factory=list)
    """'<e1>Ada</e1> married <e2>William</e2>.', or words such as 'founded by'. Several are averaged."""
    k: Annotated[int, tyro.conf.arg(aliases=["-k"])] = 10
    """How many rows to return."""
    queries: Path | None = None
    """A file of queries, each answered by itself: any data file, or lines of words."""
    label: Repeated = field(default_factory=list)
    """Only rows with this label."""
    entity: Repeated = field(default_factory=list)
    """Only rows whose head or tail has this id, this name, or these words in its name."""
    head: Repeated = field(default_factory=list)
    """The same, for the head alone."""
    tail: Repeated = field(default_factory=list)
    """The same, for the tail alone."""
    type: Repeated = field(default_factory=list)
    """Only rows whose head or tail has this type."""
    head_type: Repeated = field(default_factory=list)
    """Only rows whose head has this type."""
    tail_type: Repeated = field(default_factory=list)
    """Only rows whose tail has this type."""
    per: Literal["sentence", "pair"] | None = None
    """One hit for each sentence, by its best pair, or for each pair. By default the first, on raw text."""
    hide_names: bool = False
    """Hide the query's two names, so that only its context counts."""
    votes: bool = False
    """Give only the labels of the rows found, with their votes."""
    evaluate: bool = False
    """Report P@k and MRR for the labelled file in --queries."""
    device: str | None = None
    """cpu, cuda or cuda:N. By default the CPU, and for --queries the GPU if there is one."""
    json: bool = False
    """Print a JSON list, best first; with --queries, a list of such lists."""
    read: ReadOptions = field(default_factory=ReadOptions)


def check(arguments: SearchFlags) -> None:
    check_index(arguments.index)
    if bool(arguments.query) == bool(arguments.queries):
        raise UserError("give either a query, such as 'founded by', or a file of them with --queries")
    if arguments.evaluate and not arguments.queries:
        raise UserError("--evaluate needs a labelled file in --queries")
    if arguments.k < 1:
        raise UserError(f"-k must be at least 1, not {arguments.k}")
    if arguments.queries:
        check_readable([arguments.queries])
    for query in filter(is_marked, arguments.query):
        parse_marked(query)


def show(console: "Console", hits: Hits, votes_only: bool) -> None:
    from rich.text import Text

    for hit in [] if votes_only else hits:
        labels = "".join(f"  [{without_controls(label)}]" for label in labels_of(hit))
        console.print(Text.assemble(f"{hit['score']:.3f}  ", highlighted(console, hit), (labels, "dim")))
    if votes := count_votes(hits):
        console.print(
            Text("votes: " + ", ".join(f"{without_controls(v['label'])} {v['votes']}" for v in votes))
        )
    if not hits:
        console.print("no row matches")


def run(arguments: SearchFlags) -> None:
    check(arguments)
    from itertools import tee

    from relspace.data.queries import read_queries
    from relspace.retrieval.evaluation import evaluate
    from relspace.retrieval.index import Index

    path = arguments.queries
    # Starting a GPU takes longer than the CPU needs for one query.
    index = Index(arguments.index, arguments.device or (None if path else "cpu"))
    options = {name: getattr(arguments, name) for name in ("k", *FILTERS, "per", "hide_names")}
    if path and arguments.evaluate:
        found = evaluate(index, path, **options, **vars(arguments.read))
        plain = f"{found['metric']} {found['score']}, MRR {found['mrr']}, over {found['queries']:,} queries"
        print(json.dumps(found) if arguments.json else plain)
        return
    queries: Iterator[str | Instance | list[str]]
    queries = read_queries(path, arguments.read) if path else iter([arguments.query])
    if arguments.json:
        values = (
            count_votes(hits) if arguments.votes else hits for hits in index.search_many(queries, **options)
        )
        print_list(values if path else next(values))
        return
    queries, ahead = tee(queries)
    console = plain_console()
    for query, hits in zip(queries, index.search_many(ahead, **options), strict=True):
        if path:
            console.print(
                "\n" + without_controls(to_marked(query) if isinstance(query, Instance) else str(query)),
                style="bold",
            )
        show(console, hits, arguments.votes)
