"""Many texts cut into words at once, in arrays: a Python string for each word would keep a GPU waiting."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from relspace.model.inputs.packing import bounds_of

CODEC = "utf-32-le", "surrogatepass"
IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)])
"""No later character is a space."""
FEWEST_FOR_ARROW = 50_000
"""Fewer words do not pay for its import."""


class SplitTexts(NamedTuple):
    distinct: list[bytes]
    """In `CODEC`. A word that follows a space begins with it, and spaces may trail."""
    numbers: np.ndarray
    """Each word's place in `distinct`."""
    starts: np.ndarray
    """Where each word begins in its text."""
    pieces: np.ndarray
    """A row a text: how many words stand before its start, its cuts and its end."""


def split_texts(texts: Sequence[str], cuts: np.ndarray, spaced_start: bool) -> SplitTexts:
    """At spaces and at each text's row of `cuts`. With `spaced_start`, each text follows a space."""
    gap = " " * spaced_start
    joined = gap.join(["", *texts]).encode(*CODEC)
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    firsts = bounds_of(lengths + len(gap))[:-1] + len(gap)
    edges = firsts[:, None] + np.column_stack([0 * lengths, np.minimum(cuts, lengths[:, None]), lengths])
    is_space = IS_SPACE.take(np.frombuffer(joined, np.uint32), mode="clip")
    follows_space = np.append(False, is_space)
    follows_space[firsts] = spaced_start
    may_start = follows_space.copy()
    may_start[edges] = True
    starts = np.flatnonzero(may_start[:-1] & ~is_space)
    pieces = np.searchsorted(starts, edges)
    distinct, numbers = _distinct(joined, np.append(4 * (starts - follows_space[starts]), len(joined)))
    return SplitTexts(distinct, numbers, starts - np.repeat(firsts, pieces[:, -1] - pieces[:, 0]), pieces)


def _distinct(joined: bytes, bounds: np.ndarray) -> tuple[list[bytes], np.ndarray]:
    if len(bounds) < FEWEST_FOR_ARROW:
        seen: dict[bytes, int] = {}
        numbers = [seen.setdefault(joined[start:end], len(seen)) for start, end in pairwise(bounds.tolist())]
        return list(seen), np.array(numbers, np.int64)
    import pyarrow as pa

    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(joined)]
    encoded = pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers).dictionary_encode()
    return encoded.dictionary.to_pylist(), np.from_dlpack(encoded.indices)
