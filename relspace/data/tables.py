"""Rows of a table as people save it: delimited text, Parquet or an Excel workbook."""

import csv
from collections.abc import Iterator
from pathlib import Path

from relspace.data.files import open_text


def table_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each row that is not empty, the header included."""
    with open_text(path) as file:
        delimiter = max("\t,;", key=file.read(65536).count)
        file.seek(0)
        quoting = csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL
        reader = csv.reader(file, delimiter=delimiter, quoting=quoting)
        yield from ((reader.line_num, cells) for cells in reader if any(cells))
