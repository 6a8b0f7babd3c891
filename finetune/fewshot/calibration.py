"""Turns cosines to prototypes into probabilities, "none of these" among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from relspace.finetune.fewshot.reference import Space, blend

TRIALS = 40


@dataclass(frozen=True)
class Evidence:
    """Sentences against prototypes that they had no part in. A row with no target is none of these."""

    cosines: np.ndarray
    targets: np.ndarray
    worth: float | None = None
    """How many sentences all the rows count for; by default, as many as they are."""


def left_out_cosines(
    vectors: np.ndarray, targets: np.ndarray, sums: np.ndarray, described: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each example against prototypes made without it, if its label has anything else to go on."""
    cosines = vectors @ blend(sums, described).T
    rows, columns = np.nonzero(targets)
    alone = targets.sum(0) == 1
    rest = (sums[columns] - vectors[rows]) * ~alone[columns, None]
    cosines[rows, columns] = (vectors[rows] * blend(rest, described[columns])).sum(1)
    usable = ~(targets & alone & ~described.any(1)).any(1)
    return cosines[usable], targets[usable]


def simulated_cosines(
    space: Space, shots: np.ndarray, described: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same task, with as many labels, examples and descriptions, drawn from the reference sentences."""
    examples, descriptions = space.reference
    random, (relations, each, _) = np.random.default_rng(0), examples.shape
    ways = min(len(shots), relations)
    cosines, targets = [], []
    for _ in range(TRIALS):
        order, like = random.permutation(relations), random.permutation(len(shots))[:ways]
        drawn = examples[order][:, random.permutation(each)]
        support = np.arange(each - 1) < shots[like, None]
        sums = (drawn[:ways, :-1] * support[:, :, None]).sum(1)
        cosines.append(drawn[:, -1] @ blend(sums, descriptions[order[:ways]] * described[like, None]).T)
        targets.append(np.eye(relations, ways, dtype=bool))
    return np.concatenate(cosines), np.concatenate(targets)


def with_shared_part(simulated: Evidence, cosines: np.ndarray, targets: np.ndarray) -> Evidence:
    """Sentences of one field resemble each other whatever their relation, which lifts all their cosines.

    Gives `simulated` the lift that the user's examples show towards the labels that are not theirs.
    """
    if targets.all() or simulated.targets.all():
        return simulated
    usual = simulated.cosines[~simulated.targets].mean()
    shared = np.clip((cosines[~targets].mean() - usual) / max(1 - usual, 1e-6), 0, 0.99)
    return replace(simulated, cosines=shared + (1 - shared) * simulated.cosines)


def _as_none(part: Evidence) -> Evidence:
    """The rows that are none of these. If there are none, every row, with its own label taken away."""
    related = part.targets.max(1)
    others = np.where(part.targets, -np.inf, part.cosines)
    others = others[~related if not related.all() else ~part.targets.min(1)]
    return Evidence(others, np.zeros(others.shape, bool), part.worth)


def _as_related(part: Evidence) -> Evidence:
    related = part.targets.max(1)
    return Evidence(part.cosines[related], part.targets[related], part.worth)


def fit_open_set(evidence: Sequence[Evidence], none_share: float) -> tuple[float, float]:
    """The scale of the cosines, and the logit of "none", that make the evidence likeliest."""
    cosines, targets, weights = [], [], []
    for view, share in ((_as_related, 1 - none_share), (_as_none, none_share)):
        parts = [part for part in map(view, evidence) if share and len(part.cosines)]
        worths = [part.worth or len(part.cosines) for part in parts]
        for part, worth in zip(parts, worths, strict=True):
            cosines.append(part.cosines)
            targets.append(np.column_stack([part.targets, ~part.targets.max(1)]))
            weights.append(share * worth / sum(worths))

    def surprise(point: np.ndarray) -> float:
        total, bar = 0.0, point[1] if none_share else -np.inf
        for rows, wanted, weight in zip(cosines, targets, weights, strict=True):
            logits = np.exp(point[0]) * np.column_stack([rows, np.full(len(rows), bar)])
            total += weight * (logsumexp(logits, 1) - logsumexp(np.where(wanted, logits, -np.inf), 1)).mean()
        return total

    log_scale, bar = minimize(surprise, [2.0, 0.3], method="Nelder-Mead", bounds=[(-2, 4.5), (-20, 20)]).x
    return float(np.exp(log_scale)), float(bar * np.exp(log_scale))
