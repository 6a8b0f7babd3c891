"""The rows inside delimited text, JSON, Parquet and Excel workbooks, whatever they mean."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal, NamedTuple

import orjson

from relspace.data.cells import ESCAPED, cell_text, holds_rows, unescaped
from relspace.data.files import (
    MAX_ROW_CHARACTERS,
    SAMPLE_CHARACTERS,
    error_at,
    numbered_lines,
    open_bytes,
    open_text,
    plain_suffix,
    quote,
    text_sample,
)
from relspace.data.inputs import Items, Origin, plain, with_class_names
from relspace.data.json_stream import json_values
from relspace.errors import UserError

Row = tuple[int, list[str]]
Container = Literal["text", "Parquet", "xlsx"]

MAX_WORKBOOK_BYTES = 2_000_000_000
CLOSING_FENCE = "```"
EXCEL_SEPARATOR_LINE = re.compile(r"sep=(.)\s*\n")
JSON_OPENING = re.compile(r'\s*(\[\s*)?\{\s*"')
IN_JSON = ", line {line} (record {ordinal})"


class Records(NamedTuple):
    """Numbered rows that `decode` turns into JSON's types, so that reading can go on after a broken one."""

    kind: str
    origin: Origin
    rows: Iterator[tuple[int, Any]]
    decode: Callable[[Any], Any] | None = None


def container_of(path: Path) -> Container:
    with open_bytes(path) as file:
        magic = file.read(4)
    if magic == b"\xd0\xcf\x11\xe0":
        raise UserError(f"{path} is an old or password-protected Office file; save it as .xlsx or .csv")
    return "Parquet" if magic == b"PAR1" else "xlsx" if magic == b"PK\x03\x04" else "text"


def open_records(source: Path | Items, encoding: str | None = None, errors: str = "strict") -> Records | None:
    """None for a file that is neither JSON nor Parquet. `errors` is as for `open`, in JSON lines."""
    if isinstance(source, Items):
        return Records("Python", source.origin, iter(source), plain)
    container, suffix = container_of(source), plain_suffix(source)
    if container == "Parquet" or suffix == ".parquet":
        return Records("Parquet", Origin(str(source), ", row {line}"), _parquet_records(source))
    sample = text_sample(source, encoding, "replace") if container == "text" else ""
    if (sample and suffix in (".json", ".jsonl", ".ndjson")) or JSON_OPENING.match(sample):
        return json_records(source, sample, encoding, errors)
    return None


def json_records(path: Path, sample: str, encoding: str | None, errors: str = "strict") -> Records:
    first, _, rest = sample.strip().partition("\n")
    if first.startswith("{") and (first.rstrip().endswith("}") or rest.lstrip().startswith("{") or not rest):
        return Records("JSON lines", Origin(str(path)), numbered_lines(path, encoding, errors), orjson.loads)
    return Records("JSON", Origin(str(path), IN_JSON), json_values(path, encoding))


def _parquet_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    import pyarrow
    import pyarrow.parquet

    try:
        with open_bytes(path) as file:
            table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            stored = orjson.loads((table.schema_arrow.metadata or {}).get(b"huggingface", b"{}"))
            features = stored.get("info", {}).get("features", {}).items()
            inner = {key: each.get("feature", each) for key, each in features if type(each) is dict}
            classes = {key: x["names"] for key, x in inner.items() if type(x.get("names")) is list}
            batches = table.iter_batches(batch_size=1024, use_threads=False)
            rows = (row for batch in batches for row in batch.to_pylist())
            yield from enumerate((with_class_names(row, classes) for row in rows) if classes else rows, 1)
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{path} is a damaged Parquet file: {error}") from None


def _csv_rows(reader: Iterator[list[str]]) -> Iterator[list[str]]:
    """The limit on a cell is the whole process's, so it is lifted for one row at a time."""
    while True:
        before = csv.field_size_limit(MAX_ROW_CHARACTERS)
        try:
            cells = next(reader, None)
        finally:
            csv.field_size_limit(before)
        if cells is None:
            return
        yield cells


def _find_separator(sample: str, default: str) -> str:
    """The separator that splits the most rows, and splits them most evenly."""

    def fit(separator: str) -> float:
        rows = csv.reader(io.StringIO(sample), delimiter=separator)
        widths = [len(cells) for cells in islice(rows, 200) if "".join(cells).strip()]
        split = Counter(width for width in widths if width > 1)
        if split.total() * 2 <= len(widths):
            return 0
        # Sentences are full of commas and hardly ever hold a tab.
        return (split.total() + max(split.values())) / len(widths) + (separator == "\t") / 2

    return max([default, "\t", ",", ";", "|"], key=fit)


