"""A table row or flat record, whose entities are given by markers, by offsets or by name."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import orjson

from relspace.data.files import quote
from relspace.data.formats.benchmarks import parse_chemprot_markers
from relspace.data.formats.columns import Columns, EntityColumns, entity_columns
from relspace.data.formats.source import Counts
from relspace.data.instance import Entity, Instance, Word
from relspace.data.json_lines import Record, add_trigger
from relspace.data.labels import as_labels, tidy
from relspace.data.marked_text import parse_marked
from relspace.data.mentions import check_name, choose_pair, inside_word, occurrences
from relspace.data.spans import Span, character_span, checked_span, join_words, whole_number, word_span
from relspace.errors import UserError

MAX_LITERAL_CHARACTERS = 100_000
STANFORD_COLUMNS = ("stanford_pos", "stanford_ner", "stanford_head", "stanford_deprel")

_LITERAL = re.compile(r"""\s*(\{['"].*\}|\[['"].*['"]\]|\[[\d, ]*\])\s*""", re.DOTALL)
_STRING = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
_TWO_NUMBERS = re.compile(r"[\s\[(]*(\d+)[-,:;\s]+(\d+)[\s\])]*")
BLANK = (None, "")
NAME_THE_CONVENTION = (
    "give --offset-unit, --offset-end and --offset-start, or add columns with the entities' names"
)


class Mention(NamedTuple):
    """An entity as the row gives it."""

    name: str
    start: Any
    end: Any
    id: str | None
    type: str | None


def unpack(cell: Any) -> Any:
    """The object or list that pandas or a script printed into a cell. Only literals are read, never run."""
    if type(cell) is str and len(cell) <= MAX_LITERAL_CHARACTERS and _LITERAL.fullmatch(cell):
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


def _mention(record: dict[Any, Any], columns: EntityColumns, role: str) -> Mention:
    name = unpack(record.get(columns.name))
    if type(name) is dict:
        return _mention(name, entity_columns(tuple(name)), role)
    start, end, span = record.get(columns.start), record.get(columns.end), record.get(columns.span)
    if type(name) is list:
        is_span = [type(part) for part in name] == [int, int]
        name, span = (None, name) if is_span else (record[columns.name], span)
    if start is None and span not in BLANK:
        found = _TWO_NUMBERS.fullmatch(span) if type(span) is str else None
        if not found and (type(span) is not list or len(span) != 2):
            raise UserError(f"the {role}'s span must be [start, end], not {quote(span)}")
        start, end = found.groups() if found else span
    name = name.strip() if type(name) is str else tidy(name) or ""
    return Mention(name, start, end, tidy(record.get(columns.id)), tidy(record.get(columns.type)))


def _annotated_words(record: Record, words: Sequence[str]) -> tuple[Word, ...]:
    columns = [unpack(record.get(name)) or [None] * len(words) for name in STANFORD_COLUMNS]
    if any(len(column) != len(words) for column in columns):
        raise UserError(f"the stanford_ lists must have one entry for each of the {len(words)} words")
    starts = accumulate((len(word) + 1 for word in words), initial=0)
    return tuple(
        Word(start, start + len(word), pos, ner, None if parent is None else int(parent), dependency)
        for start, word, pos, ner, parent, dependency in zip(starts, words, *columns, strict=False)
    )


@dataclass(frozen=True)
class Layout:
    columns: Columns
    markers: str | None = None  # "tags" or "ChemProt"
    unit: str = "char"
    inclusive: bool = False
    first: int = 0
    guessed: bool = False  # the way of counting was told from a sample
    inside_words: bool = False

    def text(self, record: Record) -> tuple[str, Sequence[str] | None]:
        value = unpack(record.get(self.columns.text))
        if type(value) is list:
            return join_words(value)
        if type(value) is dict:
            raise UserError("the sentences are stored by column; save one JSON object for each row")
        if type(value) is not str or not value.strip():
            raise UserError(f"the row has no sentence in {quote(self.columns.text)}")
        return value, None

    def mentions(self, record: Record) -> tuple[Mention, Mention]:
        return _mention(record, self.columns.head, "head"), _mention(record, self.columns.tail, "tail")

    def offsets(self, text: str, words: Sequence[str] | None, mention: Mention, role: str) -> Span:
        start = whole_number(mention.start, role) - self.first
        if mention.end in BLANK and mention.name:
            end = start + len(mention.name.split() if self.unit == "word" else mention.name)
        else:
            end = whole_number(mention.end, role) - self.first + self.inclusive
        if words is not None and self.unit == "word":
            return word_span(words, start, end, role)
        return character_span(text, start, end, self.unit, role)

    def _places(
        self, text: str, words: Sequence[str] | None, mention: Mention, role: str, counts: Counts
    ) -> list[Span]:
        if mention.start not in BLANK:
            span = checked_span(text, *self.offsets(text, words, mention, role), role)
            if mention.name:
                check_name(text, span, mention.name, role, counts)
            elif self.guessed and (inside_word(text, span[0]) or inside_word(text, span[1])):
                held = quote(text[span[0] : span[1]])
                raise UserError(
                    f"the {role}'s span {held} cuts a word; if that is meant, {NAME_THE_CONVENTION}"
                )
            return [span]
        if not mention.name:
            raise UserError(f"the row gives no name or start offset for the {role}")
        found = occurrences(text, mention.name, inside_words=self.inside_words)
        if not found:
            raise UserError(f"the {role} {quote(mention.name)} is not in its sentence {quote(text)}")
        return found

    def parse(self, record: Record, counts: Counts) -> list[Instance]:
        text, words = self.text(record)
        head, tail = self.mentions(record)
        if self.markers:
            instance = (parse_marked if self.markers == "tags" else parse_chemprot_markers)(text.strip())
            for role, mention, entity in (("head", head, instance.head), ("tail", tail, instance.tail)):
                check_name(instance.text, (entity.start, entity.end), mention.name, role, counts)
                entity.id, entity.type = mention.id, mention.type
        else:
            heads = self._places(text, words, head, "head", counts)
            tails = self._places(text, words, tail, "tail", counts)
            counts["ambiguous"] += len(heads) + len(tails) > 2
            first, second = choose_pair(heads, tails)
            instance = Instance(text, Entity(*first, head.id, head.type), Entity(*second, tail.id, tail.type))
            if words and not record.keys().isdisjoint(STANFORD_COLUMNS):
                instance.words = _annotated_words(record, words)
        if self.columns.label:
            instance.labels = as_labels(unpack(record.get(self.columns.label)))
        if self.columns.id:
            instance.id = tidy(record.get(self.columns.id))
        if self.columns.trigger:
            add_trigger(instance, unpack(record.get(self.columns.trigger)), words)
        return [instance]
