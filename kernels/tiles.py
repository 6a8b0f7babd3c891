"""How the kernels divide their work. NumPy only, so that samplers need no torch."""

import numpy as np

TILE = 64
LANES = 16
"""The numbers in a vector of the CPU's kernels."""
PANEL = 64
"""The outputs whose int8 weights are stored together."""


def plan_tiles(bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The short and the long table. Neighbouring sentences share a tile while they fit."""
    edges = bounds.tolist()
    reach = (np.searchsorted(bounds, bounds + TILE, side="right") - 1).tolist()
    short, long, sentence = [], [], 0
    while sentence < len(edges) - 1:
        following = max(reach[sentence], sentence + 1)
        first, last = edges[sentence], edges[following]
        if last - first <= TILE:
            short.append((first, last, first, last))
        else:
            long += [(start, min(start + TILE, last), first, last) for start in range(first, last, TILE)]
        sentence = following
    return np.array(short, np.int64).reshape(-1, 4), np.array(long, np.int64).reshape(-1, 4)


def tile_order(lengths: np.ndarray) -> np.ndarray:
    """An order of the sentences that fills the tiles: the longest first, then the longest that still fits."""
    sizes = np.minimum(lengths, TILE)
    left = {size: count for size, count in enumerate(np.bincount(sizes).tolist()) if size and count}
    wanted = [0] * int((sizes == 0).sum())
    while left:
        room, tile = TILE, {}
        for size in reversed(left):
            if size <= room:
                tile[size] = min(room // size, left[size])
                room -= size * tile[size]
        repeats = min(left[size] // count for size, count in tile.items())
        wanted += [size for size, count in tile.items() for _ in range(count)] * repeats
        for size, count in tile.items():
            left[size] -= count * repeats
            if not left[size]:
                del left[size]
    order = np.empty(len(sizes), np.int64)
    order[np.argsort(wanted, kind="stable")] = np.argsort(sizes, kind="stable")
    return order
