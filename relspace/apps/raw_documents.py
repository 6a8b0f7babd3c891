"""Reading documents so that a bad one costs only itself."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import orjson

from relspace.data.documents import ID_FIELDS, TEXT_FIELDS, Document, DocumentFile, bare, read_documents
from relspace.data.files import MAX_ROW_CHARACTERS, error_at, open_bytes
from relspace.data.tables import cell_text
from relspace.errors import UserError

OnError = Callable[[Exception], None]
LINES_TO_JUDGE = 5


def readable_documents(
    files: Sequence[DocumentFile], text_field: str | None, on_error: OnError
) -> Iterator[Document]:
    """JSON lines go on at the next line after an error, and other formats at the next file."""
    for file in files:
        try:
            if _is_json_lines(file.path):
                yield from _line_documents(file, text_field, on_error)
            else:
                yield from read_documents([file], text_field)
        except (UserError, OSError) as error:
            on_error(error)


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    with open_bytes(path) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_ROW_CHARACTERS), b""), 1):
            if line := line.removeprefix(b"\xef\xbb\xbf").strip():
                yield number, line


def _is_json_lines(path: Path) -> bool:
    opening = [line for _, (_, line) in zip(range(LINES_TO_JUDGE), _lines(path), strict=False)]
    whole = [line.startswith(b'{"') and line.endswith(b"}") and b"}\r" not in line for line in opening]
    return any(whole) and not opening[0].startswith(b"[")


def _line_documents(file: DocumentFile, text_field: str | None, on_error: OnError) -> Iterator[Document]:
    wanted = (bare(text_field),) if text_field else TEXT_FIELDS
    for number, line in _lines(file.path):
        try:
            record = orjson.loads(line)
        except orjson.JSONDecodeError as error:
            on_error(error_at(file.path, number, f"broken JSON: {error.msg}"))
            continue
        fields = {bare(name): value for name, value in record.items()} if isinstance(record, dict) else {}
        text = next((fields[name] or "" for name in wanted if name in fields), None)
        if isinstance(text, list) and all(isinstance(paragraph, str) for paragraph in text):
            text = "\n\n".join(text)
        if not isinstance(text, str):
            on_error(error_at(file.path, number, f"no text in a field {wanted[0]!r}; see --text-field"))
            continue
        given = cell_text(next((fields[name] for name in ID_FIELDS if name in fields), None)).strip()
        name = file.name.encode(errors="replace").decode()
        yield Document(given or f"{name}:{number}", unicodedata.normalize("NFC", text))
