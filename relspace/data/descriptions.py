"""Relations put into words, and the sentences that stand for them."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from relspace.data.containers import container_of
from relspace.data.files import open_text, plain_suffix, quote, text_sample
from relspace.data.folders import check_file
from relspace.data.inputs import Data, Items, one_input, plain
from relspace.data.instance import Entity, Instance
from relspace.data.labels import spelling_key, without_zero_fraction
from relspace.data.tables import bare, open_table
from relspace.errors import UserError

Row = tuple[str, list[object]]
"""Where in the file, and the label, name and description."""

# The headers of the label, the name and the description, likeliest first.
HEADERS = (
    (
        "id",
        "pid",
        "relationid",
        "label",
        "relation",
        "relationtype",
        "predicate",
        "property",
        "class",
        "type",
    ),
    ("name", "relationname", "label", "relation", "title"),
    ("description", "definition", "meaning", "desc", "explanation", "gloss"),
)
# What a relation's entry may hold for other readers.
OTHER_KEYS = ("wordings", "specific", "symmetric")
# Wikidata's filler, in FewRel's pid2name.json.
NO_DESCRIPTION = "No description defined"
PLACEHOLDER = re.compile(r"(?<![\w-])[XY](?![\w-])")


def describe(name: str, description: str = "", label: str | None = None) -> Instance:
    """The sentence "X name Y . description". Encode it with both names hidden.

    A name such as "Y is the founder of X" places the head and the tail itself."""
    wording, places = name, PLACEHOLDER.findall(name)
    if sorted(places) == ["X", "Y"]:
        head, tail = (found.start() for found in sorted(PLACEHOLDER.finditer(name), key=re.Match.group))
    else:
        wording, head, tail = f"X {name} Y", 0, len(name) + 3
    text = f"{wording} . {description}".rstrip()
    return Instance(text, Entity(head, head + 1), Entity(tail, tail + 1), (label or name,))


def read_descriptions(
    data: Data, *, encoding: str | None = None, name: str = "descriptions"
) -> dict[str, Instance]:
    """From `{label: name}` or `{label: [name, description]}`, as JSON or a dict, or from a table."""
    if isinstance(data, Mapping):
        origin, rows = name, _entries(name, plain(list(data.items())))
    elif isinstance(source := one_input(data, name), Path) and is_json_object(source, encoding):
        origin, rows = str(source), _entries(str(source), json_entries(source, encoding))
    else:
        origin, rows = str(source), _table_rows(source, encoding)
    described: dict[str, Instance] = {}
    spellings = set()
    for place, cells in rows:
        words = [" ".join((each or "").split()) for each in cells if isinstance(each, str | None)]
        if len(words) < len(cells) or any(words[3:]):
            raise UserError(f"{place}: {quote(cells[0])} needs a name and at most one description, as text")
        label, title, description = [*words, "", ""][:3]
        if not (label := without_zero_fraction(label)):
            raise UserError(f"{place}: the row has no label")
        if spelling_key(label) in spellings:
            raise UserError(f"{place}: {quote(label)} is described twice")
        spellings.add(spelling_key(label))
        title = title or label.replace("_", " ")
        described[label] = describe(title, description.removeprefix(NO_DESCRIPTION), label)
    if not described:
        raise UserError(f"{origin} describes no relation")
    return described


def match_descriptions(described: dict[str, Instance], labels: Iterable[str]) -> dict[str, Instance]:
    """Where the data calls a relation by its name, or spells it otherwise, its entry takes that label."""
    keys = {spelling_key(x.text[2 : x.tail.start - 1]): key for key, x in reversed(described.items())}
    keys |= {spelling_key(key): key for key in described}
    wanted = set(labels)
    found = ((keys.get(spelling_key(label)), label) for label in sorted(wanted - described.keys()))
    renamed = {key: label for key, label in found if key not in wanted}
    return {renamed.get(key, key): each for key, each in described.items()}


def is_json_object(path: Path, encoding: str | None) -> bool:
    check_file(path)
    if container_of(path) != "text" or plain_suffix(path) in (".jsonl", ".ndjson"):
        return False
    return text_sample(path, encoding).lstrip().startswith("{")


def json_entries(path: Path, encoding: str | None) -> list[tuple[str, Any]]:
    """With every label that the file repeats, which a dict would hide."""
    objects: list[tuple[str, Any]] = []

    def as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        objects[:] = pairs
        return dict(pairs)

    with open_text(path, None, encoding) as file:
        try:
            json.load(file, object_pairs_hook=as_dict)
        except (json.JSONDecodeError, RecursionError) as error:
            raise UserError(f"{path} is not valid JSON: {error}") from None
    return objects


def _entries(origin: str, entries: Iterable[Any]) -> Iterator[Row]:
    for label, words in entries:
        if isinstance(words, dict):
            named = {bare(key): each for key, each in words.items()}
            if not named.keys().isdisjoint((*HEADERS[1], *HEADERS[2], *OTHER_KEYS)):
                words = [next((named[key] for key in keys if key in named), None) for keys in HEADERS[1:]]
        yield origin, [str(label), *(words if isinstance(words, list) else [words])]


def _known_columns(header: list[str]) -> list[int | None]:
    free = {bare(cell): column for column, cell in reversed(list(enumerate(header)))}
    return [next((free.pop(name) for name in names if name in free), None) for names in HEADERS]


def _fit(cells: list[str]) -> int:
    """A relation may be called `title` or `class`, but then what describes it is no short word."""
    label, name, description = (column is not None for column in _known_columns(cells))
    is_terse = all(len(cell.split()) < 3 for cell in cells)
    first = bare(next(filter(None, cells), ""))
    could_be = first in ("relation", "predicate") or (is_terse and (description or first in ("id", "label")))
    return count if (count := label + name + description) > 1 or could_be else 0


def _columns(header: list[str]) -> list[int | None]:
    """Where the label, the name and the description are. Columns of other names stand in, in their order."""
    label, name, description = known = _known_columns(header)
    others = [n for n, cell in enumerate(header) if n not in known and bare(cell) not in ("", *OTHER_KEYS)]
    if label is None:
        label = name if name is not None else others.pop(0) if others else None
    if description is None and name in (None, label) and others:
        name, description = [name, *others][-2:] if len(others) < 3 else (None, None)
    if label is None or (others and name is None and description is None):
        raise UserError(f"call the columns {quote(header)} label, name and description")
    return [label, name, description]


def column_cells(path: Path, name: str, encoding: str | None) -> list[str]:
    """Of a table of descriptions, a cell for each relation. They are empty if there is no such column."""
    _, header, _, rows, _ = open_table(path, _fit, encoding)
    columns = [number for number, cell in enumerate(header or ()) if bare(cell) == name]
    return ["".join(cells[n].strip() for n in columns[:1] if n < len(cells)) for _, cells in rows]


def _table_rows(source: Path | Items, encoding: str | None) -> Iterator[Row]:
    origin, header, line, unread, _ = open_table(source, _fit, encoding)
    rows = list(unread)
    try:
        columns = header and _columns(header)
    except UserError as error:
        raise origin.error(line, error) from None
    wide = isinstance(source, Path) and any(any(cells[1:]) for _, cells in rows)
    for line, cells in rows:
        if wide and not any(cells[1:]) and (len(cells) == 1 or not columns):
            raise origin.error(line, f"{quote(cells[0])} has no name or description beside it")
        if header and any(cells[len(header) :]):
            raise origin.error(line, "the row has more cells than the header")
        chosen = [cells[n] if n is not None and n < len(cells) else "" for n in columns] if columns else cells
        yield origin.at(line), [*chosen]
