"""Triples in any format that `extract` writes, or any table of head, relation and tail."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from relspace.data.cells import cell_text, listed
from relspace.data.containers import Records, open_records
from relspace.data.facts import ROLES, role_columns
from relspace.data.files import quote
from relspace.data.folders import check_exists
from relspace.data.inputs import Data, Items, split_inputs
from relspace.data.labels import PLAIN_NAMES
from relspace.data.report import ROW_ERRORS, explain
from relspace.data.tables import bare, open_table
from relspace.data.writing import flat_row
from relspace.errors import UserError
from relspace.extraction.schema import YES

OF_ENTITY = ("", "fullname", "id", "type", "start", "end", "documentstart", "documentend")
OF_TRIPLE = (
    ("score", "confidence", "probability"),
    ("document", "documentid", "docid", "doc", "id"),
    ("text", "sentence"),
    ("tripleid",),
    ("symmetric",),
)


class End(NamedTuple):
    """A triple's head or tail. What is not known is empty."""

    name: str
    full_name: str
    id: str
    type: str
    pos: list[int] | None
    document_pos: list[int] | None


class Triple(NamedTuple):
    head: End
    relation: str
    tail: End
    score: float | None
    document: str
    sentence: str
    id: str
    symmetric: bool


def _span(start: Any, end: Any) -> list[int] | None:
    return None if start in (None, "") else [int(start), int(end)]


def _end(name: Any, full_name: Any, id: Any, kind: Any, *offsets: Any) -> End:
    if isinstance(name, list | dict) or not (name := " ".join(cell_text(name).split())):
        raise UserError("a triple needs the names of its head and its tail")
    full_name = " ".join(cell_text(full_name).split())
    return End(name, full_name, cell_text(id), cell_text(kind), _span(*offsets[:2]), _span(*offsets[2:]))


@lru_cache(maxsize=4096)
def _relations(cell: str) -> list[str]:
    if not cell.strip():
        raise UserError("the row has no relation")
    return [each.strip() for each in listed(cell, "") if bare(each) not in PLAIN_NAMES]


@lru_cache(maxsize=256)
def _parser(columns: tuple[str, ...]) -> Callable[[dict[str, Any]], list[Triple]]:
    names = [*map(bare, columns)]
    if len(roles := role_columns(names, False)) < len(ROLES):
        raise UserError(f"a triple needs a head, a relation and a tail, and the row has {quote(columns)}")
    head, relation, tail = (columns[number] for number in roles)
    named = dict(zip(names, columns, strict=True))
    heads, tails = (
        [key, *(named.get(bare(key).removesuffix("name") + field, "") for field in OF_ENTITY[1:])]
        for key in (head, tail)
    )
    others = [next((named[name] for name in wanted if name in named), "") for wanted in OF_TRIPLE]

    def parse(row: dict[str, Any]) -> list[Triple]:
        row.pop("", None)
        score, *texts, symmetric = map(row.get, others)
        if (score := None if score in (None, "") else float(score)) is not None and not math.isfinite(score):
            raise UserError(f"the score is {score}")
        first, second = _end(*map(row.get, heads)), _end(*map(row.get, tails))
        document, sentence, own = map(cell_text, texts)
        return [
            Triple(first, label, second, score, document, sentence, own, str(symmetric).lower() in YES)
            for label in _relations(cell_text(row[relation]))
        ]

    return parse


def _records(source: Path | Items, encoding: str | None) -> Records:
    if records := open_records(source, encoding):
        return records
    table = open_table(source, lambda cells: len(role_columns([*map(bare, cells)], False)) // 3 * 3, encoding)
    header = table.header or [*ROLES]

    def decode(cells: list[str]) -> dict[str, str]:
        if any(cells[len(header) :]):
            raise UserError(f"the row has more cells than {quote(header)}; give each column a header")
        return dict(zip(header, cells + [""] * len(header), strict=False))

    return Records("table", table.origin, table.rows, decode)


def read_triples(data: Data, encoding: str | None = None) -> Iterator[Triple]:
    """A row without a relation, such as NA, gives none. A bad row is an error."""
    for source in split_inputs(data, "data"):
        if isinstance(source, Path):
            check_exists(source)
            if source.is_file() and not source.stat().st_size:  # `extract` found nothing
                continue
        _, origin, rows, decode = _records(source, encoding)
        for ordinal, (line, row) in enumerate(rows, 1):
            try:
                record = decode(row) if decode else row
                if type(record) is list and len(record) == len(ROLES):
                    record = dict(zip(ROLES, record, strict=True))
                if type(record) is not dict:
                    raise UserError(f"{quote(record)} is no triple")
                yield from _parser(tuple(flat := flat_row(record)))(flat)
            except ROW_ERRORS as error:
                raise origin.error(line, explain(error), ordinal) from None
