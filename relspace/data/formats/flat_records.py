"""A table row or flat record, whose entities are given by markers, by offsets or by name."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

import orjson

from relspace.data.files import quote
from relspace.data.formats.benchmarks import has_chemprot_markers, parse_chemprot_markers
from relspace.data.formats.columns import Columns, EntityColumns, bare, entity_columns, find_columns
from relspace.data.formats.source import Counts
from relspace.data.instance import Entity, Instance, Word
from relspace.data.json_lines import Record
from relspace.data.labels import as_labels, tidy
from relspace.data.marked_text import is_marked, parse_marked
from relspace.data.mentions import check_name, choose_pair, inside_word, occurrences
from relspace.data.options import ReadOptions
from relspace.data.report import ROW_ERRORS
from relspace.data.spans import Span, character_span, checked_span, join_words, whole_number, word_span
from relspace.errors import UserError

MAX_LITERAL_CHARACTERS = 100_000
STANFORD_COLUMNS = ("stanford_pos", "stanford_ner", "stanford_head", "stanford_deprel")

_LITERAL = re.compile(r"""\s*(\{['"].*\}|\[['"].*['"]\])\s*""", re.DOTALL)
_TWO_NUMBERS = re.compile(r"[\s\[(]*(\d+)[-,:;\s]+(\d+)[\s\])]*")
_BLANK = (None, "")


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
        for decode in (orjson.loads, ast.literal_eval):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                return decode(cell.strip())
    return cell


def _mention(record: dict[Any, Any], columns: EntityColumns, role: str) -> Mention:
    name = unpack(record.get(columns.name))
    if type(name) is dict:
        return _mention(name, entity_columns(tuple(name)), role)
    start, end, span = record.get(columns.start), record.get(columns.end), record.get(columns.span)
    if start is None and span not in _BLANK:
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
    inside_words: bool = False

    def text(self, record: Record) -> tuple[str, Sequence[str] | None]:
        value = unpack(record[self.columns.text])
        if type(value) is list:
            return join_words(value)
        if type(value) is not str or not value.strip():
            raise UserError(f"the row has no sentence in {quote(self.columns.text)}")
        return value, None

    def mentions(self, record: Record) -> dict[str, Mention]:
        return {
            "head": _mention(record, self.columns.head, "head"),
            "tail": _mention(record, self.columns.tail, "tail"),
        }

    def offsets(self, text: str, words: Sequence[str] | None, mention: Mention, role: str) -> Span:
        start = whole_number(mention.start, role)
        if mention.end in _BLANK and mention.name:
            end = start + len(mention.name.split() if self.unit == "word" else mention.name)
        else:
            end = whole_number(mention.end, role) + self.inclusive
        if words is not None and self.unit == "word":
            return word_span(words, start, end, role)
        return character_span(text, start, end, self.unit, role)

    def _places(
        self, text: str, words: Sequence[str] | None, mention: Mention, role: str, counts: Counts
    ) -> list[Span]:
        if mention.start not in _BLANK:
            span = checked_span(text, *self.offsets(text, words, mention, role), role)
            check_name(text, span, mention.name, role, counts)
            return [span]
        if not mention.name:
            raise UserError(f"the row gives no name or start offset for the {role}")
        found = occurrences(text, mention.name, inside_words=self.inside_words)
        if not found:
            raise UserError(f"the {role} {quote(mention.name)} is not in its sentence {quote(text)}")
        return found

    def parse(self, record: Record, counts: Counts) -> list[Instance]:
        text, words = self.text(record)
        mentions = self.mentions(record)
        if self.markers:
            instance = (parse_marked if self.markers == "tags" else parse_chemprot_markers)(text.strip())
            for (role, mention), entity in zip(mentions.items(), (instance.head, instance.tail), strict=True):
                check_name(instance.text, (entity.start, entity.end), mention.name, role, counts)
        else:
            heads, tails = (
                self._places(text, words, mention, role, counts) for role, mention in mentions.items()
            )
            counts["ambiguous"] += len(heads) + len(tails) > 2
            head, tail = choose_pair(heads, tails)
            instance = Instance(text, Entity(*head), Entity(*tail))
            if words and not record.keys().isdisjoint(STANFORD_COLUMNS):
                instance.words = _annotated_words(record, words)
        instance.head.id, instance.head.type = mentions["head"].id, mentions["head"].type
        instance.tail.id, instance.tail.type = mentions["tail"].id, mentions["tail"].type
        if self.columns.label:
            instance.labels = as_labels(unpack(record.get(self.columns.label)))
        if self.columns.id:
            instance.id = tidy(record.get(self.columns.id))
        return [instance]


class Fit(NamedTuple):
    """How badly a way of counting offsets suits a sample: spans that are wrong, cut, or end oddly."""

    faults: tuple[int, int, int]
    spans: list[Span]


def _fit(layout: Layout, sample: list[tuple[str, Sequence[str] | None, Mention]]) -> Fit:
    wrong, cut, spans, odd = 0, 0, [], Counter[str]()
    for text, words, mention in sample:
        try:
            start, end = layout.offsets(text, words, mention, "entity")
            spans.append(checked_span(text, start, end, "entity"))
            check_name(text, spans[-1], mention.name, "entity", odd)
        except ROW_ERRORS:
            wrong += 1
            continue
        cut += spans[-1] != (start, end) or inside_word(text, start) or inside_word(text, end)
        odd["punctuation"] += not mention.name and text[end - 1] in ",.;:!?，。、；：！？"
    return Fit((wrong, cut, odd.total()), spans)


def _with_convention(
    layout: Layout, records: Sequence[Record], options: ReadOptions, inclusive: bool | None
) -> Layout:
    """Take the unit and end of offsets from the options, or else from what suits the records best."""
    sample = []
    for record in records:
        with suppress(*ROW_ERRORS):
            sample += [
                (*layout.text(record), m) for m in layout.mentions(record).values() if m.start not in _BLANK
            ]
    listed = bool(sample) and sample[0][1] is not None
    units = (
        [options.offset_unit]
        if options.offset_unit
        else ["word"] * listed + ["char", "word", "utf16", "byte"]
    )
    ends = [options.offset_end == "inclusive"] if options.offset_end else [bool(inclusive), not inclusive]
    candidates = [replace(layout, unit=unit, inclusive=end) for unit in dict.fromkeys(units) for end in ends]
    if len(candidates) == 1 or not sample:
        return candidates[0]
    fits = {candidate: _fit(candidate, sample) for candidate in candidates}
    best = min(fits, key=lambda candidate: (sum(fits[candidate].faults[:2]), fits[candidate].faults))
    (wrong, cut, _), spans = fits[best]
    if inclusive is not None or any(mention.name for *_, mention in sample) or wrong * 2 > len(sample):
        return best  # the format or the names settle it, or reading will name the first bad row
    flags = "give --offset-unit and --offset-end, or add columns with the entities' names"
    if cut * 2 > len(sample):
        raise UserError(f"most offsets cut a word, however they are counted (they start from 0); {flags}")
    if any(fit.faults == fits[best].faults and fit.spans != spans for fit in fits.values()):
        raise UserError(f"the offsets can be read in more than one way; {flags}")
    return best


def marked_column(records: Sequence[Record], options: ReadOptions) -> tuple[str | None, str | None]:
    """The column in which most records have markers, and their style."""
    for style, has_markers in (("tags", is_marked), ("ChemProt", has_chemprot_markers)):
        marked = Counter(
            column
            for record in records
            for column, value in record.items()
            if has_markers(" ".join(map(str, value)) if type(value) is list else str(value))
        )
        for column, count in marked.most_common():
            if count * 2 >= len(records) and (
                not options.text_column or bare(column) == bare(options.text_column)
            ):
                return column, style
    return None, None


def find_layout(records: Sequence[Record], options: ReadOptions) -> tuple[str | None, Layout]:
    """The layout of a sample of records, and the name of the public format that it is, if any."""
    header = list(dict.fromkeys(key for record in records for key in record))
    marked, style = marked_column(records[:50], options)
    layout = Layout(find_columns(header, options, marked), style)
    if style:
        return "ChemProt" if style == "ChemProt" else None, layout
    name = None
    if {"token", "subj_start", "obj_end"} <= set(header):
        name = "TACRED"
    elif "end_idx" in str(records[0].get("subject_entity")):
        name = "KLUE-RE"
    return name, _with_convention(layout, records, options, True if name else None)
