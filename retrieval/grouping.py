"""Vectors into groups, whose number is not known: k-means into small cells, which average linkage joins."""

import numpy as np

from relspace.retrieval.library import faiss

MOST_CELLS = 400
ROUNDS = 10


def sums_by_group(vectors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.array([vectors[groups == group].sum(0) for group in range(groups.max() + 1)])


def _cells(vectors: np.ndarray) -> np.ndarray:
    if len(vectors) <= MOST_CELLS:
        return np.arange(len(vectors))
    means = faiss.Kmeans(
        vectors.shape[1], MOST_CELLS, niter=ROUNDS, spherical=True, min_points_per_centroid=1
    )
    means.train(vectors)
    return np.unique(means.assign(vectors)[1], return_inverse=True)[1]


def group(vectors: np.ndarray, least_likeness: float) -> np.ndarray:
    """A group's number for each unit vector. Two groups join if their rows' mean cosine is high enough."""
    cells = _cells(vectors)
    sizes = np.bincount(cells).astype(np.float32)
    means = sums_by_group(vectors, cells) / sizes[:, None]
    likeness, owners = means @ means.T, np.arange(len(means))
    np.fill_diagonal(likeness, -np.inf)
    while likeness.max() >= least_likeness:
        kept, joined = pair = list(np.unravel_index(likeness.argmax(), likeness.shape))
        likeness[kept] = likeness[:, kept] = np.average(likeness[pair], 0, sizes[pair])
        likeness[joined] = likeness[:, joined] = -np.inf
        sizes[kept] += sizes[joined]
        owners[owners == joined] = kept
    return np.unique(owners[cells], return_inverse=True)[1]
