"""Finds the least effort at which a compressed index finds what exact search does."""

import math
from dataclasses import replace

import numpy as np
import torch

from relspace.model.episodes import unit
from relspace.retrieval.compressed import TUNED_K, Compressed, Effort
from relspace.retrieval.neighbours import rescore, scan
from relspace.retrieval.rows import Rows, as_floats

PROMISED_RECALL = 0.95
# Queries from elsewhere are harder than any that can be made from the rows, hence the margin.
TUNED_RECALL = 0.97
QUERIES = 400
MOST_STEPS = 60
TIE = 1e-6


class Trial:
    """Queries with their true neighbours.

    A row is too easy a query, since corpora repeat themselves. Each query is instead a blend of two rows,
    as far from the mean as a row is, and those two are left out of its results.
    """

    def __init__(self, rows: Rows, seed: int, device: torch.device) -> None:
        self._rows = rows
        sample = rows.sample(2 * QUERIES, seed)
        first, second = np.split(as_floats(rows.read(sample)), 2)
        mean = second.mean(0)
        self._queries = unit(mean + 0.8 * (first - mean) + 0.6 * (second - mean))
        self._parents = sample.reshape(2, -1).T
        true = self._others(*scan(self._queries, rows.blocks(), TUNED_K + 2, device))
        self._bar = true[:, -1:] - TIE

    def _others(self, scores: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        own = (numbers[:, :, None] == self._parents[:, None]).any(2)
        return -np.sort(np.where(own, np.inf, -scores))[:, :TUNED_K]

    def recall(self, index: Compressed, effort: Effort) -> float:
        candidates = index.candidates(self._queries, replace(effort, rescored=effort.rescored + 2))
        found = self._others(*rescore(self._rows, self._queries, candidates, TUNED_K + 2))
        return float((found >= self._bar).mean())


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
    """The effort, and its recall@10 on queries that had no part in choosing it."""
    trial, check = Trial(rows, 2, device), Trial(rows, 3, device)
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
