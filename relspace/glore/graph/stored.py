"""The graph of dependency paths against knowledge-base relations."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Self

from scipy import sparse

from relspace.data.cooccurrence import Cooccurrence
from relspace.data.files import error_at, quote
from relspace.data.instance import Instance
from relspace.data.labels import CONTROL_CHARACTER
from relspace.data.options import ReadOptions
from relspace.data.tables import find_column, open_table
from relspace.errors import UserError
from relspace.glore.folders import GRAPH
from relspace.glore.graph.counted import CountedPairs
from relspace.glore.graph.pairs import Triple
from relspace.glore.graph.tally import NONE, Counting, Tally
from relspace.glore.options import DEFAULT_PIPELINE, Filters
from relspace.glore.paths.parsing import INSTANCES_AT_ONCE
from relspace.glore.paths.scheme import check_scheme, scheme_of
from relspace.glore.paths.shortest import find_path, read_path

__all__ = ["NONE", "PathGraph"]

PATHS, COUNTS = "paths.txt", "counts.npz"
NO_FILTERS = Filters()
COLUMNS = ("path", "textualrelation"), ("relation", "kbrelation"), ("weight", "count")
# Not the comma of 1,200, which may group thousands.
DECIMAL_COMMA = re.compile(r"^(0|\d+(?!,\d{3}$)),")


@dataclass(frozen=True)
class PathGraph:
    edges: Cooccurrence
    """Paths against relations. NONE is the class of pairs that have no relation."""
    report: dict[str, int] = field(default_factory=dict)
    """How many instances were read and counted, and how many were left out for each reason."""
    pairs: CountedPairs | None = None
    """The entity pairs that were counted, before `min_count`. None if they are unknown."""

    @classmethod
    def of(
        cls,
        instances: Iterable[Instance],
        facts: Path | Iterable[Triple] | None = None,
        *,
        exclude: Iterable[Path | Instance | Triple] = (),
        filters: Filters = NO_FILTERS,
        pipeline: str = DEFAULT_PIPELINE,
        no_relation: str | None = None,
    ) -> Self:
        """Count in this process. Without `facts`, a pair's relations are its instance's labels."""
        remaining = iter(instances)
        if (first := next(remaining, None)) is None:
            raise UserError("there is no instance to count")
        options = ReadOptions(no_relation=no_relation)
        counting, total = Counting.prepare(first, facts, exclude, filters, pipeline, options), Tally()
        remaining = chain([first], remaining)
        while batch := list(islice(remaining, INSTANCES_AT_ONCE)):
            total.add(counting.tally(batch, list(map(find_path, batch))))
        return cls(*counting.edges(total))

    @cached_property
    def scheme(self) -> list[str]:
        return scheme_of(self.edges.rows)

    def count(self, path: str) -> float:
        """The sum of a path's edges, before they are normalised."""
        number = self.edges.row_numbers.get(path)
        return 0.0 if number is None else float(self.edges.totals[number])

    def distribution(self, path: str) -> dict[str, float]:
        """The share of each relation, largest first. Empty for a path that was not counted."""
        if not (shares := self.edges.distribution(path)):
            check_scheme([path], self.scheme, "graph")
        return shares

    def most_frequent(self, count: int, relation: str | None = None) -> list[str]:
        edges, weights = self.edges, self.edges.totals
        if relation is not None:
            if relation not in edges.columns:
                raise UserError(f"the graph has no relation {quote(relation)}, only {quote(edges.columns)}")
            weights = edges.counts[:, [edges.columns.index(relation)]].sum(axis=1)
        return [edges.rows[row] for row in (-weights).argsort(kind="stable")[:count] if weights[row]]

    def save(self, folder: Path | str) -> None:
        fields = {"paths": len(self.edges.rows), "relations": self.edges.columns, "report": self.report}
        with GRAPH.saving(folder, fields | {"has_pairs": bool(self.pairs)}) as partial:
            (partial / PATHS).write_text("\n".join(self.edges.rows) + "\n", encoding="utf-8")
            sparse.save_npz(partial / COUNTS, self.edges.counts)
            if self.pairs:
                self.pairs.save(partial)

    @classmethod
    def load(cls, place: Path | str) -> Self:
        """A saved folder, or a file of GloRE's lines."""
        place = Path(place)
        if place.is_file():
            return cls(_read_lines(place))
        with GRAPH.loading(place) as fields:
            paths = (place / PATHS).read_text(encoding="utf-8").split("\n")[:-1]
            counts = sparse.csr_array(sparse.load_npz(place / COUNTS))
            counts.check_format()
            if counts.shape != (len(paths), len(fields["relations"])):
                raise ValueError(f"{PATHS}, {COUNTS} and {GRAPH.manifest} differ in size")
            pairs = CountedPairs.load(place) if fields.get("has_pairs") else None
            return cls(Cooccurrence(paths, fields["relations"], counts), fields["report"], pairs)

    def lines(self) -> Iterator[str]:
        """GloRE's layout: path, relation and weight, with tabs between."""
        for path in self.edges.rows:
            for relation, share in self.edges.distribution(path).items():
                yield f"{path}\t{' '.join(relation.split())}\t{share:.8g}\n"


def _edge(cells: list[str]) -> tuple[str, str, float]:
    if len(cells := list(filter(None, cells))) != 3 or CONTROL_CHARACTER.search(cells[1]):
        raise UserError("a graph's line is a path, a relation and a weight, with tabs between")
    try:
        weight = float(DECIMAL_COMMA.sub(r"\1.", cells[2]))
    except ValueError:
        weight = math.nan
    if not 0 <= weight < 1e30:
        raise UserError(f"a weight is a number of at least 0, not {quote(cells[2])}")
    return read_path(cells[0]), cells[1], weight


def _columns(header: list[str]) -> list[int]:
    return [header.index(found) for names in COLUMNS if (found := find_column(header, names))]


def _read_lines(file: Path) -> Cooccurrence:
    weights, table = (
        dict[tuple[str, str], float](),
        open_table(file, lambda row: len(_columns(row)), titles=True),
    )
    places = _columns(table.header or [])
    for line, cells in table.rows:
        try:
            named = len(places) == len(COLUMNS) and max(places) < len(cells)
            path, relation, weight = _edge([cells[place] for place in places] if named else cells)
        except UserError as error:
            raise error_at(file, line, error) from None
        if weight:
            weights[path, relation] = weights.get((path, relation), 0) + weight
    if not weights:
        raise UserError(f"{file} holds no line of a path, a relation and a weight")
    return Cooccurrence.of(weights, columns=[NONE, *sorted({relation for _, relation in weights} - {NONE})])