def _lines(path: Path, encoding: str | None) -> Iterator[str]:
    return map(itemgetter(1), numbered_lines(path, encoding, verbatim=True))


def _tab_cells_are_quoted(path: Path, encoding: str | None) -> bool:
    """Spreadsheets quote cells of a tab-separated file. Scripts do not, and then a quote is just text."""
    with open_text(path, None, encoding) as file:
        if not any('"' in block for block in iter(partial(file.read, SAMPLE_CHARACTERS), "")):
            return False
    with suppress(csv.Error):
        reader, line, width = csv.reader(_lines(path, encoding), delimiter="\t", strict=True), 0, 0
        for cells in _csv_rows(reader):
            if reader.line_num > line + 1 and any(holds_rows(cells, "\t", n) for n in (width, len(cells))):
                return False
            line, width = reader.line_num, len(cells) or width
        return True
    return False


def delimited_rows(path: Path, encoding: str | None = None) -> Iterator[Row]:
    """The line number and cells of each row that is not empty."""
    sample = text_sample(path, encoding)
    declared = EXCEL_SEPARATOR_LINE.match(sample)
    usual = "," if plain_suffix(path) == ".csv" else "\t"
    separator = declared[1] if declared else _find_separator(sample, usual)
    first = next((line for line in sample.split("\n") if separator in line), "")
    # Only where it is the file's style: a sentence's own leading space counts in its offsets.
    spaced = 0 < first.count(separator) == first.count(f"{separator} ")
    quoted = separator != "\t" or _tab_cells_are_quoted(path, encoding)
    reader = csv.reader(
        _lines(path, encoding),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=spaced,
        strict=True,
    )
    line, width = 1, 0
    try:
        for cells in _csv_rows(reader):
            last, content = reader.line_num, "".join(cells).strip()
            if last > line and any(holds_rows(cells, separator, n, spaced) for n in (width, len(cells))):
                raise error_at(
                    path,
                    line,
                    f"a quoted cell runs on to line {last}, over lines that look like rows; double the quote "
                    "marks that are text or, if it is one cell, save the table as .xlsx or JSON lines",
                )
            if content and content != CLOSING_FENCE and not (declared and line == 1):
                yield line, [*map(unescaped, cells)] if "'" in content and ESCAPED.search(content) else cells
                width = len(cells)
            line = last + 1
    except csv.Error as error:
        cause = f"a quoted cell is not closed, or holds a lone quote mark ({error})"
        raise error_at(path, line, cause) from None


def _quietly(call: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """openpyxl warns of every style and extension that it does not keep."""
    with warnings.catch_warnings(action="ignore"):
        return call(*arguments, **keywords)


@contextmanager
def _sheets(path: Path) -> Iterator[dict[str, Any]]:
    import openpyxl

    try:
        with open_bytes(path) as file:
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_WORKBOOK_BYTES:
                raise UserError(f"{path} unpacks to more than {MAX_WORKBOOK_BYTES:,} bytes; save it as CSV")
            with closing(_quietly(openpyxl.load_workbook, file, read_only=True, data_only=True)) as workbook:
                for sheet in workbook.worksheets:
                    sheet.reset_dimensions()  # some programs store a wrong size, which would hide rows
                yield {sheet.title: sheet for sheet in workbook.worksheets}
    except UserError:
        raise
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError, ValueError) as error:
        raise UserError(
            f"{path} is not a readable xlsx workbook; unpack it if it is a zip ({error})"
        ) from None


def _filled_rows(sheet: Any) -> Iterator[Row]:
    for number, values in enumerate(iter(partial(_quietly, next, sheet.values, None), None), 1):
        # Excel escapes the carriage return of a pasted line break, and openpyxl leaves it so.
        cells = [cell_text(value).replace("_x000D_", "\r") for value in values]
        if "".join(cells).strip():
            yield number, cells


def sheet_openings(path: Path, count: int) -> dict[str, list[Row]]:
    """The first rows of each sheet."""
    with _sheets(path) as sheets:
        return {name: list(islice(_filled_rows(sheet), count)) for name, sheet in sheets.items()}


def sheet_rows(path: Path, name: str) -> Iterator[Row]:
    with _sheets(path) as sheets:
        if name not in sheets:
            raise UserError(f"{path} has no sheet {quote(name)}, only {quote(list(sheets))}")
        yield from _filled_rows(sheets[name])
