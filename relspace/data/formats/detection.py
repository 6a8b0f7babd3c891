"""Telling a file's format from its content."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from relspace.data.files import error_at, numbered_lines, plain_suffix, quote, text_sample
from relspace.data.formats import benchmarks, distant
from relspace.data.formats.records import CP, named_format, recognise
from relspace.data.formats.source import SAMPLE_ROWS, Source, peek
from relspace.data.formats.table_sources import table_source, workbook_source
from relspace.data.json_stream import grouped_json_values, json_values
from relspace.data.marked_text import is_marked
from relspace.data.options import ReadOptions
from relspace.data.report import explain
from relspace.data.tables import container_of, parquet_records
from relspace.errors import UserError

JSON_START = re.compile(r"""\s*(\{\s*(["'{}]|\Z)|\[\s*([{"]|\[\s*[\["]|\]|\Z))""")
GROUPED_START = re.compile(r'\s*\{\s*(?:"[^"]*"\s*:\s*\[\s*\]\s*,\s*)*"([^"]*)"\s*:\s*\[\s*\{')
# `{key: [{...` also starts these formats' rows, and the wrappers below hold rows but name no relation.
ROW_KEYS = {"entities", "triples", "evidences", "labels", "relations", "metadata"}
WRAPPER_KEYS = {"data", "rows", "records", "instances", "examples", "items", "train", "dev", "test"}
# A label or an id that hangs on a marked line by a separator, with no space after it as prose would have.
EXTRA_CELL = re.compile(r'\t|^[\w:/-]+[,;|](?![\s\d])|\D([,;]|\| ?)\w[\w:/-]*$|^".*"[,;|]\S', re.ASCII)
IN_JSON = "line {line} (record {ordinal})"


def _record_source(
    path: Path,
    kind: str,
    rows: Iterator[tuple[int, Any]],
    options: ReadOptions,
    decode: Callable[[Any], Any] | None = None,
) -> Source | None:
    """`decode` turns a raw row into a record; it runs with the parser, so a broken row can be skipped."""

    def decoded(some: list[tuple[int, Any]]) -> list[Any]:
        records = []
        for _, row in some:
            with suppress(orjson.JSONDecodeError):
                records.append(decode(row) if decode else row)
        return records

    first, rows = peek(rows, 20)
    if not first:
        return None
    if not any(named_format(record, options) for record in decoded(first)):
        first, rows = peek(rows, SAMPLE_ROWS)
    sample = decoded(first)
    try:
        if decode and not sample:
            decode(first[0][1])
        name, parse = recognise(sample, options)
    except (UserError, orjson.JSONDecodeError) as error:
        raise error_at(path, first[0][0], explain(error)) from None
    if decode:
        return Source(name or kind, rows, lambda row, counts: parse(decode(row), counts))
    if name == CP:
        rows = distant.labelled_by_scope(path, rows)
    return Source(name or kind, rows, parse, "row {line}" if kind == "Parquet" else IN_JSON)


def _labelled_by_key(path: Path) -> Iterator[tuple[int, Any]]:
    """FewRel's and CP's keys are relations. Any other key only wraps rows, and two may be train and test."""
    wrapper = None
    for line, (key, record) in grouped_json_values(path):
        if type(record) is dict and "h" in record and "tokens" in record and key not in WRAPPER_KEYS:
            record.setdefault("relation", key)
        elif type(record) is dict and key != (wrapper := wrapper or key):
            keys = f"{quote(wrapper)} and {quote(key)}"
            raise error_at(path, line, f"there are rows under both {keys}; give one list of rows a file")
        yield line, record


def _json_source(path: Path, sample: str, options: ReadOptions) -> Source | None:
    grouped = GROUPED_START.match(sample)
    first, _, rest = sample.strip().partition("\n")
    one_a_line = first.rstrip().endswith("}") or rest.lstrip().startswith("{")
    if grouped and grouped[1] not in ROW_KEYS and not (first.rstrip().endswith("}") and rest):
        return _record_source(path, "JSON", _labelled_by_key(path), options)
    if first.startswith("{") and (one_a_line or not rest):
        return _record_source(path, "JSON lines", numbered_lines(path), options, orjson.loads)
    return _record_source(path, "JSON", json_values(path), options)


def _text_source(path: Path, options: ReadOptions) -> Source | None:
    sample = text_sample(path).strip() or next(numbered_lines(path), (0, ""))[1]
    if not sample:
        return None
    if JSON_START.match(sample):
        return _json_source(path, sample, options)
    if sample.startswith(("```", "//")):
        raise UserError(f"{path} starts with a code fence or a comment; remove every line that is not data")
    lines = [line.strip() for line in sample.split("\n") if line.strip()]
    if is_marked(lines[0]) and benchmarks.SEMEVAL_SENTENCE.fullmatch(lines[0]):
        return Source("SemEval", benchmarks.semeval_records(path), benchmarks.parse_semeval)
    marked = [line for line in lines if is_marked(line)]
    with_cells = sum(bool(EXTRA_CELL.search(line)) for line in marked)
    tabular = plain_suffix(path) == ".csv" or with_cells * 2 > len(marked)
    if (tabular or not is_marked(lines[0])) and (source := table_source(path, "table", options)):
        return source
    if marked and not tabular:
        return Source("marked lines", numbered_lines(path), benchmarks.parse_marked_line)
    raise _unknown(path, f", which starts with {quote(lines[0])}")


def _unknown(path: Path, detail: str = "") -> UserError:
    return UserError(
        f"cannot tell the format of {path}{detail}. Give JSON, sentences marked with <e1> and <e2>, "
        "or a table with a header such as text,head,tail,relation (--text-column names another column)"
    )


def open_source(path: Path, options: ReadOptions) -> Source | None:
    """None if the file has no rows."""
    container = container_of(path)
    if container == "text":
        return _text_source(path, options)
    if container == "Parquet":
        return _record_source(path, container, parquet_records(path), options)
    if source := workbook_source(path, options):
        return source
    raise _unknown(path)
