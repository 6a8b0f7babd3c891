"""Tables of facts and of entities' names, held in columns so that tens of millions fit in memory."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relspace.data import labels
from relspace.data.cells import listed
from relspace.data.files import quote
from relspace.data.formats.columns import likely_swap_column, swaps
from relspace.data.inputs import Data, Items, one_input, peek
from relspace.data.rdf import is_rdf, read_rdf
from relspace.data.reading import read_instances
from relspace.data.tables import Table, bare, open_table
from relspace.errors import UserError

ROLES = {
    "head": "head|h|subject|subj|sub|s|source|from|entity1|e1|arg1",
    "relation": "relation|rel|r|predicate|pred|p|property|relationship|relationtype|label|type",
    "tail": "tail|t|object|obj|o|target|to|entity2|e2|arg2",
}
ID_COLUMN = re.compile("(entity|wikidata|item|node|kb)?(id|qid|uri|iri|key|code|identifier)|entity|item|cui")
NAME_COLUMN = re.compile(
    r"(entity|item|full|short|other|alt|alternative|preferred)?(names?|labels?|title|alias(es)?|synonyms?)\d*"
    r"|aka|surface(forms?)?|abbreviation|term|mention"
)
LIST_COLUMN = re.compile(r".*(names|labels|aliases|synonyms|forms|aka)")
TYPE_COLUMN = re.compile("(entity|ner)?(type|category|class|kind|tag)|ner")
TYPE_WORD = re.compile(
    "per(son)?|org(ani[sz]ation)?|company|loc(ation)?|place|gpe|misc|date|product|event|work_of_art|fac|norp",
    re.IGNORECASE,
)
# No fact has one of these as a value, unless many do.
HEADER_WORDS = {"head", "tail", "subject", "object", "relation", "predicate", "relationship", "relationtype"}
NAME_LIKE = re.compile(r" |^([A-Z][a-z]+_?)+$")
VALUES_AT_ONCE = 2**12
# Fewer rows say too little about which column is which.
ROWS_TO_JUDGE_ORDER = 10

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


def role_columns(header: list[str], by_id: bool, roles: Iterable[str] = ROLES) -> list[int]:
    """The columns of head, relation and tail, as far as they are there."""
    found = []
    for role in roles:
        ids, names = ["id", "uri", "qid"], ["name", "label"]
        endings = [*ids, "", *names] if by_id and role != "relation" else [*names, "", *ids]
        wanted = [
            word + more + end for word in ROLES[role].split("|") for end in endings for more in ("", "entity")
        ]
        found += [header.index(name) for name in wanted if name in header][:1]
    return found


def _fit_facts(cells: list[str]) -> int:
    names = [bare(cell) for cell in cells]
    found = len(role_columns(names, True))
    if found < len(ROLES):
        return int(not HEADER_WORDS.isdisjoint(names) and sum(map(bool, names)) > 2)
    return found + sum(name.endswith(("id", "name")) for name in names)


def _fact_columns(table: Table, by_id: bool) -> list[int]:
    """In a header of three, two unknown names stand for the head and the tail."""
    names = [bare(cell) for cell in table.header or ()]
    if len(columns := role_columns(names, by_id)) == len(ROLES):
        return columns
    others = [n for n, name in enumerate(names) if name and n not in columns]
    if len(columns) + len(others) == len(ROLES):
        roles = [role_columns(names, by_id, [role]) for role in ROLES]
        if roles[1] or len(others) == 1:
            return [found[0] if found else others.pop(0) for found in roles]
    cause = f"call three of the columns {quote(table.header)} head, relation and tail"
    raise table.origin.error(table.line, cause)


def _fact_cells(table: Table, by_id: bool) -> Iterator[tuple[str, str, str]]:
    origin, header, _, rows, _ = table
    (first, second, third), width = (_fact_columns(table, by_id), len(header)) if header else ([0, 1, 2], 3)
    opening, rows = peek(rows, VALUES_AT_ONCE)
    swap = header and likely_swap_column([dict(zip(header, cells, strict=False)) for _, cells in opening])
    for line, cells in rows:
        if len(cells) != width:
            if any(cells[width:]):
                hint = "quote a name that holds a separator, or add a header: head, relation, tail"
                raise origin.error(line, f"the row has {len(cells)} cells, not {width}; {hint}")
            cells = cells + [""] * width
        fact = cells[first], cells[second], cells[third]
        if not all(fact):
            role = list(ROLES)[fact.index("")]
            raise origin.error(line, f"the {role} is missing; a row is head, relation and tail")
        if header and swap and swaps(cells[header.index(swap)]):
            raise origin.error(line, f"{quote(swap)} may swap head and tail; do so if it does, and remove it")
        yield fact


def read_facts(
    data: Data,
    by_id: bool = False,
    on_rows: OnRows = lambda _: None,
    *,
    encoding: str | None = None,
    name: str = "facts",
) -> list[pa.ChunkedArray]:
    """Heads, relations and tails. Where there are both ids and names of entities, `by_id` chooses."""
    source, is_ordered = one_input(data, name), True
    if isinstance(source, Path) and is_rdf(source):
        triples, named = read_rdf(source, encoding)
        first_names = {} if by_id else {entity: name for entity, name, _ in reversed(named)}
        rows: Iterator[tuple[str, str, str]] = (
            (first_names.get(h, h), r, first_names.get(t, t)) for h, r, t in triples
        )
    else:
        table = open_table(source, _fit_facts, encoding, titles=True)
        rows, is_ordered = _fact_cells(table, by_id), table.header is not None
    facts = tidy_columns(rows, on_rows)
    if not len(facts[0]):
        raise UserError(f"{source} holds no facts")
    if facts[0][0].as_py().startswith(('{"', "{'")):
        next(read_instances(data))  # names the cause, if the sentences cannot be read
        raise UserError(f"{source} holds sentences, not a table of facts")
    if not is_ordered and len(facts[0]) >= ROWS_TO_JUDGE_ORDER:
        first, middle, last = (len(pc.unique(column[:1_000_000])) for column in facts)
        # Relations are few, or at least fewer than entities.
        if middle > 2 * min(first, last) and middle**2 > min(len(facts[0]), 1_000_000):
            raise UserError(
                f"{source}: the second column, with {middle:,} values, does not look like relations; "
                "add a header that names the columns head, relation and tail in their order"
            )
    return facts


def _fit_names(cells: list[str]) -> int:
    names = [bare(cell) for cell in cells if cell]
    known = sum(bool(ID_COLUMN.fullmatch(name) or NAME_COLUMN.fullmatch(name)) for name in names)
    if known + (types := sum(bool(TYPE_COLUMN.fullmatch(name)) for name in names)) > 1:
        return known and known + types
    return int(not {"id", "name", "names", "entity"}.isdisjoint(names) and not re.search(r"\d", cells[0]))


def _name_cells(table: Table) -> Iterator[tuple[str, str, str]]:
    origin, header = table.origin, [bare(cell) for cell in table.header or ()]
    opening, rows = peek(table.rows, VALUES_AT_ONCE)

    def matching(pattern: re.Pattern[str]) -> list[int]:
        return [number for number, column in enumerate(header) if pattern.fullmatch(column)]

    def values(column: int) -> list[str]:
        return [cells[column] for _, cells in opening if column < len(cells) and cells[column]]

    named, lists, ids, typed = map(matching, (NAME_COLUMN, LIST_COLUMN, ID_COLUMN, TYPE_COLUMN))
    key, width = [*ids, *named, 0][0], len(header) or max((len(cells) for _, cells in opening), default=0)
    if not named:
        named = [n for n in range(width) if n != key and n not in typed and (not header or header[n])]
    for column in [n for n in named if n != key]:
        found = values(column)
        if 2 * sum(bool(TYPE_WORD.fullmatch(value)) for value in found) > len(found):
            named.remove(column)
            typed.append(column)
        elif (
            not header
            and len(set(values(key))) >= ROWS_TO_JUDGE_ORDER
            and 3 * len(set(found)) < len(found) == len(opening)
        ):
            raise UserError(
                f"{origin}: column {column + 1} repeats values such as {quote(found[0])}, as types do; "
                "add a header that calls the columns id, name or type"
            )
    if not ids and (header or typed) and len(named) < 1 + (key in named):
        named = []
    for line, cells in rows:
        further, cells = cells[width:], cells + [""] * width
        if not (entity := cells[key]):
            raise origin.error(line, "the entity's id is missing")
        if "\n" in entity:
            raise origin.error(line, "a quoted name runs over several lines; remove its quote marks")
        names = [
            name
            for n in named
            for name in (listed(cells[n]) if n in lists or cells[n][:2] == '["' else [cells[n]])
        ]
        for name in [*filter(None, names + further)] or [""]:
            yield entity, name, cells[typed[0]] if typed else ""


def read_names(
    data: Data, on_rows: OnRows = lambda _: None, *, encoding: str | None = None, name: str = "names"
) -> Names:
    """Rows of an id and its names, or a mapping from ids. With one column, each name is its own id."""
    source = Items(name, list(data.items())) if isinstance(data, Mapping) else one_input(data, name)
    if isinstance(source, Path) and is_rdf(source):
        rows: Iterator[tuple[str, str, str]] = iter(read_rdf(source, encoding)[1])
    else:
        rows = _name_cells(open_table(source, _fit_names, encoding))
    ids, names, types = tidy_columns(rows, on_rows)
    if not len(ids):
        raise UserError(f"{source} holds no names")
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
    labels.check_spellings(**{str(source): relations})


def read_knowledge_base(
    facts_data: Data,
    names_data: Data | None = None,
    on_rows: OnRows = lambda _: None,
    *,
    encoding: str | None = None,
) -> KnowledgeBase:
    """N-Triples and Turtle bring their own names, to which `names_data` adds."""
    source = one_input(facts_data, "facts")
    table = None if names_data is None else read_names(names_data, on_rows, encoding=encoding)
    if isinstance(source, Path) and is_rdf(source):
        triples, named_rows = read_rdf(source, encoding)
        if not triples:
            raise UserError(f"{source} holds no facts")
        heads, relation_column, tails = tidy_columns(iter(triples), on_rows)
        given = vars(table).values() if table else [pa.chunked_array([], pa.large_string())] * 3
        columns = zip(tidy_columns(iter(named_rows)), given, strict=True)
        table = Names(
            *(pa.chunked_array(own.chunks + more.chunks, pa.large_string()) for own, more in columns)
        )
    else:
        heads, relation_column, tails = read_facts(source, table is not None, on_rows, encoding=encoding)
    entities, numbers = _numbered(heads, tails, *([table.ids] if table else []))
    relations, (relation_numbers,) = _numbered(relation_column)
    check_spellings(str(source), relations.to_pylist())
    facts = np.stack([numbers[0], relation_numbers, numbers[1]], axis=1)
    names, named, types = [], [], None
    if table:
        names += table.names.chunks
        named.append(numbers[2])
        if len(typed := np.flatnonzero(pc.not_equal(table.types, "").to_numpy())):
            rows = np.full(len(entities), -1)
            rows[numbers[2][typed]] = typed
            types = table.types.take(pa.array(rows, mask=rows < 0)).combine_chunks()
    if not table or (not is_rdf(source) and _are_names(entities)):
        joined = np.flatnonzero(pc.match_substring(entities, "_").to_numpy(zero_copy_only=False))
        for column in entities, pc.replace_substring(entities.take(joined), "_", " "):
            names += [column[at : at + VALUES_AT_ONCE] for at in range(0, len(column), VALUES_AT_ONCE)]
        named += [np.arange(len(entities)), joined]
    elif not np.isin(facts[:, ::2], numbers[2], kind="table").all(axis=1).any():
        raise UserError(
            f"no fact of {source} has both its entities among the names: the facts have ids such as "
            f"{quote(heads[0].as_py())}, the names such as {quote(table.ids[0].as_py())}"
        )
    return KnowledgeBase(
        entities, types, relations.to_pylist(), facts, pa.chunked_array(names), np.concatenate(named)
    )
