"""How the attention kernel divides a batch. NumPy only, so that samplers need no torch."""

import numpy as np

TILE = 64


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
