"""Raw documents to instances: every directed pair of entities that share a sentence."""

import sys
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from relspace.data.documents import Document, document_files, read_documents
from relspace.data.files import quote
from relspace.data.inputs import Data
from relspace.data.instance import Entity, Instance
from relspace.data.sentences import split_sentences
from relspace.data.spans import checked_span
from relspace.errors import UserError
from relspace.extraction import entities
from relspace.extraction.options import TextOptions
from relspace.runtime.terminal import without_controls

MOST_ENTITIES = 30
CHARACTERS_AT_ONCE = 50_000
ERRORS_SHOWN = 20


class Candidate(NamedTuple):
    instance: Instance
    """Its id is the document's."""
    offset: int
    """Where the sentence starts in the document."""


class Candidates:
    """Iterating reads the documents and fills `counts`."""

    def __init__(
        self, documents: Data, options: TextOptions, device: str | None = None, encoding: str | None = None
    ) -> None:
        self._files, self._options = document_files(documents, encoding), options
        self._types = {kind.casefold() for kind in options.entity_types}
        self._types_seen = set[str]()
        self.counts = Counter(documents=0, bad_documents=0, sentences=0, sentences_too_large=0, pairs=0)
        if options.names:
            self._find = entities.listed_names(options.names, options.ignore_case, encoding)
        elif options.spacy:
            self._find = entities.spacy_pipeline(options.spacy)
        else:
            self._find = entities.hub_tagger(str(options.ner), device)

    def __iter__(self) -> Iterator[Candidate]:
        batch, size = [], 0
        for document in read_documents(self._files, self._options.text_field, self._skip):
            batch.append(document)
            if (size := size + len(document.text) + 1) >= CHARACTERS_AT_ONCE:
                yield from self._of_batch(batch)
                batch, size = [], 0
        yield from self._of_batch(batch)
        if not self.counts["documents"]:
            raise UserError("no document could be read")
        if self._types_seen and self._types.isdisjoint(kind.casefold() for kind in self._types_seen):
            seen = quote(sorted(self._types_seen))
            print(f"note: no entity has one of --entity-types; they have {seen}", file=sys.stderr)

    def _skip(self, error: object) -> None:
        self.counts["bad_documents"] += 1
        if self.counts["bad_documents"] <= ERRORS_SHOWN:
            print(f"skipped: {without_controls(str(error))}", file=sys.stderr)

    def _of_batch(self, batch: list[Document]) -> Iterator[Candidate]:
        try:
            found = self._find([document.text for document in batch])
        except Exception as error:  # whatever a tagger raises, on whichever document
            if len(batch) == 1:
                self._skip(f"document {batch[0].id}: {error!r}")
            else:
                yield from (candidate for document in batch for candidate in self._of_batch([document]))
            return
        for document, mentions in zip(batch, found, strict=True):
            self.counts["documents"] += not document.offset
            if self._types:
                self._types_seen.update(mention.type or "no type" for mention in mentions)
                mentions = [mention for mention in mentions if (mention.type or "").casefold() in self._types]
            yield from self._of_document(document, mentions)

    def _of_document(self, document: Document, mentions: list[Entity]) -> Iterator[Candidate]:
        starts, ends = [mention.start for mention in mentions], [mention.end for mention in mentions]
        for start, end in split_sentences(document.text, starts, ends):
            self.counts["sentences"] += 1
            inside = mentions[bisect_left(starts, start) : bisect_left(starts, end)]
            if end - start > entities.LONGEST_SENTENCE or len(inside) > MOST_ENTITIES:
                self.counts["sentences_too_large"] += 1
                continue
            text = document.text[start:end]
            moved = [
                Entity(
                    *checked_span(text, each.start - start, min(each.end, end) - start, "name"),
                    each.id,
                    each.type,
                )
                for each in inside
                if document.text[each.start : each.end].strip()
            ]
            for head, tail in permutations(moved, 2):
                instance = Instance(text, head, tail, id=document.id, inside_words=True)
                if (head.id or instance.name(head)) != (tail.id or instance.name(tail)):
                    self.counts["pairs"] += 1
                    yield Candidate(instance, document.offset + start)

    def summary(self) -> str:
        notes = {
            "documents": "documents",
            "sentences": "sentences",
            "pairs": "entity pairs",
            "bad_documents": "bad documents skipped",
            "sentences_too_large": "sentences left out for their length or their number of entities",
        }
        return ", ".join(f"{self.counts[name]:,} {note}" for name, note in notes.items() if self.counts[name])
