"""Rows written in the format that the output's name gives. Our readers give them back unchanged."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

import orjson

from relspace.data.cells import cell_text, escaped, holds_rows
from relspace.data.files import create_bytes, plain_suffix
from relspace.errors import UserError
from relspace.runtime.terminal import escape_controls

FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json", ".csv": "csv", ".tsv": "tsv"}
ROLES = {"h": "head", "t": "tail"}
ROWS_AT_ONCE = 256
ROWS_IN_GROUP = 16_384
# In UTF-8, the control characters that JSON leaves as they are.
_RAW_CONTROLS = re.compile(rb"\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]|\xe2\x81[\xa6-\xa9]")

Columns = dict[str, set[type]]


def output_format(path: Path) -> str:
    """jsonl, json, csv, tsv or parquet. Refuses any other name."""
    if path.suffix.lower() == ".parquet":
        return "parquet"
    if plain_suffix(path) not in FORMATS:
        raise UserError(
            f"{path} names no format that can be written; "
            "end it in .jsonl, .json, .csv or .tsv, each also with .gz, or in .parquet"
        )
    return FORMATS[plain_suffix(path)]


def json_line(record: object) -> bytes:
    """With its line end, and with nothing in it that would steer a terminal."""
    line = orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)
    if b"\x7f" in line or (not line.isascii() and _RAW_CONTROLS.search(line)):
        return escape_controls(line[:-1].decode()).encode() + b"\n"
    return line


def table_line(values: Sequence[object], separator: str = "\t") -> str:
    """One row with its line end. Only a comma-separated row may go on over several lines."""

    texts = [cell_text(value) for value in values]
    cells = [escaped(text, line_breaks=separator == ",") for text in texts]
    if "\n" in "".join(cells) and holds_rows(cells, separator, len(cells)):
        cells = [*map(escaped, texts)]
    quoted = (
        '"' + cell.replace('"', '""') + '"' if separator in cell or '"' in cell or "\n" in cell else cell
        for cell in cells
    )
    return separator.join(quoted) + "\n"


def flat_row(record: Mapping[str, Any]) -> dict[str, Any]:
    """An instance's entities become the columns that a table has for them."""
    flat = {}
    for key, value in record.items():
        if key not in ROLES or not isinstance(value, dict):
            flat[key] = value
            continue
        role = ROLES[key]
        for field, part in value.items():
            if field.endswith("pos"):
                flat[f"{role}_{field[:-3]}start"], flat[f"{role}_{field[:-3]}end"] = part
            else:
                flat[role if field == "name" else f"{role}_{field}"] = part
    return flat


def _flat_rows(lines: IO[bytes]) -> Iterator[dict[str, Any]]:
    lines.seek(0)
    return (flat_row(orjson.loads(line)) for line in lines)


def _columns(lines: IO[bytes]) -> Columns:
    columns: Columns = defaultdict(set)
    for row in _flat_rows(lines):
        for name, value in row.items():
            columns[name].add(type(value))
    return columns


def _write_array(lines: IO[bytes], file: IO[bytes]) -> None:
    lines.seek(0)
    file.write(b"[")
    file.writelines((b",\n" if number else b"\n") + line[:-1] for number, line in enumerate(lines))
    file.write(b"\n]\n")


def _write_delimited(lines: IO[bytes], file: IO[bytes], separator: str) -> None:
    if names := list(_columns(lines)):
        file.write(table_line(names, separator).encode())
        file.writelines(table_line([*map(row.get, names)], separator).encode() for row in _flat_rows(lines))


def _write_parquet(lines: IO[bytes], file: IO[bytes]) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    def arrow_type(kinds: set[type]) -> pa.DataType:
        """A column of lists or of mixed values holds them as a CSV file would."""
        fitting = (({int}, pa.int64()), ({int, float}, pa.float64()), ({bool}, pa.bool_()))
        return next((kind for plain, kind in fitting if kinds - {type(None)} <= plain), pa.string())

    schema = pa.schema({name: arrow_type(kinds) for name, kinds in _columns(lines).items()})
    texts = {field.name for field in schema if field.type == pa.string()}
    rows = (
        {name: cell_text(x) if name in texts and x is not None else x for name, x in row.items()}
        for row in _flat_rows(lines)
    )
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, ROWS_IN_GROUP)):
            writer.write_table(pa.Table.from_pylist(group, schema))


@contextmanager
def row_writer(path: Path, kind: str | None = None) -> Iterator[IO[bytes]]:
    """Takes JSON lines. `path` appears when the block succeeds, in the format that its name gives."""
    kind = kind or output_format(path)
    with create_bytes(path) as file:
        if kind == "jsonl":
            yield file
            return
        # A table's columns are known only after the last row.
        with tempfile.TemporaryFile(dir=path.resolve().parent) as lines:
            yield lines
            if kind == "json":
                _write_array(lines, file)
            elif kind == "parquet":
                _write_parquet(lines, file)
            else:
                _write_delimited(lines, file, "," if kind == "csv" else "\t")


def write_rows(path: Path, rows: Iterable[Mapping[str, Any]], kind: str | None = None) -> int:
    """Write the file whole or not at all. Returns the number of rows."""
    lines, count = map(json_line, rows), 0
    with row_writer(Path(path), kind) as file:
        while block := list(islice(lines, ROWS_AT_ONCE)):
            file.write(b"".join(block))
            count += len(block)
    return count
