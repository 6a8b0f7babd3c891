"""The JSON line that holds an instance on disk: OpenNRE's, with character offsets."""

import gzip
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import orjson

from relspace.data.instance import Entity, Instance, Word
from relspace.data.spans import checked_span, word_span
from relspace.runtime.atomic import atomic_file

Record = dict[str, Any]


def _entity_record(text: str, entity: Entity) -> Record:
    record = {"name": text[entity.start : entity.end], "pos": [entity.start, entity.end]}
    if entity.id is not None:
        record["id"] = entity.id
    if entity.type is not None:
        record["type"] = entity.type
    return record


def to_record(instance: Instance) -> Record:
    text, labels = instance.text, instance.labels
    record = {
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
        record["words"] = [[w.start, w.end, w.pos, w.ner, w.parent, w.dependency] for w in instance.words]
    return record


def from_record(record: Record) -> Instance:
    words = record.get("token") or record.get("tokens")
    text = " ".join(words) if words else record["text"]
    entities = []
    for role, key in (("head", "h"), ("tail", "t")):
        entity = record[key]
        if isinstance(entity, list):
            entity = {"id": entity[1], "pos": entity[2]}
        span = entity["pos"]
        if isinstance(span[0], list):
            span = span[0][0], span[0][-1] + 1
        if words:
            span = word_span(words, *span, role)
        entities.append(Entity(*checked_span(text, *span, role), entity.get("id"), entity.get("type")))
    label = record.get("relation") or record.get("r") or ()
    trigger = record.get("trigger")
    return Instance(
        text,
        *entities,
        (label,) if isinstance(label, str) else tuple(label),
        record.get("id"),
        tuple(trigger) if trigger else None,
        tuple(Word(*word) for word in record.get("words", ())),
    )


def write_instances(path: Path, instances: Iterable[Instance]) -> int:
    """Write the file whole or not at all, gzipped if its name ends in .gz. Returns the count."""
    count = 0
    with (
        atomic_file(path) as partial,
        partial.open("wb") as plain,
        gzip.GzipFile("", "wb", 3, plain, mtime=0) if path.suffix == ".gz" else plain as file,
    ):
        for instance in instances:
            file.write(orjson.dumps(to_record(instance), option=orjson.OPT_APPEND_NEWLINE))
            count += 1
    return count
