"""Co-occurrence counts over a corpus, and the bipartite graph that normalising them gives."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Cooccurrence:
    rows: Sequence[str]
    columns: Sequence[str]
    counts: sparse.csr_array

    @classmethod
    def of(
        cls,
        pairs: Iterable[tuple[str, str]] | Mapping[tuple[str, str], float],
        rows: Sequence[str] | None = None,
        columns: Sequence[str] | None = None,
    ) -> Self:
        """From pairs, or pairs with their counts. The nodes default to those that occur, sorted."""
        counted = pairs if isinstance(pairs, Mapping) else Counter(pairs)
        rows = sorted({row for row, _ in counted}) if rows is None else rows
        columns = sorted({column for _, column in counted}) if columns is None else columns
        row_numbers, column_numbers = _numbers(rows), _numbers(columns)
        places = [row_numbers[row] for row, _ in counted], [column_numbers[column] for _, column in counted]
        values = np.fromiter(counted.values(), np.float64, len(counted))
        return cls(rows, columns, sparse.csr_array((values, places), (len(rows), len(columns))))

    @cached_property
    def row_numbers(self) -> dict[str, int]:
        return _numbers(self.rows)

    @cached_property
    def totals(self) -> np.ndarray:
        return self.counts.sum(axis=1)

    @cached_property
    def shares(self) -> sparse.csr_array:
        """The edge weights, p(column | row). An empty row stays empty."""
        shares = self.counts.astype(np.float64)
        shares.data /= np.repeat(np.where(self.totals > 0, self.totals, 1), np.diff(shares.indptr))
        return shares

    def matrix(self) -> np.ndarray:
        """`shares` as a dense array in which an empty row is uniform."""
        return np.where(self.totals[:, None] > 0, self.shares.toarray(), 1 / len(self.columns))

    def distribution(self, row: str) -> dict[str, float]:
        """One row's edges, heaviest first. An unknown row has none."""
        if (number := self.row_numbers.get(row)) is None:
            return {}
        span = slice(*self.shares.indptr[number : number + 2])
        edges = zip(self.shares.indices[span].tolist(), self.shares.data[span].tolist(), strict=True)
        return {self.columns[column]: share for column, share in sorted(edges, key=lambda edge: -edge[1])}

    def transposed(self) -> Self:
        return type(self)(self.columns, self.rows, self.counts.T.tocsr())


def _numbers(names: Sequence[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(names)}
