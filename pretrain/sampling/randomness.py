"""Random numbers that are functions of a key and a counter, so any process can draw any of them."""

import hashlib

import numpy as np

FEISTEL_ROUNDS = 6
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def key_of(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest())


def random_bits(key: int | np.ndarray, counters: np.ndarray) -> np.ndarray:
    """SplitMix64's output at each counter."""
    bits = counters.astype(np.uint64) * GOLDEN + np.asarray(key, np.uint64)
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


def uniform(key: int, counters: np.ndarray) -> np.ndarray:
    return (random_bits(key, counters) >> 11) * 2.0**-53


def below(key: int | np.ndarray, counters: np.ndarray, limits: int | np.ndarray) -> np.ndarray:
    return (random_bits(key, counters) % np.asarray(limits, np.uint64)).astype(np.int64)


def shuffled(places: np.ndarray, sizes: int | np.ndarray, keys: np.ndarray) -> np.ndarray:
    """What lands at each place when `range(size)` is shuffled by its key, without making the shuffle.

    A Feistel network permutes a rectangle that just covers the range; a value outside goes round again.
    """
    sizes = np.broadcast_to(sizes, places.shape)
    height = np.ceil(np.sqrt(sizes)).astype(np.int64)
    width = -(-sizes // height)
    result, pending = places.copy(), np.arange(len(places))
    while len(pending):
        key, rows, columns = keys[pending], height[pending], width[pending]
        row, column = np.divmod(result[pending], columns)
        for turn in range(0, FEISTEL_ROUNDS, 2):
            row = (row + below(key, column * FEISTEL_ROUNDS + turn, rows)) % rows
            column = (column + below(key, row * FEISTEL_ROUNDS + turn + 1, columns)) % columns
        result[pending] = row * columns + column
        pending = pending[result[pending] >= sizes[pending]]
    return result
