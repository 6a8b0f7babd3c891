"""Raw documents from text files, JSON, Parquet and tables, read as a stream."""

import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from relspace.data.files import error_at, open_text, plain_suffix, quote
from relspace.data.folders import HIDDEN
from relspace.data.json_stream import json_values
from relspace.data.salvage import OnError, salvaged_json, salvaged_rows, sample_of
from relspace.data.tables import Row, cell_text, container_of, parquet_records, table_rows
from relspace.errors import UserError

TEXT_FIELDS = ("text", "content", "contents", "body", "document", "abstract", "sentence")
ID_FIELDS = ("id", "docid", "documentid", "uid", "pmid")
JSON_OPENING = re.compile(r'\s*(\[\s*)?\{\s*"')
TITLE_ROWS = 10
LONGEST_PART = 2**19
# Where a long document is cut, best first.
CUTS = ("\n\n", ".\n", "。", "\n", ". ", " ")

Record = dict[str, Any]


class Document(NamedTuple):
    """A document in Unicode's composed form, NFC. A long one comes in parts, each with its `offset`."""

    id: str
    text: str
    offset: int = 0


class DocumentFile(NamedTuple):
    path: Path
    name: str
    """Stands in the ids of documents that bring none. Files of one name also get their folders'."""


def document_files(paths: Sequence[Path]) -> list[DocumentFile]:
    """The files themselves and all that lie under the folders, hidden ones aside, in a fixed order."""
    files = []
    for path in paths:
        if path.is_dir():
            inside = [file.relative_to(path) for file in sorted(path.rglob("*")) if file.is_file()]
            visible = [file for file in inside if not any(part.startswith(HIDDEN) for part in file.parts)]
            if not visible:
                raise UserError(f"{path} holds no files")
            files += [DocumentFile(path.absolute() / file, file.as_posix()) for file in visible]
        elif path.is_file():
            files.append(DocumentFile(path.absolute(), path.name))
        else:
            raise UserError(f"{path} is not a regular file" if path.exists() else f"{path} does not exist")
    uses = Counter(file.name for file in files)
    top = os.path.commonpath([file.path.parent for file in files] or [Path()])
    return [
        DocumentFile(path, name if uses[name] == 1 else os.path.relpath(path, top)) for path, name in files
    ]


def _fail(error: Exception) -> None:
    raise error


def read_documents(
    files: Iterable[DocumentFile], text_field: str | None = None, on_error: OnError = _fail
) -> Iterator[Document]:
    """If `on_error` returns, reading goes on with the next record, or else with the next file."""
    wanted = (bare(text_field),) if text_field else TEXT_FIELDS
    for path, name in files:
        name = name.encode(errors="replace").decode()
        try:
            if container_of(path) == "xlsx" or plain_suffix(path) in (".csv", ".tsv"):
                yield from _documents(path, name, _table_records(path, wanted, on_error), wanted, on_error)
            elif (records := keyed_records(path, on_error)) is not None:
                yield from _documents(path, name, records, wanted, on_error)
            else:
                with open_text(path) as file:
                    yield from _parts(name, file, path)
        except (UserError, OSError) as error:
            on_error(error)


def _documents(
    path: Path, name: str, records: Iterable[tuple[int, Record]], wanted: Sequence[str], on_error: OnError
) -> Iterator[Document]:
    keys: Iterable[str] = ()
    text_key = id_key = None
    for line, record in records:
        if record.keys() != keys:
            keys, text_key, id_key = record.keys(), _key(record, wanted), _key(record, ID_FIELDS)
        if text_key is None:
            on_error(error_at(path, line, _no_text(record, wanted)))
            continue
        text, given = record[text_key], record[id_key] if id_key else None
        if isinstance(text, list) and all(isinstance(paragraph, str) for paragraph in text):
            text = "\n\n".join(text)
        if not isinstance(text := "" if text is None else text, str):
            on_error(error_at(path, line, f"{text_key!r} is not text"))
            continue
        try:
            document_id = cell_text(given).strip() or f"{name}:{line}"
            (document_id + text).encode()
        except (UnicodeEncodeError, TypeError):
            on_error(error_at(path, line, "not UTF-8 text; save the file as UTF-8"))
            continue
        if len(text) < LONGEST_PART:
            yield Document(document_id, unicodedata.normalize("NFC", text))
        else:
            yield from _parts(document_id, io.StringIO(text), None)


def bare(field: str) -> str:
    """A field's name without case, spaces and signs."""
    return re.sub(r"[\W_]", "", field.lower())


def _key(fields: Iterable[str], wanted: Sequence[str]) -> str | None:
    by_name = {bare(field): field for field in fields}
    return next((by_name[name] for name in wanted if name in by_name), None)


def _no_text(fields: Iterable[str], wanted: Sequence[str]) -> str:
    return f"no field {wanted[0]!r} among {quote(list(fields))}; name the one with the text by --text-field"


def _parts(document_id: str, file: IO[str], path: Path | None) -> Iterator[Document]:
    rest, offset = "", 0
    while text := rest + file.read(LONGEST_PART - len(rest)):
        if path and "\0" in text:
            raise UserError(f"{path} holds NUL characters and is not UTF-8 text; save it as UTF-8")
        cut = len(text)
        if cut == LONGEST_PART:
            cut = next((at + len(sign) for sign in CUTS if (at := text.rfind(sign, cut // 2)) >= 0), cut)
        part, rest = unicodedata.normalize("NFC", text[:cut]), text[cut:]
        yield Document(document_id, part, offset)
        offset += len(part)


def keyed_records(path: Path, on_error: OnError = _fail) -> Iterator[tuple[int, Record]] | None:
    """The numbered records of JSON or Parquet, or None for another file."""
    if container_of(path) == "Parquet" or plain_suffix(path) == ".parquet":
        return parquet_records(path)
    if container_of(path) == "text" and (
        plain_suffix(path) in (".json", ".jsonl", ".ndjson") or JSON_OPENING.match(sample_of(path))
    ):
        return _json_objects(path, on_error)
    return None


def _json_objects(path: Path, on_error: OnError) -> Iterator[tuple[int, Record]]:
    for line, record in json_values(path) if on_error is _fail else salvaged_json(path, on_error):
        if isinstance(record, dict):
            yield line, record
        else:
            on_error(error_at(path, line, f"{quote(record)} is not a JSON object"))


def _table_rows(path: Path, on_error: OnError) -> Iterator[Row]:
    line = 0
    try:
        for line, cells in table_rows(path, strip=False):
            yield line, cells
    except UserError:
        if on_error is _fail or container_of(path) != "text" or "\0" in sample_of(path):
            raise
        yield from (row for row in salvaged_rows(path, on_error) if row[0] > line)


def _table_records(path: Path, wanted: Sequence[str], on_error: OnError) -> Iterator[tuple[int, Record]]:
    rows, widest = _table_rows(path, on_error), list[str]()
    for _, header in islice(rows, TITLE_ROWS):
        if _key(header, wanted):
            break
        widest = max(widest, header, key=len)
    else:
        raise UserError(f"{path}: {_no_text(widest, wanted)}")
    for line, cells in rows:
        if "".join(cells[len(header) :]).strip():
            on_error(error_at(path, line, f"the row has {len(cells)} cells and the header {len(header)}"))
        else:
            yield line, dict(zip(header, cells + [""] * len(header), strict=False))
