"""Raw documents from text files, JSON, Parquet, tables or memory, read as a stream."""

import io
import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from relspace.data.cells import cell_text
from relspace.data.containers import Records, container_of, open_records
from relspace.data.files import UndecodableError, open_text, plain_suffix, quote, undecodable
from relspace.data.folders import HIDDEN
from relspace.data.inputs import Data, Items, split_inputs
from relspace.data.report import ROW_ERRORS, explain
from relspace.data.tables import Table, bare, find_column, open_tables
from relspace.errors import UserError, flag

TEXT_FIELDS = ("text", "content", "contents", "body", "document", "abstract", "sentence")
ID_FIELDS = ("id", "docid", "documentid", "uid", "pmid")
TITLE_ROWS = 10
LONGEST_PART = 2**19
# Where a long document is cut, best first.
CUTS = ("\n\n", ".\n", "。", "\n", ". ", " ")

OnError = Callable[[Exception], None]


class Document(NamedTuple):
    """A document in Unicode's composed form, NFC. A long one comes in parts, each with its `offset`."""

    id: str
    text: str
    offset: int = 0


class DocumentFile(NamedTuple):
    source: Path | Items
    name: str
    """Stands in the ids of documents that bring none. Files of one name also get their folders'."""
    encoding: str | None = None

    @property
    def path(self) -> Any:
        """None for rows in memory."""
        return self.source if isinstance(self.source, Path) else None


def _named_files(path: Path) -> list[tuple[Path, str]]:
    if path.is_file():
        return [(path.absolute(), path.name)]
    if not path.is_dir():
        hint = "; give texts as a list" if " " in path.name else ""
        raise UserError(f"{path} is not a regular file" if path.exists() else f"{path} does not exist{hint}")
    inside = [file.relative_to(path) for file in sorted(path.rglob("*")) if file.is_file()]
    visible = [file for file in inside if not any(part.startswith(HIDDEN) for part in file.parts)]
    if not visible:
        raise UserError(f"{path} holds no files")
    return [(path.absolute() / file, file.as_posix()) for file in visible]


def document_files(data: Data, encoding: str | None = None, name: str = "documents") -> list[DocumentFile]:
    """The files themselves and all that lie under the folders, hidden ones aside, in a fixed order.

    In a list, a string is a document's text. What is returned can be read more than once."""
    named: list[tuple[Path | Items, str]] = []
    for each in split_inputs(list(data) if isinstance(data, Iterator) else data, name, texts=True):
        named += _named_files(each) if isinstance(each, Path) else [(each, each.name)]
    uses = Counter(name for _, name in named)
    top = os.path.commonpath([path.parent for path, _ in named if isinstance(path, Path)] or [Path()])
    return [
        DocumentFile(source, name if uses[name] == 1 else os.path.relpath(str(source), top), encoding)
        for source, name in named
    ]


def _fail(error: Exception) -> None:
    raise error


def read_documents(
    files: Iterable[DocumentFile] | Data, text_field: str | None = None, on_error: OnError = _fail
) -> Iterator[Document]:
    """If `on_error` returns, that one document is passed over.

    A file that cannot be read to its end is always an error, since what it still holds cannot be counted."""
    wanted = (bare(text_field),) if text_field else TEXT_FIELDS
    are_listed = isinstance(files, list) and all(isinstance(each, DocumentFile) for each in files)
    for source, name, encoding in cast(list[DocumentFile], files) if are_listed else document_files(files):
        name = name.encode(errors="replace").decode()
        if isinstance(source, Path) and (
            container_of(source) == "xlsx" or plain_suffix(source) in (".csv", ".tsv")
        ):
            tables = (
                open_tables(source, lambda cells: _fit(cells, wanted), encoding)
                if source.stat().st_size
                else []
            )
            for table in tables:
                prefix = f"{name}:{table.sheet}" if table.sheet else name
                yield from _documents(_table_records(table, wanted), prefix, wanted, on_error)
        elif records := open_records(source, encoding, "surrogateescape"):
            yield from _documents(records, name, wanted, on_error)
        elif isinstance(source, Path):
            yield from _text_file(source, name, encoding, on_error)


