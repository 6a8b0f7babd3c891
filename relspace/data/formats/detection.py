"""Telling a file's format from its content."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from relspace.data.containers import IN_JSON, Records, container_of, json_records, open_records
from relspace.data.files import error_at, numbered_lines, plain_suffix, quote, text_sample
from relspace.data.formats import benchmarks, distant, standoff
from relspace.data.formats.items import ItemParser
from relspace.data.formats.records import CP, recognise
from relspace.data.formats.source import SAMPLE_ROWS, RowSource
from relspace.data.formats.table_sources import table_source, unknown_table
from relspace.data.formats.tools import TOOL_KEYS
from relspace.data.inputs import Items, Origin, peek
from relspace.data.json_stream import grouped_json_values
from relspace.data.marked_text import is_marked
from relspace.data.options import ReadOptions
from relspace.data.rdf import is_rdf
from relspace.data.report import explain
from relspace.errors import UserError

JSON_START = re.compile(r"""\s*(\{\s*(["'{}]|\Z)|\[\s*([{"]|\[\s*[\["]|\]|\Z))""")
GROUPED_START = re.compile(r'\s*\{\s*(?:"[^"]*"\s*:\s*\[\s*\]\s*,\s*)*"([^"]*)"\s*:\s*\[\s*\{')
# `{key: [{...` also starts these formats' rows, and the wrappers below hold rows but name no relation.
ROW_KEYS = {"entities", "evidences", "labels", "relations", "metadata", *TOOL_KEYS}
WRAPPER_KEYS = {"data", "rows", "records", "instances", "examples", "items", "train", "dev", "test"}
# A label or an id that hangs on a marked line by a separator, with no space after it as prose would have.
EXTRA_CELL = re.compile(r'\t|^[\w:/-]+[,;|](?![\s\d])|\D([,;]|\| ?)\w[\w:/-]*$|^".*"[,;|]\S', re.ASCII)
# Rows may be whole documents, so their sample is bounded by its size too.
SAMPLE_CHARACTERS = 2_000_000


def _record_source(path: Path, records: Records, options: ReadOptions) -> RowSource | None:
    kind, origin, rows, decode = records
    first, rows = peek(rows, 20)
    if not first:
        return None
    first, rows = peek(rows, max(20, min(SAMPLE_ROWS, SAMPLE_CHARACTERS * len(first) // len(str(first)))))
    sample = []
    for _, row in first:
        with suppress(orjson.JSONDecodeError):
            sample.append(decode(row) if decode else row)
    try:
        if decode and not sample:
            decode(first[0][1])
        name, parse = recognise(sample, options)
    except (UserError, orjson.JSONDecodeError) as error:
        raise Origin(origin.name, origin.place.partition(" (")[0]).error(
            first[0][0], explain(error)
        ) from None
    if decode:
        return RowSource(name or kind, origin, rows, lambda row, counts: parse(decode(row), counts))
    return RowSource(
        name or kind, origin, distant.labelled_by_scope(path, rows) if name == CP else rows, parse
    )


def _labelled_by_key(path: Path, encoding: str | None) -> Iterator[tuple[int, Any]]:
    """FewRel's and CP's keys are relations. Any other key only wraps rows, and two may be train and test."""
    wrapper = None
    for line, (key, record) in grouped_json_values(path, encoding):
        if type(record) is dict and "h" in record and "tokens" in record and key not in WRAPPER_KEYS:
            record.setdefault("relation", key)
        elif type(record) is dict and key != (wrapper := wrapper or key):
            keys = f"{quote(wrapper)} and {quote(key)}"
            raise error_at(path, line, f"there are rows under both {keys}; give one list of rows a file")
        yield line, record


def _json_records(path: Path, sample: str, encoding: str | None) -> Records:
    grouped = GROUPED_START.match(sample)
    first, _, rest = sample.partition("\n")
    if grouped and grouped[1] not in ROW_KEYS and not (first.rstrip().endswith("}") and rest):
        return Records("JSON", Origin(str(path), IN_JSON), _labelled_by_key(path, encoding))
    return json_records(path, sample, encoding)


def _known_table(source: Path | Items, kind: str, options: ReadOptions) -> RowSource | None:
    found = table_source(source, kind, options)
    if isinstance(found, tuple):
        raise unknown_table(source, found[1])
    return found


def _text_source(path: Path, options: ReadOptions) -> RowSource | None:
    encoding, origin = options.encoding, Origin(str(path))
    sample = text_sample(path, encoding).strip() or next(numbered_lines(path, encoding), (0, ""))[1]
    if not sample:
        return None
    if JSON_START.match(sample):
        return _record_source(path, _json_records(path, sample, encoding), options)
    if source := standoff.text_source(path, sample, options):
        return source
    if sample.startswith(("```", "//")):
        raise UserError(f"{path} starts with a code fence or a comment; remove every line that is not data")
    lines = [line.strip() for line in sample.split("\n") if line.strip()]
    if is_marked(lines[0]) and benchmarks.SEMEVAL_SENTENCE.fullmatch(lines[0]):
        return RowSource(
            "SemEval", origin, benchmarks.semeval_records(path, encoding), benchmarks.parse_semeval
        )
    marked = [line for line in lines if is_marked(line)]
    with_cells = sum(bool(EXTRA_CELL.search(line)) for line in marked)
    tabular = plain_suffix(path) == ".csv" or with_cells * 2 > len(marked)
    found = table_source(path, "table", options) if tabular or not is_marked(lines[0]) else None
    if isinstance(found, RowSource):
        return found
    if marked and not tabular:
        return RowSource("marked lines", origin, numbered_lines(path, encoding), benchmarks.parse_marked_line)
    if found and len(found[1]) > 1 + (not marked) and (tabular or "\t" in lines[0] or ", " not in lines[0]):
        raise unknown_table(path, found[1])
    raise UserError(
        f"cannot tell the format of {path}, which starts with {quote(lines[0])}; mark the two entities of "
        "each line with <e1> and <e2>, or find them in raw text with `relspace extract`"
    )


def _item_source(items: Items, options: ReadOptions) -> RowSource | None:
    first, rows = peek(iter(items), SAMPLE_ROWS)
    if first and type(row := first[0][1]) in (tuple, list) and not all(type(x) is list for x in row):
        return _known_table(Items(items.name, (row for _, row in rows)), "Python", options)
    parse = ItemParser([item for _, item in first], options)
    try:
        name = parse.of_records and parse.of_records[0]
    except UserError as error:
        raise UserError(f"{items}: {error}") from None
    return RowSource(name or "Python", items.origin, rows, parse)


def open_source(source: Path | Items, options: ReadOptions) -> RowSource | None:
    """None if there are no rows."""
    if isinstance(source, Items):
        return _item_source(source, options)
    if found := standoff.file_set_source(source, options):
        return found
    if is_rdf(source):
        raise UserError(f"{source} holds facts, not sentences; `relspace align` finds them in your documents")
    container = container_of(source)
    if container == "text":
        return _text_source(source, options)
    if records := open_records(source):
        return _record_source(source, records, options)
    return _known_table(source, container, options)
