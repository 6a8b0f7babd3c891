"""Opening a data file, gzipped or not."""

import codecs
import gzip
import io
import reprlib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, cast

from relspace.errors import UserError, flag
from relspace.runtime.atomic import atomic_file

MAX_ROW_CHARACTERS = 16_000_000
ROW_TOO_LONG = f"the row is longer than the limit of {MAX_ROW_CHARACTERS:,} characters"
SAMPLE_CHARACTERS = 65_536

_SHORT = reprlib.Repr()
_SHORT.maxstring, _SHORT.maxlist, _SHORT.maxlevel = 80, 20, 2


def quote(value: object) -> str:
    """A user's value for a message: short, and with control characters escaped."""
    return _SHORT.repr(value)


def error_at(path: Path, line: int, cause: object) -> UserError:
    return UserError(f"{path}, line {line}: {cause}")


def plain_suffix(path: Path) -> str:
    """The lower-case extension under any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path} is a damaged gzip file: {error}") from None


@contextmanager
def create_bytes(path: Path) -> Iterator[IO[bytes]]:
    """A file that appears whole or not at all, gzipped if its name ends in .gz."""
    with (
        atomic_file(path) as unfinished,
        unfinished.open("wb") as plain,
        gzip.GzipFile("", "wb", 3, plain, mtime=0) if path.suffix.lower() == ".gz" else plain as file,
    ):
        yield cast(IO[bytes], file)


class UndecodableError(UserError):
    """A file is not text in the encoding that it is read with."""


def _codec(encoding: str | None) -> str:
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise UserError(f"{flag('encoding')} {quote(encoding)} is no known encoding of text") from None
    return encoding if encoding and codecs.lookup(encoding).name != "utf-8" else "utf-8-sig"


@contextmanager
def open_text(
    path: Path, newline: str | None = None, encoding: str | None = None, errors: str = "strict"
) -> Iterator[IO[str]]:
    """UTF-8 by default, without its byte order mark. The arguments are as for `open`."""
    try:
        with open_bytes(path) as file, io.TextIOWrapper(file, _codec(encoding), errors, newline) as text:
            yield text
    except UnicodeError:
        raise undecodable(path, _first_undecodable_line(path, encoding), encoding) from None


def undecodable(path: Path, line: int, encoding: str | None) -> UndecodableError:
    return UndecodableError(
        f"{path}, line {line}: not {encoding or 'UTF-8'} text; save the file as UTF-8, "
        f"or name its encoding, as in {flag('encoding', 'cp1252')} or {flag('encoding', 'utf-16')}"
    )


def _first_undecodable_line(path: Path, encoding: str | None) -> int:
    line = 1
    with (
        suppress(UnicodeError),
        open_bytes(path) as file,
        io.TextIOWrapper(file, _codec(encoding), errors="replace") as text,
    ):
        for block in iter(partial(text.read, SAMPLE_CHARACTERS), ""):
            good, bad, _ = block.partition("\ufffd")
            line += good.count("\n")
            if bad:
                break
    return line


def text_sample(path: Path, encoding: str | None = None, errors: str = "strict") -> str:
    """The start of a text file, from which its layout is told."""
    with open_text(path, None, encoding, errors) as file:
        return file.read(SAMPLE_CHARACTERS)


def numbered_lines(
    path: Path, encoding: str | None = None, errors: str = "strict", *, verbatim: bool = False
) -> Iterator[tuple[int, str]]:
    """The lines that are not blank; with `verbatim`, all lines, and their ends untranslated."""
    with open_text(path, "" if verbatim else None, encoding, errors) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_ROW_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_ROW_CHARACTERS:
                raise error_at(path, number, ROW_TOO_LONG)
            if verbatim or not line.isspace():
                yield number, line
