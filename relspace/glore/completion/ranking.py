"""Filtered ranks, and the figures made of them."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from relspace.glore.completion.data import Multimap, pair_keys

Scorer = Callable[[np.ndarray, np.ndarray], Tensor]
"""From subjects and relations to a new matrix with a score for each entity as the object."""
Figures = dict[str, float | None]

# On a CPU, few enough to stay in the cache between the passes over them.
SCORES_AT_ONCE = {"cpu": 2**22, "cuda": 2**27}
FEWEST_QUERIES_AT_ONCE = 64
HITS_AT = (1, 10)


def known_objects(facts: np.ndarray) -> Multimap:
    return Multimap(pair_keys(facts[:, 0], facts[:, 1]), facts[:, 2])


@torch.no_grad()
def filtered_ranks(scorer: Scorer, facts: np.ndarray, known: Multimap) -> np.ndarray:
    """Each fact's object among all entities but the other known answers. Ties take their mean rank."""
    ranks, done, size = np.empty(len(facts)), 0, FEWEST_QUERIES_AT_ONCE
    while done < len(facts):
        subjects, relations, objects = facts[done : done + size].T
        scores = scorer(subjects, relations)
        right = scores[np.arange(len(objects)), objects]
        scores[known.find(pair_keys(subjects, relations))] = -torch.inf
        scores[np.arange(len(objects)), objects] = right
        # A better entity adds 1 to the mean rank, an equal one a half, and a worse one nothing.
        balance = scores.sub_(right[:, None]).sign_().sum(dim=1).cpu().numpy().astype(np.float64)
        ranks[done : done + size] = (balance + scores.shape[1] + 1) / 2
        done += size
        size = max(FEWEST_QUERIES_AT_ONCE, SCORES_AT_ONCE[scores.device.type] // scores.shape[1])
    return ranks


def figures(ranks: np.ndarray) -> Figures:
    """In percent, and None where there is no fact."""
    values = {"mrr": 1 / ranks} | {f"hits@{top}": ranks <= top for top in HITS_AT}
    means = {name: 100 * float(each.mean()) if len(ranks) else None for name, each in values.items()}
    return {"facts": len(ranks), **means}


def by_frequency(training: np.ndarray, entities: int) -> Scorer:
    """The baseline: how often each entity is the relation's object in training."""
    pairs, counts = np.unique(pair_keys(training[:, 1], training[:, 2]), return_counts=True)
    seen = Multimap(pairs >> 32, np.stack([pairs & 0xFFFFFFFF, counts], axis=1))

    def scorer(_: np.ndarray, relations: np.ndarray) -> Tensor:
        scores = np.zeros((len(relations), entities), np.float32)
        rows, found = seen.find(relations)
        scores[rows, found[:, 0]] = found[:, 1]
        return torch.from_numpy(scores)

    return scorer


def by_mention(training: np.ndarray, mentioned: np.ndarray, entities: int) -> Scorer:
    """The baseline with text: the entities that share a path with the subject, each group by frequency."""
    ends = mentioned >> 32, mentioned & 0xFFFFFFFF
    beside, frequency = (
        Multimap(np.concatenate(ends), np.concatenate(ends[::-1])),
        by_frequency(training, entities),
    )

    def scorer(subjects: np.ndarray, relations: np.ndarray) -> Tensor:
        scores = frequency(subjects, relations)
        scores[beside.find(subjects)] += scores.max() + 1
        return scores

    return scorer
