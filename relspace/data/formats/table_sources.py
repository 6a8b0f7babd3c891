"""Finding a table's header, or its layout if it has none."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise, takewhile
from pathlib import Path

from relspace.data.files import error_at, quote
from relspace.data.formats import benchmarks
from relspace.data.formats.columns import ENTITY_NAMES, LABEL, TEXT, bare, flagged_columns
from relspace.data.formats.layouts import find_layout
from relspace.data.formats.records import recognise
from relspace.data.formats.source import SAMPLE_ROWS, Counts, Parser, Source, peek
from relspace.data.instance import Instance
from relspace.data.json_lines import Record
from relspace.data.marked_text import is_marked
from relspace.data.options import ReadOptions
from relspace.data.tables import Row, sheet_names, table_rows
from relspace.errors import UserError

HEADER_WITHIN_ROWS = 30
ROW_NUMBER = re.compile(r"(?:(?:s|sent|row|id|ex|train|dev|test)[-_]?)?(\d+)", re.IGNORECASE)
SENTENCE_ENDS = tuple(".!?。！？")
FINRE_HEADER = ("head", "tail", "relation", "text")


def _record(header: Sequence[str], cells: Sequence[str]) -> Record:
    if len(cells) > len(header) and "".join(cells[len(header) :]).strip():
        raise UserError(
            f"the row has {len(cells)} cells, the table {len(header)}; quote cells that hold the separator"
        )
    return dict(zip(header, cells, strict=False))


def _parse_cells(
    cells: Sequence[str], counts: Counts, header: Sequence[str], parse: Parser
) -> Sequence[Instance]:
    return parse(_record(header, cells), counts)


def _trimmed(cells: Sequence[str]) -> list[str]:
    names = [cell.strip() for cell in cells]
    while not names[-1]:
        names.pop()
    return names


def _sample(header: Sequence[str], rows: Sequence[Row]) -> list[Record]:
    return [dict.fromkeys(header, "") | dict(zip(header, cells, strict=False)) for _, cells in rows]


def _guess_marked_header(rows: Sequence[Row]) -> list[str] | None:
    """Marked sentences, with at most a label and a first column of rising numbers, which are ids."""
    first = _trimmed(rows[0][1])
    header = ["text" if is_marked(cell) else "label" if cell else "" for cell in first]
    numbers = [float(found[1]) for _, cells in rows if (found := ROW_NUMBER.fullmatch(cells[0].strip()))]
    if len(numbers) == len(rows) and all(a < b for a, b in pairwise(numbers)):
        header[0] = "id"
    last_cells = (_trimmed(cells)[-1] for _, cells in rows)
    if sum(cell.endswith(SENTENCE_ENDS) and not is_marked(cell) for cell in last_cells) * 2 > len(rows):
        return None  # these are no labels, but the ends of sentences with an unquoted comma
    return header if header.count("text") == 1 and header.count("label") <= 1 else None


def _is_finre(rows: Sequence[Row]) -> bool:
    """Head, tail, relation, text. If the third cell is as often in the text, it may be the tail."""
    fours = [cells for cells in (_trimmed(cells) for _, cells in rows) if len(cells) == 4]
    second, third = (sum(row[0] in row[3] and row[n] in row[3] for row in fours) for n in (1, 2))
    return second * 2 > len(rows) and second > third


def _header_parser(header: list[str], rows: Sequence[Row], options: ReadOptions) -> tuple[str | None, Parser]:
    if not rows:
        raise UserError("the table has a header but no rows")
    name, parse = recognise(_sample(header, rows), options)
    return name, partial(_parse_cells, header=header, parse=parse)


def _headed_source(
    path: Path, kind: str, first: list[Row], rows: Iterator[Row], options: ReadOptions
) -> Source | None:
    """The header is the early row with the most known column names. What lies above it is a title."""
    known = {*TEXT, *LABEL, *map(bare, flagged_columns(options))}
    early = takewhile(lambda row: not any(map(is_marked, row[1])), first[:HEADER_WITHIN_ROWS])
    names = [{bare(cell) for cell in cells} for _, cells in early]
    scores = [len(row & known) and len(row & known) + len(row & ENTITY_NAMES) for row in names]
    if not any(scores):
        return None
    place = scores.index(max(scores))
    line, header = first[place][0], _trimmed(first[place][1])
    try:
        for name, count in Counter(header).items():
            if count > 1 and (bare(name) in known or bare(name) in ENTITY_NAMES):
                raise UserError(f"two columns are named {quote(name)}; rename one")
        public, parse = _header_parser(header, first[place + 1 :], options)
    except UserError as error:
        if _is_finre(first):
            return None
        raise error_at(path, line, error) from None
    # Files that were joined end to end repeat their header.
    below = (row for row in islice(rows, place + 1, None) if row[1] != first[place][1])
    return Source(public or kind, below, parse)


def _headless_source(
    path: Path, kind: str, first: list[Row], rows: Iterator[Row], options: ReadOptions
) -> Source | None:
    flagged = flagged_columns(options)
    if benchmarks.is_continual_fewrel(first[0][1]):
        names = benchmarks.continual_fewrel_names(path)
        return Source("continual FewRel", rows, partial(benchmarks.parse_continual_fewrel, names=names))
    header: Sequence[str] | None
    if flagged and all(map(str.isdecimal, flagged)):
        header = [str(number) for number in range(1, max(len(cells) for _, cells in first) + 1)]
    else:
        header, options = (
            _guess_marked_header(first) or (FINRE_HEADER if _is_finre(first) else None),
            ReadOptions(),
        )
    if header is None:
        return None
    try:
        _, layout = find_layout(_sample(header, first), options)
    except UserError as error:
        raise error_at(path, first[0][0], error) from None
    if header is FINRE_HEADER:
        kind, layout = "FinRE", replace(layout, inside_words=True)
    return Source(kind, rows, partial(_parse_cells, header=header, parse=layout.parse))


def table_source(path: Path, kind: str, options: ReadOptions, sheet: str | None = None) -> Source | None:
    """None if the rows show neither a header nor a known layout."""
    first, rows = peek(table_rows(path, sheet=sheet, strip=False), SAMPLE_ROWS)
    if not first:
        return None
    flagged = flagged_columns(options)
    numbered = bool(flagged) and all(map(str.isdecimal, flagged))
    headed = None if numbered else _headed_source(path, kind, first, rows, options)
    return headed or _headless_source(path, kind, first, rows, options)


def workbook_source(path: Path, options: ReadOptions) -> Source | None:
    """The one sheet that holds sentences. Reading several as one could mix training and test rows."""
    sources = {}
    for sheet in [] if options.sheet else sheet_names(path):
        with suppress(UserError):
            if source := table_source(path, "xlsx", options, sheet):
                sources[sheet] = source
    if len(sources) > 1:
        raise UserError(f"{path} has sentences in the sheets {quote(list(sources))}; choose one with --sheet")
    return sources.popitem()[1] if sources else table_source(path, "xlsx", options, options.sheet)