def _text_file(path: Path, name: str, encoding: str | None, on_error: OnError) -> Iterator[Document]:
    begun = False
    try:
        with open_text(path, None, encoding) as file:
            for part in _parts(name, file):
                if "\0" in part.text:
                    raise undecodable(path, 1, encoding)
                begun = True
                yield part
    except UndecodableError as error:
        (_fail if begun else on_error)(error)


def _fit(cells: list[str], wanted: Sequence[str]) -> int:
    names = set(map(bare, cells))
    return 0 if names.isdisjoint(wanted) else len(names & {*wanted, *ID_FIELDS})


def _table_records(table: Table, wanted: Sequence[str]) -> Records:
    if (header := table.header) is None:
        widest = max(
            (cells for _, (_, cells) in zip(range(TITLE_ROWS), table.rows, strict=False)), key=len, default=[]
        )
        raise UserError(f"{table.origin}: {_no_text(widest, wanted)}")
    try:
        find_column(header, wanted)
    except UserError as error:
        raise table.origin.error(table.line, error) from None

    def decode(cells: list[str]) -> dict[str, str]:
        if "".join(cells[len(header) :]).strip():
            raise UserError(f"the row has {len(cells)} cells and the header {len(header)}")
        return dict(zip(header, cells + [""] * len(header), strict=False))

    return Records("table", table.origin, table.rows, decode)


def _documents(records: Records, name: str, wanted: Sequence[str], on_error: OnError) -> Iterator[Document]:
    kind, origin, rows, decode = records
    keys: Iterable[str] | None = None
    text_key = id_key = None
    for ordinal, (line, row) in enumerate(rows, 1):
        try:
            record: Any = decode(row) if decode else row
            if type(record) is str:
                record = {wanted[0]: record}
            elif type(record) is not dict:
                raise UserError(f"{quote(record)} is not a JSON object or a text")
            if record.keys() != keys:
                text_key, id_key = find_column([*record], wanted), find_column([*record], ID_FIELDS)
                keys = record.keys()
            if text_key is None:
                raise UserError(_no_text(record, wanted))
            text = record[text_key]
            if type(text) is list and all(type(paragraph) is str for paragraph in text):
                text = "\n\n".join(text)
            if type(text) is not str and (text is not None or kind == "Python"):
                raise UserError(f"{quote(text_key)} is not text, but {quote(text)}")
        except ROW_ERRORS as error:
            on_error(origin.error(line, explain(error), ordinal))
            continue
        # Records of an array may all lie on one line.
        own = (
            str(line)
            if kind == "Python" and name == "documents"
            else f"{name}:{ordinal if kind == 'JSON' else line}"
        )
        document_id = cell_text(record.get(id_key)).strip() or own
        if len(text := text or "") < LONGEST_PART:
            yield Document(document_id, unicodedata.normalize("NFC", text))
        else:
            yield from _parts(document_id, io.StringIO(text))


def _no_text(fields: Iterable[str], wanted: Sequence[str]) -> str:
    way = f"name the one with the text by {flag('text_field')}"
    return f"no field {wanted[0]!r} among {quote(list(fields))}; {way}"


def _parts(document_id: str, file: IO[str]) -> Iterator[Document]:
    rest, offset = "", 0
    while text := rest + file.read(LONGEST_PART - len(rest)):
        cut = len(text)
        if cut == LONGEST_PART:
            cut = next((at + len(sign) for sign in CUTS if (at := text.rfind(sign, cut // 2)) >= 0), cut)
        part, rest = unicodedata.normalize("NFC", text[:cut]), text[cut:]
        yield Document(document_id, part, offset)
        offset += len(part)
