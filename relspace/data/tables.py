"""Rows of a table as people save it: delimited text, Parquet or an Excel workbook."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import orjson

from relspace.data.cells import cell_text, unescaped
from relspace.data.files import (
    MAX_ROW_CHARACTERS,
    error_at,
    numbered_lines,
    open_bytes,
    plain_suffix,
    quote,
    text_sample,
)
from relspace.errors import UserError

Row = tuple[int, list[str]]
Container = Literal["text", "Parquet", "xlsx"]

MAX_WORKBOOK_BYTES = 2_000_000_000
CLOSING_FENCE = "```"
EXCEL_SEPARATOR_LINE = re.compile(r"sep=(.)\s*\n")


def container_of(path: Path) -> Container:
    with open_bytes(path) as file:
        magic = file.read(4)
    if magic == b"\xd0\xcf\x11\xe0":
        raise UserError(f"{path} is an old or password-protected Office file; save it as .xlsx or .csv")
    return "Parquet" if magic == b"PAR1" else "xlsx" if magic == b"PK\x03\x04" else "text"


def table_rows(path: Path, *, sheet: str | None = None, strip: bool = True) -> Iterator[Row]:
    """The line number and cells of each row that is not empty, the header included.

    A workbook gives `sheet`, or else its fullest one. Parquet's header is line 0.
    """
    container = container_of(path)
    if container == "text":
        rows = _delimited_rows(path)
    else:
        rows = _parquet_rows(path) if container == "Parquet" else _sheet_rows(path, sheet)
    for line, cells in rows:
        if (content := "".join(cells).strip()) and content != CLOSING_FENCE:
            yield line, [cell.strip() for cell in cells] if strip else cells


def find_separator(sample: str, default: str) -> str:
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


def _tab_cells_are_quoted(path: Path) -> bool:
    """Spreadsheets quote cells of a tab-separated file. Scripts do not, and then a quote is just text."""
    widths: list[int] = []

    def lines() -> Iterator[str]:
        for _, line in numbered_lines(path):
            widths.append(line.count("\t") + 1)
            yield line

    with suppress(csv.Error):
        for cells in csv.reader(lines(), delimiter="\t", strict=True):
            if len(widths) > 1 and len(set(widths)) == 1 and widths[0] >= max(len(cells), 2):
                return False  # a stray quote swallowed lines that are whole rows by themselves
            widths.clear()
        return True
    return False


def _delimited_rows(path: Path) -> Iterator[Row]:
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    sample = text_sample(path)
    declared = EXCEL_SEPARATOR_LINE.match(sample)
    separator = (
        declared[1] if declared else find_separator(sample, "," if plain_suffix(path) == ".csv" else "\t")
    )
    first = next((line for line in sample.split("\n") if separator in line), "")
    reader = csv.reader(
        (line for _, line in numbered_lines(path, verbatim=True)),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if separator != "\t" or _tab_cells_are_quoted(path) else csv.QUOTE_NONE,
        # Only where it is the file's style: a sentence's own leading space counts in its offsets.
        skipinitialspace=0 < first.count(separator) == first.count(f"{separator} "),
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            if line > 1 or not declared:
                yield line, [*map(unescaped, cells)]
            line = reader.line_num + 1
    except csv.Error as error:
        raise error_at(
            path, line, f"a quoted cell is not closed, or holds a lone quote mark ({error})"
        ) from None


def parquet_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Numbered rows. Class numbers get the names that Hugging Face stores beside them."""
    import pyarrow
    import pyarrow.parquet

    try:
        with open_bytes(path) as file:
            table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            stored = orjson.loads((table.schema_arrow.metadata or {}).get(b"huggingface", b"{}"))
            classes = {
                column: dict(enumerate(feature["names"]))
                for column, feature in stored.get("info", {}).get("features", {}).items()
                if "names" in feature and column in table.schema_arrow.names
            }
            batches = table.iter_batches(batch_size=1024, use_threads=False)
            for number, record in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
                for column, names in classes.items():
                    record[column] = names.get(record[column])
                yield number, record
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{path} is a damaged Parquet file: {error}") from None


def _parquet_rows(path: Path) -> Iterator[Row]:
    for number, record in parquet_records(path):
        if number == 1:
            yield 0, list(record)
        yield number, [cell_text(value) for value in record.values()]


@contextmanager
def _sheets(path: Path) -> Iterator[dict[str, Any]]:
    import openpyxl

    # openpyxl warns of every style and extension that it does not keep.
    warnings.filterwarnings("ignore", module="openpyxl")
    try:
        with open_bytes(path) as file:
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_WORKBOOK_BYTES:
                raise UserError(f"{path} unpacks to more than {MAX_WORKBOOK_BYTES:,} bytes; save it as CSV")
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as workbook:
                for sheet in workbook.worksheets:
                    sheet.reset_dimensions()  # some programs store a wrong size, which would hide rows
                yield {sheet.title: sheet for sheet in workbook.worksheets}
    except UserError:
        raise
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError, ValueError) as error:
        raise UserError(
            f"{path} is not a readable xlsx workbook; unpack it if it is a zip ({error})"
        ) from None


def sheet_names(path: Path) -> list[str]:
    with _sheets(path) as sheets:
        return list(sheets)


def _filled_cells(sheet: Any) -> int:
    return sum(value is not None for row in islice(sheet.values, 1000) for value in row)


def _sheet_rows(path: Path, name: str | None) -> Iterator[Row]:
    with _sheets(path) as sheets:
        if name is not None and name not in sheets:
            raise UserError(f"{path} has no sheet {quote(name)}, only {quote(list(sheets))}")
        sheet = max(sheets.values(), key=_filled_cells) if name is None else sheets[name]
        for number, values in enumerate(sheet.values, 1):
            # Excel escapes the carriage return of a pasted line break, and openpyxl leaves it so.
            yield number, [cell_text(value).replace("_x000D_", "\r") for value in values]
