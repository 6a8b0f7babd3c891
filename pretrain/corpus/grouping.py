"""Builds a corpus's indexes, by relation and by entity pair, in memory that does not grow with it."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from relspace.model.inputs.packing import bounds_of, concatenated_ranges
from relspace.pretrain.corpus.stored import FACT, NO_RELATION, PLACE, array_path

ROWS_IN_MEMORY = 500_000
MTB_SENTENCES_PER_PAIR = 8
NUMBERED_FACT = np.dtype([*FACT.descr, ("row", PLACE)])
LABELLED_ROW = np.dtype([("relation", "<i4"), ("row", PLACE)])
PAIR = np.dtype([("head", "<u8"), ("tail", "<u8"), ("number", PLACE)])
INDEXES = ("by_relation", "by_pair", "pair_ends", "positive_ends", "neighbours", "neighbour_ends")


def append(path: Path, values: np.ndarray) -> None:
    with path.open("ab") as file:
        file.write(np.ascontiguousarray(values).data)


def read_in_parts(path: Path, dtype: np.dtype) -> Iterator[np.ndarray]:
    with path.open("rb") as file:
        while data := file.read(ROWS_IN_MEMORY * dtype.itemsize):
            yield np.frombuffer(data, dtype)


def write_indexes(folder: Path, relation_count: int, max_per_pair: int | None) -> np.ndarray:
    """Returns how many rows each relation has."""
    for name in INDEXES:
        array_path(folder, name).touch()
    bucket_count = 1 + array_path(folder, "facts").stat().st_size // FACT.itemsize // ROWS_IN_MEMORY
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        labelled, pairs = scratch / "labelled", _PairIndex(folder, scratch / "pairs")
        labelled.touch()
        sizes = np.zeros(relation_count, np.int64)
        for facts in _buckets(_numbered_facts(folder), "head", bucket_count, scratch):
            pairs.add(facts)
            rows = _labelled_rows(facts, max_per_pair)
            sizes += np.bincount(rows["relation"], minlength=relation_count)
            append(labelled, rows)
        for side in ("head", "tail"):
            for bucket in _buckets(pairs.parts(), side, bucket_count, scratch):
                pairs.link(bucket, side)
        _write_by_relation(read_in_parts(labelled, LABELLED_ROW), sizes, array_path(folder, "by_relation"))
    return sizes


def _numbered_facts(folder: Path) -> Iterator[np.ndarray]:
    for number, facts in enumerate(read_in_parts(array_path(folder, "facts"), FACT)):
        rows = number * ROWS_IN_MEMORY + np.arange(len(facts))
        yield np.rec.fromarrays([*(facts[name] for name in FACT.fields or ()), rows], dtype=NUMBERED_FACT)


def _buckets(parts: Iterable[np.ndarray], key: str, count: int, scratch: Path) -> Iterator[np.ndarray]:
    """Regroups the records so that those with one `key` come in one array, in their first order."""
    dtypes = {}
    for part in parts:
        for number, records in _split_by(part, part[key] % np.uint64(count)):
            append(scratch / str(number), records)
            dtypes[number] = part.dtype
    for number, dtype in sorted(dtypes.items()):
        yield np.fromfile(scratch / str(number), dtype)
        (scratch / str(number)).unlink()


def _split_by(records: np.ndarray, keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(records[order], starts[1:]), strict=False)


def _runs(records: np.ndarray, *keys: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The records, stably sorted by `keys`, and the start and length of each run of equal keys."""
    records = records[np.lexsort([records[key] for key in reversed(keys)])]
    is_first = np.ones(len(records), bool)
    is_first[1:] = np.any([records[key][1:] != records[key][:-1] for key in keys], axis=0)
    starts = np.flatnonzero(is_first)
    return records, starts, np.diff(starts, append=len(records))


def _labelled_rows(facts: np.ndarray, max_per_pair: int | None) -> np.ndarray:
    facts = facts[facts["relation"] != NO_RELATION]
    if max_per_pair:
        facts, starts, lengths = _runs(facts, "head", "tail", "relation")
        facts = facts[concatenated_ranges(starts, np.minimum(lengths, max_per_pair))]
    return np.rec.fromarrays([facts["relation"], facts["row"]], dtype=LABELLED_ROW)


def _write_by_relation(parts: Iterable[np.ndarray], sizes: np.ndarray, path: Path) -> None:
    next_place = bounds_of(sizes)
    with path.open("r+b") as file:
        for part in parts:
            for relation, rows in _split_by(part["row"], part["relation"]):
                file.seek(next_place[relation] * PLACE.itemsize)
                file.write(rows.data)
                next_place[relation] += len(rows)


class _PairIndex:
    """The entity pairs that have two or more distinct sentences, for MTB."""

    def __init__(self, folder: Path, scratch_file: Path) -> None:
        self._folder, self._scratch_file = folder, scratch_file
        self._count = 0
        self._last_end = dict.fromkeys(INDEXES, 0)
        scratch_file.touch()

    def add(self, facts: np.ndarray) -> None:
        distinct = facts[np.sort(np.unique(facts["sentence"], return_index=True)[1])]
        facts, starts, lengths = _runs(distinct, "head", "tail")
        starts, lengths = starts[lengths > 1], np.minimum(lengths[lengths > 1], MTB_SENTENCES_PER_PAIR)
        append(array_path(self._folder, "by_pair"), facts["row"][concatenated_ranges(starts, lengths)])
        self._append_ends("pair_ends", lengths)
        self._append_ends("positive_ends", lengths * (lengths - 1) // 2)
        columns = [facts["head"][starts], facts["tail"][starts], self._count + np.arange(len(starts))]
        append(self._scratch_file, np.rec.fromarrays(columns, dtype=PAIR))
        self._count += len(starts)

    def parts(self) -> Iterator[np.ndarray]:
        return read_in_parts(self._scratch_file, PAIR)

    def link(self, pairs: np.ndarray, side: str) -> None:
        pairs, starts, lengths = _runs(pairs, side)
        starts, lengths = starts[lengths > 1], lengths[lengths > 1]
        append(array_path(self._folder, "neighbours"), pairs["number"][concatenated_ranges(starts, lengths)])
        self._append_ends("neighbour_ends", lengths)

    def _append_ends(self, name: str, lengths: np.ndarray) -> None:
        append(array_path(self._folder, name), self._last_end[name] + np.cumsum(lengths))
        self._last_end[name] += int(lengths.sum())
