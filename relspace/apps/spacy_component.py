"""`nlp.add_pipe("relspace", config={"relations": PHRASES})` relates `doc.ents`, in `doc._.relations`."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.util import minibatch

from relspace.data.instance import Entity
from relspace.data.sentences import split_sentences
from relspace.extraction.candidates import MOST_ENTITIES, Passage
from relspace.extraction.loading import check_min_score, check_scorer, load_scorer
from relspace.extraction.schema import schema_of
from relspace.model.folder.source import DEFAULT_ENCODER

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
    """Relates the entities that share a sentence, as `extract` does."""

    def __init__(self, model: str, relations: list[str], min_score: float | None, device: str | None) -> None:
        schema = schema_of(relations) if relations else []
        check_scorer(model, schema)
        check_min_score(min_score)
        self.scorer, self.min_score = load_scorer(model, schema, device=device), min_score

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 128) -> Iterator[Doc]:
        from relspace.extraction.triples import find_triples

        for batch in minibatch(docs, batch_size):
            passages = [each for number, doc in enumerate(batch) for each in _passages(doc, number)]
            for doc in batch:
                doc.user_data[STORED] = []
            for triple in find_triples(self.scorer, passages, self.min_score):
                doc = batch[int(triple["id"])]
                head, tail = (doc.char_span(*triple[end]["document_pos"]) for end in "ht")
                found = [head.start, head.end], triple["relation"], [tail.start, tail.end], triple["score"]
                doc.user_data[STORED].append(found)
            yield from batch


def _passages(doc: Doc, number: int) -> Iterator[Passage]:
    """The pipeline's own sentences, or else ours. One with very many names is left out."""
    sentences: Iterable[Span | None]
    if doc.has_annotation("SENT_START"):
        sentences = doc.sents
    else:
        spans = split_sentences(doc.text, [e.start_char for e in doc.ents], [e.end_char for e in doc.ents])
        sentences = (doc.char_span(*span, alignment_mode="expand") for span in spans)
    for sentence in filter(None, sentences):
        if len(entities := [each for each in sentence.ents if each.text.strip()]) <= MOST_ENTITIES:
            start = sentence.start_char
            moved = [Entity(x.start_char - start, x.end_char - start, type=x.label_) for x in entities]
            yield Passage(str(number), start, sentence.text, moved, [each.text for each in entities])


@Language.factory(
    "relspace",
    default_config={"model": DEFAULT_ENCODER, "relations": [], "min_score": None, "device": None},
    requires=["doc.ents"],
    assigns=["doc._.relations"],
)
def make_component(
    nlp: Language, name: str, model: str, relations: list[str], min_score: float | None, device: str | None
) -> RelationComponent:
    return RelationComponent(model, relations, min_score, device)


Doc.set_extension("relations", getter=relations_of, force=True)
