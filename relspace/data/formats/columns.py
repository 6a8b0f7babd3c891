"""Which column of a table, or key of a flat record, holds what."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, product

from relspace.data.files import quote
from relspace.data.options import ReadOptions
from relspace.errors import UserError

# Usual names, compared by their letters and digits alone. Of several present, the first listed wins.
TEXT = (
    *("text", "sentence", "sent", "token", "tokens", "markedtext", "sentencetext"),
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
    *(("주어", "목적어"), ("实体1", "实体2"), ("头实体", "尾实体")),
)
_UNITS = ("", "idx", "index", "offset", "pos", "char", "token", "word", "byte")
ENTITY_FIELDS = {
    "name": ("", "name", "text", "word", "mention"),
    "start": tuple(name for unit in _UNITS for name in (f"start{unit}", f"{unit}start", f"begin{unit}")),
    "end": tuple(name for unit in _UNITS for name in (f"end{unit}", f"{unit}end")),
    "span": ("span", "pos", "offsets", "position"),
    "id": ("id", "uri", "qid"),
    "type": ("type", "ner"),
}
ENTITY_NAMES = frozenset(
    role + entity + suffix
    for role, entity, suffix in product(chain(*ROLES), ("", "entity"), chain(*ENTITY_FIELDS.values()))
)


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


def bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


@lru_cache(maxsize=16)
def _bare_names(header: tuple[str, ...]) -> list[str]:
    return [bare(column) for column in header]


def find(header: Sequence[str], names: Iterable[str]) -> str | None:
    keys = _bare_names(tuple(header))
    for name in names:
        if keys.count(name) > 1:
            raise UserError(f"two columns are named {quote(header[keys.index(name)])}; rename one")
        if name in keys:
            return header[keys.index(name)]
    return None


@lru_cache(maxsize=256)
def entity_columns(header: tuple[str, ...], role: str = "") -> EntityColumns:
    """The columns named after `role`; without one, the keys of an entity that is an object of its own."""
    prefixes = (role, f"{role}entity")
    return EntityColumns(
        **{
            field: find(header, filter(None, (prefix + suffix for suffix in suffixes for prefix in prefixes)))
            for field, suffixes in ENTITY_FIELDS.items()
        }
    )


def flagged_columns(options: ReadOptions) -> list[str]:
    offsets = options.offset_columns.split(",") if options.offset_columns else []
    if offsets and len(offsets) != 4:
        raise UserError("--offset-columns takes four names: HEAD_START,HEAD_END,TAIL_START,TAIL_END")
    return [
        *filter(None, (options.text_column, options.head_column, options.tail_column, options.label_column)),
        *offsets,
    ]


def _flagged(header: Sequence[str], name: str) -> str:
    column = name if name in header else find(header, [bare(name)])
    if column is None:
        raise UserError(f"there is no column {quote(name)}; the columns are {quote(list(header))}")
    return column


def _entities(header: tuple[str, ...], options: ReadOptions) -> list[EntityColumns]:
    usual = ([entity_columns(header, role) for role in roles] for roles in ROLES)
    pair = max(
        usual, key=lambda pair: (sum(entity.locates for entity in pair), pair != [EntityColumns()] * 2)
    )
    offsets = flagged_columns(options)[-4:] if options.offset_columns else None
    for side, name in enumerate((options.head_column, options.tail_column)):
        if name and (column := _flagged(header, name)) != pair[side].name:
            # Offsets under the usual names may belong to another entity; those named after this one do not.
            own = entity_columns(header, bare(column))
            pair[side] = replace(own if pair[side].name or own.start else pair[side], name=column)
        if offsets:
            start, end = (_flagged(header, name) for name in offsets[2 * side : 2 * side + 2])
            pair[side] = replace(pair[side], start=start, end=end, span=None)
    return pair


def find_columns(header: Sequence[str], options: ReadOptions, marked: str | None = None) -> Columns:
    """`marked` is the column whose values carry entity markers, if any does."""
    text = _flagged(header, options.text_column) if options.text_column else marked or find(header, TEXT)
    if text is None:
        raise UserError(f"no column holds the sentence; name one of {quote(list(header))} with --text-column")
    head, tail = _entities(tuple(header), options)
    if text != marked and not (head.locates and tail.locates):
        raise UserError(
            f"the columns {quote(list(header))} do not give both entities; mark them with <e1> and <e2>, "
            "or use --head-column and --tail-column, or --offset-columns"
        )
    label = _flagged(header, options.label_column) if options.label_column else find(header, LABEL)
    return Columns(text, head, tail, label, find(header, ROW_ID), find(header, TRIGGER))
