"""Finds the least effort at which a compressed index finds what exact search does."""

import math
from dataclasses import replace

import numpy as np
import torch

from relspace.model.vectors import unit
from relspace.retrieval.compressed import TUNED_K, Compressed, Effort
from relspace.retrieval.neighbours import rescore, scan
from relspace.retrieval.rows import Rows, as_floats

PROMISED_RECALL = 0.95
TUNED_RECALL = 0.96
QUERIES, BLENDED = 300, 4
MOST_STEPS = 60
TIE = 1e-6


class RecallTest:
    """Queries of two kinds, with their true neighbours. The rows that a query is made of do not count.

    Single rows have close neighbours, which are hard to rank. Blends of four, as far from the mean as a row
    is, have scattered ones, which are about as hard to find as those of a sentence from another corpus.
    """

    def __init__(self, rows: Rows, seed: int, device: torch.device) -> None:
        self._rows = rows
        blended = np.random.default_rng(seed).integers(len(rows), size=(QUERIES, BLENDED))
        vectors = as_floats(rows.read(blended.ravel())).reshape(QUERIES, BLENDED, -1)
        mean = vectors.mean((0, 1))
        blends = mean + (vectors - mean).sum(1) / math.sqrt(BLENDED)
        self._queries = unit(np.vstack([vectors[:, 0], blends]))
        self._parents = np.vstack([blended[:, :1].repeat(BLENDED, 1), blended])
        scores, numbers = scan(self._queries, rows.blocks(), TUNED_K + BLENDED, device)
        self._bar = self._others(scores, numbers, TUNED_K)[:, -1:] - TIE

    def _others(self, values: np.ndarray, numbers: np.ndarray, count: int) -> np.ndarray:
        own = (numbers[:, :, None] == self._parents[:, None]).any(2)
        return np.take_along_axis(values, np.argsort(own, kind="stable")[:, :count], 1)

    def recall(self, index: Compressed, effort: Effort) -> float:
        """That of the harder kind."""
        found = index.candidates(self._queries, replace(effort, rescored=effort.rescored + BLENDED))
        scores, _ = rescore(self._rows, self._queries, self._others(found, found, effort.rescored), TUNED_K)
        return float((scores >= self._bar).reshape(2, -1).mean(1).min())


def cost(index: Compressed, effort: Effort) -> float:
    """Rough nanoseconds a query. A formula, so that the same rows always get the same effort."""
    plan, dimension = index.plan, index.index.d
    scanning = effort.probes * (60 + 0.035 * plan.code_bytes * index.index.ntotal / plan.lists)
    return scanning + effort.refined * (60 + 0.25 * dimension) + effort.rescored * (700 + 1.2 * dimension)


def steps_from(effort: Effort, index: Compressed) -> list[Effort]:
    steps = [replace(effort, rescored=math.ceil(effort.rescored * (1.15 if index.plan.refine_bits else 1.5)))]
    if index.plan.refine_bits:
        steps.append(replace(effort, refined=math.ceil(effort.refined * 1.5)))
    if effort.probes < index.plan.lists:
        steps.append(replace(effort, probes=min(math.ceil(effort.probes * 1.4), index.plan.lists)))
    return steps


def tune(index: Compressed, rows: Rows, device: torch.device) -> tuple[Effort, float]:
    """The effort, and its recall@10 on a second set of queries, which chose none of the steps."""
    trial, check = RecallTest(rows, 2, device), RecallTest(rows, 3, device)
    effort = Effort(probes=8, refined=4 * TUNED_K, rescored=TUNED_K)
    recall = trial.recall(index, effort)
    for _ in range(MOST_STEPS):
        if recall >= TUNED_RECALL and check.recall(index, effort) >= PROMISED_RECALL:
            break
        tried = [(step, trial.recall(index, step)) for step in steps_from(effort, index)]
        gains = [(found - recall) / (cost(index, step) - cost(index, effort)) for step, found in tried]
        if max(gains) > 0:
            effort, recall = tried[int(np.argmax(gains))]
        else:
            effort = effort.scaled(1.5)
            effort = replace(
                effort, rescored=min(effort.rescored, 2_000), refined=min(effort.refined, 20_000)
            )
            recall = trial.recall(index, effort)
    return effort, check.recall(index, effort)
