"""Queries for a search: words, marked sentences, or the instances of any data file."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from relspace.data.containers import container_of
from relspace.data.files import numbered_lines, plain_suffix, quote, text_sample
from relspace.data.folders import check_readable
from relspace.data.formats.items import ItemParser
from relspace.data.formats.source import SAMPLE_ROWS
from relspace.data.formats.standoff import XML_START, lead_files
from relspace.data.inputs import Data, Items, Origin, peek, plain, split_inputs
from relspace.data.instance import Instance
from relspace.data.marked_text import is_marked, parse_marked
from relspace.data.options import ReadOptions
from relspace.data.reading import read_every_row
from relspace.data.report import ROW_ERRORS, explain
from relspace.data.tables import bare, find_column, open_table
from relspace.errors import UserError

HEADERS = ("query", "queries")


def _typed(origin: Origin, line: int, text: str) -> str | Instance:
    try:
        if not (text := text.strip()):
            raise UserError("the query is empty")
        return parse_marked(text) if is_marked(text) else text
    except UserError as error:
        raise origin.error(line, error) from None


def _file_queries(path: Path, options: ReadOptions) -> Iterator[str | Instance]:
    check_readable(path)
    is_text = path.is_file() and container_of(path) == "text" and not lead_files([path])
    sample = text_sample(path, options.encoding).strip() if is_text else ""
    if (
        sample
        and plain_suffix(path) in ("", ".txt")
        and not ("\t" in sample or sample[0] in "{[" or XML_START.match(sample))
    ):
        for number, (line, text) in enumerate(numbered_lines(path, options.encoding)):
            if number or bare(text) not in HEADERS:
                yield _typed(Origin(str(path)), line, text)
    elif set(HEADERS) & {bare(word) for word in re.split(r"[\t,;:|]", sample.partition("\n")[0])}:
        origin, header, _, rows, _ = open_table(
            path, lambda x: 2 * bool(find_column(x, HEADERS)), options.encoding
        )
        if not (header and (column := find_column(header, HEADERS))):
            raise UserError(f"{path} has no column {quote(HEADERS[0])}")
        for line, cells in rows:
            if any(cells[len(header) :]):
                raise origin.error(line, "the row has more cells than the header")
            yield _typed(origin, line, dict(zip(header, cells, strict=False)).get(column, ""))
    else:
        yield from read_every_row(path, options, labelled=False)


def _item_queries(items: Items, options: ReadOptions) -> Iterator[str | Instance]:
    first, rows = peek(iter(items), SAMPLE_ROWS)
    parse = ItemParser([item for _, item in first], options)
    for position, item in rows:
        try:
            value = item if isinstance(item, Instance) else plain(item)
            if type(value) is dict and (column := find_column([*value], HEADERS)):
                value = value[column]
            found = [] if type(value) is str else parse(value, Counter())
        except ROW_ERRORS as error:
            raise items.origin.error(position, explain(error)) from None
        yield from [_typed(items.origin, position, value)] if type(value) is str else found


def read_queries(data: Data, options: ReadOptions, name: str = "queries") -> Iterator[str | Instance]:
    """In order, and never with one left out. A string in a list is a query, not a path."""
    for source in split_inputs(data, name, texts=True):
        yield from (
            _file_queries(source, options) if isinstance(source, Path) else _item_queries(source, options)
        )
