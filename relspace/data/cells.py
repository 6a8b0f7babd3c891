"""One cell of a table: a value as text, and text that a spreadsheet or a terminal must not act on."""

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress

import orjson

from relspace.runtime.terminal import CONTROLS, escape_controls

# A spreadsheet runs a cell that starts so, unless an apostrophe comes first. A negative number is harmless.
_FORMULA = re.compile(r"'*(?!-\d+(?:\.\d+)?\Z)\s*[=+@-]")
ESCAPED = re.compile(r"""'\s*["=+@-]""")
"""Found in every line that has an escaped cell."""
_PROSE_COMMA = re.compile(r", |(?<=\d),(?=\d{3}\b)")


def cell_text(value: object) -> str:
    if type(value) is str:
        return value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    elif isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    elif isinstance(value, list | dict):
        return orjson.dumps(value, default=str).decode()
    return "" if value is None or value != value else str(value)


def _from_json(cell: str) -> str | None:
    if cell.startswith("'\"") and "\\" in cell:
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(cell[1:])
    return None


def escaped(text: str, *, line_breaks: bool = False) -> str:
    """A formula gets an apostrophe. Text with control characters becomes an apostrophe and a JSON string."""
    if CONTROLS.search(text.replace("\n", "") if line_breaks else text) or _from_json(text) is not None:
        return "'" + escape_controls(orjson.dumps(text).decode())
    return "'" + text if _FORMULA.match(text) else text


def unescaped(cell: str) -> str:
    if not cell.startswith("'"):
        return cell
    if (text := _from_json(cell)) is not None:
        return text
    return cell[1:] if _FORMULA.match(cell) else cell


def look_like_rows(lines: Sequence[str], separator: str, width: int) -> bool:
    """Whether the lines of one row, held together by a quoted cell, would also do as rows of the table.

    Two stray quote marks give such a row. A comma that is set as in prose is no sign of one."""
    later = [line for line in lines[1:] if line.strip()]
    spaced = lines[0].count(separator) == lines[0].count(f"{separator} ")
    rows = sum(
        line.count(separator) == width - 1
        and (spaced or separator in _PROSE_COMMA.sub("", line).replace("; ", ""))
        for line in later
    )
    return width > 1 and lines[0].count(separator) >= width - 1 and 2 * rows > len(later)
