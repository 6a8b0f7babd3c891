"""DocRED and Re-DocRED. DocRED lacks over half of its true labels, and Re-DocRED shows which."""

import json
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from itertools import groupby, permutations, product
from pathlib import Path
from typing import NamedTuple

from launch.open_corpus.originals import Originals
from launch.open_corpus.rows import NO_RELATION, Row, shuffle_key
from launch.open_corpus.unrelated import is_linked
from relspace.data.files import open_text
from relspace.data.identity import letters_key
from relspace.data.instance import Entity, Instance
from relspace.data.labels import is_no_relation
from relspace.data.reading import read_instances
from relspace.data.report import ReadReport

DEV_DOCUMENTS = 120
CLEAN_RISK, HARD_RISK = 0.12, 0.2
PRIOR_WEIGHT = 4
MAX_PATTERN_WORDS = 6
LOCATED_IN, COUNTRY, CONTAINS = "P131", "P17", "P150"
COUNTRY_TAILS = {COUNTRY, "P27", "P495"}

# A property, and whether it runs from the later mention to the earlier.
Fact = tuple[str, bool]


class Pair(NamedTuple):
    """Two mentions in the order of the text."""

    row: Row
    facts: set[Fact]
    evidenced: set[Fact]
    """Those for which the sentence is evidence."""
    unevidenced: set[Fact]
    """Those for which no sentence is. In Re-DocRED these are the ones that DocRED lacked."""
    entities: list[Entity]

    def rows(self, facts: Iterable[Fact]) -> list[Row]:
        return [self.row.relabelled(*fact) for fact in sorted(facts)]


def _instances(path: Path) -> Iterator[Instance]:
    return read_instances(path, report=ReadReport())


@cache
def sentences(path: Path) -> list[list[Pair]]:
    with open_text(path) as file:
        documents = json.load(file)
    evidence = {}
    for document in documents:
        keys = [letters_key("".join(words)) for words in document["sents"]]
        for fact in document["labels"]:
            for head, tail in product(*(document["vertexSet"][fact[side]] for side in "ht")):
                if (number := head["sent_id"]) == tail["sent_id"]:
                    key = keys[number], fact["r"], letters_key(head["name"]), letters_key(tail["name"])
                    evidence[key] = number in fact["evidence"] if fact["evidence"] else None
    found = []
    for text, group in groupby(_instances(path), lambda instance: instance.text):
        pairs: dict[tuple[int, int], Pair] = {}
        instances, text_key = list(group), letters_key(text)
        entities = sorted({each.head.start: each.head for each in instances}.values(), key=lambda e: e.start)
        for each in instances:
            row = Row(text, each.head, each.tail, NO_RELATION)
            first, second = row.in_order
            blank = Pair(Row(text, first, second, NO_RELATION), set(), set(), set(), entities)
            pair = pairs.setdefault((first.start, second.start), blank)
            for label in (label for label in each.labels if not is_no_relation(label)):
                pair.facts.add(fact := (label, first is each.tail))
                if (shown := evidence.get((text_key, label, *row.names))) is not False:
                    (pair.evidenced if shown else pair.unevidenced).add(fact)
        found.append(list(pairs.values()))
    return found


@cache
def dev_sentences(originals: Originals) -> set[str]:
    with open_text(originals.one("redocred/dev*")) as file:
        documents = sorted(json.load(file), key=lambda document: shuffle_key(document["title"]))
    return {letters_key("".join(words)) for each in documents[:DEV_DOCUMENTS] for words in each["sents"]}


def dev_pairs(originals: Originals) -> list[Instance]:
    chosen = dev_sentences(originals)
    return [each for each in _instances(originals.one("redocred/dev*")) if letters_key(each.text) in chosen]


def _revised(originals: Originals) -> list[Pair]:
    pairs = (pair for sentence in sentences(originals.one("redocred/dev*")) for pair in sentence)
    return [pair for pair in pairs if letters_key(pair.row.text) not in dev_sentences(originals)]


