"""Turns a selection of instances into a corpus, streaming, on Ray once the input is large."""

import hashlib
import pickle
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from xxhash import xxh3_64_digest

from relspace.model.folder.argument import Model, name_of, stored_model
from relspace.model.inputs.tokenizing import SentenceTokenizer, Tokenized
from relspace.pretrain.corpus import stored
from relspace.pretrain.corpus.grouping import append, read_in_parts, write_indexes
from relspace.pretrain.corpus.selection import Selection, TextPart
from relspace.pretrain.corpus.stored import (
    ARRAYS,
    FACT,
    NO_RELATION,
    Corpus,
    array_path,
    check_relation_sizes,
)
from relspace.pretrain.sampling.randomness import random_bits
from relspace.runtime.atomic import atomic_folder, remove_partials
from relspace.runtime.manifest import write_manifest
from relspace.runtime.progress import Progress
from relspace.runtime.ray_session import ray_session, results_in_order
from relspace.runtime.resources import available_cpus

# An input that ends within these parts is tokenised in less time than Ray takes to start.
PARTS_WITHOUT_RAY = 12
# One process reads, and cannot feed more.
MOST_WORKERS = 4

Part = tuple[Tokenized, np.ndarray]


def prepare(
    selection: Selection,
    model: Model,
    out: Path,
    *,
    labelled: bool = True,
    ray_address: str | None = None,
    terminal: TextIO | None = None,
) -> Corpus:
    unread = selection.parts(labelled=labelled)
    first = deque(islice(unread, PARTS_WITHOUT_RAY))
    is_small = len(first) < PARTS_WITHOUT_RAY
    if is_small and labelled and not selection.corpora:
        sizes = Counter(chain.from_iterable(part.relations for part in first))
        check_relation_sizes([size for relation, size in sizes.items() if relation != NO_RELATION])

    from relspace.model.folder.stored import load_vocabulary  # slow, so it waits until the input looks sound

    name = name_of(model)
    tokenizer = (load_vocabulary(name) if name else stored_model(model).vocabulary).tokenizer
    name = name or "a loaded model"
    for merged in selection.corpora:
        merged.check_tokenizer(tokenizer.fingerprint(), name)
    texts = chain((first.popleft() for _ in range(len(first))), unread)
    parts = (
        map(partial(_tokenize, tokenizer), texts)
        if is_small
        else _tokenize_on_ray(texts, tokenizer, ray_address)
    )
    remove_partials(out.parent, out.name)
    with atomic_folder(out) as folder:
        with Progress("tokenising", stream=terminal) as progress:
            writer = _Writer(folder, progress)
            for sentences, facts in parts:
                writer.add(sentences, facts)
            for merged in selection.corpora:
                writer.merge(merged, [selection.number_of(label) for label in merged.relations])
        sizes_kept = write_indexes(folder, len(selection.relation_numbers), selection.options.max_per_pair)
        if labelled:
            check_relation_sizes(sizes_kept.tolist())
        left_out = selection.left_out + Counter({"over the cap": writer.labelled - int(sizes_kept.sum())})
        manifest = {
            "sha256": hashlib.sha256(writer.digest() + sizes_kept.tobytes()).hexdigest(),
            "model": Path(name).resolve().name if Path(name).exists() else name,
            "tokenizer": tokenizer.fingerprint(),
            "inputs": selection.inputs,
            "merged": [each.provenance() for each in selection.corpora],
            "instances": writer.rows - left_out["over the cap"],
            "without_relation": writer.rows - writer.labelled,
            "left_out": dict(left_out),
            "reading": selection.report.summary(),
            "relations": dict(zip(selection.relation_numbers, sizes_kept.tolist(), strict=True)),
            "bytes": {name: array_path(folder, name).stat().st_size for name in ARRAYS},
        }
        write_manifest(folder / stored.MANIFEST, stored.FORMAT_VERSION, manifest)
    return Corpus(out)


def _tokenize(tokenizer: SentenceTokenizer, part: TextPart) -> Part:
    spans = np.array(part.spans).reshape(-1, 4)
    rows = np.repeat(np.arange(len(spans)), part.label_counts)
    sentences = _hashes(part.texts)
    for column in spans.T:
        sentences = random_bits(sentences, column)
    facts = np.empty(len(rows), FACT)
    facts["head"], facts["tail"] = _hashes(part.entities).reshape(-1, 2)[rows].T
    facts["sentence"], facts["relation"] = sentences[rows], part.relations
    return tokenizer.tokenize(part.texts, spans)[rows], facts


@lru_cache(maxsize=1)
def _tokenizer_of_worker(pickled: bytes) -> SentenceTokenizer:
    """Kept between tasks, for the words that it has learnt."""
    return pickle.loads(pickled)


def _tokenize_in_worker(pickled: bytes, part: TextPart) -> Part:
    return _tokenize(_tokenizer_of_worker(pickled), part)


def _hashes(texts: list[str]) -> np.ndarray:
    return np.frombuffer(b"".join([xxh3_64_digest(text.encode()) for text in texts]), "<u8")


def _tokenize_on_ray(
    texts: Iterable[TextPart], tokenizer: SentenceTokenizer, address: str | None
) -> Iterator[Part]:
    with ray_session(address):
        import ray

        in_flight = MOST_WORKERS if address else min(available_cpus(), MOST_WORKERS)
        task, pickled = ray.remote(_tokenize_in_worker), ray.put(pickle.dumps(tokenizer))
        yield from results_in_order((task.remote(pickled, part) for part in texts), in_flight)


class _Writer:
    def __init__(self, folder: Path, progress: Progress) -> None:
        self._folder, self._progress = folder, progress
        self._tokens = self.rows = self.labelled = 0
        self._digests: dict[str, Any] = defaultdict(hashlib.sha256)
        for name in ARRAYS:
            array_path(folder, name).touch()

    def add(self, sentences: Tokenized, facts: np.ndarray) -> None:
        self._append("cuts", sentences.cuts + self._tokens)
        self._add_tokens(sentences.tokens)
        self._add_facts(facts)

    def merge(self, other: Corpus, relation_numbers: list[int]) -> None:
        def parts_of(name: str) -> Iterator[np.ndarray]:
            return read_in_parts(array_path(other.folder, name), ARRAYS[name])

        for cuts in parts_of("cuts"):
            self._append("cuts", cuts + self._tokens)
        for tokens in parts_of("tokens"):
            self._add_tokens(tokens)
        renumbered = np.array([*relation_numbers, NO_RELATION])
        for facts in map(np.copy, parts_of("facts")):
            facts["relation"] = renumbered[facts["relation"]]
            self._add_facts(facts)

    def digest(self) -> bytes:
        return b"".join(self._digests[name].digest() for name in sorted(self._digests))

    def _add_tokens(self, tokens: np.ndarray) -> None:
        self._append("tokens", tokens)
        self._tokens += len(tokens)

    def _add_facts(self, facts: np.ndarray) -> None:
        self._append("facts", facts)
        self.rows += len(facts)
        self.labelled += int((facts["relation"] != NO_RELATION).sum())
        self._progress.advance(len(facts))

    def _append(self, name: str, values: np.ndarray) -> None:
        append(array_path(self._folder, name), values)
        self._digests[name].update(np.ascontiguousarray(values).data)
