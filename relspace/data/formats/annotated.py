"""The path that all annotated texts share: from entities and relations to one instance for each pair."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any, NamedTuple

from relspace.data.files import quote
from relspace.data.formats.entity_pairs import check_pair_count
from relspace.data.formats.source import Counts, Parser
from relspace.data.instance import Entity, Instance
from relspace.data.labels import as_labels, tidy, unrelated_label
from relspace.data.mentions import nearest_pair
from relspace.data.offsets import GivenSpan, Offsets, Reading
from relspace.data.options import ReadOptions
from relspace.data.report import ROW_ERRORS
from relspace.data.sentences import split_sentences
from relspace.data.spans import Span, whole_number
from relspace.errors import UserError

Relation = tuple[Hashable, Hashable, Any]
"""The keys of its head and its tail, and its label or labels."""


class Annotation(NamedTuple):
    """A mention as its file gives it. The mentions of one entity share a `key`."""

    key: Hashable
    pieces: Sequence[tuple[Any, Any, str | None]]
    """The start, end and text of each. An entity with gaps has several."""
    type: Any = None
    id: str | None = None


@dataclass
class AnnotatedText:
    passages: Sequence[tuple[int, str]]
    """The offset and text of each, such as a title and an abstract."""
    annotations: list[Annotation]
    relations: list[Relation] | None
    """None if the text is not labelled yet."""
    id: Any = None
    words: Sequence[str] | None = None
    is_sentence: bool = False
    lists_all_pairs: bool = False
    """Then no other pair is added."""
    by_name: bool = False
    """The relations hold between names, so other mentions of the same two are not unrelated."""
    mentions: dict[Hashable, dict[Span, Entity]] = field(default_factory=dict)
    """By key, as spans of `text`. Filled from `annotations`."""

    @property
    def text(self) -> str:
        return " ".join(text for _, text in self.passages)

    def given_spans(self, annotation: Annotation) -> Iterator[tuple[int, GivenSpan]]:
        """Each piece in its own passage, with the place of that in `text`."""
        for start, end, name in annotation.pieces:
            start, end, place = whole_number(start, "entity"), whole_number(end, "entity"), 0
            offset, text = self.passages[0]
            for later in self.passages[1:]:
                if later[0] > start:
                    break
                place, (offset, text) = place + len(text) + 1, later
            yield place, GivenSpan(text, self.words, start - offset, end - offset, name)

    def add(self, key: Hashable, entity: Entity) -> None:
        self.mentions.setdefault(key, {}).setdefault((entity.start, entity.end), entity)


def _sentences(document: AnnotatedText, spans: list[Span]) -> list[Span]:
    """No cut falls inside a mention."""
    sentences, place = list[Span](), 0
    for _, text in document.passages:
        starts, ends = list[int](), list[int]()
        for start, end in spans[bisect_left(spans, (place,)) : bisect_left(spans, (place + len(text),))]:
            if ends and start - place < ends[-1]:
                ends[-1] = max(ends[-1], end - place)
            else:
                starts.append(start - place)
                ends.append(end - place)
        found = [(0, len(text))] if document.is_sentence else split_sentences(text, starts, ends)
        sentences += [(place + start, place + end) for start, end in found]
        place += len(text) + 1
    return sentences


def pair_up(document: AnnotatedText, no_relation: str, counts: Counts) -> list[Instance]:
    """Every ordered pair of entities in each sentence, and related pairs with all the sentences between."""
    text, mentions = document.text, document.mentions
    places = {key: sorted(found) for key, found in mentions.items()}
    sentences = _sentences(document, sorted(span for spans in places.values() for span in spans))
    starts = [start for start, _ in sentences]
    present: dict[int, dict[Hashable, list[Span]]] = defaultdict(lambda: defaultdict(list))
    for key in places:
        for span in places[key]:
            present[bisect_right(starts, span[0]) - 1][key].append(span)
    check_pair_count(present.values())
    stated: dict[tuple[Hashable, Hashable], list[str]] = defaultdict(list)
    for head, tail, labels in document.relations or ():
        for key in {head, tail} - places.keys():
            raise UserError(f"a relation names the entity {quote(key)}, which the text does not have")
        stated[head, tail] += as_labels(labels)

    def names(pair: tuple[Hashable, Hashable]) -> tuple[str, ...]:
        return tuple(text[slice(*places[key][0])] for key in pair)

    related_names = set(map(names, stated)) if document.by_name else set()
    found: dict[tuple[Span, Span], tuple[Entity, Entity, list[str]]] = {}
    left = dict.fromkeys(stated)

    def keep(pair: tuple[Hashable, Hashable], spans: tuple[Span, Span]) -> None:
        entry = found.setdefault(spans, (mentions[pair[0]][spans[0]], mentions[pair[1]][spans[1]], []))
        entry[2].extend(stated.get(pair, ()))

    for _, entities in sorted(present.items()):
        for pair in permutations(entities, 2):
            spans = nearest_pair(entities[pair[0]], entities[pair[1]])
            if pair in stated:
                left.pop(pair, None)
            elif (
                document.lists_all_pairs
                or spans[0] == spans[1]
                or (related_names and names(pair) in related_names)
            ):
                continue
            keep(pair, spans)
    for pair in left:
        spans = nearest_pair(places[pair[0]], places[pair[1]])
        if spans[0] == spans[1]:
            counts["unpaired"] += 1
        else:
            counts["across"] += bisect_right(starts, spans[0][0]) != bisect_right(starts, spans[1][0])
            keep(pair, spans)

    instances, name = [], tidy(document.id)
    unstated = () if document.relations is None or document.lists_all_pairs else (no_relation,)
    for head, tail, labels in found.values():
        first = starts[bisect_right(starts, min(head.start, tail.start)) - 1]
        last = sentences[bisect_left(starts, max(head.end, tail.end)) - 1][1]
        moved = (Entity(each.start - first, each.end - first, each.id, each.type) for each in (head, tail))
        row = name and f"{name}:{head.start}-{head.end}:{tail.start}-{tail.end}"
        instances.append(
            Instance(text[first:last], next(moved), next(moved), as_labels(labels) or unstated, row)
        )
    return instances


Describe = Callable[[Any, Counts], Sequence[AnnotatedText]]
"""All that a format has to say of one of its rows."""


def annotated_parser(
    describe: Describe, sample: Sequence[Any], possible: Sequence[Reading], options: ReadOptions
) -> Parser:
    """The first of the `possible` readings is the format's documented one."""

    def sample_spans() -> Iterator[GivenSpan]:
        for row in sample:
            with suppress(*ROW_ERRORS):
                for document in describe(row, Counts()):
                    yield from (span for x in document.annotations for _, span in document.given_spans(x))

    offsets = Offsets.told_from(sample_spans(), possible, options, own=True)
    no_relation = unrelated_label(options.no_relation)

    def parse(row: Any, counts: Counts) -> list[Instance]:
        instances = []
        for document in describe(row, counts):
            for each in document.annotations:
                edges = [
                    place + edge
                    for place, span in document.given_spans(each)
                    for edge in offsets.span(*span, "entity", counts)
                ]
                document.add(each.key, Entity(min(edges), max(edges), each.id, tidy(each.type)))
            instances += pair_up(document, no_relation, counts)
        return instances

    return parse
