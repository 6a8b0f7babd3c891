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
_LINE_END = re.compile(r"\r\n?|\n")
_PROSE = re.compile(r"[,;] |(?<=\d),(?=\d{3}\b)")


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


def listed(cell: str, separators: str = "|;") -> list[str]:
    """Several values in one cell: as a list of quoted strings, or set apart by one of `separators`."""
    if cell.startswith("[") and cell.endswith("]") and (cell == "[]" or cell[1] in "'\"0123456789"):
        with suppress(orjson.JSONDecodeError):
            return [cell_text(name) for name in orjson.loads(cell)]
        if quoted := list(re.finditer(r"""(['"])((?:\\.|(?!\1)[^\\])*)\1""", cell)):
            return [re.sub(r"""\\(['"\\])""", r"\1", match[2]) for match in quoted]
    separator = next((each for each in separators if each in cell), None)
    return [name.strip() for name in cell.split(separator)] if separator else [cell]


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


def holds_rows(cells: Sequence[str], separator: str, width: int, spaced: bool = False) -> bool:
    """Whether the lines of a row's quoted cell would also do as rows of a table of this width.

    Two stray quote marks give such a cell. A comma that is set as in prose is no sign of one,
    unless the file is `spaced` so throughout."""
    joined = separator.join(cell if _LINE_END.search(cell) else "x" for cell in cells)
    first, *later = _LINE_END.split(joined)
    later = [line if spaced else _PROSE.sub("", line) for line in later if line.strip()]
    rows = sum(line.count(separator) == width - 1 for line in later)
    return width > 1 and first.count(separator) >= width - 1 and 2 * rows > len(later)
