"""What a user can ask for, and the one vector that stands for it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from relspace.data.descriptions import describe
from relspace.data.inputs import plain
from relspace.data.instance import Instance
from relspace.data.marked_text import is_marked
from relspace.data.queries import read_queries
from relspace.data.reading import DEFAULT_OPTIONS
from relspace.data.spans import compose_accents
from relspace.errors import UserError
from relspace.model.relation_model import RelationModel, Sentence, as_instances
from relspace.model.vectors import unit
from relspace.retrieval.keys import Filter
from relspace.retrieval.rows import Rows, as_floats

Examples = Sentence | Sequence[Sentence]
"""A marked sentence, a relation in plain words, or several of either, which are averaged."""

CENTRE_ROWS = 2048
# Their mean stands for what all phrases share.
ORDINARY_RELATIONS = """born in, died in, located in, part of, member of, works for, owned by, founded by,
    married to, child of, citizen of, capital of, written by, directed by, made of, produced by, named after,
    followed by, caused by, used for, kind of, contains, studied at, plays, speaks, leads, won, published in,
    borders, treats, competes with, based on"""


@dataclass(frozen=True)
class Query:
    sentences: tuple[Instance, ...]
    phrases: tuple[Instance, ...] = ()
    k: int = 10
    filter: Filter = Filter()  # noqa: RUF009
    hide_names: bool = False

    @classmethod
    def of(cls, examples: Examples, k: int, filter: Filter, hide_names: bool) -> "Query":
        if not isinstance(k, int | np.integer) or k < 1:
            raise UserError(f"k must be a whole number of at least 1, not {k!r}")
        sentences, phrases = list[Instance](), list[Instance]()
        if is_table(examples):
            examples = list(read_queries(examples, DEFAULT_OPTIONS))  # type: ignore[arg-type]
        for example in (
            examples
            if isinstance(examples, Iterable) and not isinstance(examples, str | dict)
            else [examples]
        ):
            if not isinstance(example, str) or is_marked(example):
                sentences += map(compose_accents, as_instances([example]))
            elif example.strip():
                phrases.append(describe(" ".join(plain(example).split())))
        if not sentences + phrases:
            raise UserError("the query is empty; give a marked sentence, or words such as 'founded by'")
        return cls(tuple(sentences), tuple(phrases), int(k), filter, hide_names)


def is_table(rows: object) -> bool:
    """A DataFrame or a Dataset, whose columns are read by a file's rules."""
    return hasattr(rows, "itertuples") or hasattr(rows, "features")


class QueryEncoder:
    def __init__(self, model: RelationModel, rows: Rows) -> None:
        self._model, self._rows = model, rows

    def __call__(self, queries: Sequence[Query]) -> np.ndarray:
        sums = np.zeros((len(queries), self._model.dimension), np.float32)
        for hide_names in (False, True):
            owned = [(i, s) for i, q in enumerate(queries) if q.hide_names == hide_names for s in q.sentences]
            if owned:
                owners, sentences = zip(*owned, strict=True)
                np.add.at(sums, list(owners), self._unit_vectors(sentences, hide_names))
        if owned := [(i, phrase) for i, query in enumerate(queries) for phrase in query.phrases]:
            owners, phrases = zip(*owned, strict=True)
            np.add.at(sums, list(owners), unit(self._unit_vectors(phrases, True) + self._shift))
        return unit(sums)

    def _unit_vectors(self, instances: Sequence[Instance], hide_names: bool) -> np.ndarray:
        return unit(self._model.encode(instances, hide_names=hide_names))

    @cached_property
    def _shift(self) -> np.ndarray:
        """From the mean phrase to the mean row: the two kinds lie apart, but vary alike.

        On development data these two means did better than those of pre-training, and every model has them.
        """
        phrases = [describe(words.strip()) for words in ORDINARY_RELATIONS.split(",")]
        sample = as_floats(self._rows.read(self._rows.sample(CENTRE_ROWS)))
        return sample.sum(0) / max(1, len(sample)) - self._unit_vectors(phrases, True).mean(0)
