"""A table as people save it: which sheet holds it, which row is its header, and what lies below."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from relspace.data.cells import cell_text
from relspace.data.containers import (
    Records,
    Row,
    container_of,
    delimited_rows,
    open_records,
    sheet_openings,
    sheet_rows,
)
from relspace.data.files import quote
from relspace.data.folders import check_file
from relspace.data.inputs import Items, Origin, peek
from relspace.data.marked_text import is_marked
from relspace.data.report import ROW_ERRORS, explain
from relspace.errors import UserError

HEADER_WITHIN_ROWS = 30
KEYS_WITHIN_RECORDS = 4096

Fit = Callable[[list[str]], int]
"""How many of a row's cells are names of columns that the reader knows."""


class Table(NamedTuple):
    origin: Origin
    header: list[str] | None
    line: int
    """The header's, or else the first row's."""
    rows: Iterator[Row]
    sheet: str | None = None
    """Its name, if the workbook has several."""


@lru_cache(maxsize=1024)
def bare(name: str) -> str:
    """A column's name without case, spaces and signs."""
    return re.sub(r"[\W_]", "", name.casefold())


def find_column(header: Sequence[str], names: Iterable[str]) -> str | None:
    """The column that has the first of these bare names."""
    keys = [bare(column) for column in header]
    for name in names:
        if keys.count(name) > 1:
            raise UserError(f"two columns are named {quote(header[keys.index(name)])}; rename one")
        if name in keys:
            return header[keys.index(name)]
    return None


def trimmed(cells: Sequence[str]) -> list[str]:
    """Stripped, and without the empty cells at the end."""
    names = [cell.strip() for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _header_place(origin: Origin, opening: list[Row], fit: Fit) -> int | None:
    """The early row with the most known names. Only titles may lie above it, as they are passed over."""
    scores = [fit(trimmed(cells)) for _, cells in opening]
    if not any(scores):
        return None
    place = scores.index(max(scores))
    (line, header), above, below = opening[place], opening[:place], opening[place + 1 :]
    rows_above = [number for number, cells in above if _filled(cells) >= max(_filled(header), 2)]
    if scores[place] > 1:
        if rows_above:
            cause = f"the row lies above the header on line {line}; move the header up, or remove the row"
            raise origin.error(rows_above[0], cause)
        return place
    # One known name may as well be a value.
    others = (cells for _, cells in below if cells != header)
    recurs = any(a == b and a.strip() for cells in others for a, b in zip(header, cells, strict=False))
    in_a_list = _filled(header) == 1 and above and above[-1][0] == line - 1 and line > 2
    return None if rows_above or recurs or in_a_list else place


def _with_header(origin: Origin, rows: Iterator[Row], fit: Fit) -> Table:
    opening, rows = peek(rows, HEADER_WITHIN_ROWS)
    if (place := _header_place(origin, opening, fit)) is None:
        return Table(origin, None, opening[0][0] if opening else 1, rows)
    line, header = opening[place]
    # Files that were joined end to end repeat their header.
    return Table(origin, trimmed(header), line, (x for x in islice(rows, place + 1, None) if x[1] != header))


def _keys_as_header(records: Records, fit: Fit) -> Table:
    """Objects have their keys as the header. Lists and single values are rows without one."""
    origin, decode = records.origin, records.decode
    if "ordinal" in origin.place:
        origin = Origin(origin.name)

    def values() -> Iterator[tuple[int, Any]]:
        for line, row in records.rows:
            try:
                yield line, decode(row) if decode else row
            except ROW_ERRORS as error:
                raise origin.error(line, explain(error)) from None

    opening, decoded = peek(values(), KEYS_WITHIN_RECORDS)
    keys = dict.fromkeys(key for _, value in opening if type(value) is dict for key in value)

    def rows() -> Iterator[Row]:
        for line, value in decoded:
            if (type(value) is dict) != bool(keys):
                raise origin.error(line, f"{quote(value)} is not of the kind of the other rows")
            if keys and not value.keys() <= keys.keys() and fit([*(keys | value)]) > fit([*keys]):
                late = [key for key in value if key not in keys]
                raise origin.error(line, f"the keys {quote(late)} come too late; give them in the first row")
            cells = map(value.get, keys) if keys else value if type(value) is list else [value]
            yield line, [*map(cell_text, cells)]

    return Table(origin, [*keys] or None, opening[0][0] if opening else 0, rows())


def _sheets_with_rows(path: Path, fit: Fit) -> list[str]:
    """All but notes: a single row or column, narrower than the fullest sheet, with no header or sentence."""
    openings = sheet_openings(path, HEADER_WITHIN_ROWS)
    sheets = {name: [cells for _, cells in rows] for name, rows in openings.items() if rows}
    fullest = max(sheets.values(), key=lambda rows: sum(map(_filled, rows)), default=[])

    def is_note(rows: list[list[str]]) -> bool:
        width = max(map(_filled, rows))
        holds_data = any(fit(trimmed(cells)) or is_marked("".join(cells)) for cells in rows)
        return 1 in (len(rows), width) and width < max(map(_filled, fullest)) and not holds_data

    return [name for name, rows in sheets.items() if not is_note(rows)] or [*openings][:1]


def open_tables(
    source: Path | Items, fit: Fit, encoding: str | None = None, sheet: str | None = None
) -> list[Table]:
    """One table, or one for each sheet of a workbook. Cells keep the spaces around them."""
    if isinstance(source, Path):
        check_file(source)
    if records := open_records(source, encoding):
        return [_keys_as_header(records, fit)]
    assert isinstance(source, Path)
    origin = Origin(str(source))
    if container_of(source) == "text":
        return [_with_header(origin, delimited_rows(source, encoding), fit)]
    names = [sheet] if sheet else _sheets_with_rows(source, fit)
    if len(names) == 1:
        return [_with_header(origin, sheet_rows(source, names[0]), fit)]
    origins = {name: replace(origin, name=f"{source}, sheet {quote(name)}") for name in names}
    return [_with_header(origins[x], sheet_rows(source, x), fit)._replace(sheet=x) for x in names]


def only_table(source: Path | Items, tables: list[Table], advice: str) -> Table:
    """Reading several sheets as one could mix training and test rows."""
    if len(tables) > 1:
        raise UserError(f"{source} has rows in the sheets {quote([x.sheet for x in tables])}; {advice}")
    return tables[0]


def open_table(source: Path | Items, fit: Fit, encoding: str | None = None, *, titles: bool = False) -> Table:
    """The only table, with stripped cells.

    Without a header, empty columns at its left are dropped and, with `titles`, first rows of one cell."""
    table = only_table(
        source, open_tables(source, fit, encoding), "save the one to read as a file of its own"
    )
    margin, rows = 0, table.rows
    if table.header is None and isinstance(source, Path):
        opening = list(islice(rows, HEADER_WITHIN_ROWS))
        first = next((n for n, (_, cells) in enumerate(opening) if _filled(cells) > 1), 0)
        starts = (next((n for n, x in enumerate(cells) if x.strip()), 0) for _, cells in opening[first:])
        margin = min(starts, default=0)
        rows = chain(opening[first if titles or margin else 0 :], rows)
    return table._replace(rows=((line, [*map(str.strip, cells[margin:])]) for line, cells in rows))
