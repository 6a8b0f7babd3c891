"""Rows in memory: instances, marked sentences and records, in any mixture."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from relspace.data.files import quote
from relspace.data.formats.records import recognise
from relspace.data.formats.source import Counts, Parser
from relspace.data.inputs import plain
from relspace.data.instance import Entity, Instance
from relspace.data.labels import as_labels, tidy
from relspace.data.marked_text import parse_marked
from relspace.data.mentions import cuts_word
from relspace.data.options import ReadOptions
from relspace.data.spans import checked_span
from relspace.errors import UserError


def check_instance(instance: Instance) -> None:
    """Raises any of ROW_ERRORS."""
    text = instance.text
    if not isinstance(text, str):
        raise UserError(f"the text is {quote(text)}")
    if not text.isascii():
        text.encode()
    for role, entity in ("head", instance.head), ("tail", instance.tail):
        start, end = entity.start, entity.end
        if not (type(start) is type(end) is int and 0 <= start < end <= len(text)) or text[start].isspace():
            checked_span(text, start, end, role)
        if not instance.inside_words and cuts_word(text, start, end):
            raise UserError(
                f"the {role}'s span {quote(text[start:end])} cuts a word; "
                "if that is meant, make the Instance with inside_words=True"
            )


def _tidy_copy(instance: Instance) -> Instance:
    text = instance.text
    head, tail = (
        Entity(*checked_span(text, each.start, each.end, "entity"), tidy(each.id), tidy(each.type))
        for each in (instance.head, instance.tail)
    )
    labels, name = plain([instance.labels, instance.id])
    trigger = instance.trigger and checked_span(text, *instance.trigger, "trigger")
    return replace(instance, head=head, tail=tail, labels=as_labels(labels), id=tidy(name), trigger=trigger)


class ItemParser:
    def __init__(self, sample: Sequence[Any], options: ReadOptions) -> None:
        self._sample, self._options = sample, options

    @cached_property
    def of_records(self) -> tuple[str | None, Parser] | None:
        records = []
        for item in self._sample:
            with suppress(UserError):
                if not isinstance(item, Instance | str) and type(record := plain(item)) in (dict, list):
                    records.append(record)
        return recognise(records, self._options) if records else None

    def __call__(self, item: Any, counts: Counts) -> Sequence[Instance]:
        if isinstance(item, Instance):
            check_instance(item)
            return [_tidy_copy(item)]
        if type(value := plain(item)) is str:
            return [parse_marked(value)]
        if type(value) not in (dict, list) or not self.of_records:
            raise UserError(f"expected a marked sentence, a dict or an Instance, found {quote(item)}")
        return self.of_records[1](value, counts)
