"""Sentences grouped by ordered entity pair. No torch, so that bad input is refused quickly."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, permutations
from pathlib import Path
from typing import Self

import numpy as np
import orjson
from xxhash import xxh3_64_hexdigest

from relspace.apps.glore.options import DEFAULT_PIPELINE
from relspace.apps.glore.parsing import with_parses
from relspace.apps.glore.paths import shortest_path
from relspace.data.formats.detection import open_source
from relspace.data.instance import Entity, Instance
from relspace.data.json_lines import Record
from relspace.data.options import ReadOptions
from relspace.data.overlap import Exclusion
from relspace.data.reading import expand_paths, read_every_row, read_instances
from relspace.data.spans import whole_number
from relspace.model.packing import bounds_of


@dataclass(frozen=True)
class Bags:
    sentences: list[Instance]
    """Bag after bag."""
    sizes: np.ndarray
    labels: list[tuple[str, ...]]
    """For each bag, the labels of all its rows."""
    paths: list[str | None] | None = None
    """Each sentence's dependency path, if paths were asked for."""

    @classmethod
    def of(cls, instances: Iterable[Instance], paths: bool = False, pipeline: str = DEFAULT_PIPELINE) -> Self:
        """A repeated sentence counts once: NYT10 repeats it for each label, which would give labels away.

        For `paths`, the spaCy `pipeline` parses the sentences that have no parse."""
        bags: dict[object, tuple[dict[object, tuple[Instance, str | None]], dict[str, None]]] = {}
        for each in with_parses(instances, pipeline) if paths else instances:
            head, tail = each.head, each.tail
            sentences, labels = bags.setdefault((_identity(each, head), _identity(each, tail)), ({}, {}))
            labels.update(dict.fromkeys(each.labels))
            if (key := (each.text, head.start, head.end, tail.start, tail.end)) not in sentences:
                plain = Instance(each.text, head, tail, id=each.id)
                sentences[key] = plain, shortest_path(each) if paths else None
        rows = [row for sentences, _ in bags.values() for row in sentences.values()]
        return cls(
            [sentence for sentence, _ in rows],
            np.array([len(sentences) for sentences, _ in bags.values()], np.int64),
            [tuple(labels) for _, labels in bags.values()],
            [path for _, path in rows] if paths else None,
        )

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def bounds(self) -> np.ndarray:
        return bounds_of(self.sizes)

    @cached_property
    def owners(self) -> np.ndarray:
        """Each sentence's bag."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def label_names(self) -> set[str]:
        return {label for labels in self.labels for label in labels}

    def only(self, chosen: np.ndarray) -> Self:
        """The bags for which `chosen` is true."""
        rows = chosen[self.owners].tolist()
        return type(self)(
            list(compress(self.sentences, rows)),
            self.sizes[chosen],
            list(compress(self.labels, chosen.tolist())),
            self.paths and list(compress(self.paths, rows)),
        )

    def apart_from(self, held_out: Iterable[Instance]) -> Self:
        """Without the bags that share a sentence or their entity pair, in either order, with `held_out`."""
        exclusion = Exclusion(held_out)
        leaks = [exclusion.reason(each) is not None for each in self.sentences]
        return self.only(np.bincount(self.owners, leaks, len(self)) == 0)


def _identity(instance: Instance, entity: Entity) -> str | tuple[str]:
    """The id, or else the name, in a tuple so that it equals no id."""
    return (" ".join(instance.name(entity).casefold().split()),) if entity.id is None else entity.id


def read_rows(
    paths: Sequence[Path], options: ReadOptions, labelled: bool, scored: bool = True
) -> Iterator[Instance]:
    """The rows of the files. DocRED's entities, which are only numbered within a document, get ids."""
    read = read_every_row if scored else read_instances
    for path in paths:
        files = expand_paths(path)
        docred = {file for file in files if _is_docred(file, options)}
        for part in files if docred else [path]:
            if part in docred:
                yield from with_docred_ids(read_every_row(part, options, labelled), _records(part, options))
            else:
                yield from read(part, options, labelled=labelled)


def _is_docred(file: Path, options: ReadOptions) -> bool:
    source = open_source(file, options)
    return source is not None and source.format == "DocRED"


def _records(file: Path, options: ReadOptions) -> Iterator[Record]:
    source = open_source(file, options)
    assert source
    return (orjson.loads(row) if isinstance(row, str) else row for _, row in source.rows)


def with_docred_ids(instances: Iterable[Instance], documents: Iterable[Record]) -> Iterator[Instance]:
    """`instances` are all that the reader makes of `documents`, in its order."""
    pairs = (pair for document in documents for pair in _same_sentence_pairs(document))
    for each, (head, tail) in zip(instances, pairs, strict=True):
        yield replace(each, head=replace(each.head, id=head), tail=replace(each.tail, id=tail))


def _same_sentence_pairs(document: Record) -> Iterator[tuple[str, str]]:
    digest = xxh3_64_hexdigest(orjson.dumps([document["sents"], document["vertexSet"]]))
    present: list[list[str]] = [[] for _ in document["sents"]]
    for number, mentions in enumerate(document["vertexSet"]):
        for sentence in {whole_number(mention["sent_id"], "sentence") for mention in mentions}:
            present[sentence].append(f"{digest}#{number}")
    for ids in present:
        yield from permutations(ids, 2)
