"""`nlp.add_pipe("relspace", config={"model": FOLDER})` relates `doc.ents`, in `doc._.relations`."""

import logging
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.util import minibatch

from relspace.errors import UserError
from relspace.model.folder.source import DEFAULT_ENCODER, check_classifier

STORED = "relspace relations"
"""The key of `doc.user_data`. It holds token numbers, since spans cannot be serialised."""


class Relation(NamedTuple):
    head: Span
    relation: str
    tail: Span
    score: float


def relations_of(doc: Doc) -> list[Relation]:
    entities = {(entity.start, entity.end): entity for entity in doc.ents}

    def span(start: int, end: int) -> Span:
        return entities.get((start, end), doc[start:end])

    return [
        Relation(span(*head), label, span(*tail), score)
        for head, label, tail, score in doc.user_data.get(STORED, ())
    ]


class RelationComponent:
    """Classifies every ordered pair of entities that share a sentence, and keeps those with a relation."""

    def __init__(self, model: str, min_score: float | None, device: str | None) -> None:
        check_classifier(model)
        from relspace.extraction.triples import FORCED_CHOICE_SCORE
        from relspace.finetune.classifier import Classifier

        self.classifier = Classifier.load(model, device)
        if self.classifier.no_relation is None:
            logging.getLogger(__name__).warning(
                "this model has no label for no relation, so it relates every pair"
            )
        default = FORCED_CHOICE_SCORE if self.classifier.no_relation is None else 0.0
        self.min_score = default if min_score is None else min_score
        if not 0 <= self.min_score <= 1:
            raise UserError(f"min_score is a probability from 0 to 1, not {min_score}")

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 128) -> Iterator[Doc]:
        from relspace.finetune.pairs import pair_instances

        for batch in minibatch(docs, batch_size):
            instances, ends = [], []
            for doc in batch:
                doc.user_data[STORED] = []
                for sentence, entities in _sentences(doc):
                    for (head, tail), instance in pair_instances(sentence, entities).items():
                        instances.append(instance)
                        ends.append((entities[head], entities[tail]))
            for (first, second), answer in zip(ends, self.classifier.predict(instances), strict=True):
                if answer.relation != self.classifier.no_relation and answer.score >= self.min_score:
                    places = [first.start, first.end], [second.start, second.end]
                    found = ([places[0], label, places[1], answer.score] for label in answer.relations)
                    first.doc.user_data[STORED].extend(found)
            yield from batch


def _sentences(doc: Doc) -> Iterator[tuple[Span, list[Span]]]:
    """The pipeline's own, or else ours. One with very many names is left out, as in `extract`."""
    from relspace.data.sentences import split_sentences
    from relspace.extraction.candidates import MOST_ENTITIES

    sentences: Iterable[Span | None]
    if doc.has_annotation("SENT_START"):
        sentences = doc.sents
    else:
        spans = split_sentences(doc.text, [e.start_char for e in doc.ents], [e.end_char for e in doc.ents])
        sentences = (doc.char_span(*span, alignment_mode="expand") for span in spans)
    for sentence in filter(None, sentences):
        if len(entities := [each for each in sentence.ents if each.text.strip()]) <= MOST_ENTITIES:
            yield sentence, entities


@Language.factory(
    "relspace",
    default_config={"model": DEFAULT_ENCODER, "min_score": None, "device": None},
    requires=["doc.ents"],
    assigns=["doc._.relations"],
)
def make_component(
    nlp: Language, name: str, model: str, min_score: float | None, device: str | None
) -> RelationComponent:
    return RelationComponent(model, min_score, device)


Doc.set_extension("relations", getter=relations_of, force=True)
