"""Finding entities in raw text: from a list of names, with spaCy, or with a hub NER model."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from relspace.data.inputs import Data
from relspace.data.instance import Entity
from relspace.data.sentences import split_sentences
from relspace.errors import UserError

Finder = Callable[[list[str]], list[list[Entity]]]
"""For each text, its mentions in order and without overlaps."""

LONGEST_SENTENCE = 2_000
NOT_FOR_ENTITIES = ["tagger", "morphologizer", "parser", "senter", "attribute_ruler", "lemmatizer"]


def listed_names(names: Data, ignore_case: bool, encoding: str | None = None) -> Finder:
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

    return find


def _by_sentence(tag: Callable[[list[str]], Iterable[list[tuple[int, int, str]]]]) -> Finder:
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


def spacy_pipeline(name: str) -> Finder:
    language = load_spacy(name, NOT_FOR_ENTITIES)
    shared: Any = language.get_pipe("tok2vec") if language.has_pipe("tok2vec") else None
    if shared and not shared.listening_components:
        language.disable_pipe("tok2vec")
    return _by_sentence(
        lambda sentences: (
            [(span.start_char, span.end_char, span.label_) for span in parsed.ents]
            for parsed in language.pipe(sentences)
        )
    )


def hub_tagger(name: str, device: str | None) -> Finder:
    from relspace.model.folder.source import check_model

    check_model(name)
    import transformers

    from relspace.model.devices import choose_device, inference_dtype

    place = choose_device(device)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        if not any("TokenClassification" in kind for kind in config.architectures or ()):
            raise ValueError("it does not classify tokens")
        dtype = inference_dtype("auto", place, config.hidden_size)
        tagger = transformers.pipeline(
            "token-classification", name, device=place, dtype=dtype, aggregation_strategy="first", stride=32
        )
    except (OSError, ValueError) as error:
        raise UserError(f"cannot load {name} as an NER model: {str(error).strip().splitlines()[0]}") from None
    # Some tokenizers state no limit, and RoBERTa keeps two positions for itself.
    positions = getattr(config, "max_position_embeddings", 512) - 2
    tagger.tokenizer.model_max_length = min(tagger.tokenizer.model_max_length, positions)
    return _by_sentence(
        lambda sentences: (
            [(int(span["start"]), int(span["end"]), span["entity_group"]) for span in spans]
            for spans in tagger(sentences, batch_size=32)
        )
    )
