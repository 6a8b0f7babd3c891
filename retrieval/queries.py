"""What a user can ask for, and the one vector that stands for it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np

from relspace.data.inputs import plain
from relspace.data.instance import Instance
from relspace.data.marked_text import is_marked
from relspace.data.queries import read_queries
from relspace.data.reading import DEFAULT_OPTIONS
from relspace.data.spans import compose_accents
from relspace.errors import UserError
from relspace.model.relation_model import RelationModel, Sentence, as_instances
from relspace.model.vectors import unit
from relspace.retrieval.keys import Filter, FilterOptions, pair_key
from relspace.retrieval.rows import Rows, as_floats
from relspace.runtime.arguments import checked

Examples = Sentence | Sequence[Sentence]
"""A marked sentence, a relation in plain words, or several of either, which are averaged."""
Unit = Literal["sentence", "pair"]

SAMPLED_ROWS = 2048
CACHED_JUDGEMENTS = 4096
# Their mean stands for what all phrases share.
ORDINARY_RELATIONS = """born in, died in, located in, part of, member of, works for, owned by, founded by,
    married to, child of, citizen of, capital of, written by, directed by, made of, produced by, named after,
    followed by, caused by, used for, kind of, contains, studied at, plays, speaks, leads, won, published in,
    borders, treats, competes with, based on"""


class SearchOptions(FilterOptions, total=False):
    hide_names: bool
    per: Unit | None
    accepted: Iterable[Sentence]
    rejected: Iterable[Sentence]
    to_judge: bool


class Judgement(NamedTuple):
    instance: Instance
    accepted: bool


@dataclass(frozen=True)
class Query:
    sentences: tuple[Instance, ...]
    phrases: tuple[str, ...]
    k: int
    filter: Filter
    hide_names: bool
    per: Unit | None
    judged: dict[int, Judgement]
    """By `pair_key`."""
    to_judge: bool

    @classmethod
    def of(
        cls,
        examples: Examples,
        k: int = 10,
        *,
        hide_names: bool = False,
        per: Unit | None = None,
        accepted: Iterable[Sentence] = (),
        rejected: Iterable[Sentence] = (),
        to_judge: bool = False,
        **filters: Any,
    ) -> "Query":
        if not isinstance(k, int | np.integer) or k < 1:
            raise UserError(f"k must be a whole number of at least 1, not {k!r}")
        per = per and checked("per", per, Unit)
        wanted, judged = Filter.of(**filters), _judgements(accepted, rejected)
        return cls(*_parsed(examples), int(k), wanted, hide_names, per, judged, to_judge)

    @classmethod
    def several(cls, queries: Iterable[Examples], k: int, **options: Any) -> Iterator["Query"]:
        """With the same options, which are read once."""
        for first in islice(queries := iter(queries), 1):
            yield (query := cls.of(first, k, **options))
            for sentences, phrases in map(_parsed, queries):
                yield replace(query, sentences=sentences, phrases=phrases)


def _parsed(examples: Examples) -> tuple[tuple[Instance, ...], tuple[str, ...]]:
    sentences, phrases = list[Instance](), list[str]()
    if is_table(examples):
        examples = list(read_queries(examples, DEFAULT_OPTIONS))  # type: ignore[arg-type]
    several = isinstance(examples, Iterable) and not isinstance(examples, str | dict)
    for example in examples if several else [examples]:  # type: ignore[union-attr]
        if not isinstance(example, str) or is_marked(example):
            sentences += map(compose_accents, as_instances([example]))
        elif example.strip():
            phrases.append(" ".join(plain(example).split()))
    if not (sentences or phrases):
        raise UserError("the query is empty; give a marked sentence, or words such as 'founded by'")
    return tuple(sentences), tuple(phrases)


def _judgements(accepted: Iterable[Sentence], rejected: Iterable[Sentence]) -> dict[int, Judgement]:
    judged: dict[int, Judgement] = {}
    for name, rows in (("accepted", accepted), ("rejected", rejected)):
        for position, instance in enumerate(as_instances(rows, name)):
            new = Judgement(instance, name == "accepted")
            if judged.setdefault(pair_key(instance), new).accepted != new.accepted:
                raise UserError(f"rejected[{position}] is also among the accepted")
    return judged


def is_table(rows: object) -> bool:
    """A DataFrame or a Dataset, whose columns are read by a file's rules."""
    return hasattr(rows, "itertuples") or hasattr(rows, "features")


class QueryEncoder:
    def __init__(self, model: RelationModel, rows: Rows) -> None:
        self._model, self._rows = model, rows
        self._judged: dict[int, np.ndarray] = {}

    def __call__(self, queries: Sequence[Query]) -> np.ndarray:
        sums = np.zeros((len(queries), self._model.dimension), np.float32)
        for hide_names in (False, True):
            owned = [(i, s) for i, q in enumerate(queries) if q.hide_names == hide_names for s in q.sentences]
            if owned:
                owners, sentences = zip(*owned, strict=True)
                np.add.at(sums, list(owners), unit(self._model.encode(sentences, hide_names=hide_names)))
        if worded := [(i, phrase) for i, query in enumerate(queries) for phrase in query.phrases]:
            owners, phrases = zip(*worded, strict=True)
            np.add.at(sums, list(owners), self.of_phrases(phrases))
        return unit(sums)

    def of_phrases(self, phrases: Sequence[str]) -> np.ndarray:
        vectors = self._model.encode_phrases(phrases)
        return vectors if self._model.matches_phrases else unit(vectors + self._shift)

    def of_judged(self, query: Query) -> np.ndarray:
        """A lesson sends all its judgements with each step, so their vectors are kept."""
        if len(self._judged) > CACHED_JUDGEMENTS:
            self._judged.clear()
        if new := {key: each.instance for key, each in query.judged.items() if key not in self._judged}:
            self._judged.update(zip(new, unit(self._model.encode(new.values())), strict=True))
        return np.array([self._judged[key] for key in query.judged]).reshape(-1, self._model.dimension)

    @cached_property
    def sample(self) -> np.ndarray:
        """The vectors of some rows, the same for every query."""
        return as_floats(self._rows.read(self._rows.sample(SAMPLED_ROWS)))

    @cached_property
    def _shift(self) -> np.ndarray:
        """From the mean phrase to the mean row, for a model in which the two kinds lie apart but vary alike.

        On development data these two means did better than those of pre-training, and every model has them.
        """
        ordinary = self._model.encode_phrases(words.strip() for words in ORDINARY_RELATIONS.split(","))
        return self.sample.sum(0) / max(1, len(self.sample)) - ordinary.mean(0)
