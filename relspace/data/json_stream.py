"""The records of a JSON file, one at a time and with their line numbers, however large the file is."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import orjson

from relspace.data.files import MAX_ROW_CHARACTERS, ROW_TOO_LONG, error_at, open_text
from relspace.errors import UserError

BLOCK_CHARACTERS = 1 << 18
TOO_DEEP = "the JSON is nested deeper than the limit of about 1,000 levels"

_NOT_SPACE = re.compile(r"[^ \t\n]")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_decode = json.JSONDecoder().raw_decode


def explain_broken(error: json.JSONDecodeError) -> str:
    return TOO_DEEP if re.search("depth|recursion", error.msg) else f"broken JSON: {error.msg}"


class _Cursor:
    """Walks a file's outer brackets and leaves each record to the standard decoder, which knows no lines."""

    def __init__(self, path: Path, file: IO[str]) -> None:
        self._path, self._file = path, file
        self._buffer, self._at = "", 0
        self.line = 1

    def _move(self, to: int) -> None:
        self.line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        rest = self._buffer[self._at :]
        if block := self._file.read(max(BLOCK_CHARACTERS, len(rest))):
            self._buffer, self._at = rest + block, 0
        return bool(block)

    def fail(self, cause: str) -> UserError:
        return error_at(self._path, self.line, cause)

    def peek(self) -> str:
        """The next character that is not white space; empty at the end of the file."""
        while not (found := _NOT_SPACE.search(self._buffer, self._at)):
            self._move(len(self._buffer))
            if not self._read_more():
                return ""
        self._move(found.start())
        return found[0]

    def take(self, expected: str) -> str:
        found = self.peek()
        if not found or found not in expected:
            wanted = " or ".join(map(repr, expected))
            raise self.fail(f"broken JSON: expected {wanted}, found {repr(found) if found else 'the end'}")
        self._at += 1
        return found

    def value(self) -> tuple[int, Any]:
        self.peek()
        line = self.line
        while True:
            try:
                value, end = _decode(self._buffer, self._at)
                break
            except json.JSONDecodeError as error:
                cut_short = error.pos > len(self._buffer) - 16 or error.msg.startswith("Unterminated")
                if cut_short and len(self._buffer) - self._at > MAX_ROW_CHARACTERS:
                    raise self.fail(ROW_TOO_LONG) from None
                if not (cut_short and self._read_more()):
                    self._move(error.pos)
                    raise self.fail(explain_broken(error)) from None
            except RecursionError:
                raise self.fail(TOO_DEEP) from None
            except UnicodeDecodeError:
                raise
            except ValueError:
                raise self.fail("broken JSON: a number has thousands of digits") from None
        if end - self._at > MAX_ROW_CHARACTERS:
            raise self.fail(ROW_TOO_LONG)
        if _SURROGATE.search(self._buffer, self._at, end):
            try:
                orjson.dumps(value)
            except TypeError:
                raise self.fail("broken JSON: half of a surrogate pair") from None
        self._move(end)
        return line, value

    def members(self, opening: str, closing: str) -> Iterator[None]:
        """Stop before each member of an array or object."""
        self.take(opening)
        while self.peek() != closing:
            yield
            if self.take("," + closing) == closing:
                return
        self.take(closing)


def json_values(path: Path, encoding: str | None = None) -> Iterator[tuple[int, Any]]:
    """The members of top-level arrays, and top-level objects, which may span lines."""
    with open_text(path, None, encoding) as file:
        cursor = _Cursor(path, file)
        while first := cursor.peek():
            for _ in cursor.members("[", "]") if first == "[" else [None]:
                yield cursor.value()


def grouped_json_values(path: Path, encoding: str | None = None) -> Iterator[tuple[int, tuple[str, Any]]]:
    """Each member, with its key, of the arrays in `{key: [member, ...], ...}`."""
    with open_text(path, None, encoding) as file:
        cursor = _Cursor(path, file)
        while cursor.peek():
            for _ in cursor.members("{", "}"):
                key = str(cursor.value()[1])
                cursor.take(":")
                for _ in cursor.members("[", "]"):
                    line, value = cursor.value()
                    yield line, (key, value)
