"""Turns cosines to prototypes into probabilities, "none of these" among them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from relspace.finetune.reference import Space, blend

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


def fit_open_set(evidence: Sequence[Evidence], none_share: float) -> tuple[float, float]:
    """The scale of the cosines and the logit of "none" that make the evidence likeliest.

    Where no row is none of these, each row also serves as one, with its own label taken away.
    """
    from scipy.optimize import minimize
    from scipy.special import logsumexp

    known, unknown = [], []
    for part in evidence:
        related = part.targets.any(1)
        others = np.where(part.targets, -np.inf, part.cosines)
        others = others[~related] if not related.all() else others if others.shape[1] > 1 else others[:0]
        for rows, kept in (
            ((part.cosines[related], part.targets[related]), known),
            ((others, None), unknown),
        ):
            if count := len(rows[0]):
                kept.append((*rows, (part.worth or count) / count))

    def surprise(point: np.ndarray) -> float:
        scale, bar = np.exp(point[0]), point[1] * np.exp(point[0]) if none_share else -np.inf
        total = 0.0
        for parts, share in ((known, 1 - none_share), (unknown, none_share)):
            weights = sum(len(cosines) * weight for cosines, _, weight in parts)
            for cosines, targets, weight in parts if share else ():
                right = bar if targets is None else logsumexp(np.where(targets, scale * cosines, -np.inf), 1)
                everything = np.logaddexp(logsumexp(scale * cosines, 1), bar)
                total += share * weight / weights * (everything - right).sum()
        return total

    best = minimize(surprise, [2.0, 0.3], method="Nelder-Mead", bounds=[(-2, 4.5), (-20, 20)]).x
    return float(np.exp(best[0])), float(best[1] * np.exp(best[0]))
