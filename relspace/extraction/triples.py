"""Scored triples from sentences with their entities."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, Protocol

import xxhash

from relspace.data.instance import Entity, Instance
from relspace.data.json_lines import Record, to_record
from relspace.extraction.candidates import Passage
from relspace.finetune.classifier import Classifier
from relspace.finetune.direction import inverse_of
from relspace.model.inputs.marking import UNKNOWN_TYPE
from relspace.runtime.progress import Progress

PAIRS_AT_ONCE = {"cpu": 1024, "cuda": 8192}
# A model without a label for "no relation" gives every pair some relation, and only its score can object.
FORCED_CHOICE_SCORE = 0.5

log = logging.getLogger(__name__)


class ScoredPair(NamedTuple):
    pair: int
    reverse: bool
    """Whether the relation runs from the pair's tail to its head."""
    relation: str
    score: float


class Scorer(Protocol):
    device_type: str
    min_score: float
    """The default."""
    symmetric: frozenset[str]

    def pairs_of(self, passage: Passage) -> list[tuple[int, int]]:
        """Those of its pairs that are worth scoring."""

    def __call__(self, pairs: list[Instance], min_score: float) -> Iterable[ScoredPair]:
        """What holds between each pair, in either direction."""


def reversed_pair(instance: Instance) -> Instance:
    return replace(instance, head=instance.tail, tail=instance.head)


def _typed(entity: Entity) -> Entity:
    return replace(entity, type=entity.type or UNKNOWN_TYPE)


class ClassifierScorer:
    def __init__(self, model: Classifier) -> None:
        self._model, self.device_type = model, model.device.type
        self.min_score = FORCED_CHOICE_SCORE if model.no_relation is None else 0.0
        self.symmetric = frozenset(model.decision.symmetric)
        if model.no_relation is None:
            log.warning(
                "note: this model has no label for no relation, so it gives unrelated entities a relation "
                "too; fine-tune it with such pairs labelled NA"
            )

    def pairs_of(self, passage: Passage) -> list[tuple[int, int]]:
        return passage.pairs()

    def __call__(self, pairs: list[Instance], min_score: float) -> Iterator[ScoredPair]:
        if (style := self._model.marking.style) and style.typed:
            pairs = [replace(each, head=_typed(each.head), tail=_typed(each.tail)) for each in pairs]
        rows = [*pairs, *map(reversed_pair, pairs)]
        for number, answer in enumerate(self._model.predict(rows)):
            if answer.relation != self._model.no_relation and answer.score >= min_score:
                scores = {answer.relation: answer.score}
                if len(answer.relations) > 1:
                    (scores,) = self._model.probabilities([rows[number]])
                for label, score in ((x, scores[x]) for x in answer.relations if scores[x] >= min_score):
                    reverse = number >= len(pairs)
                    if (inverse := inverse_of(label)) and inverse < label:  # all as (e1,e2)
                        label, reverse = inverse, not reverse
                    yield ScoredPair(number % len(pairs), reverse, label, score)


def _record(passage: Passage, head: int, tail: int, finding: ScoredPair, symmetric: bool) -> Record:
    given = to_record(passage.instance(head, tail))
    for role, number in (("h", head), ("t", tail)):
        given[role]["document_pos"] = [passage.offset + place for place in given[role]["pos"]]
        given[role]["full_name"] = passage.full_names[number]
    where = f"{passage.document} {given['h']['document_pos']} {given['t']['document_pos']}"
    return {
        "head": given["h"]["name"],
        "relation": finding.relation,
        "tail": given["t"]["name"],
        "score": round(finding.score, 4),
        **given,
        "triple_id": "t" + xxhash.xxh3_64_hexdigest(f"{where} {finding.relation} {passage.text}".encode()),
        "symmetric": symmetric,
    }


def _of_batch(scorer: Scorer, batch: list[tuple[Passage, int, int]], min_score: float) -> Iterator[Record]:
    """A sentence gives two entities a relation once: in its best direction, and at their best mentions."""
    best: dict[tuple[object, ...], ScoredPair] = {}
    for finding in scorer([passage.instance(a, b) for passage, a, b in batch], min_score):
        passage, a, b = batch[finding.pair]
        key = id(passage), frozenset(map(passage.identity, (a, b))), finding.relation
        best[key] = max(best.get(key, finding), finding, key=lambda each: each.score)
    for finding in sorted(best.values(), key=lambda each: (each.pair, -each.score)):
        (passage, a, b), symmetric = batch[finding.pair], finding.relation in scorer.symmetric
        head, tail = (b, a) if finding.reverse and not symmetric else (a, b)
        yield _record(passage, head, tail, finding, symmetric)


def find_triples(
    scorer: Scorer, passages: Iterable[Passage], min_score: float | None = None
) -> Iterator[Record]:
    min_score = scorer.min_score if min_score is None else min_score
    batch: list[tuple[Passage, int, int]] = []
    with Progress("extracting", rate_unit="pairs") as progress:
        for passage in passages:
            batch += [(passage, *pair) for pair in scorer.pairs_of(passage)]
            if len(batch) >= PAIRS_AT_ONCE[scorer.device_type]:
                yield from _of_batch(scorer, batch, min_score)
                progress.advance(2 * len(batch))
                batch = []
        yield from _of_batch(scorer, batch, min_score) if batch else ()
