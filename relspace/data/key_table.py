"""Looking up many 64-bit keys at once, in plain arrays that processes can share."""

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]
Indices = NDArray[np.intp]


def scramble(values: Keys) -> Keys:
    """Spread values evenly over 64 bits, one to one, with the constants of SplitMix64."""
    values = values ^ (values >> np.uint64(30))
    values *= np.uint64(0xBF58476D1CE4E5B9)
    values ^= values >> np.uint64(27)
    values *= np.uint64(0x94D049BB133111EB)
    values ^= values >> np.uint64(31)
    return values


def run_starts(ordered: np.ndarray) -> Indices:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.concatenate([np.ones(len(ordered[:1]), bool), ordered[1:] != ordered[:-1]]))


def spread(starts: np.ndarray, counts: Indices) -> tuple[Indices, Indices]:
    """Every index in the ranges of `counts` indices from `starts`, and the number of its range."""
    ranges = np.repeat(np.arange(len(counts)), counts)
    return np.arange(len(ranges)) + (starts - np.cumsum(counts) + counts)[ranges], ranges


class KeyTable:
    """Sorted, evenly spread keys. A key's first bits say where to look, which spares a binary search."""

    def __init__(self, ordered: Keys) -> None:
        bits = max(1, len(ordered).bit_length() - 1)
        self._shift = np.uint64(64 - bits)
        self._keys = np.append(ordered, np.uint64(2**64 - 1))
        sizes = np.bincount((ordered >> self._shift).view(np.int64), minlength=2**bits)
        self._first = np.zeros(2**bits, np.uint32)
        np.cumsum(sizes[:-1], out=self._first[1:])

    def find(self, keys: Keys) -> Indices:
        """The position of each key, or -1."""
        at = self._first.take((keys >> self._shift).view(np.int64)).astype(np.intp)
        early = np.flatnonzero(self._keys.take(at) < keys)
        while len(early):
            at[early] += 1
            early = early[self._keys.take(at[early]) < keys[early]]
        return np.where((self._keys.take(at) == keys) & (at < len(self._keys) - 1), at, -1)
