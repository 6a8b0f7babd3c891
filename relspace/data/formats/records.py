"""Telling the format of JSON, Parquet or table records by their keys."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from relspace.data.formats import benchmarks, distant, entity_pairs
from relspace.data.formats.columns import LABEL, find, flagged_columns
from relspace.data.formats.layouts import find_layout
from relspace.data.formats.source import Counts, Parser
from relspace.data.instance import Instance
from relspace.data.json_lines import Record, parse_record
from relspace.data.labels import unrelated_label
from relspace.data.mentions import inside_word
from relspace.data.options import ReadOptions
from relspace.data.report import ROW_ERRORS
from relspace.errors import UserError

CP = "CP/MTB"


def _parse_opennre(record: Record, counts: Counts) -> tuple[Instance]:
    return (parse_record(record, counts),)


def _names_confirm(record: Record) -> bool:
    counts = Counter[str]()
    try:
        parse_record(record, counts)
        return bool(record["h"].get("name")) and not counts
    except ROW_ERRORS:
        return False


def _parse_by_token(record: Record, counts: Counts) -> tuple[Instance]:
    return (parse_record({**record, "text": None}, counts),)


def _counts_characters(record: Record) -> bool:
    """Whether the offsets into `text` hold the names or, without names, cut no word."""
    try:
        instance = parse_record(record, Counter())
    except ROW_ERRORS:
        return False
    places = (instance.head.start, instance.head.end, instance.tail.start, instance.tail.end)
    return bool(record["h"].get("name")) or not any(inside_word(instance.text, place) for place in places)


def _is_plain_opennre(record: Record, options: ReadOptions) -> bool:
    """Options meant for a table must not change how a standard file in the same command is read."""
    if (record.keys() - {"text", "token", "relation"}) & set(flagged_columns(options)):
        return False
    if find(list(record), LABEL) not in (None, "relation", "r", "label"):
        return False
    return not (options.offset_unit or options.offset_end or options.offset_start) or _names_confirm(record)


def named_format(record: Any, options: ReadOptions) -> tuple[str, Parser] | None:
    if type(record) is list:
        is_dialogue = len(record) == 2 and all(type(part) is list for part in record)
        return ("DialogRE", benchmarks.parse_dialogre) if is_dialogue else None
    if type(record) is not dict:
        return None
    lists = {key for key, value in record.items() if type(value) is list}
    for name, keys, parse_pairs in (
        ("DocRED", {"sents", "vertexSet"}, entity_pairs.parse_docred),
        ("SciERC", {"sentences", "ner"}, entity_pairs.parse_scierc),
        ("CrossRE", {"sentence", "ner"}, entity_pairs.parse_crossre),
    ):
        if keys <= lists:
            return name, partial(parse_pairs, no_relation=unrelated_label(options.no_relation))
    if "evidences" in lists:
        return "T-REx", distant.parse_trex
    if "triples" in lists and "text" in record:
        return "REBEL", distant.parse_rebel
    if {"h", "t"} <= lists and len(record["h"]) == 3:
        return "FewRel", _parse_opennre
    place = record["h"].get("pos") if type(record.get("h")) is dict else None
    if type(place) is list and not record.keys().isdisjoint(("text", "token", "tokens")):
        if "tokens" in lists and place and type(place[0]) is list:
            return CP, distant.parse_cp
        if _is_plain_opennre(record, options):
            if "text" not in record or _counts_characters(record):
                return "OpenNRE", _parse_opennre
            if not lists.isdisjoint(("token", "tokens")):
                return "OpenNRE", _parse_by_token
    return None


def recognise(sample: Sequence[Any], options: ReadOptions) -> tuple[str | None, Parser]:
    """The format's name, unless it is a plain table, and its parser."""
    votes = [named_format(record, options) for record in sample[:20]]
    if votes.count(None) * 2 <= len(votes) and (named := next(filter(None, votes), None)):
        return named
    records = [record for record in sample if type(record) is dict]
    if not records:
        raise UserError("the file holds no JSON object with a sentence")
    name, layout = find_layout(records, options)
    return name, layout.parse
