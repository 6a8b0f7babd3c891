"""DocRED, CrossRE and SciERC list entities and true relations. Every other pair in a sentence has none."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Sized
from itertools import permutations
from typing import Any

import orjson
from xxhash import xxh3_64_hexdigest

from relspace.data.formats.source import Counts
from relspace.data.instance import Entity, Instance
from relspace.data.json_lines import Record
from relspace.data.labels import as_labels, tidy
from relspace.data.mentions import check_name
from relspace.data.spans import checked_span, join_words, whole_number, word_span
from relspace.errors import UserError

MAX_PAIRS_IN_ROW = 1_000_000
# A DocRED row's id: a hash of its document, the numbers of its head and its tail, and that of its sentence.
DOCRED_ID = re.compile(r"(docred:[0-9a-f]{16}):(\d+:\d+):\d+")

Sentence = tuple[str, Mapping[Any, Entity]]
Fact = tuple[Hashable, Hashable, object]


def _numbers(values: Sequence[Any]) -> tuple[int, ...]:
    return tuple(whole_number(value, "entity") for value in values)


def _index(value: Any, items: Sequence[Any], what: str) -> int:
    index = whole_number(value, what)
    if not 0 <= index < len(items):
        raise UserError(f"there is no {what} {index}; the document has {len(items)}")
    return index


def _entity(text: str, words: Sequence[str], start: int, end: int, kind: object) -> Entity:
    return Entity(*checked_span(text, *word_span(words, start, end, "entity"), "entity"), type=tidy(kind))


def check_pair_count(entities_by_sentence: Iterable[Sized]) -> None:
    if sum(len(entities) * (len(entities) - 1) for entities in entities_by_sentence) > MAX_PAIRS_IN_ROW:
        raise UserError(f"the row has more than the limit of {MAX_PAIRS_IN_ROW:,} entity pairs")


def _pair_up(
    sentences: list[Sentence],
    facts: list[Fact] | None,
    no_relation: str,
    counts: Counts,
    document: str | None = None,
) -> list[Instance]:
    """One instance for each ordered pair in each sentence; unlabelled if the row states no `facts`.

    If the `document` has a name, they get ids."""
    check_pair_count(entities for _, entities in sentences)
    stated = defaultdict(list)
    for head, tail, label in facts or ():
        stated[head, tail].append(label)
    labels = {pair: as_labels(found) for pair, found in stated.items()}
    default = () if facts is None else (no_relation,)
    instances = []
    for number, (text, entities) in enumerate(sentences):
        for pair in permutations(entities, 2):
            head, tail = pair
            name = document and f"{document}:{head}:{tail}:{number}"
            instances.append(Instance(text, entities[head], entities[tail], labels.get(pair, default), name))
            stated.pop(pair, None)
    counts["unpaired"] += sum(map(len, stated.values()))
    return instances


def parse_docred(record: Record, counts: Counts, no_relation: str) -> list[Instance]:
    """An entity stands for its first mention in each sentence.

    Its number means nothing in another document, so it goes in the row's id and the entity gets none."""
    joined = [join_words(words) for words in record["sents"]]
    present: list[dict[int, Entity]] = [{} for _ in joined]
    vertices = record["vertexSet"]
    for number, mentions in enumerate(vertices):
        for mention in sorted(mentions, key=lambda mention: _numbers(mention["pos"])):
            sentence = _index(mention["sent_id"], joined, "sentence")
            text, words = joined[sentence]
            start, end = mention["pos"]
            entity = _entity(text, words, start, end, mention.get("type"))
            present[sentence].setdefault(number, entity)
            try:
                check_name(text, (entity.start, entity.end), mention.get("name", ""), "entity", counts)
            except UserError:
                counts["inexact"] += 1  # the published dev and test files each have a few such names
    facts: list[Fact] = [
        (_index(fact["h"], vertices, "entity"), _index(fact["t"], vertices, "entity"), fact["r"])
        for fact in record.get("labels", ())
    ]
    sentences: list[Sentence] = [
        (text, entities) for (text, _), entities in zip(joined, present, strict=True)
    ]
    places = [[(each["sent_id"], each["pos"]) for each in mentions] for mentions in vertices]
    document = f"docred:{xxh3_64_hexdigest(orjson.dumps([record['sents'], places]))}"
    return _pair_up(sentences, facts if "labels" in record else None, no_relation, counts, document)


def docred_pair(instance: Instance) -> tuple[str, ...] | None:
    """A DocRED row's document and its ordered pair there, which are equal for all the pair's mentions."""
    found = DOCRED_ID.fullmatch(instance.id or "")
    return found.groups() if found else None


def _span_sentences(record: Record, relations: list[list[Any]]) -> Iterator[Sentence]:
    before = 0
    for listed, named, related in zip(record["sentences"], record["ner"], relations, strict=True):
        text, words = join_words(listed)
        kinds = {_numbers(entity[:2]): entity[2] for entity in named}
        for relation in related:
            kinds.setdefault(_numbers(relation[:2]), None)
            kinds.setdefault(_numbers(relation[2:4]), None)
        yield (
            text,
            {
                (start, last): _entity(text, words, start - before, last + 1 - before, kind)
                for (start, last), kind in kinds.items()
            },
        )
        before += len(words)


def parse_scierc(record: Record, counts: Counts, no_relation: str) -> list[Instance]:
    """Offsets count the words of the whole document, and ends are inclusive."""
    relations = record.get("relations", [[] for _ in record["sentences"]])
    facts: list[Fact] = [(_numbers(r[:2]), _numbers(r[2:4]), r[4]) for related in relations for r in related]
    sentences = list(_span_sentences(record, relations))
    return _pair_up(sentences, facts if "relations" in record else None, no_relation, counts)


def parse_crossre(record: Record, counts: Counts, no_relation: str) -> list[Instance]:
    """SciERC's layout with one sentence a row."""
    document = {"sentences": [record["sentence"]], "ner": [record["ner"]]}
    if "relations" in record:
        document["relations"] = [record["relations"]]
    return parse_scierc(document, counts, no_relation)
