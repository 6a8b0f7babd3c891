"""An index's rows on disk: three files that only grow, read in pieces and checked as they are read.

The manifest says how far each file is published. A reader never looks past that, so a writer may append.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import orjson
from xxhash import xxh3_64_intdigest

from relspace.data.json_lines import Record, from_record
from relspace.errors import UserError
from relspace.retrieval.keys import Filter, role_keys
from relspace.retrieval.layout import KEYS, RECORDS, VECTORS
from relspace.retrieval.library import faiss

KEY = np.dtype([("key", "<u8"), ("row", "<u4")])
BLOCK_BYTES = 2**23
ODD = np.uint32(0x9E3779B1)


@dataclass
class Extent:
    """The published part of a folder of rows."""

    name: str
    dimension: int
    count: int = 0
    record_bytes: int = 0
    key_count: int = 0
    key_sum: int = 0
    last_row: int = 0
    """A hash, which tells the files from those of a copy that has grown in another way."""
    role_keys: bool = False
    """Whether the keys tell head from tail. Those of format 1 do not."""

    @property
    def dtype(self) -> np.dtype:
        vector = ("vector", "<f2", (self.dimension,))
        return np.dtype([vector, ("offset", "<u8"), ("digest", "<u8"), ("length", "<u4"), ("check", "<u4")])

    def checks(self, rows: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """A sum over each row, which also depends on the row's place and on this folder."""
        words = rows.view("<u4").reshape(len(rows), rows.itemsize // 4)[:, :-1]
        salt = np.uint32(xxh3_64_intdigest(self.name.encode()) >> 32)
        return words.sum(1, dtype=np.uint32) + numbers.astype(np.uint32) * ODD + salt


def summed(total: int, entries: np.ndarray) -> int:
    """A running checksum of which key belongs to which row."""
    return (total + int(entries["key"] @ (2 * entries["row"].astype(np.uint64) + 1))) % 2**64


def key_entries(keys: Sequence[Sequence[int]], numbers: np.ndarray) -> np.ndarray:
    """From the keys of each of the rows `numbers`."""
    entries = np.empty(sum(map(len, keys)), KEY)
    entries["key"] = np.fromiter(chain.from_iterable(keys), np.uint64)
    entries["row"] = np.repeat(numbers, list(map(len, keys)))
    return entries


def as_floats(rows: np.ndarray) -> np.ndarray:
    halves = np.ascontiguousarray(rows["vector"])  # NumPy converts them ten times as slowly
    return faiss.ScalarQuantizer(halves.shape[1], faiss.ScalarQuantizer.QT_fp16).decode(halves.view(np.uint8))


class DamagedFile(UserError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is damaged or belongs to another index; restore it or build the index again"
        )


class Rows:
    def __init__(self, index_folder: Path, extent: Extent) -> None:
        self.extent, self._folder, self._dtype = extent, index_folder / extent.name, extent.dtype
        sizes = {
            VECTORS: extent.count * self._dtype.itemsize,
            RECORDS: extent.record_bytes,
            KEYS: extent.key_count * KEY.itemsize,
        }
        # Open files outlive the clean-up that follows a newer version of the index.
        self._files = {name: (self._folder / name).open("rb", buffering=0) for name in sizes}
        for name, size in sizes.items():
            if (found := os.fstat(self._files[name].fileno()).st_size) < size:
                raise UserError(f"{self._folder / name} is truncated: it has {found:,} of {size:,} bytes")
        if extent.count:
            ends = self.read(np.array([0, extent.count - 1]))
            if xxh3_64_intdigest(ends[1:].tobytes()) != extent.last_row:
                raise DamagedFile(self._folder / VECTORS)
            self.records(ends)

    def __len__(self) -> int:
        return self.extent.count

    def __del__(self) -> None:
        for file in getattr(self, "_files", {}).values():
            file.close()

    def read(self, numbers: np.ndarray) -> np.ndarray:
        file, size, pread = self._files[VECTORS].fileno(), self._dtype.itemsize, os.pread
        pieces = [pread(file, size, at) for at in (numbers * size).tolist()]
        return self._checked(bytearray().join(pieces), numbers)

    def sample(self, count: int, seed: int = 0) -> np.ndarray:
        """The numbers of up to `count` rows, in random order."""
        return np.random.default_rng(seed).choice(len(self), min(count, len(self)), replace=False)

    def blocks(self, start: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The row numbers and the rows, from `start` to the end."""
        size = self._dtype.itemsize
        for first in range(start, len(self), BLOCK_BYTES // size):
            numbers = np.arange(first, min(first + BLOCK_BYTES // size, len(self)))
            block = os.pread(self._files[VECTORS].fileno(), len(numbers) * size, first * size)
            yield numbers, self._checked(bytearray(block), numbers)

    def _checked(self, content: bytearray, numbers: np.ndarray) -> np.ndarray:
        if len(content) == len(numbers) * self._dtype.itemsize:
            rows = np.frombuffer(content, self._dtype)
            if np.array_equal(rows["check"], self.extent.checks(rows, numbers)):
                return rows
        raise DamagedFile(self._folder / VECTORS)

    def records(self, rows: np.ndarray) -> list[bytes]:
        file, places = self._files[RECORDS].fileno(), (rows["length"].tolist(), rows["offset"].tolist())
        records = [os.pread(file, length, offset) for length, offset in zip(*places, strict=True)]
        if list(map(xxh3_64_intdigest, records)) != rows["digest"].tolist():
            raise DamagedFile(self._folder / RECORDS)
        return records

    def record_blocks(self) -> Iterator[tuple[np.ndarray, list[Record]]]:
        for numbers, block in self.blocks():
            yield numbers, list(map(orjson.loads, self.records(block)))

    @cached_property
    def lacking_keys(self) -> list[np.ndarray]:
        """The keys that format 1 did not store, made from the records."""
        blocks = () if self.extent.role_keys else self.record_blocks()
        return [key_entries([role_keys(from_record(each)) for each in block], at) for at, block in blocks]

    def key_blocks(self) -> Iterator[np.ndarray]:
        """Damage shows only after the last block, so read them all."""
        total, step, count = 0, BLOCK_BYTES // KEY.itemsize, self.extent.key_count
        for first in range(0, count, step):
            size = min(step, count - first) * KEY.itemsize
            block = os.pread(self._files[KEYS].fileno(), size, first * KEY.itemsize)
            if len(block) < size or (entries := np.frombuffer(block, KEY))["row"].max() >= len(self):
                raise DamagedFile(self._folder / KEYS)
            total = summed(total, entries)
            yield entries
        if total != self.extent.key_sum:
            raise DamagedFile(self._folder / KEYS)

    def passing(self, wanted: Filter) -> np.ndarray:
        """A mask over the rows."""
        groups = [np.array(group, np.uint64) for group in wanted.groups]
        masks = np.zeros((len(groups), len(self)), bool)
        for entries in chain(self.key_blocks(), self.lacking_keys if wanted.by_entity else ()):
            for mask, group in zip(masks, groups, strict=True):
                mask[entries["row"][np.isin(entries["key"], group)]] = True
        return np.logical_and.reduce(masks)


class RowWriter:
    """Appends after `extent`, and advances it. Vectors that a killed writer left there can be used again."""

    def __init__(self, index_folder: Path, extent: Extent) -> None:
        self.extent, self._folder = extent, index_folder / extent.name
        self._folder.mkdir(exist_ok=True)
        for name in (VECTORS, RECORDS, KEYS):
            (self._folder / name).touch()

    def left_behind(self, first: int, records: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
        """Vectors for the rows from `first` on, and a mask of those that belong to these `records`."""
        rows = np.zeros(len(records), self.extent.dtype)
        with (self._folder / VECTORS).open("rb") as file:
            file.seek(first * rows.itemsize)
            file.readinto(rows.view(np.uint8).data)
        whole = rows["check"] == self.extent.checks(rows, first + np.arange(len(rows)))
        return rows["vector"], whole & (rows["digest"] == digests(records))

    def append(self, vectors: np.ndarray, records: Sequence[bytes]) -> None:
        if not records:
            return
        extent = self.extent
        rows = np.zeros(len(records), extent.dtype)
        rows["vector"], rows["digest"], rows["length"] = vectors, digests(records), list(map(len, records))
        rows["offset"] = extent.record_bytes + np.cumsum(rows["length"], dtype=np.uint64) - rows["length"]
        rows["check"] = extent.checks(rows, extent.count + np.arange(len(rows)))
        self._write(VECTORS, extent.count * rows.itemsize, rows.tobytes())
        extent.record_bytes += self._write(RECORDS, extent.record_bytes, b"".join(records))
        extent.count += len(rows)
        extent.last_row = xxh3_64_intdigest(rows[-1:].tobytes())

    def append_keys(self, entries: np.ndarray) -> None:
        self._write(KEYS, self.extent.key_count * KEY.itemsize, entries.tobytes())
        self.extent.key_count += len(entries)
        self.extent.key_sum = summed(self.extent.key_sum, entries)

    def finish(self) -> None:
        """Cut off what a killed writer left beyond the end."""
        os.truncate(self._folder / VECTORS, self.extent.count * self.extent.dtype.itemsize)
        os.truncate(self._folder / RECORDS, self.extent.record_bytes)
        os.truncate(self._folder / KEYS, self.extent.key_count * KEY.itemsize)

    def _write(self, name: str, at: int, content: bytes) -> int:
        with (self._folder / name).open("r+b") as file:
            file.seek(at)
            return file.write(content)


def digests(records: Sequence[bytes]) -> np.ndarray:
    return np.fromiter(map(xxh3_64_intdigest, records), np.uint64, len(records))
