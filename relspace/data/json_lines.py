"""The JSON line that holds an instance on disk: OpenNRE's, with character offsets."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from relspace.data.files import quote
from relspace.data.instance import Entity, Instance, Word
from relspace.data.labels import as_labels, tidy
from relspace.data.mentions import find_trigger
from relspace.data.offsets import CHARACTERS, WORDS, Offsets
from relspace.data.report import ROW_ERRORS, explain
from relspace.data.spans import checked_span, join_words, whole_number, word_span
from relspace.data.writing import write_rows
from relspace.errors import UserError

Record = dict[str, Any]

WORD_FIELDS = ("start", "end", "pos", "ner", "parent", "dependency")


def _entity_record(text: str, entity: Entity) -> Record:
    record: Record = {"name": text[entity.start : entity.end], "pos": [entity.start, entity.end]}
    if entity.id is not None:
        record["id"] = entity.id
    if entity.type is not None:
        record["type"] = entity.type
    return record


def to_record(instance: Instance) -> Record:
    text, labels = instance.text, instance.labels
    record: Record = {
        "text": text,
        "h": _entity_record(text, instance.head),
        "t": _entity_record(text, instance.tail),
    }
    if labels:
        record["relation"] = labels[0] if len(labels) == 1 else list(labels)
    if instance.id is not None:
        record["id"] = instance.id
    if instance.trigger:
        record["trigger"] = list(instance.trigger)
    if instance.words:
        record["words"] = {field: [getattr(word, field) for word in instance.words] for field in WORD_FIELDS}
    return record


def _entity(
    text: str, words: Sequence[str] | None, value: Any, role: str, counts: Counter[str], offsets: Offsets
) -> Entity:
    if type(value) is list:
        name, key, place, kind = value[0], value[1], value[2], None
    else:
        name, key, place, kind = value.get("name"), value.get("id"), value["pos"], value.get("type")
    if type(place[0]) is list:  # FewRel and CP list every word of every mention
        place = place[0][0], whole_number(place[0][-1], role) + 1
    elif type(place) is str or len(place) != 2:
        raise UserError(f"the {role}'s pos must be [start, end], not {quote(place)}")
    start, end = offsets.span(text, words, place[0], place[1], name, role, counts)
    return Entity(start, end, None if key is None else tidy(key), None if kind is None else tidy(kind))


def add_trigger(instance: Instance, trigger: Any, words: Sequence[str] | None = None) -> None:
    """`trigger` is its text or its span, which counts `words` if there are any. A blank one is none."""
    text, head, tail = instance.text, instance.head, instance.tail
    if isinstance(trigger, list) and trigger:
        start, end = trigger if words is None else word_span(words, trigger[0], trigger[1], "trigger")
        instance.trigger = checked_span(text, start, end, "trigger")
    elif name := trigger and tidy(trigger):
        instance.trigger = find_trigger(text, name, (head.start, head.end), (tail.start, tail.end))


def _add_annotations(instance: Instance, record: Record, words: Sequence[str] | None) -> None:
    text, columns = instance.text, record.get("words")
    add_trigger(instance, record.get("trigger_pos") or record.get("trigger"), words)
    if isinstance(columns, dict):
        rows = zip(*(columns[field] for field in WORD_FIELDS), strict=True)
        instance.words = tuple(
            Word(whole_number(s, "word"), whole_number(e, "word"), *rest) for s, e, *rest in rows
        )
        if not all(0 <= word.start <= word.end <= len(text) for word in instance.words):
            raise UserError("a word's span is outside its text")


def text_of(record: Record) -> tuple[str, Sequence[str] | None]:
    """And the words, if the record gives the text as a list of them."""
    if type(text := record.get("text")) is str:
        return text, None
    if not (listed := record.get("token") or record.get("tokens")):
        raise UserError("the row has no 'text' or 'token'")
    return join_words(listed)


def parse_usual_line(record: Record) -> Instance | None:
    """The quick way through most large corpora: a text, one label, and two spans that hold just their names.

    None for any other record, which `parse_record` then reads or refuses."""
    try:
        text, head, tail, label = record["text"], record["h"], record["t"], record["relation"]
        (a, b), (c, d), first, second = head["pos"], tail["pos"], head["name"], tail["name"]
        if not (0 <= a < b <= len(text) and 0 <= c < d <= len(text) and len(record) == 4 + ("id" in record)):
            return None
        if text[a:b] != first or text[c:d] != second or first != first.strip() or second != second.strip():
            return None
    except ROW_ERRORS:
        return None
    return Instance(
        text,
        Entity(
            a, b, tidy(head["id"]) if "id" in head else None, tidy(head["type"]) if "type" in head else None
        ),
        Entity(
            c, d, tidy(tail["id"]) if "id" in tail else None, tidy(tail["type"]) if "type" in tail else None
        ),
        as_labels(label),
        tidy(record["id"]) if "id" in record else None,
    )


def parse_record(
    record: Record, counts: Counter[str], in_text: Offsets = CHARACTERS, in_words: Offsets = WORDS
) -> Instance:
    """An OpenNRE, FewRel, CP or MTB record. Raises any of ROW_ERRORS."""
    text, words, offsets = record.get("text"), None, in_text
    if type(text) is not str:
        (text, words), offsets = text_of(record), in_words
    label = record.get("relation")
    if type(several := record.get("relations")) is list and label in several:  # as `predict` prints them
        label = several
    instance = Instance(
        text,
        _entity(text, words, record["h"], "head", counts, offsets),
        _entity(text, words, record["t"], "tail", counts, offsets),
        as_labels(record.get("r", record.get("label")) if label is None else label),
        tidy(record["id"]) if "id" in record else None,
    )
    instance.inside_words = True
    if "trigger" in record or "words" in record:
        _add_annotations(instance, record, words)
    return instance


def from_record(record: Record) -> Instance:
    """With offsets as we write them: from 0, and with exclusive ends."""
    try:
        return parse_record(record, Counter())
    except ROW_ERRORS as error:
        raise UserError(explain(error)) from None


def write_instances(path: Path, instances: Iterable[Instance]) -> int:
    """JSON lines under any name, as OpenNRE's .txt files are. A user's output goes through `write_rows`."""
    return write_rows(path, map(to_record, instances), "jsonl")
