"""A table of instances: by its header, or by its layout if it has none."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import chain, pairwise
from pathlib import Path

from relspace.data.containers import Row
from relspace.data.files import quote
from relspace.data.formats import benchmarks
from relspace.data.formats.columns import ENTITY_NAMES, LABEL, TEXT, flagged_columns
from relspace.data.formats.flat_records import FlatParser
from relspace.data.formats.records import recognise
from relspace.data.formats.source import SAMPLE_ROWS, Counts, Parser, RowSource
from relspace.data.inputs import Items, peek
from relspace.data.instance import Instance
from relspace.data.json_lines import Record
from relspace.data.marked_text import is_marked
from relspace.data.options import ReadOptions
from relspace.data.tables import bare, only_table, open_tables, trimmed
from relspace.errors import UserError, flag

ROW_NUMBER = re.compile(r"(?:(?:s|sent|row|id|ex|train|dev|test)[-_]?)?(\d+)", re.IGNORECASE)
SENTENCE_ENDS = tuple(".!?。！？")
FINRE_HEADER = ["head", "tail", "relation", "text"]


def _parse_cells(
    cells: Sequence[str], counts: Counts, header: Sequence[str], parse: Parser
) -> Sequence[Instance]:
    if len(cells) > len(header) and "".join(cells[len(header) :]).strip():
        raise UserError(
            f"the row has {len(cells)} cells, the table {len(header)}; quote cells that hold the separator"
        )
    return parse(dict(zip(header, cells, strict=False)), counts)


def _sample(header: Sequence[str], rows: Sequence[Row]) -> list[Record]:
    return [dict.fromkeys(header, "") | dict(zip(header, cells, strict=False)) for _, cells in rows]


def _marked_header(rows: Sequence[Row]) -> list[str] | None:
    """Marked sentences, with at most a label and a first column of rising numbers, which are ids."""
    header = ["text" if is_marked(cell) else "label" if cell else "" for cell in trimmed(rows[0][1])]
    numbers = [float(found[1]) for _, cells in rows if (found := ROW_NUMBER.fullmatch(cells[0].strip()))]
    if len(numbers) == len(rows) and all(a < b for a, b in pairwise(numbers)):
        header[0] = "id"
    last_cells = (cell for _, cells in rows for cell in trimmed(cells)[-1:])
    if sum(cell.endswith(SENTENCE_ENDS) and not is_marked(cell) for cell in last_cells) * 2 > len(rows):
        return None  # these are no labels, but the ends of sentences with an unquoted comma
    return header if header.count("text") == 1 and header.count("label") <= 1 else None


def _is_finre(rows: Sequence[Row]) -> bool:
    """Head, tail, relation, text. If the third cell is as often in the text, it may be the tail."""
    fours = [cells for cells in (trimmed(cells) for _, cells in rows) if len(cells) == 4]
    second, third = (sum(row[0] in row[3] and row[n] in row[3] for row in fours) for n in (1, 2))
    return second * 2 > len(rows) and second > third


def unknown_table(source: object, cells: Sequence[str]) -> UserError:
    if isinstance(source, Items):
        keys = "text, head, tail and relation"
        return UserError(f"{source} holds rows such as {quote(cells)}; make them dicts with the keys {keys}")
    return UserError(
        f"cannot tell the format of {source}, a table whose first row is {quote(trimmed(cells))}; give it a "
        f"header such as text,head,tail,relation, or name its columns with {flag('text_column')}, "
        f"{flag('head_column')} and {flag('tail_column')}, by number if it has no header"
    )


def table_source(source: Path | Items, kind: str, options: ReadOptions) -> RowSource | Row | None:
    """The first row, if the rows show neither a header nor a known layout. None if there are no rows."""
    flagged = flagged_columns(options)
    known, numbered = {*TEXT, *LABEL, *map(bare, flagged)}, bool(flagged) and all(map(str.isdecimal, flagged))

    def fit(cells: list[str]) -> int:
        names = set(map(bare, cells))
        if any(map(is_marked, cells)) or names.isdisjoint(known - set(flagged if numbered else ())):
            return 0
        return len(names & known) + len(names & ENTITY_NAMES)

    tables = open_tables(source, fit, options.encoding, options.sheet)
    origin, header, line, rows, _ = only_table(source, tables, f"choose one with {flag('sheet')}")
    first, rows = peek(rows, SAMPLE_ROWS)
    if header and fit(header) == 1 and _is_finre([(line, header), *first]):
        first, rows = [(line, header), *first], chain([(line, header)], rows)
        header = None
    if not first and not header:
        return None
    try:
        if not first:
            raise UserError("the table has a header but no rows")
        if numbered and not (header and set(flagged) <= set(header)):
            header = [str(number) for number in range(1, max(len(cells) for _, cells in first) + 1)]
        if header:
            for name, count in Counter(header).items():
                if count > 1 and (bare(name) in known or bare(name) in ENTITY_NAMES):
                    raise UserError(f"two columns are named {quote(name)}; rename one")
            public, parse = recognise(_sample(header, first), options)
        elif isinstance(source, Path) and benchmarks.is_continual_fewrel(first[0][1]):
            names = benchmarks.continual_fewrel_names(source)
            return RowSource(
                "continual FewRel", origin, rows, partial(benchmarks.parse_continual_fewrel, names=names)
            )
        elif header := _marked_header(first) or (FINRE_HEADER if _is_finre(first) else None):
            public = "FinRE" if header is FINRE_HEADER else None
            parse = FlatParser(_sample(header, first), ReadOptions(), inside_words=bool(public))
        else:
            return first[0]
    except UserError as error:
        raise origin.error(line, error) from None
    return RowSource(public or kind, origin, rows, partial(_parse_cells, header=header, parse=parse))
