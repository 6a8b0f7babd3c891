"""Tables of facts and of entities' names, held in columns so that tens of millions fit in memory."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from relspace.data.documents import TITLE_ROWS, bare, keyed_records
from relspace.data.files import error_at, quote
from relspace.data.labels import spelling_key
from relspace.data.reading import read_instances
from relspace.data.tables import cell_text, table_rows
from relspace.errors import UserError

ROLES = {
    "head": "head|h|subject|subj|sub|s|source|from|entity1|e1|arg1",
    "relation": "relation|rel|r|predicate|pred|p|property|relationship|relationtype|label|type",
    "tail": "tail|t|object|obj|o|target|to|entity2|e2|arg2",
}
ID_COLUMN = re.compile("(entity|wikidata|item)?(id|qid|uri|iri|key|code|identifier)|entity|item|cui")
NAME_COLUMN = re.compile(
    r"(entity|item|full|short|other|alt|alternative|preferred)?(names?|labels?|title|alias(es)?|synonyms?)\d*"
    r"|aka|surface(forms?)?|abbreviation"
)
LIST_COLUMN = re.compile(r".*(names|labels|aliases|synonyms|forms|aka)")
TYPE_COLUMN = re.compile("(entity)?type")
NAME_LIKE = re.compile(r" |^([A-Z][a-z]+_?)+$")
VALUES_AT_ONCE = 2**12
# Fewer rows say too little about which column is which.
ROWS_TO_JUDGE_ORDER = 10

Rows = Iterator[tuple[int, list[str]]]
OnRows = Callable[[int], None]


@dataclass
class Names:
    """One row for each name of each entity, in three columns. A type that is not given is empty."""

    ids: pa.ChunkedArray
    names: pa.ChunkedArray
    types: pa.ChunkedArray


@dataclass
class KnowledgeBase:
    """Entities and relations are known by their positions in `entities` and `relations`."""

    entities: pa.Array
    types: pa.Array | None
    relations: list[str]
    facts: np.ndarray
    """Rows of head, relation and tail, as in the file."""
    names: pa.ChunkedArray
    named: np.ndarray
    """The entity that each of `names` belongs to."""


def strings(column: pa.ChunkedArray) -> Iterator[str]:
    return chain.from_iterable(chunk.to_pylist() for chunk in column.chunks)


def plain_name(value: str) -> str:
    """Values that look the same, but for the kind of space or accent, become the same."""
    return " ".join(unicodedata.normalize("NFC", value).split())


def tidy_columns(
    rows: Iterator[tuple[str, str, str]], on_rows: OnRows = lambda _: None
) -> list[pa.ChunkedArray]:
    """Rows of stripped cells as columns of plain names."""
    chunks: list[list[pa.Array]] = [[], [], []]
    while batch := list(islice(rows, VALUES_AT_ONCE)):
        for column, values in zip(chunks, zip(*batch, strict=True), strict=True):
            if not (together := "".join(values)).isascii() or "  " in together:
                values = tuple(map(plain_name, values))
            column.append(pa.array(values, pa.large_string()))
        on_rows(len(batch))
    return [pa.chunked_array(column, pa.large_string()) for column in chunks]


def cell_rows(path: Path) -> Rows:
    """Of a table, or of JSON records with their keys as the header."""
    if (records := keyed_records(path)) is None:
        return table_rows(path)
    opening = list(islice(records, VALUES_AT_ONCE))
    header = list(dict.fromkeys(key for _, record in opening for key in record))
    rows = (
        (line, [cell_text(record.get(key)).strip() for key in header])
        for line, record in chain(opening, records)
    )
    return chain([(0, header)], rows)


def split_header(rows: Rows, is_header: Callable[[list[str]], bool]) -> tuple[list[str] | None, Rows]:
    """The bare names of the columns, if there is a header, and the rows below it or below any titles."""
    opening = list(islice(rows, TITLE_ROWS))
    for number, (_, cells) in enumerate(opening):
        if is_header(header := [bare(cell) for cell in cells]):
            return header, chain(opening[number + 1 :], rows)
    titles = next((n for n, (_, cells) in enumerate(opening) if sum(map(bool, cells)) > 1), 0)
    margin = min(
        (next(n for n, cell in enumerate(cells) if cell) for _, cells in opening[titles:]), default=0
    )
    rows = chain(opening[titles:], rows)
    return None, ((line, cells[margin:]) for line, cells in rows) if margin else rows


def role_columns(header: list[str], by_id: bool) -> list[int]:
    """The columns of head, relation and tail, as far as they are there."""
    found = []
    for role, words in ROLES.items():
        ids, names = ["id", "uri", "qid"], ["name", "label"]
        endings = [*ids, "", *names] if by_id and role != "relation" else [*names, "", *ids]
        wanted = [
            word + more + end for word in words.split("|") for end in endings for more in ("", "entity")
        ]
        found += [header.index(name) for name in wanted if name in header][:1]
    return found


def _fact_cells(path: Path, rows: Rows, columns: list[int], width: int) -> Iterator[tuple[str, str, str]]:
    first, second, third = columns
    for line, cells in rows:
        if len(cells) != width:
            if any(cells[width:]):
                hint = "quote a name that holds a separator, or add a header: head, relation, tail"
                raise error_at(path, line, f"the row has {len(cells)} cells, not {width}; {hint}")
            cells = cells + [""] * width
        fact = cells[first], cells[second], cells[third]
        if not all(fact):
            role = list(ROLES)[fact.index("")]
            raise error_at(path, line, f"the {role} is missing; a row is head, relation and tail")
        yield fact


def read_facts(path: Path, by_id: bool = False, on_rows: OnRows = lambda _: None) -> list[pa.ChunkedArray]:
    """Heads, relations and tails. Where a table has both ids and names of entities, `by_id` chooses."""
    header, rows = split_header(cell_rows(path), lambda cells: len(role_columns(cells, by_id)) == len(ROLES))
    layout = (role_columns(header, by_id), len(header)) if header else ([0, 1, 2], 3)
    facts = tidy_columns(_fact_cells(path, rows, *layout), on_rows)
    if not len(facts[0]):
        raise UserError(f"{path} holds no facts")
    if facts[0][0].as_py().startswith(('{"', "{'")):
        next(read_instances(path))  # names the cause, if the sentences cannot be read
        raise UserError(f"{path} holds sentences, not a table of facts")
    if not header and len(facts[0]) >= ROWS_TO_JUDGE_ORDER:
        first, middle, last = (len(pc.unique(column[:1_000_000])) for column in facts)
        # Relations are few, or at least fewer than entities.
        if middle > 2 * min(first, last) and middle**2 > min(len(facts[0]), 1_000_000):
            raise UserError(
                f"{path}: the second column, with {middle:,} values, does not look like relations; "
                "add a header that names the columns head, relation and tail in their order"
            )
    return facts


def _is_names_header(cells: list[str]) -> bool:
    known = [cell for cell in cells if ID_COLUMN.fullmatch(cell) or NAME_COLUMN.fullmatch(cell)]
    return len(known) > 1 or [cell for cell in cells if cell] in (["name"], ["entity"])


def _listed(cell: str) -> list[str]:
    """Several names in one cell: set apart by `|` or `;`, or as a list of quoted strings."""
    if cell.startswith("[") and cell.endswith("]") and (cell == "[]" or cell[1] in "'\""):
        with suppress(orjson.JSONDecodeError):
            return [cell_text(name) for name in orjson.loads(cell)]
        quoted = re.finditer(r"""(['"])((?:\\.|(?!\1)[^\\])*)\1""", cell)
        return [re.sub(r"""\\(['"\\])""", r"\1", match[2]) for match in quoted]
    return [name.strip() for name in cell.split("|" if "|" in cell else ";")]


def _name_cells(path: Path, header: list[str] | None, rows: Rows) -> Iterator[tuple[str, str, str]]:
    def matching(pattern: re.Pattern[str]) -> list[int]:
        return [number for number, column in enumerate(header or ()) if pattern.fullmatch(column)]

    named, lists, typed = matching(NAME_COLUMN), matching(LIST_COLUMN), matching(TYPE_COLUMN)
    key = [*matching(ID_COLUMN), *named, 0][0]
    for line, cells in rows:
        names, kind = cells[1:], ""
        if header:
            cells = cells + [""] * len(header)
            names = [name for n in named for name in (_listed(cells[n]) if n in lists else [cells[n]])]
            names += cells[len(header) :]
            kind = cells[typed[0]] if typed else ""
        if not (entity := cells[key]):
            raise error_at(path, line, "the entity's id is missing")
        for name in [*filter(None, names)] or [""]:
            yield entity, name, kind


def read_names(path: Path, on_rows: OnRows = lambda _: None) -> Names:
    """Rows of an id and its names. In a file of one column, each name is its own id."""
    header, rows = split_header(cell_rows(path), _is_names_header)
    ids, names, types = tidy_columns(_name_cells(path, header, rows), on_rows)
    if not len(ids):
        raise UserError(f"{path} holds no names")
    return Names(ids, names if pc.any(pc.not_equal(names, "")).as_py() else ids, types)


def _numbered(*columns: pa.ChunkedArray) -> tuple[pa.Array, list[np.ndarray]]:
    """The distinct values, and each column as positions among them."""
    coded = pa.chunked_array(chunk for column in columns for chunk in column.chunks).dictionary_encode()
    numbers = np.concatenate([chunk.indices.to_numpy() for chunk in coded.chunks])
    return coded.chunks[-1].dictionary, np.split(numbers, np.cumsum([len(c) for c in columns])[:-1])


def _are_names(ids: pa.Array) -> bool:
    """Codes such as Q42 have no spaces, no letters beyond ASCII, and are no capitalised words."""
    sample = ids[:: max(1, len(ids) // 1000)].to_pylist()
    names = sum(not value.isascii() or bool(NAME_LIKE.search(value)) for value in sample)
    return 10 * names >= len(sample)


def check_spellings(source: Path | str, relations: list[str]) -> None:
    spellings: dict[str, str] = {}
    for relation in relations:
        if (earlier := spellings.setdefault(spelling_key(relation), relation)) != relation:
            raise UserError(
                f"{source} has the relations {quote(earlier)} and {quote(relation)}; use one spelling"
            )


def read_knowledge_base(
    facts_path: Path, names_path: Path | None = None, on_rows: OnRows = lambda _: None
) -> KnowledgeBase:
    heads, labels, tails = read_facts(facts_path, names_path is not None, on_rows)
    table = read_names(names_path, on_rows) if names_path else None
    entities, numbers = _numbered(heads, tails, *([table.ids] if table else []))
    relations, (relation_numbers,) = _numbered(labels)
    check_spellings(facts_path, relations.to_pylist())
    facts = np.stack([numbers[0], relation_numbers, numbers[1]], axis=1)
    names, named, types = [], [], None
    if table:
        names += table.names.chunks
        named.append(numbers[2])
        if len(typed := np.flatnonzero(pc.not_equal(table.types, "").to_numpy())):
            rows = np.full(len(entities), -1)
            rows[numbers[2][typed]] = typed
            types = table.types.take(pa.array(rows, mask=rows < 0)).combine_chunks()
    if not table or _are_names(entities):
        joined = np.flatnonzero(pc.match_substring(entities, "_").to_numpy(zero_copy_only=False))
        for column in entities, pc.replace_substring(entities.take(joined), "_", " "):
            names += [column[at : at + VALUES_AT_ONCE] for at in range(0, len(column), VALUES_AT_ONCE)]
        named += [np.arange(len(entities)), joined]
    elif not np.isin(facts[:, ::2], numbers[2], kind="table").all(axis=1).any():
        raise UserError(
            f"no fact of {facts_path} has both its entities in {names_path}: the facts have ids such as "
            f"{quote(heads[0].as_py())}, the names such as {quote(table.ids[0].as_py())}"
        )
    return KnowledgeBase(
        entities, types, relations.to_pylist(), facts, pa.chunked_array(names), np.concatenate(named)
    )
