"""Corpora labelled by machine: T-REx, REBEL, CP and MTB. Their unusable rows are repaired or left out."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from relspace.data.files import open_text
from relspace.data.formats.source import Counts
from relspace.data.instance import Entity, Instance
from relspace.data.json_lines import Record, parse_record
from relspace.data.labels import as_labels, tidy
from relspace.data.mentions import first_apart, occurrences, verbatim_spans
from relspace.data.report import ROW_ERRORS, explain
from relspace.data.sentences import split_sentences
from relspace.data.spans import Span, checked_span, join_words, whole_number
from relspace.errors import UserError


def parse_trex(record: Record, counts: Counts) -> list[Instance]:
    """One fact with its evidence, in which the tail is `[MASK]` and the head has no offsets."""
    labels = as_labels(record["predicate_id"])
    head_id, tail_id = tidy(record.get("sub_uri")), tidy(record.get("obj_uri"))
    instances = []
    for evidence in record["evidences"]:
        masked, head_name, tail_name = (
            evidence["masked_sentence"],
            evidence["sub_surface"],
            evidence["obj_surface"],
        )
        start = masked.find("[MASK]")
        if start < 0 or head_name not in masked or not (head_name.strip() and tail_name.strip()):
            counts["left_out"] += 1
            continue
        text = masked.replace("[MASK]", tail_name)
        tail = checked_span(text, start, start + len(tail_name), "tail")
        heads = occurrences(text, head_name.strip(), inside_words=True)
        if not heads:
            counts["left_out"] += 1
            continue
        counts["ambiguous"] += len(heads) > 1
        head = first_apart(heads, [tail])
        instances.append(Instance(text, Entity(*head, head_id), Entity(*tail, tail_id), labels))
    return instances


def _nearest(text: str, name: str, start: int) -> Span | None:
    return min(verbatim_spans(text, name.strip()), key=lambda span: abs(span[0] - start), default=None)


def _rebel_span(text: str, entity: Record) -> Span | None:
    name = entity["surfaceform"]
    start, end = (whole_number(offset, "entity") for offset in entity["boundaries"] or (0, 0))
    if start >= 0 and name.strip() and text[start:end] == name:
        return checked_span(text, start, end, "entity")
    return _nearest(text, name, start)


def parse_rebel(record: Record, counts: Counts) -> list[Instance]:
    """An abstract with its triples. Each keeps the sentences from its first entity to its last."""
    text, instances = record["text"], []
    sentences = split_sentences(text)
    starts, ends = [0, *(start for start, _ in sentences)], [*(end for _, end in sentences), len(text)]
    for triple in record["triples"]:
        subject, target = triple["subject"], triple["object"]
        head, tail = _rebel_span(text, subject), _rebel_span(text, target)
        if head is None or tail is None:
            counts["left_out"] += 1
            continue
        counts["repaired"] += [list(head), list(tail)] != [subject["boundaries"], target["boundaries"]]
        start = starts[bisect_right(starts, min(head[0], tail[0])) - 1]
        end = ends[bisect_left(ends, max(head[1], tail[1]))]
        instances.append(
            Instance(
                text[start:end],
                Entity(head[0] - start, head[1] - start, tidy(subject.get("uri"))),
                Entity(tail[0] - start, tail[1] - start, tidy(target.get("uri"))),
                as_labels(triple["predicate"]["uri"]),
            )
        )
    return instances


def _repair_cp(record: Record, counts: Counts) -> Instance:
    text, words = join_words(record["tokens"])
    repaired = {**record, "text": text}
    for key in ("h", "t"):
        entity = record[key]
        first = entity["pos"][0][0] if entity["pos"] and entity["pos"][0] else 0
        start = len(" ".join(words[:first])) if type(first) is int else 0
        found = occurrences(text, entity.get("name") or "")
        repaired[key] = {**entity, "pos": min(found, key=lambda span: abs(span[0] - start), default=(0, 0))}
    return parse_record(repaired, counts)


def parse_cp(record: Record, counts: Counts) -> list[Instance]:
    try:
        return [parse_record(record, counts)]
    except (UserError, IndexError):
        try:
            instance = _repair_cp(record, counts)
        except UserError:
            counts["left_out"] += 1
            return []
    counts["repaired"] += 1
    return [instance]


def labelled_by_scope(path: Path, rows: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    """CP's labels are ranges of rows, kept in rel2scope.json beside cpdata.json."""
    beside = next((file for file in sorted(path.parent.glob("rel2scope.json*"))), None)
    if beside is None or not path.name.startswith("cpdata"):
        yield from rows
        return
    with open_text(beside) as file:
        content = file.read()
    try:
        scopes = sorted(
            (int(start), int(end), label) for label, (start, end) in orjson.loads(content).items()
        )
    except ROW_ERRORS as error:
        raise UserError(f"{beside} does not map relations to [start, end]: {explain(error)}") from None
    starts, total = [start for start, _, _ in scopes], 0
    for total, (line, record) in enumerate(rows, 1):
        scope = bisect_right(starts, total - 1) - 1
        if scope < 0 or total > scopes[scope][1]:
            raise UserError(f"{path}, line {line} (record {total}): no range of {beside} covers the record")
        yield line, {**record, "relation": scopes[scope][2]} if isinstance(record, dict) else record
    if scopes and total < scopes[-1][1]:
        raise UserError(f"{beside} counts {scopes[-1][1]:,} records, but {path} has {total:,}")