class Omissions:
    """How often DocRED left out a label, by the types of two mentions and the words between them."""

    def __init__(self, originals: Originals) -> None:
        revised = _revised(originals)
        annotated = (pair for sentence in sentences(originals.one("*/docred/*")) for pair in sentence)
        tails = Counter(
            row.names[1]
            for pair in (*revised, *annotated)
            for row in pair.rows(fact for fact in pair.facts if fact[0] in COUNTRY_TAILS)
        )
        self._countries = {name for name, count in tails.items() if count > 2}
        self._unlabelled: dict[Hashable, list[bool]] = defaultdict(list)
        for pair in revised:
            if pair.facts == pair.unevidenced:
                for pattern in self._patterns(pair):
                    self._unlabelled[pattern].append(bool(pair.facts))

    def _kind(self, text: str, entity: Entity) -> str:
        return (
            "COUNTRY"
            if letters_key(text[entity.start : entity.end]) in self._countries
            else entity.type or ""
        )

    def _patterns(self, pair: Pair) -> list[Hashable]:
        """From the types alone to the exact words."""
        text, first, second = pair.row.text, pair.row.head, pair.row.tail
        between = [entity for entity in pair.entities if first.end <= entity.start < second.start]
        words, at = [], first.end
        for entity in between:
            words += [*text[at : entity.start].lower().split(), self._kind(text, entity)]
            at = entity.end
        words += text[at : second.start].lower().split()
        kinds, far = (self._kind(text, first), self._kind(text, second)), min(len(between), 2)
        return [
            kinds,
            (kinds, far, first.start == pair.entities[0].start),
            (kinds, far, "after", *words[:1]),
            (kinds, far, "before", *words[-1:]),
            (kinds, *words) if len(words) <= MAX_PATTERN_WORDS else (kinds, None),
        ]

    def risk(self, pair: Pair) -> float:
        """The chance that an unlabelled pair is related, by its most suspect pattern."""
        by_type, *finer = (self._unlabelled.get(pattern, []) for pattern in self._patterns(pair))
        prior = (sum(by_type) + 1) / (len(by_type) + 2)
        return max((sum(seen) + PRIOR_WEIGHT * prior) / (len(seen) + PRIOR_WEIGHT) for seen in finer)


def completed(sentence: list[Pair]) -> list[Row]:
    """The labels that a sentence states, and those that follow from places lying within places."""
    rows = [row for pair in sentence for row in pair.rows(pair.evidenced | pair.unevidenced)]
    rows = [row.relabelled(LOCATED_IN, True) if row.label == CONTAINS else row for row in rows]
    rows += [row.relabelled(LOCATED_IN) for row in rows if row.label == COUNTRY and row.head.type == "LOC"]
    for _ in range(2):  # far enough for "town, district, province, country"
        places = {(r.head.start, r.tail.start, r.label): r for r in rows if r.label in (LOCATED_IN, COUNTRY)}
        rows += [
            Row(inner.text, inner.head, outer.tail, outer.label)
            for inner, outer in permutations(places.values(), 2)
            if inner.label == LOCATED_IN and inner.tail.start == outer.head.start != outer.tail.start
        ]
    return rows


def unlabelled(sentence: list[Pair]) -> Iterator[Pair]:
    related = {frozenset(row.names) for row in completed(sentence)}
    for pair in sentence:
        if not pair.facts and frozenset(pair.row.names) not in related and not is_linked(pair.row):
            yield pair


def redocred(originals: Originals) -> Iterator[Row]:
    for pair in _revised(originals):
        yield from pair.rows(pair.facts) or ([] if is_linked(pair.row) else [pair.row])


def docred(originals: Originals) -> Iterator[Row]:
    for sentence in sentences(originals.one("*/docred/*")):
        yield from completed(sentence)


@cache
def _risks(originals: Originals) -> list[tuple[Row, float]]:
    omissions = Omissions(originals)
    pairs = (pair for sentence in sentences(originals.one("*/docred/*")) for pair in unlabelled(sentence))
    return [(pair.row, omissions.risk(pair)) for pair in pairs]


def docred_none(originals: Originals) -> Iterator[Row]:
    return (row for row, risk in _risks(originals) if risk <= CLEAN_RISK)


def docred_none_hard(originals: Originals) -> Iterator[Row]:
    """More people with places and organisations, and more rows that are wrong."""
    return (row for row, risk in _risks(originals) if CLEAN_RISK < risk <= HARD_RISK)
