"""Opening a data file, gzipped or not."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, cast

from relspace.errors import UserError

MAX_ROW_CHARACTERS = 16_000_000
ROW_TOO_LONG = f"the row is longer than the limit of {MAX_ROW_CHARACTERS:,} characters"


def error_at(path: Path, line: int, cause: object) -> UserError:
    return UserError(f"{path}, line {line}: {cause}")


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path} is a damaged gzip file: {error}") from None


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """UTF-8 text without its byte order mark; every kind of line end arrives as a line feed."""
    try:
        with open_bytes(path) as file, io.TextIOWrapper(file, encoding="utf-8-sig") as text:
            yield text
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their line ends."""
    with open_text(path) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_ROW_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_ROW_CHARACTERS:
                raise error_at(path, number, ROW_TOO_LONG)
            if not line.isspace():
                yield number, line
