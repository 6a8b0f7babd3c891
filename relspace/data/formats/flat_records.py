"""A table row or flat record, whose entities are given by markers, by offsets or by name."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import orjson

from relspace.data.files import quote
from relspace.data.formats.benchmarks import has_chemprot_markers, parse_chemprot_markers
from relspace.data.formats.columns import (
    TEXT,
    WORD_LISTS,
    Columns,
    EntityColumns,
    entity_columns,
    find_columns,
    flagged_columns,
)
from relspace.data.formats.source import Counts
from relspace.data.instance import Entity, Instance, Word
from relspace.data.json_lines import Record, add_trigger
from relspace.data.labels import as_labels, tidy
from relspace.data.marked_text import is_marked, parse_marked
from relspace.data.mentions import check_name, nearest_pair, occurrences
from relspace.data.offsets import BLANK, GivenSpan, Offsets, readings
from relspace.data.options import ReadOptions
from relspace.data.report import ROW_ERRORS
from relspace.data.spans import Span, join_words
from relspace.data.tables import bare, find_column
from relspace.errors import UserError, flag

MAX_LITERAL_CHARACTERS = 100_000
STANFORD_COLUMNS = ("stanford_pos", "stanford_ner", "stanford_head", "stanford_deprel")
IN_TEXT, IN_WORD_LIST = readings("char", "word", "utf16", "byte"), readings("word", "char")
IN_CHARACTERS = readings("char", "utf16", "byte")

_FIELDS = EntityColumns(*vars(EntityColumns()))
_LITERAL = re.compile(r"""\s*(\{['"].*\}|\[['"].*['"]\]|\[[\d, ]*\])\s*""", re.DOTALL)
_STRING = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
_SPAN = re.compile(r"[\s\[(]*(\d+(?:\.0)?)(?:[-,:;\s]+(\d+))?[\s\])]*")


@dataclass(slots=True)
class _Cells:
    """An entity as the row gives it."""

    name: str
    start: Any
    end: Any
    id: str | None
    type: str | None


def unpack(cell: Any) -> Any:
    """The object or list that pandas or a script printed into a cell. Only literals are read, never run."""
    if (
        type(cell) is str
        and cell[-1:] in "}] \n"
        and _LITERAL.fullmatch(cell)
        and len(cell) <= MAX_LITERAL_CHARACTERS
    ):
        # Most of Python's literals differ from JSON only in their quotes, and JSON reads far faster.
        as_json = cell if '"' in cell or "\\" in cell else cell.replace("'", '"')
        try:
            return orjson.loads(as_json)
        except orjson.JSONDecodeError:
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                value = ast.literal_eval(cell.strip())
                # NumPy prints a list without commas, which Python reads as one joined string.
                joined = type(value) is list and len(value) == 1 and type(value[0]) is str
                return [ast.literal_eval(part) for part in _STRING.findall(cell)] if joined else value
    return cell


def _entity_cells(record: dict[Any, Any], columns: EntityColumns, role: str) -> _Cells:
    get = record.get
    name, start, end, span = (
        unpack(get(columns.name)),
        get(columns.start),
        get(columns.end),
        get(columns.span),
    )
    if type(name) is dict:  # the row's own columns may add offsets or a type
        inner = entity_columns(tuple(name))
        if columns.start is columns.span is columns.id is columns.type is None:
            return _entity_cells(name, inner, role)
        beside = {key: get(column) for key, column in vars(columns).items() if column and key != "name"}
        inside = {key: name[column] for key, column in vars(inner).items() if column}
        return _entity_cells(beside | inside, _FIELDS, role)
    if type(name) is list:
        is_span = [type(part) for part in name] == [int, int]
        name, span = (None, name) if is_span else (record[columns.name], span)
    if start in BLANK and span not in BLANK:
        if type(span) is list and len(span) == 2:
            start, end = span
        elif type(span) is not list and (found := _SPAN.fullmatch(str(span))):
            start, end = found[1], found[2] or end
        else:
            raise UserError(f"the {role}'s span must be a start or [start, end], not {quote(span)}")
    if type(start) is type(end) is str and start.isdecimal() and end.isdecimal():
        start, end = int(start), int(end)
    name = name.strip() if type(name) is str else tidy(name) or ""
    return _Cells(
        name, start, end, columns.id and tidy(get(columns.id)), columns.type and tidy(get(columns.type))
    )


def _annotated_words(record: Record, words: Sequence[str]) -> tuple[Word, ...]:
    columns = [unpack(record.get(name)) or [None] * len(words) for name in STANFORD_COLUMNS]
    if any(len(column) != len(words) for column in columns):
        raise UserError(f"the stanford_ lists must have one entry for each of the {len(words)} words")
    starts = accumulate((len(word) + 1 for word in words), initial=0)
    return tuple(
        Word(start, start + len(word), pos, ner, None if parent is None else int(parent), dependency)
        for start, word, pos, ner, parent, dependency in zip(starts, words, *columns, strict=False)
    )


def text_in(record: Record, column: str) -> tuple[str, Sequence[str] | None]:
    value = unpack(record.get(column))
    if type(value) is list:
        return join_words(value)
    if type(value) is dict:
        raise UserError("the sentences are stored by column; save one JSON object for each row")
    if type(value) is not str or not value.strip():
        raise UserError(f"the row has no sentence in {quote(column)}")
    return value, None


def _given_spans(records: Sequence[Record], columns: Columns) -> Iterator[GivenSpan]:
    for record in records:
        with suppress(*ROW_ERRORS):
            text, words = text_in(record, columns.text)
            for cells in [_entity_cells(record, side, "entity") for side in (columns.head, columns.tail)]:
                if cells.start not in BLANK:
                    yield GivenSpan(text, words, cells.start, cells.end, cells.name)


def _marked_column(records: Sequence[Record], options: ReadOptions) -> tuple[str | None, str | None]:
    """The column in which most records have markers, and their style."""
    for style, has_markers in (("tags", is_marked), ("ChemProt", has_chemprot_markers)):
        marked = Counter(
            column
            for record in records
            for column, value in record.items()
            if has_markers(" ".join(map(str, value)) if type(value) is list else str(value))
        )
        columns = [
            column
            for column, count in marked.items()
            if count * 2 >= len(records) and bare(column) == bare(options.text_column or column)
        ]
        if column := find_column(columns, TEXT) or (columns[0] if len(columns) == 1 else None):
            return column, style
        if columns:
            raise UserError(
                f"{quote(columns)} all hold marked sentences; choose one with {flag('text_column')}"
            )
    return None, None


class FlatParser:
    """Tells from a sample of records how they give their entities. `format` names a public set's layout."""

    def __init__(
        self,
        records: Sequence[Record],
        options: ReadOptions,
        text: str | None = None,
        inside_words: bool = False,
    ) -> None:
        options = replace(options, text_column=text) if text else options
        header = list(dict.fromkeys(key for record in records for key in record))
        marked, self._markers = _marked_column(records[:50], options)
        is_tacred = {"token", "subj_start", "obj_end"} <= set(header)
        is_klue = "end_idx" in str(records[0].get("subject_entity"))
        if (is_tacred or is_klue) and set(header).isdisjoint(flagged_columns(options)):
            options = replace(  # the columns are those of another file
                options,
                text_column=None,
                head_column=None,
                tail_column=None,
                label_column=None,
                offset_columns=None,
            )
        self._columns, self._inside_words = find_columns(records, options, marked), inside_words
        self._checks_names = not options.trust_offsets
        self.format = "ChemProt" if self._markers == "ChemProt" else None
        if self._markers:
            return
        self.format = "TACRED" if is_tacred else "KLUE-RE" if is_klue else None
        listed = any(type(unpack(record.get(self._columns.text))) is list for record in records[:50])
        words = None if listed or options.text_column else find_column(header, WORD_LISTS)
        if not any(type(unpack(record.get(words or ""))) is list for record in records[:50]):
            words = None
        possible = IN_WORD_LIST if listed else IN_CHARACTERS if words else IN_TEXT
        if is_tacred:  # Hugging Face's copy has exclusive ends
            possible = readings("word", ends=("inclusive", "exclusive"), starts=[0])
        self._offsets = Offsets.told_from(_given_spans(records, self._columns), possible, options, is_tacred)
        if words and (self._offsets.faults or is_tacred or options.offset_unit == "word"):
            columns = replace(self._columns, text=words)  # the offsets may count the words beside the text
            possible = possible if is_tacred else IN_WORD_LIST
            offsets = Offsets.told_from(_given_spans(records, columns), possible, options, is_tacred)
            if offsets.faults <= self._offsets.faults:
                self._columns, self._offsets = columns, offsets

    def _places(
        self, text: str, words: Sequence[str] | None, cells: _Cells, role: str, counts: Counts
    ) -> list[Span]:
        name, start, end = cells.name, cells.start, cells.end
        if start not in BLANK:
            return [self._offsets.span(text, words, start, end, name, role, counts)]
        if not name:
            raise UserError(f"the row gives no name or start offset for the {role}")
        if not (found := occurrences(text, name, inside_words=self._inside_words)):
            raise UserError(f"the {role} {quote(name)} is not in its sentence {quote(text)}")
        return found

    def __call__(self, record: Record, counts: Counts) -> list[Instance]:
        columns = self._columns
        text, words = text_in(record, columns.text)
        head, tail = _entity_cells(record, columns.head, "head"), _entity_cells(record, columns.tail, "tail")
        if self._markers:
            instance = (parse_marked if self._markers == "tags" else parse_chemprot_markers)(text.strip())
            for role, cells, entity in (("head", head, instance.head), ("tail", tail, instance.tail)):
                if self._checks_names:
                    check_name(instance.text, (entity.start, entity.end), cells.name, role, counts)
                entity.id, entity.type = cells.id, cells.type
        else:
            heads = self._places(text, words, head, "head", counts)
            tails = self._places(text, words, tail, "tail", counts)
            first, second = heads[0], tails[0]
            if len(heads) + len(tails) > 2:
                counts["ambiguous"] += 1
                first, second = nearest_pair(heads, tails)
            instance = Instance(text, Entity(*first, head.id, head.type), Entity(*second, tail.id, tail.type))
            if words and not record.keys().isdisjoint(STANFORD_COLUMNS):
                instance.words = _annotated_words(record, words)
        if columns.label:
            instance.labels = as_labels(unpack(record.get(columns.label)))
        if columns.id:
            instance.id = tidy(record.get(columns.id))
        if columns.trigger:
            add_trigger(instance, unpack(record.get(columns.trigger)), words)
        return [instance]
