"""Distant supervision of one batch of documents. A document's result does not depend on its batch."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import pairwise

import numpy as np

from relspace.data.documents import Document
from relspace.data.instance import Entity, Instance
from relspace.data.key_table import Indices, Keys, run_starts, scramble, spread
from relspace.data.names import BLANK_LINE
from relspace.data.sentences import split_sentences
from relspace.pretrain.align.index import FactIndex, pair_keys

NO_RELATION = "NA"
BATCH_CHARACTERS = 100_000
LONGEST_SENTENCE = 2_000
MOST_CANDIDATES = 1_000
READINGS_AT_ONCE = 2**18

# One way to understand two mentions: their entities, and the number of that pair in the index, or -1.
READING = np.dtype([(field, np.intp) for field in ("head", "tail", "head_entity", "tail_entity", "pair")])


@dataclass(frozen=True)
class Sampling:
    negatives: float = 0.0
    seed: int = 0


@dataclass
class Aligned:
    instances: list[Instance]
    keys: Keys
    """Equal for instances with the same sentence, head entity and tail entity."""
    pairs: Indices
    counts: Counter[str]


def batches(documents: Iterable[Document]) -> Iterator[list[Document]]:
    batch, size = [], 0
    for document in documents:
        batch.append(document)
        size += len(document.text) + len(document.id)
        if size >= BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def align_batch(index: FactIndex, documents: Sequence[Document], sampling: Sampling) -> Aligned:
    return _Batch(index, documents, sampling).align()


class _Batch:
    """Offsets count in the documents' joined text. Mentions and sentences are known by their numbers."""

    def __init__(self, index: FactIndex, documents: Sequence[Document], sampling: Sampling) -> None:
        self.index, self.documents, self.sampling = index, documents, sampling
        self.text = BLANK_LINE.join(document.text for document in documents)
        self.origins = np.cumsum([0, *(len(document.text) + len(BLANK_LINE) for document in documents)])
        self.mentions = index.matcher.find(self.text)
        self.document_of = np.searchsorted(self.origins, self.mentions.starts, side="right") - 1
        self.sentences = self._split()
        self.sentence_of = np.searchsorted(self.sentences[:, 0], self.mentions.starts, side="right") - 1
        self.counts = Counter(sentences=len(self.sentences), mentions=len(self.sentence_of))

    def _split(self) -> np.ndarray:
        origins = self.origins[self.document_of]
        starts, ends = (self.mentions.starts - origins).tolist(), (self.mentions.ends - origins).tolist()
        bounds = np.searchsorted(self.mentions.starts, self.origins).tolist()
        spans, sizes = [], []
        for document, (first, last) in zip(self.documents, pairwise(bounds), strict=True):
            found = split_sentences(document.text, starts[first:last], ends[first:last])
            spans += found
            sizes.append(len(found))
        return np.array(spans, np.intp).reshape(-1, 2) + np.repeat(self.origins[:-1], sizes)[:, None]

    def align(self) -> Aligned:
        chosen = [np.empty(0, READING)]
        for readings in self._readings():
            chosen += [self._related(*readings), self._unrelated(*readings)]
        rows = np.concatenate(chosen)
        rows = rows[np.lexsort((rows["tail"], rows["head"]))]
        return Aligned(self._instances(rows), self._keys(rows), rows["pair"], self.counts)

    def _readings(self) -> Iterator[tuple[Indices, ...]]:
        """The fields of every reading of every two mentions in a sentence, some sentences at a time."""
        index, spellings = self.index, self.mentions.spellings
        bearers = index.bearer_counts[spellings].astype(np.intp)
        sizes = np.bincount(self.sentence_of, bearers, len(self.sentences)).astype(np.intp)
        too_large = (sizes > MOST_CANDIDATES) | (np.diff(self.sentences)[:, 0] > LONGEST_SENTENCE)
        self.counts["sentences_too_large"] = int(too_large.sum())
        sizes[too_large], bearers[too_large[self.sentence_of]] = 0, 0
        rows, mentions = spread(index.first_bearers[spellings], bearers)
        entities, sentences = index.bearers[rows], self.sentence_of[mentions]
        firsts, shares = np.cumsum(sizes) - sizes, np.cumsum(sizes**2) // READINGS_AT_ONCE
        for start, end in pairwise([*firsts[run_starts(shares)], len(rows)]):
            tails, heads = spread(firsts[sentences[start:end]], sizes[sentences[start:end]])
            heads += start
            apart = mentions[heads] != mentions[tails]
            heads, tails = heads[apart], tails[apart]
            pairs = index.find_pairs(entities[heads], entities[tails])
            yield mentions[heads], mentions[tails], entities[heads], entities[tails], pairs

    def _related(self, *fields: Indices) -> np.ndarray:
        """Readings that are facts. Two mentions whose readings disagree about the labels are left out."""
        rows = _rows(fields, np.flatnonzero(fields[-1] >= 0))
        rows = rows[np.lexsort((rows["tail"], rows["head"]))]
        firsts = run_starts(pair_keys(rows["head"], rows["tail"]))
        labels = self.index.labels[rows["pair"]]
        agreed = np.minimum.reduceat(labels, firsts) == np.maximum.reduceat(labels, firsts)
        self.counts["pairs_ambiguous"] += int((~agreed).sum())
        rows = rows[firsts[agreed]]
        return self._nearest(rows, rows["pair"])

    def _unrelated(self, *fields: Indices) -> np.ndarray:
        """A sample of the mentions that no reading relates or makes the same, in either direction."""
        if not self.sampling.negatives:
            return np.empty(0, READING)
        heads, tails, head_entities, tail_entities, pairs = fields
        couples = pair_keys(np.minimum(heads, tails), np.maximum(heads, tails))
        free = ~np.isin(couples, couples[(pairs >= 0) | (head_entities == tail_entities)])
        likeliest = (
            self.index.bearers[self.index.first_bearers[self.mentions.spellings[heads]]] == head_entities
        )
        likeliest &= (
            self.index.bearers[self.index.first_bearers[self.mentions.spellings[tails]]] == tail_entities
        )
        rows = _rows(fields, np.flatnonzero(free & likeliest & (head_entities < tail_entities)))
        rows = self._nearest(rows, pair_keys(rows["head_entity"], rows["tail_entity"]))
        draws = scramble(self._keys(rows) + np.uint64(self.sampling.seed % 2**64))
        flipped = draws % np.uint64(2) == 1
        for one, other in ("head", "tail"), ("head_entity", "tail_entity"):
            rows[one][flipped], rows[other][flipped] = rows[other][flipped], rows[one][flipped]
        return rows[(draws >> np.uint64(11)) < self.sampling.negatives * 2**53]

    def _nearest(self, rows: np.ndarray, entity_pairs: np.ndarray) -> np.ndarray:
        """For each sentence and pair of entities, the two mentions with the least text between them."""
        starts, ends = self.mentions.starts, self.mentions.ends
        gaps = starts[np.maximum(rows["head"], rows["tail"])] - ends[np.minimum(rows["head"], rows["tail"])]
        sentences = self.sentence_of[rows["head"]]
        order = np.lexsort((gaps, entity_pairs, sentences))
        return rows[order[np.union1d(run_starts(sentences[order]), run_starts(entity_pairs[order]))]]

    def _keys(self, rows: np.ndarray) -> Keys:
        sentences, places = np.unique(self.sentence_of[rows["head"]], return_inverse=True)
        digests = b"".join(
            blake2b(" ".join(self.text[start:end].split()).encode(), digest_size=8).digest()
            for start, end in self.sentences[sentences].tolist()
        )
        return np.frombuffer(digests, "<u8")[places] + pair_keys(rows["head_entity"], rows["tail_entity"])

    def _entities(self, mentions: Indices, entities: Indices) -> Iterator[Entity]:
        origins, types = self.sentences[self.sentence_of[mentions], 0], self.index.types
        return map(
            Entity,
            (self.mentions.starts[mentions] - origins).tolist(),
            (self.mentions.ends[mentions] - origins).tolist(),
            self.index.entities.take(entities).to_pylist(),
            [None] * len(entities) if types is None else types.take(entities).to_pylist(),
        )

    def _instances(self, rows: np.ndarray) -> list[Instance]:
        flat, instances = self.text.replace("\n", " ").replace("\r", " "), []
        numbers = self.document_of[rows["head"]]
        spans = self.sentences[self.sentence_of[rows["head"]]]
        labels = np.full(len(rows), -1)
        labels[rows["pair"] >= 0] = self.index.labels[rows["pair"][rows["pair"] >= 0]]
        for head, tail, (start, end), number, origin, label in zip(
            self._entities(rows["head"], rows["head_entity"]),
            self._entities(rows["tail"], rows["tail_entity"]),
            spans.tolist(),
            numbers.tolist(),
            self.origins[numbers].tolist(),
            labels.tolist(),
            strict=True,
        ):
            document = self.documents[number]
            offset = document.offset + start - origin
            source = f"{document.id}:{offset + head.start}:{offset + tail.start}"
            relations = self.index.label_sets[label] if label >= 0 else (NO_RELATION,)
            instances.append(Instance(flat[start:end], head, tail, relations, source))
        return instances


def _rows(fields: Sequence[Indices], chosen: Indices) -> np.ndarray:
    return np.rec.fromarrays([field[chosen] for field in fields], dtype=READING).view(np.ndarray)
