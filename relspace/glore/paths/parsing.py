"""Dependency parses for instances that have none, from spaCy or from a CoNLL-U file."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice, repeat
from typing import Any

import numpy as np

from relspace.data.files import quote
from relspace.data.instance import Instance, Word
from relspace.data.marked_text import is_marked, parse_marked
from relspace.errors import UserError
from relspace.extraction.entities import load_spacy
from relspace.glore.options import DEFAULT_PIPELINE
from relspace.glore.paths.shortest import NoPath, Parse, find_path, has_parse, read_path

NOT_FOR_PARSING = ["tagger", "morphologizer", "senter", "attribute_ruler", "lemmatizer", "ner"]
LONGEST_TEXT = 20_000
INSTANCES_AT_ONCE = 2_048
TEXTS_IN_A_BATCH = 64
REMEMBERED_TEXTS = 200_000

Columns = tuple[list[int], list[int], list[int], list[str]]
"""The words' starts, ends, parents and dependency labels."""


@cache
def load_parser(pipeline: str) -> Any:
    language = load_spacy(pipeline, NOT_FOR_PARSING)
    if not language.has_pipe("parser"):
        raise UserError(f"spaCy's pipeline {pipeline!r} has no dependency parser")
    from thinc.api import NumpyOps

    # NumPy's own BLAS multiplies about twice as fast as the BLIS that spaCy brings.
    ops = NumpyOps(use_blis=False)
    for _, component in language.pipeline:
        for layer in component.model.walk() if hasattr(getattr(component, "model", None), "walk") else ():
            if isinstance(layer.ops, NumpyOps):
                layer.ops = ops
    return language


class Parser:
    """spaCy's parser, loaded when first needed. It remembers its latest texts, in compact form."""

    def __init__(self, pipeline: str = DEFAULT_PIPELINE) -> None:
        self._pipeline = pipeline
        self._known: OrderedDict[str, np.ndarray] = OrderedDict()
        self._labels: dict[str, int] = {}

    def parse(self, texts: Iterable[str]) -> dict[str, Columns]:
        """A text longer than LONGEST_TEXT is left out."""
        wanted = [text for text in dict.fromkeys(texts) if len(text) <= LONGEST_TEXT]
        if new := [text for text in wanted if text not in self._known]:
            documents = load_parser(self._pipeline).pipe(new, batch_size=TEXTS_IN_A_BATCH)
            self._known.update(zip(new, map(self._compact, documents), strict=True))
        names, parses = list(self._labels), {}
        for text in wanted:
            self._known.move_to_end(text)
            starts, ends, parents, labels = self._known[text].tolist()
            parses[text] = starts, ends, parents, [names[label] for label in labels]
        while len(self._known) > REMEMBERED_TEXTS:
            self._known.popitem(last=False)
        return parses

    def _compact(self, document: Any) -> np.ndarray:
        starts, lengths, offsets = document.to_array(["IDX", "LENGTH", "HEAD"]).astype(np.int64).T
        parents = np.where(offsets, np.arange(1, len(offsets) + 1) + offsets, 0)
        labels = [self._labels.setdefault(word.dep_, len(self._labels)) for word in document]
        return np.array([starts, starts + lengths, parents, labels], np.int16)


def with_parses(instances: Iterable[Instance], pipeline: str = DEFAULT_PIPELINE) -> Iterator[Instance]:
    """The instances in order. Those without a parse are copied, with spaCy's as their `words`."""
    parser, remaining = Parser(pipeline), iter(instances)
    while batch := list(islice(remaining, INSTANCES_AT_ONCE)):
        parses = parser.parse(instance.text for instance in batch if not has_parse(instance))
        words = {
            text: tuple(map(Word, starts, ends, repeat(None), repeat(None), parents, labels))
            for text, (starts, ends, parents, labels) in parses.items()
        }
        for instance in batch:
            keep = instance.text not in words or has_parse(instance)
            yield instance if keep else replace(instance, words=words[instance.text])


def paths_by_parsing(
    instances: Sequence[Instance], paths: Sequence[str | NoPath], pipeline: str = DEFAULT_PIPELINE
) -> list[str | NoPath]:
    """`paths`, with spaCy's in place of those that had no parse."""
    texts = (each.text for each, path in zip(instances, paths, strict=True) if path is NoPath.unparsed)
    # A new parser for each batch, so that a parse does not depend on what a worker did before.
    parses = {text: Parse(text, *columns) for text, columns in Parser(pipeline).parse(texts).items()}
    return [
        parses[each.text].path(each.head, each.tail)
        if path is NoPath.unparsed and each.text in parses
        else path
        for each, path in zip(instances, paths, strict=True)
    ]


def query_path(query: str, pipeline: str = DEFAULT_PIPELINE) -> str:
    """A typed path, or the path of a sentence marked with <e1> and <e2>."""
    if not is_marked(query):
        try:
            return read_path(query)
        except UserError as error:
            raise UserError(f"{error}, nor a sentence such as '<e1>Ada</e1> met <e2>Bo</e2>.'") from None
    path = find_path(next(with_parses([parse_marked(query)], pipeline)))
    if isinstance(path, NoPath):
        raise UserError(f"{quote(query)} has no path: it is a text {path.value}")
    return path
