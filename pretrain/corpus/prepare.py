"""Turns a selection of instances into a corpus, streaming, on Ray once the input is large."""

import hashlib
import pickle
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from xxhash import xxh3_64_digest

from relspace.data.overlap import Exclusion
from relspace.data.reading import RowBlock
from relspace.errors import UserError
from relspace.model.folder.argument import Model, name_of, stored_model
from relspace.model.inputs.tokenizing import SentenceTokenizer, Tokenized
from relspace.pretrain.corpus import stored
from relspace.pretrain.corpus.grouping import append, read_in_parts, write_indexes
from relspace.pretrain.corpus.selection import Selection, Sifted, TextPart, sift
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

# An input of up to this many blocks is read and tokenised in less time than Ray takes to start.
BLOCKS_WITHOUT_RAY = 12
# One process cuts the files into blocks and writes the corpus, and cannot serve more.
MOST_WORKERS = 12

Part = tuple[Tokenized, np.ndarray]
"""Sentences and their facts, whose relations are not yet set."""


def prepare(
    selection: Selection,
    model: Model,
    out: Path,
    *,
    labelled: bool = True,
    ray_address: str | None = None,
    terminal: TextIO | None = None,
) -> Corpus:
    is_small, blocks = _is_small(selection.blocks(labelled=labelled))
    texts = [sift(block, selection.exclusions) for block in blocks] if is_small else []
    known = [selection.add(part.sifted) for part in texts]
    if is_small:
        selection.finish()
    if is_small and labelled and not selection.corpora:
        sizes = Counter(relation for part in known for row in part for relation in row)
        check_relation_sizes([size for relation, size in sizes.items() if relation != NO_RELATION])

    from relspace.model.folder.stored import load_vocabulary  # slow, so it waits until the input looks sound

    name = name_of(model)
    tokenizer = (load_vocabulary(name) if name else stored_model(model).vocabulary).tokenizer
    name = name or "a loaded model"
    for merged in selection.corpora:
        merged.check_tokenizer(tokenizer.fingerprint(), name)
    parts = (
        zip(map(partial(_tokenize, tokenizer), texts), known, strict=True)
        if is_small
        else _read_on_ray(selection, blocks, tokenizer, ray_address)
    )
    remove_partials(out.parent, out.name)
    with atomic_folder(out) as folder:
        with Progress("tokenising", stream=terminal) as progress:
            writer = _Writer(folder, progress)
            for part, relations in parts:
                writer.add(*_once_a_label(part, relations))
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


def _is_small(blocks: Iterator[RowBlock]) -> tuple[bool, Iterator[RowBlock]]:
    """And all the blocks. Unlike `peek`, this lets go of each as it is taken."""
    first, count = deque[RowBlock](), 0.0
    while count <= BLOCKS_WITHOUT_RAY and (block := next(blocks, None)):
        first.append(block)
        count += block.share
    return count <= BLOCKS_WITHOUT_RAY, chain((first.popleft() for _ in range(len(first))), blocks)


def _tokenize(tokenizer: SentenceTokenizer, part: TextPart) -> Part:
    spans = np.array(part.spans, np.int64).reshape(-1, 4)
    facts = np.empty(len(spans), FACT)
    sentences = _hashes(part.texts)
    for column in spans.T:
        sentences = random_bits(sentences, column)
    facts["head"], facts["tail"] = _hashes(part.entities).reshape(-1, 2).T
    facts["sentence"] = sentences
    return tokenizer.tokenize(part.texts, spans), facts


def _once_a_label(part: Part, relations: list[list[int]]) -> Part:
    (sentences, facts), counts = part, np.fromiter(map(len, relations), np.int64, len(relations))
    if counts.sum() > len(counts):
        rows = np.repeat(np.arange(len(counts)), counts)
        sentences, facts = sentences[rows], facts[rows]
    facts["relation"] = np.fromiter(chain.from_iterable(relations), np.int64, len(facts))
    return sentences, facts


@lru_cache(maxsize=1)
def _tools_of_worker(pickled: bytes) -> tuple[SentenceTokenizer, list[Exclusion]]:
    """Kept between tasks, since the tokenizer learns words."""
    return pickle.loads(pickled)


def _read_in_worker(pickled: bytes, block: RowBlock) -> tuple[Part, Sifted] | UserError:
    tokenizer, exclusions = _tools_of_worker(pickled)
    try:
        part = sift(block, exclusions)
    except UserError as error:
        return error
    return _tokenize(tokenizer, part), part.sifted


def _hashes(texts: list[str]) -> np.ndarray:
    return np.frombuffer(b"".join([xxh3_64_digest(text.encode()) for text in texts]), "<u8")


def _read_on_ray(
    selection: Selection, blocks: Iterable[RowBlock], tokenizer: SentenceTokenizer, address: str | None
) -> Iterator[tuple[Part, list[list[int]]]]:
    tools = pickle.dumps((tokenizer, selection.exclusions))
    with ray_session(address):
        import ray

        workers = MOST_WORKERS if address else min(available_cpus(), MOST_WORKERS)
        task, pickled = ray.remote(_read_in_worker), ray.put(tools)
        for result in results_in_order((task.remote(pickled, block) for block in blocks), workers + 1):
            if isinstance(result, UserError):
                raise result
            yield result[0], selection.add(result[1])
    selection.finish()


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
