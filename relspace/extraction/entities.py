"""ScoredPair entities in raw text: from a list of names, with spaCy, or with a hub NER model."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from relspace.data.inputs import Data
from relspace.data.instance import Entity
from relspace.data.sentences import split_sentences
from relspace.errors import UserError
from relspace.extraction.options import DEFAULT_TAGGER, TextOptions
from relspace.extraction.values import AMOUNT_TYPES, PATTERN_TYPES, with_values
from relspace.extraction.whole_names import Tagged

if TYPE_CHECKING:
    from relspace.extraction.tagger import Tagger

Finder = Callable[[list[str]], list[list[Entity]]]
"""For each text, its mentions in order and without overlaps."""

LONGEST_SENTENCE = 2_000
NOT_FOR_ENTITIES = ["tagger", "morphologizer", "parser", "senter", "attribute_ruler", "lemmatizer"]


class EntitySource(NamedTuple):
    find: Finder
    types: frozenset[str]
    """Every type that it can give."""
    on_request: frozenset[str] = frozenset()
    """Those that are left out unless they are asked for."""


def listed_names(names: Data, ignore_case: bool, encoding: str | None = None) -> EntitySource:
    from relspace.data.facts import read_names, strings
    from relspace.data.names import BLANK_LINE, NameMatcher

    table = read_names(names, encoding=encoding)
    matcher = NameMatcher(strings(table.names), ignore_case=ignore_case)
    usable = np.flatnonzero(matcher.spellings >= 0)
    spellings, ids, types = (
        matcher.spellings[usable],
        table.ids.combine_chunks(),
        table.types.combine_chunks(),
    )
    row_of = np.zeros(matcher.spelling_count, np.int64)
    row_of[spellings] = usable
    entities = ids.dictionary_encode().indices.to_numpy()
    # A name that several entities share says nothing of which one is meant.
    shared = np.zeros(matcher.spelling_count, bool)
    shared[spellings[entities[usable] != entities[row_of[spellings]]]] = True
    has_ids = table.names is not table.ids

    def find(texts: list[str]) -> list[list[Entity]]:
        found = matcher.find(BLANK_LINE.join(texts))
        firsts = np.cumsum([0, *(len(text) + len(BLANK_LINE) for text in texts)])
        owners = np.searchsorted(firsts, found.starts, side="right") - 1
        spans = zip(
            (found.starts - firsts[owners]).tolist(), (found.ends - firsts[owners]).tolist(), strict=True
        )
        rows = row_of[found.spellings]
        facts = zip(ids.take(rows).to_pylist(), types.take(rows).to_pylist(), strict=True)
        mentions: list[list[Entity]] = [[] for _ in texts]
        for owner, span, (id, kind), unsure in zip(
            owners, spans, facts, shared[found.spellings], strict=True
        ):
            known = (None, None) if unsure else (id if has_ids else None, kind or None)
            mentions[owner].append(Entity(*span, *known))
        return mentions

    return EntitySource(find, frozenset(types.unique().to_pylist()) - {""})


def _by_sentence(tag: Callable[[list[str]], Iterable[list[Tagged]]]) -> Finder:
    """The tagger gets the sentences shortest first, so that its batches need little padding."""

    def find(texts: list[str]) -> list[list[Entity]]:
        spans = [
            (end - start, owner, start)
            for owner, text in enumerate(texts)
            for start, end in split_sentences(text)
        ]
        spans = sorted(span for span in spans if span[0] <= LONGEST_SENTENCE)
        sentences = [texts[owner][start : start + length] for length, owner, start in spans]
        mentions: list[list[Entity]] = [[] for _ in texts]
        for (_, owner, first), tagged in zip(spans, tag(sentences) if spans else (), strict=True):
            mentions[owner] += [Entity(first + start, first + end, None, kind) for start, end, kind in tagged]
        return [sorted(found, key=lambda entity: entity.start) for found in mentions]

    return find


def load_spacy(name: str, exclude: list[str]) -> Any:
    try:
        import spacy
    except ModuleNotFoundError:
        raise UserError(
            f"this needs spaCy: run `pip install spacy && python -m spacy download {name}`"
        ) from None
    try:
        return spacy.load(name, exclude=exclude)
    except OSError:
        raise UserError(f"spaCy has no pipeline {name!r}; run `python -m spacy download {name}`") from None


def spacy_pipeline(name: str) -> EntitySource:
    language = load_spacy(name, NOT_FOR_ENTITIES)
    shared: Any = language.get_pipe("tok2vec") if language.has_pipe("tok2vec") else None
    if shared and not shared.listening_components:
        language.disable_pipe("tok2vec")
    find = _by_sentence(
        lambda sentences: (
            [(span.start_char, span.end_char, span.label_) for span in parsed.ents]
            for parsed in language.pipe(sentences)
        )
    )
    taggers = [name for name in language.pipe_names if "doc.ents" in language.get_pipe_meta(name).assigns]
    return EntitySource(find, frozenset(x for name in taggers for x in language.pipe_labels.get(name, ())))


def _tagger(name: str, device: str | None) -> "Tagger":
    from relspace.model.folder.source import check_model

    check_model(name)
    from relspace.extraction.tagger import Tagger

    return Tagger(name, device)


def hub_tagger(name: str, device: str | None) -> EntitySource:
    tagger = _tagger(name, device)
    return EntitySource(_by_sentence(tagger), frozenset(tagger.types))


def _may_hold_a_pair(sentence: str) -> bool:
    """The default tagger finds next to no names in lower case."""
    rest = sentence.partition(" ")[2]
    return not rest.islower() or any(map(str.isdigit, rest))


@lru_cache(maxsize=1)
def default_tagger(device: str | None) -> EntitySource:
    tagger = _tagger(DEFAULT_TAGGER, device)

    def tag(sentences: list[str]) -> Iterator[list[Tagged]]:
        tagged = tagger([*filter(_may_hold_a_pair, sentences)])
        return (with_values(each, next(tagged)) if _may_hold_a_pair(each) else [] for each in sentences)

    return EntitySource(_by_sentence(tag), PATTERN_TYPES.union(tagger.types), AMOUNT_TYPES)


def entity_source(
    options: TextOptions, device: str | None = None, encoding: str | None = None
) -> EntitySource:
    if options.names is not None:
        return listed_names(options.names, options.ignore_case, encoding)
    if options.spacy:
        return spacy_pipeline(options.spacy)
    return hub_tagger(options.ner, device) if options.ner else default_tagger(device)
