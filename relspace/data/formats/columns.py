"""Which column of a table, or key of a flat record, holds what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, product
from typing import Any

from relspace.data.cells import cell_text
from relspace.data.files import quote
from relspace.data.labels import OFF, without_zero_fraction
from relspace.data.options import ReadOptions
from relspace.data.tables import bare, find_column
from relspace.errors import UserError, flag

# Usual names, compared by their letters and digits alone. Of several present, the first listed wins.
WORD_LISTS = ("token", "tokens", "words")
TEXT = (
    *("text", "sentence", "sent", "token", "tokens", "markedtext", "sentencetext", "senttext"),
    *("context", "content", "input", "words", "문장", "句子", "文本"),
)
LABEL = (
    *("relation", "relations", "relationname", "relationtype", "relationlabel", "relationship"),
    *("label", "labels", "predicate", "rel", "r", "class", "relationid", "goldlabel", "관계", "关系"),
)
TRIGGER = ("trigger", "triggerword", "triggertext")
ROW_ID = ("id", "guid", "uid")
ROLES = (
    *(("head", "tail"), ("h", "t"), ("subject", "object"), ("subj", "obj"), ("sub", "obj")),
    *(("e1", "e2"), ("entity1", "entity2"), ("ent1", "ent2"), ("arg1", "arg2"), ("source", "target")),
    *(("em1", "em2"), ("주어", "목적어"), ("实体1", "实体2"), ("头实体", "尾实体")),
)
_UNITS = ("", "idx", "index", "offset", "pos", "char", "token", "word", "byte")
ENTITY_FIELDS = {
    "name": ("", "name", "text", "word", "mention"),
    "start": tuple(name for unit in _UNITS for name in (f"start{unit}", f"{unit}start", f"begin{unit}")),
    "end": tuple(name for unit in _UNITS for name in (f"end{unit}", f"{unit}end")),
    "span": ("span", "pos", "offsets", "position", "offset", "charspan"),
    "id": ("id", "uri", "qid"),
    "type": ("type", "ner"),
}
ENTITY_NAMES = frozenset(
    role + entity + suffix
    for role, entity, suffix in product(chain(*ROLES), ("", "entity"), chain(*ENTITY_FIELDS.values()))
)

_LIKE_OFFSETS = re.compile(r"start|begin|end|offset|span|pos|idx|index|loc|from|to$")
_NUMBERS = re.compile(r"[\s\[(]*(\d+)(?:\.0|[-,:;\s]+\d+)*[\s\])]*")
_LIKE_SWAP = re.compile(
    r"(is|rel|relation)?(invert(ed)?|inverse|reversed?|swap(ped)?|flip(ped)?|dir(ection)?|order)"
    r"(rel|relation|pair|args|entities|direction)?"
)
# In lower case, and without spaces and brackets.
_KEEPS = {"", "0", "false", "no", "n", "right", "forward", "e1,e2", "e1->e2", "e1-e2", "->", "l2r"}
_SWAPS = {"1", "true", "yes", "y", "left", "backward", "e2,e1", "e2->e1", "e2-e1", "<-", "r2l"}
_SWAPS |= {"reverse", "reversed", "inverse", "inverted"}


@dataclass(frozen=True)
class EntityColumns:
    name: str | None = None
    start: str | None = None
    end: str | None = None
    span: str | None = None
    id: str | None = None
    type: str | None = None

    @property
    def locates(self) -> bool:
        return bool(self.name or self.span or (self.start and self.end))


@dataclass(frozen=True)
class Columns:
    text: str
    head: EntityColumns
    tail: EntityColumns
    label: str | None
    id: str | None
    trigger: str | None


@lru_cache(maxsize=256)
def entity_columns(header: tuple[str, ...], role: str = "") -> EntityColumns:
    """The columns named after `role`; without one, the keys of an entity that is an object of its own."""
    prefixes = (role, f"{role}entity")
    known = set(map(bare, header)) - {""}
    return EntityColumns(
        **{
            field: find_column(header, [name for x in suffixes for y in prefixes if (name := y + x) in known])
            for field, suffixes in ENTITY_FIELDS.items()
        }
    )


def _offset_columns(options: ReadOptions) -> list[str]:
    names = [] if options.offset_columns in (None, OFF) else str(options.offset_columns).split(",")
    if len(names) not in (0, 2, 4):
        raise UserError(
            f"{flag('offset_columns')} takes HEAD_START,HEAD_END,TAIL_START,TAIL_END, "
            "or two columns that each hold a start or a span"
        )
    return names


def flagged_columns(options: ReadOptions) -> list[str]:
    named = (options.text_column, options.head_column, options.tail_column, options.label_column)
    return [*filter(None, named), *_offset_columns(options)]


def flagged(header: Sequence[str], name: str) -> str:
    column = name if name in header else find_column(header, [bare(name)])
    if column is None:
        raise UserError(f"there is no column {quote(name)}; the columns are {quote(list(header))}")
    return column


def _entities(header: tuple[str, ...], options: ReadOptions) -> list[EntityColumns]:
    usual = ([entity_columns(header, role) for role in roles] for roles in ROLES)
    pair = max(
        usual, key=lambda pair: (sum(entity.locates for entity in pair), pair != [EntityColumns()] * 2)
    )
    offsets = [flagged(header, name) for name in _offset_columns(options)]
    for side, name in enumerate((options.head_column, options.tail_column)):
        if name and (column := flagged(header, name)) != pair[side].name:
            # Offsets under the usual names may belong to another entity; those named after this one do not.
            own = entity_columns(header, bare(column))
            pair[side] = replace(own if pair[side].name or own.start or own.span else pair[side], name=column)
        if options.offset_columns:
            start, end = offsets[2 * side : 2 * side + 2] if len(offsets) == 4 else (None, None)
            pair[side] = replace(
                pair[side], start=start, end=end, span=offsets[side] if len(offsets) == 2 else None
            )
    return pair


def _no_entities(header: Sequence[str], records: Sequence[dict[str, Any]], text: str) -> UserError:
    """Advises options only where the rows have columns that they could name."""

    def could_locate(key: str) -> bool:
        cells = ((cell_text(x.get(key)).strip(), cell_text(x.get(text))) for x in records)
        return any(_NUMBERS.fullmatch(a) or (bare(a) and bare(a) in bare(b)) for a, b in cells)

    if sum(could_locate(key) for key in header if key != text and bare(key) not in (*LABEL, *ROW_ID)) > 1:
        advice = (
            f"name them with {flag('head_column')} and {flag('tail_column')}, or {flag('offset_columns')}"
        )
    elif len(header) > 3 or any(type(value) in (list, dict) for value in records[0].values()):
        advice = f"the first row is {quote(records[0])}, in no layout that is known"
    else:
        advice = "mark them with <e1> and <e2>, or find them in the raw text with `relspace extract`"
    return UserError(f"the columns {quote(list(header))} do not give both entities; {advice}")


def _check_no_offsets_unused(columns: Columns, records: Sequence[dict[str, Any]]) -> None:
    def holds_offsets(key: str) -> bool:
        cells = [(cell_text(x[key]), len(cell_text(x.get(columns.text)))) for x in records if key in x]
        numbers = [(_NUMBERS.fullmatch(cell), length) for cell, length in cells if cell]
        return bool(numbers) and all(found and int(found[1]) <= 4 * length for found, length in numbers)

    used = {columns.label, columns.id, *vars(columns.head).values(), *vars(columns.tail).values()}
    keys = dict.fromkeys(key for record in records for key in record if key not in used)
    unused = [key for key in keys if _LIKE_OFFSETS.search(bare(key)) and holds_offsets(key)]
    if len(unused) > 1:
        raise UserError(
            f"the columns {quote(unused)} look like offsets; name the head's and the tail's with "
            f"{flag('offset_columns')}, or set {flag('offset_columns', OFF)} to find the entities by name"
        )


def find_columns(
    records: Sequence[dict[str, Any]], options: ReadOptions, marked: str | None = None
) -> Columns:
    """`marked` is the column whose values carry entity markers, if any does."""
    header = tuple(dict.fromkeys(key for record in records for key in record))
    text = (
        flagged(header, options.text_column) if options.text_column else marked or find_column(header, TEXT)
    )
    if text is None:
        texts = [key for key in header if any(type(x.get(key)) is str and " " in x[key] for x in records)]
        advice = f"name one with {flag('text_column')}" if texts else f"the first row is {quote(records[0])}"
        raise UserError(f"no column holds the sentence among {quote(list(header))}; {advice}")
    head, tail = _entities(header, options)
    if text != marked and not (head.locates and tail.locates):
        raise _no_entities(header, records[:20], text)
    label = flagged(header, options.label_column) if options.label_column else find_column(header, LABEL)
    columns = Columns(text, head, tail, label, find_column(header, ROW_ID), find_column(header, TRIGGER))
    if text != marked and not options.offset_columns and not all(x.start or x.span for x in (head, tail)):
        _check_no_offsets_unused(columns, records)
    return columns


def _direction(value: object) -> str:
    return without_zero_fraction(re.sub(r"[\s()]", "", cell_text(value).lower()))


def swaps(value: object) -> bool:
    if (word := _direction(value)) not in _SWAPS and word not in _KEEPS:
        raise UserError(f"{quote(value)} does not say whether to swap head and tail; use 1 and 0")
    return word in _SWAPS


def likely_swap_column(records: Sequence[dict[str, Any]]) -> str | None:
    for key in dict.fromkeys(key for record in records for key in record):
        if _LIKE_SWAP.fullmatch(bare(key)):
            words = {_direction(record.get(key)) for record in records} - {""}
            if words and (words <= _SWAPS | _KEEPS or (bare(key) != "order" and words & _SWAPS)):
                return key
    return None


def find_swap_column(records: Sequence[dict[str, Any]], options: ReadOptions) -> str | None:
    """A column that may swap the pair is neither used nor ignored unasked."""
    header = list(dict.fromkeys(key for record in records for key in record))
    if options.swap_column == OFF:
        return None
    if options.swap_column and (column := find_column(header, [bare(options.swap_column)])):
        return column
    if column := likely_swap_column(records):
        raise UserError(
            f"the column {quote(column)} may say that head and tail change places; to swap them where it is "
            f"1, true or left, set {flag('swap_column', column)}, or else {flag('swap_column', OFF)}"
        )
    return None
