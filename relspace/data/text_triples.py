"""Textual triples in FB15k-237's layout: a subject, a dependency path, an object and a count."""

import re
from array import array
from collections.abc import Callable, Iterator

import pyarrow as pa

from relspace.data.facts import role_columns, tidy_columns
from relspace.data.files import quote
from relspace.data.inputs import Data, one_input
from relspace.data.tables import bare, open_table
from relspace.errors import UserError

PATH_COLUMNS = ("path", "dependencypath", "textualrelation", "pattern", "text", "mention")
COUNT_COLUMNS = ("count", "frequency", "freq", "n", "weight", "occurrences")
# A spreadsheet may group the thousands, and pandas may add a zero fraction.
COUNT = re.compile(r"([1-9]\d{0,14}|[1-9]\d{0,2}(?:[,. '\u00a0\u202f]\d{3}){1,4})(?:[.,]00?)?")
EXPONENT = re.compile(r"[1-9](\.\d+)?[eE]\+?0?\d")
LAYOUT = "a row is subject, path, object and count"


def _named_columns(header: list[str]) -> list[int]:
    return role_columns(["relation" if name in PATH_COLUMNS else name for name in header], by_id=True)


def _fit(cells: list[str]) -> int:
    return 3 * (len(_named_columns([*map(bare, cells)])) == 3)


def _count(cell: str) -> int:
    if EXPONENT.fullmatch(cell) and float(cell).is_integer():
        return int(float(cell))
    if not (found := COUNT.fullmatch(cell or "1")):
        raise UserError(f"the count {quote(cell)} is not a whole number above 0; {LAYOUT}")
    return int(re.sub(r"\D", "", found[1]))


def read_text_triples(
    data: Data, read_path: Callable[[str], str] = str, *, encoding: str | None = None
) -> pa.Table:
    """Columns head, path, tail and count, which is 1 if not given. `read_path` sees each path once."""
    origin, given, line, rows, _ = open_table(one_input(data, "text"), _fit, encoding, titles=True)
    header = [bare(cell) for cell in given or ()]
    if given and not _fit(given):
        raise origin.error(line, f"call three of the keys {quote(given)} subject, path and object")
    head, middle, tail, counted, width = 0, 1, 2, 3, 4
    if header:
        (head, middle, tail), width = _named_columns(header), len(header)
        counted = next((header.index(name) for name in COUNT_COLUMNS if name in header), width)
    counts, paths, numbers = array("q"), dict[str, str](), dict[str, int]()

    def triples() -> Iterator[tuple[str, str, str]]:
        for line, cells in rows:
            try:
                if any(cells[width:]):
                    raise UserError(f"the row has {len(cells)} cells, not {width}; {LAYOUT}")
                cells += [""] * (width + 1 - len(cells))
                if not (cells[head] and cells[middle] and cells[tail]):
                    raise UserError(f"a cell is missing; {LAYOUT}")
                if cells[middle] not in paths:
                    paths[cells[middle]] = read_path(cells[middle])
                if cells[counted] not in numbers:
                    numbers[cells[counted]] = _count(cells[counted])
            except UserError as error:
                raise origin.error(line, error) from None
            counts.append(numbers[cells[counted]])
            yield cells[head], paths[cells[middle]], cells[tail]

    columns = tidy_columns(triples())
    if not counts:
        raise UserError(f"{origin} holds no textual triples")
    return pa.table([*columns, pa.array(counts, pa.int64())], ["head", "path", "tail", "count"])
