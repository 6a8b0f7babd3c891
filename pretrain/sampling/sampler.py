"""A rank's share of each step's batch. The batch depends on the corpus, the settings and the step alone."""

from dataclasses import dataclass, replace

import numpy as np

from relspace.data.instance import Instance
from relspace.data.wordings import Wordings
from relspace.errors import UserError
from relspace.model.inputs.marking import mark
from relspace.model.inputs.packing import PackedBatch, bounds_of, concatenated_ranges
from relspace.model.inputs.tokenizing import Tokenized
from relspace.model.inputs.vocabulary import Vocabulary
from relspace.pretrain.corpus.stored import Corpus
from relspace.pretrain.sampling.masking import Masking
from relspace.pretrain.sampling.pairs import EntityPairs, RelationPairs
from relspace.pretrain.sampling.phrases import PhraseBatches
from relspace.pretrain.sampling.randomness import key_of, uniform
from relspace.pretrain.settings import Training


@dataclass(frozen=True)
class MicroBatch:
    """What a rank encodes at once. The packed rows are the opening markers, then the masked tokens."""

    rows: slice
    """Its sentences' places in the global batch."""
    packed: PackedBatch
    targets: np.ndarray
    dropout_seed: int


@dataclass(frozen=True)
class RankBatch:
    chunks: list[MicroBatch]
    labels: np.ndarray
    """Of the whole global batch."""
    rank_bounds: list[int]
    """Rank r has the global rows from `rank_bounds[r]` to `rank_bounds[r + 1]`."""
    truth: np.ndarray | None = None
    """In the phrases recipe, as in `PhraseBatch`, whose classes are then the labels."""


@dataclass(frozen=True)
class Sharding:
    rank: int = 0
    ranks: int = 1
    chunks: int = 1


def pair_source(corpus: Corpus, training: Training) -> RelationPairs | EntityPairs:
    if training.method.by_entity_pair:
        return EntityPairs(corpus, training.seed)
    return RelationPairs(corpus, training.seed, training.relation_power)


def check_descriptions(corpus: Corpus, descriptions: dict[str, Instance]) -> None:
    if descriptions and descriptions.keys().isdisjoint(corpus.relations):
        raise UserError(
            f"--descriptions has no relation of the corpus: it has labels like {next(iter(descriptions))!r}, "
            f"and the corpus has labels like {next(iter(corpus.relations))!r}"
        )


class Sampler:
    def __init__(
        self,
        corpus: Corpus,
        vocabulary: Vocabulary,
        training: Training,
        descriptions: dict[str, Instance],
        split: Sharding,
        wordings: dict[str, Wordings] | None = None,
    ) -> None:
        self._sentences, self._training, self._split = corpus.sentences, training, split
        self._pairs = pair_source(corpus, training)
        self._marking = replace(vocabulary.marking, max_length=training.max_length)
        self._masking = Masking.of(vocabulary, training.mask_probability)
        labels = list(corpus.relations)
        self._described = np.flatnonzero([label in descriptions for label in labels])
        self._descriptions = vocabulary.tokenizer([descriptions[labels[i]] for i in self._described])
        self._tokenizer = vocabulary.tokenizer
        self._phrases = PhraseBatches(corpus, training, wordings or {}) if training.method.bar else None

    def batch(self, step: int) -> RankBatch:
        """Steps count from 0. The sentences come first, then the words for the relations among them."""
        split, truth = self._split, None
        if self._phrases:
            sources, phrases, labels, truth = self._phrases(step)
            words = self._tokenizer(phrases)
        else:
            half = self._training.sentences // 2
            pairs, labels = self._pairs(step * half + np.arange(half))
            described = np.flatnonzero(np.isin(self._described, labels))
            labels = np.concatenate([labels.repeat(2), self._described[described]])
            sources, words = pairs.ravel(), self._descriptions[described]

        group, parts = self._training.method.group_size or 1, split.ranks * split.chunks
        bounds = [(len(sources) + len(words)) // group * part // parts * group for part in range(parts + 1)]
        own = range(split.rank * split.chunks, (split.rank + 1) * split.chunks)
        chunks = [self._chunk(step, slice(bounds[part], bounds[part + 1]), sources, words) for part in own]
        return RankBatch(chunks, labels, bounds[:: split.chunks], truth)

    def _chunk(self, step: int, part: slice, sources: np.ndarray, words: Tokenized) -> MicroBatch:
        seed, rows = self._training.seed, np.arange(part.start, part.stop)
        is_description = rows >= len(sources)
        sentences = self._sentences[sources[part]]
        if is_description.any():
            sentences = _joined(sentences, words[rows[is_description] - len(sources)])
        draws = uniform(key_of(seed, "blanks", step), 2 * rows[:, None] + [0, 1])
        blanks = (draws < self._training.blank_probability) | is_description[:, None]
        marked = mark(sentences, self._marking, blanks)
        if self._phrases:  # a wording with a word hidden may be another relation's
            end = marked.bounds[len(rows) - is_description.sum()]
            marked = replace(marked, text_places=marked.text_places[marked.text_places < end])
        masked, targets = self._masking.apply(marked, key_of(seed, "masks", step), rows)
        packed = marked.packed()
        packed = replace(packed, rows=np.concatenate([packed.rows, masked]))
        return MicroBatch(part, packed, targets, key_of(seed, "dropout", step, part.start))


def _joined(*groups: Tokenized) -> Tokenized:
    tokens = [each.tokens[concatenated_ranges(each.cuts[:, 0], each.lengths)] for each in groups]
    cuts = np.concatenate([each.cuts for each in groups])
    starts = bounds_of(cuts[:, 5] - cuts[:, 0])[:-1]
    return Tokenized(np.concatenate(tokens), cuts + (starts - cuts[:, 0])[:, None])
