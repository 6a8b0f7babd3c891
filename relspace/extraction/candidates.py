"""Raw documents to sentences with their entities, and to the pairs of entities that share a sentence."""

import logging
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from relspace.data.documents import Document, document_files, read_documents
from relspace.data.inputs import Data
from relspace.data.instance import Entity, Instance
from relspace.data.sentences import split_sentences
from relspace.data.spans import checked_span
from relspace.errors import UserError
from relspace.extraction.entities import LONGEST_SENTENCE, EntitySource, entity_source
from relspace.extraction.entity_types import is_value, matching_types
from relspace.extraction.full_names import full_names
from relspace.extraction.options import TextOptions

MOST_ENTITIES = 30
CHARACTERS_AT_ONCE = 50_000
ERRORS_SHOWN = 20

log = logging.getLogger(__name__)


class Passage(NamedTuple):
    """A sentence with its entities, in order."""

    document: str
    offset: int
    """Where the sentence starts in the document."""
    text: str
    entities: list[Entity]
    full_names: list[str]
    """For each entity, the document's full name for it, or else its own."""

    def identity(self, number: int) -> str:
        return self.entities[number].id or self.full_names[number]

    def pairs(self) -> list[tuple[int, int]]:
        """Each two distinct entities once, the earlier first. Two dates or amounts are no pair."""
        identities = [*map(self.identity, range(len(self.entities)))]
        values = [is_value(each.type) for each in self.entities]
        pairs = combinations(range(len(values)), 2)
        return [(a, b) for a, b in pairs if identities[a] != identities[b] and not (values[a] and values[b])]

    def instance(self, head: int, tail: int) -> Instance:
        """Its id is the document's."""
        return Instance(
            self.text, self.entities[head], self.entities[tail], id=self.document, inside_words=True
        )


class Candidate(NamedTuple):
    instance: Instance
    offset: int


class Candidates:
    """Iterating reads the documents and fills `counts`. Each pair is followed at once by its reverse.

    A `source` that is already loaded stands in for the one that `options` names."""

    def __init__(
        self,
        documents: Data,
        options: TextOptions,
        device: str | None = None,
        encoding: str | None = None,
        source: EntitySource | None = None,
    ) -> None:
        self._files, self._text_field = document_files(documents, encoding), options.text_field
        self.counts = Counter(documents=0, bad_documents=0, sentences=0, sentences_too_large=0, pairs=0)
        self.source = source or entity_source(options, device, encoding)
        self.types = matching_types(options.entity_types, self.source.types)
        """If there are any, the only types that are kept."""
        self.left_out = frozenset() if self.types else self.source.on_request

    def __iter__(self) -> Iterator[Candidate]:
        for passage in self.passages():
            for first, second in passage.pairs():
                yield Candidate(passage.instance(first, second), passage.offset)
                yield Candidate(passage.instance(second, first), passage.offset)

    def passages(self) -> Iterator[Passage]:
        """The sentences that hold a pair."""
        batch, size = [], 0
        for document in read_documents(self._files, self._text_field, self._skip):
            batch.append(document)
            if (size := size + len(document.text) + 1) >= CHARACTERS_AT_ONCE:
                yield from self._of_batch(batch)
                batch, size = [], 0
        yield from self._of_batch(batch)
        if not self.counts["documents"]:
            raise UserError("no document could be read")

    def _skip(self, error: object) -> None:
        self.counts["bad_documents"] += 1
        if self.counts["bad_documents"] <= ERRORS_SHOWN:
            log.warning(f"skipped: {error}")

    def _of_batch(self, batch: list[Document]) -> Iterator[Passage]:
        try:
            found = self.source.find([document.text for document in batch])
        except Exception as error:  # whatever a tagger raises, on whichever document
            if len(batch) == 1:
                self._skip(f"document {batch[0].id}: {error!r}")
            else:
                yield from (passage for document in batch for passage in self._of_batch([document]))
            return
        for document, mentions in zip(batch, found, strict=True):
            self.counts["documents"] += not document.offset
            yield from self._of_document(document, mentions)

    def _is_kept(self, entity: Entity) -> bool:
        return entity.type in self.types if self.types else entity.type not in self.left_out

    def _of_document(self, document: Document, mentions: list[Entity]) -> Iterator[Passage]:
        whole = document.text
        mentions = [each for each in mentions if self._is_kept(each) and whole[each.start : each.end].strip()]
        starts, ends = [each.start for each in mentions], [each.end for each in mentions]
        spans = split_sentences(whole, starts, ends)
        groups = [mentions[bisect_left(starts, start) : bisect_left(starts, end)] for start, end in spans]
        full = full_names(
            (whole[x.start : x.end], x.type, n) for n, group in enumerate(groups) for x in group
        )
        self.counts["sentences"] += len(spans)
        for (start, end), inside in zip(spans, groups, strict=True):
            if end - start > LONGEST_SENTENCE or len(inside) > MOST_ENTITIES:
                self.counts["sentences_too_large"] += 1
                continue
            text = whole[start:end]
            moved = [
                Entity(*checked_span(text, x.start - start, min(x.end, end) - start, "name"), x.id, x.type)
                for x in inside
            ]
            names = [full.get((name := text[x.start : x.end], x.type), name) for x in moved]
            passage = Passage(document.id, document.offset + start, text, moved, names)
            if pairs := len(passage.pairs()):
                self.counts["pairs"] += 2 * pairs
                yield passage

    def summary(self) -> str:
        notes = {
            "documents": "documents",
            "sentences": "sentences",
            "pairs": "entity pairs",
            "bad_documents": "bad documents skipped",
            "sentences_too_large": "sentences left out for their length or their number of entities",
        }
        return ", ".join(f"{self.counts[name]:,} {note}" for name, note in notes.items() if self.counts[name])
