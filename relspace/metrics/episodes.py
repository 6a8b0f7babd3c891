"""N-way K-shot episodes, and scores of vectors on them."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from relspace.errors import UserError
from relspace.model.vectors import unit

EPISODES_AT_ONCE = 256


def draw_episodes(labels: Sequence[str], ways: int, shots: int, count: int, seed: int) -> np.ndarray:
    """Row numbers, shaped (count, ways, shots + 1). The last of each relation's rows is its query."""
    _, numbers, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    groups = np.split(np.argsort(numbers, kind="stable"), np.cumsum(sizes)[:-1])
    groups = [group for group in groups if len(group) > shots]
    if len(groups) < ways:
        raise UserError(
            f"{ways}-way {shots}-shot episodes need {ways} relations with at least {shots + 1} sentences "
            f"each, and the data has {len(groups)}"
        )
    random = np.random.default_rng(seed)
    drawn = [random.choice(len(groups), ways, replace=False) for _ in range(count)]
    return np.array([[random.choice(groups[k], shots + 1, replace=False) for k in row] for row in drawn])


def episode_accuracies(
    vectors: np.ndarray,
    episodes: np.ndarray,
    similarity: Literal["cosine", "dot"] = "cosine",
    described: np.ndarray | None = None,
) -> np.ndarray:
    """For each episode, the share of queries that are nearest to their own relation's mean example.

    `described` has, for each row, a unit vector for its relation, which counts as much as all the examples.
    """
    accuracies = []
    for start in range(0, len(episodes), EPISODES_AT_ONCE):
        rows = episodes[start : start + EPISODES_AT_ONCE]
        prototypes, queries = vectors[rows[:, :, :-1]].sum(2), vectors[rows[:, :, -1]]
        if described is not None:
            prototypes = unit(prototypes) + described[rows[:, :, -1]]
        scores = queries @ (unit(prototypes) if similarity == "cosine" else prototypes).swapaxes(1, 2)
        accuracies.append((scores.argmax(2) == np.arange(episodes.shape[1])).mean(1))
    return np.concatenate(accuracies)


def neighbour_precision(vectors: np.ndarray, labels: Sequence[str], k: int = 10) -> float:
    """The share of each row's k nearest other rows, by cosine, that have its label."""
    vectors, numbers = unit(vectors), np.unique(labels, return_inverse=True)[1]
    k, hits = min(k, len(vectors) - 1), 0
    for rows in np.array_split(np.arange(len(vectors)), -(-len(vectors) // 1024)):
        distances = -(vectors[rows] @ vectors.T)
        distances[np.arange(len(rows)), rows] = np.inf
        hits += (numbers[np.argpartition(distances, k - 1)[:, :k]] == numbers[rows, None]).sum()
    return float(hits / (k * len(vectors)))
