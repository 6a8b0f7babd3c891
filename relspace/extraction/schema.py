"""The relations to extract, from phrases or from a table."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from relspace.data.cells import cell_text, listed
from relspace.data.descriptions import HEADERS, NO_DESCRIPTION, is_json_object, json_entries
from relspace.data.files import quote
from relspace.data.inputs import Data, Items, one_input
from relspace.data.labels import CONTROL_CHARACTER, check_spellings, in_words, tidy
from relspace.data.tables import bare, open_table
from relspace.data.wordings import NO, YES
from relspace.errors import UserError, flag

MOST_RELATIONS, LONGEST_PHRASE = 10_000, 1_000


def _type_columns(*roles: str) -> list[str]:
    endings = ("types", "type", "entitytypes", "entitytype", "")
    return [role + ending for ending in endings for role in roles]


# Likeliest first.
COLUMNS = {
    "label": HEADERS[0],
    "phrase": ("phrase", "wording", "template", "pattern", *HEADERS[1]),
    "description": HEADERS[2],
    "head_types": _type_columns("head", "subject", "subj", "source", "domain", "h"),
    "tail_types": _type_columns("tail", "object", "obj", "target", "range", "t"),
    "symmetric": ("symmetric", "symmetry", "symmetrical", "issymmetric", "undirected"),
}
REMARKS = ("", "note", "notes", "comment", "comments")
ABOUT_AMOUNTS = re.compile(
    r"\b(amount|number|how (many|much)|population|revenues?|profits?|sales|price|costs?|worth|age"
    r"|valu(e|ed|ation)|pa(ys?|id)|raise[sd]|fined|salary|budget|percent(age)?|capacity"
    r"|(acquired|bought|sold) for)\b",
    re.IGNORECASE,
)
ANY_TYPE = ("", "*", "any")


class RelationType(NamedTuple):
    label: str
    """What the triples call it. Rows that share it are wordings of one relation."""
    phrase: str
    description: str = ""
    head_types: tuple[str, ...] = ()
    tail_types: tuple[str, ...] = ()
    symmetric: bool | None = None
    """None leaves it to the encoder."""

    @property
    def is_about_amounts(self) -> bool:
        return ABOUT_AMOUNTS.search(f"{self.phrase} {self.description}") is not None


def _relation(cells: Mapping[str, Any]) -> RelationType:
    label, phrase, description, heads, tails, symmetric = (
        " ".join((tidy(cell_text(cells.get(name))) or "").split()) for name in COLUMNS
    )
    if not re.search(r"\w", label or phrase) or CONTROL_CHARACTER.search(label or phrase):
        raise UserError(f"a relation needs a phrase, such as 'founded by', not {quote(label or phrase)}")
    if len(label + phrase + description) > LONGEST_PHRASE:
        raise UserError(f"a phrase and its description may have {LONGEST_PHRASE:,} characters")
    if symmetric.lower() not in ("", *YES, *NO):
        raise UserError(f"symmetric is yes, no or empty, not {quote(symmetric)}")
    head_types, tail_types = (
        tuple(kind for kind in listed(cell, "|;,/") if kind.lower() not in ANY_TYPE)
        for cell in (heads, tails)
    )
    return RelationType(
        label or phrase,
        in_words(phrase or label),
        description.removeprefix(NO_DESCRIPTION),
        head_types,
        tail_types,
        symmetric.lower() in YES if symmetric else None,
    )


def _known_columns(header: list[str]) -> dict[str, int]:
    free = {bare(cell): column for column, cell in reversed(list(enumerate(header)))}
    found = ((role, next((free.pop(x) for x in names if x in free), None)) for role, names in COLUMNS.items())
    return {role: column for role, column in found if column is not None}


def _fit(cells: list[str]) -> int:
    """A lone `title` or `class` is a relation."""
    count = len(_known_columns(cells))
    return count if count > 1 or bare("".join(cells[:1])) in ("phrase", "relation", "label", "name") else 0


def _table(source: Path | Items, encoding: str | None) -> Iterator[RelationType]:
    origin, header, line, rows, _ = open_table(source, _fit, encoding)
    columns = _known_columns(header) if header else {"label": 0}
    unknown = [x for n, x in enumerate(header or ()) if n not in columns.values() and bare(x) not in REMARKS]
    advice = "a schema's header names some of phrase, label, description, head type, tail type and symmetric"
    if unknown:
        raise origin.error(line, f"the column {quote(unknown[0])} is not known; {advice}")
    for line, cells in rows:
        try:
            if any(cells[len(header or columns) :]):
                raise UserError(f"the row has more cells than there are headers; {advice}")
            yield _relation({role: cells[n] for role, n in columns.items() if n < len(cells)})
        except UserError as error:
            raise origin.error(line, error) from None


def _entries(entries: Iterable[tuple[str, Any]]) -> Iterator[dict[str, Any]]:
    """As in a descriptions file: a label's entry is its phrase, that and a description, or columns."""
    for label, entry in entries:
        if not isinstance(entry, Mapping):
            words = entry if isinstance(entry, list | tuple) else [entry]
            entry = dict(zip(("phrase", "description", "third item"), words, strict=False))
        yield {"id": label, **entry}


def _checked(relations: Iterable[RelationType], origin: object) -> list[RelationType]:
    schema = list(dict.fromkeys(relations))
    if not 0 < len(schema) <= MOST_RELATIONS:
        raise UserError(f"{origin} needs from 1 to {MOST_RELATIONS:,} relations, not {len(schema):,}")
    check_spellings(**{str(origin): [each.label for each in schema]})
    return schema


def read_schema(data: Data, encoding: str | None = None) -> list[RelationType]:
    """A table, rows, or an object or dict by label."""
    source = (
        Items("schema", _entries(data.items())) if isinstance(data, Mapping) else one_input(data, "schema")
    )
    if isinstance(source, Path) and is_json_object(source, encoding):
        entries = json_entries(source, encoding)
        is_wrapped = [bare(key) for key, _ in entries] == ["relations"] and isinstance(entries[0][1], list)
        source = Items(str(source), entries[0][1] if is_wrapped else _entries(entries))
    return _checked(_table(source, encoding), source)


def schema_of(relations: Iterable[str] | Mapping[str, str]) -> list[RelationType]:
    """From phrases, or a dict from each to its description."""
    phrases = [relations] if isinstance(relations, str) else list(relations)
    for phrase in phrases:
        if not isinstance(phrase, str) or re.fullmatch(r"\S+\.(csv|tsv|txt|jsonl?|xlsx)", phrase):
            raise UserError(f"{flag('relations')} takes phrases, not {quote(phrase)}; see {flag('schema')}")
    described = relations if isinstance(relations, Mapping) else {}
    found = (_relation({"label": phrase, "description": described.get(phrase)}) for phrase in phrases)
    return _checked(found, flag("relations"))
