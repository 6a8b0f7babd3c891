"""Telling the format of JSON, Parquet or table records by their keys."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from relspace.data.files import quote
from relspace.data.formats import benchmarks, distant, entity_pairs, tools
from relspace.data.formats.columns import LABEL, find_swap_column, flagged_columns, swaps
from relspace.data.formats.flat_records import IN_CHARACTERS, IN_TEXT, IN_WORD_LIST, FlatParser
from relspace.data.formats.source import Counts, Parser
from relspace.data.instance import Instance
from relspace.data.json_lines import Record, parse_record, parse_usual_line, text_of
from relspace.data.labels import unrelated_label
from relspace.data.offsets import GivenSpan, Offsets
from relspace.data.options import ReadOptions
from relspace.data.report import ROW_ERRORS
from relspace.data.tables import find_column
from relspace.errors import UserError

CP, OPENNRE = "CP/MTB", "OpenNRE"
VOTERS = 20
PAIR_PARSERS = {
    "DocRED": entity_pairs.parse_docred,
    "SciERC": entity_pairs.parse_scierc,
    "CrossRE": entity_pairs.parse_crossre,
}
PARSERS: dict[str, Parser] = {
    "DialogRE": benchmarks.parse_dialogre,
    "T-REx": distant.parse_trex,
    "REBEL": distant.parse_rebel,
    "FewRel": lambda record, counts: [parse_record(record, counts)],
    CP: distant.parse_cp,
}
# The keys that hold lists in each format's records.
LIST_KEYS = {
    "DocRED": {"sents", "vertexSet"},
    "SciERC": {"sentences", "ner"},
    "CrossRE": {"sentence", "ner"},
    "T-REx": {"evidences"},
}


def named_format(record: Any, options: ReadOptions) -> str | None:
    if type(record) is list:
        return "DialogRE" if len(record) == 2 and all(type(part) is list for part in record) else None
    if type(record) is not dict:
        return None
    lists = {key for key, value in record.items() if type(value) is list}
    if name := next((name for name, keys in LIST_KEYS.items() if keys <= lists), None):
        return name
    if "triples" in lists and "surfaceform" in str(record["triples"][:1] or record.get("entities")):
        return "REBEL"
    if {"h", "t"} <= lists and len(record["h"]) == 3:
        return "FewRel"
    place = record["h"].get("pos") if type(record.get("h")) is dict else None
    if type(place) is list and not record.keys().isdisjoint(("text", "token", "tokens")):
        if "tokens" in lists and place and type(place[0]) is list:
            return CP
        # Options meant for a table must not change how a standard file in the same command is read.
        is_named = (record.keys() - {"text", "token", "relation"}) & set(flagged_columns(options))
        is_plain = not is_named and find_column(list(record), LABEL) in (None, "relation", "r", "label")
        return OPENNRE if is_plain else None
    return tools.format_of(record, lists)


def _opennre_spans(records: Sequence[Record], listed: bool) -> Iterator[GivenSpan]:
    for record in records:
        with suppress(*ROW_ERRORS):
            text, words = text_of(record)
            for entity in (record["h"], record["t"]) if listed == (words is not None) else ():
                yield GivenSpan(text, words, entity["pos"][0], entity["pos"][1], entity.get("name"))


def _opennre_parser(records: Sequence[Record], options: ReadOptions) -> Parser:
    has_both = any("text" in record and ("token" in record or "tokens" in record) for record in records)
    possible = IN_CHARACTERS if has_both else IN_TEXT
    in_text = Offsets.told_from(_opennre_spans(records, False), possible, options, own=True)
    if by_token := has_both and (in_text.faults or options.offset_unit == "word"):
        records = [record | {"text": None} for record in records]
    in_words = Offsets.told_from(_opennre_spans(records, True), IN_WORD_LIST, options, own=True)
    if by_token and in_words.faults <= in_text.faults:
        return lambda record, counts: [parse_record(record | {"text": None}, counts, in_text, in_words)]
    if not any(map(parse_usual_line, records[:VOTERS])):
        return lambda record, counts: [parse_record(record, counts, in_text, in_words)]
    return lambda record, counts: [
        parse_usual_line(record) or parse_record(record, counts, in_text, in_words)
    ]


def _swapped(record: Record, counts: Counts, parse: Parser, column: str) -> Sequence[Instance]:
    instances = parse(record, counts)
    for instance in instances if swaps(record.get(column)) else ():
        instance.head, instance.tail = instance.tail, instance.head
    return instances


def recognise(sample: Sequence[Any], options: ReadOptions) -> tuple[str | None, Parser]:
    """The format's name, unless it is a plain table, and its parser."""
    # An empty list of relations shows nothing of its format.
    telling = [x for x in sample if type(x) is not dict or [] not in map(x.get, tools.RELATION_LISTS)]
    votes = [named_format(record, options) for record in (telling or sample)[:VOTERS]]
    name = next(filter(None, votes), None) if votes.count(None) * 2 <= len(votes) else None
    if "REBEL" in votes:  # an abstract without triples shows nothing of its format
        name = "REBEL"
    if name in PARSERS:
        return name, PARSERS[name]
    if name in PAIR_PARSERS:
        return name, partial(PAIR_PARSERS[name], no_relation=unrelated_label(options.no_relation))
    if not (records := [record for record in sample if type(record) is dict]):
        raise UserError(f"expected objects with keys such as text, head and tail, found {quote(sample[0])}")
    if name and name != OPENNRE:
        return name, tools.parser_of(name, records, options)
    column = find_swap_column(records, options)
    if name:
        parse = _opennre_parser(records, options)
    else:
        parse = flat = FlatParser(records, options)
        name = flat.format
    return name, partial(_swapped, parse=parse, column=column) if column else parse
