"""Reading on past a broken record of a JSON file or a table. Bytes that are not UTF-8 become surrogates."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from relspace.data.files import MAX_ROW_CHARACTERS, SAMPLE_CHARACTERS, error_at, open_bytes, plain_suffix
from relspace.data.json_stream import JsonCursor
from relspace.data.tables import Row, find_separator
from relspace.errors import UserError

OnError = Callable[[Exception], None]
FIRST_RECORD = re.compile(r'^([ \t]*)(\[[ \t]*)?(\{\s*(?:"\w*")?)', re.MULTILINE)
LONGEST_OPENING = 1_000


@contextmanager
def _opened(path: Path, newline: str | None = None) -> Iterator[IO[str]]:
    with open_bytes(path) as file, io.TextIOWrapper(file, "utf-8-sig", "surrogateescape", newline) as text:
        yield text


def sample_of(path: Path) -> str:
    with _opened(path) as file:
        return file.read(SAMPLE_CHARACTERS)


def _record_opening(sample: str) -> re.Pattern[str]:
    """What comes before a record, and hardly ever before an object inside one."""
    first = FIRST_RECORD.search(sample)
    if first and first[2]:  # an array whose members share lines: they open as the first one does
        return re.compile(rf"\n ?(?=\{{)|,\s*(?={re.escape(first[3])})")
    return re.compile(rf"\n{first[1] if first else ''},?(?=\{{)")


class _SkippingCursor(JsonCursor):
    def values(self, opening: re.Pattern[str], on_error: OnError) -> Iterator[tuple[int, Any]]:
        while first := self.peek():
            if first in "[,]":
                self.take(first)
                continue
            buffer, start, line = self._buffer, self._at, self.line
            try:
                yield self.value()
            except UserError as error:
                on_error(error)
                # A record that was cut short may have swallowed the next one.
                self._at, self.line = start if self._buffer is buffer else 0, line
                self._skip_to(opening)

    def _skip_to(self, opening: re.Pattern[str]) -> None:
        while not (found := opening.search(self._buffer, self._at)):
            self._move(max(self._at, len(self._buffer) - LONGEST_OPENING))
            if not self._read_more():
                break
        self._move(found.end() if found else len(self._buffer))


def salvaged_json(path: Path, on_error: OnError) -> Iterator[tuple[int, Any]]:
    """What `json_values` gives, less the broken records."""
    with _opened(path) as file:
        yield from _SkippingCursor(path, file).values(_record_opening(sample_of(path)), on_error)


def salvaged_rows(path: Path, on_error: OnError) -> Iterator[Row]:
    """The rows of delimited text. After a broken one, reading goes on at its second line."""
    sample = sample_of(path)
    separator = find_separator(sample, "," if plain_suffix(path) == ".csv" else "\t")
    unquoted = separator == "\t" and len({line.count("\t") for line in sample.split("\n")[:-1] if line}) == 1
    taken, again = list[str](), list[str]()

    def lines(file: IO[str]) -> Iterator[str]:
        read = partial(file.readline, MAX_ROW_CHARACTERS)
        while line := again.pop() if again else read():
            taken.append(line)
            yield line

    number, widths, lost = 1, set[int](), False
    with _opened(path, "") as file:
        while True:
            quoting: Any = csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL
            try:
                for cells in csv.reader(lines(file), delimiter=separator, quoting=quoting, strict=True):
                    # The later lines of a broken row seldom have as many cells as an earlier row.
                    if "".join(cells).strip() and not (lost and len(cells) not in widths):
                        yield number, cells
                        widths.add(len(cells))
                        lost = False
                    number += len(taken)
                    taken.clear()
                return
            except csv.Error:
                on_error(error_at(path, number, "a quoted cell is not closed, or holds a lone quote mark"))
                again += taken[:0:-1]
                taken.clear()
                number, lost = number + 1, True
