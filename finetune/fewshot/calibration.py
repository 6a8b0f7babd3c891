"""Turns cosines to prototypes into probabilities, "none of these" among them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import starmap

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import logsumexp

from relspace.finetune.fewshot.reference import Space, blend

TRIALS = 40
NEAREST = 48
CELLS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Evidence:
    """Sentences against prototypes that they had no part in. A row with no target is none of these."""

    cosines: np.ndarray
    targets: np.ndarray
    worth: float | None = None
    """How many sentences all the rows count for; by default, as many as they are."""
    log_counts: np.ndarray | float = 0.0
    """Of the labels that each column stands for."""


def _condensed(blocks: Iterable[tuple[np.ndarray, np.ndarray]], labels: int) -> Evidence:
    """Keeps each row's own and nearest labels. Of many far ones, a few stand for their neighbours in rank."""
    edges = np.arange(labels + 1)
    if labels > 2 * NEAREST:
        edges = np.unique([*range(NEAREST), *np.geomspace(NEAREST, labels, NEAREST).round().astype(int)])
    ranks = (edges[:-1] + edges[1:] - 1) // 2
    kept = [(np.empty((0, len(ranks)), np.float32), np.empty((0, len(ranks)), bool))]
    for cosines, targets in blocks:
        if len(ranks) < labels:
            columns = np.argsort(np.where(targets, -np.inf, -cosines), axis=1)[:, ranks]
            cosines, targets = (np.take_along_axis(each, columns, 1) for each in (cosines, targets))
        kept.append((cosines, targets))
    cosines, targets = map(np.concatenate, zip(*kept, strict=True))
    return Evidence(cosines, targets, log_counts=np.log(np.diff(edges)))


def _blocks(vectors: np.ndarray, targets: csr_array) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    size = max(1, CELLS_AT_ONCE // targets.shape[1])
    for start in range(0, len(vectors), size):
        yield vectors[start : start + size], targets[start : start + size].toarray() > 0


def held_out_cosines(vectors: np.ndarray, targets: csr_array, prototypes: np.ndarray) -> Evidence:
    return _condensed(
        ((rows @ prototypes.T, own) for rows, own in _blocks(vectors, targets)), len(prototypes)
    )


def left_out_cosines(
    vectors: np.ndarray, targets: csr_array, sums: np.ndarray, described: np.ndarray
) -> Evidence:
    """Each example against prototypes made without it, if its label has anything else to go on."""
    prototypes, alone = blend(sums, described), targets.sum(0) == 1
    unsupported = alone & ~described.any(1)

    def of_block(examples: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cosines, (rows, columns) = examples @ prototypes.T, np.nonzero(own)
        rest = (sums[columns] - examples[rows]) * ~alone[columns, None]
        cosines[rows, columns] = (examples[rows] * blend(rest, described[columns])).sum(1)
        usable = ~(own & unsupported).any(1)
        return cosines[usable], own[usable]

    return _condensed(starmap(of_block, _blocks(vectors, targets)), len(sums))


def mean_cosines(
    vectors: np.ndarray, targets: csr_array, prototypes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each label, the mean cosine of its own rows to its prototype, and that of the other rows."""
    own, counts = ((targets.T @ vectors) * prototypes).sum(1), targets.sum(0)
    return own / counts.clip(1), (prototypes @ vectors.sum(0) - own) / (len(vectors) - counts).clip(1)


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


def with_shared_part(
    simulated: Evidence, vectors: np.ndarray, targets: csr_array, prototypes: np.ndarray
) -> Evidence:
    """Sentences of one field resemble each other whatever their relation, which lifts all their cosines.

    Gives `simulated` the lift that the user's examples show towards the labels that are not theirs.
    """
    if not (others := len(vectors) - targets.sum(0)).any() or simulated.targets.all():
        return simulated
    lifted = np.average(mean_cosines(vectors, targets, prototypes)[1], weights=others)
    usual = simulated.cosines[~simulated.targets].mean()
    shared = np.clip((lifted - usual) / max(1 - usual, 1e-6), 0, 0.99)
    return replace(simulated, cosines=shared + (1 - shared) * simulated.cosines)


def _as_none(part: Evidence) -> Evidence:
    """The rows that are none of these. If there are none, every row, with its own label taken away."""
    related = part.targets.max(1)
    others = np.where(part.targets, -np.inf, part.cosines)
    others = others[~related if not related.all() else ~part.targets.min(1)]
    return replace(part, cosines=others, targets=np.zeros(others.shape, bool))


def _as_related(part: Evidence) -> Evidence:
    related = part.targets.max(1)
    return replace(part, cosines=part.cosines[related], targets=part.targets[related])


def fit_open_set(evidence: Sequence[Evidence], none_share: float) -> tuple[float, float]:
    """The scale of the cosines, and the logit of "none", that make the evidence likeliest."""
    weighted = []
    for view, share in ((_as_related, 1 - none_share), (_as_none, none_share)):
        parts = [part for part in map(view, evidence) if share and len(part.cosines)]
        worths = [part.worth or len(part.cosines) for part in parts]
        for part, worth in zip(parts, worths, strict=True):
            targets = np.column_stack([part.targets, ~part.targets.max(1)])
            weighted.append((part, targets, share * worth / sum(worths)))

    def nll(point: np.ndarray) -> float:
        total, scale, bar = 0.0, np.exp(point[0]), point[1] if none_share else -np.inf
        for part, wanted, weight in weighted:
            logits = np.column_stack(
                [scale * part.cosines + part.log_counts, np.full(len(wanted), scale * bar)]
            )
            total += weight * (logsumexp(logits, 1) - logsumexp(np.where(wanted, logits, -np.inf), 1)).mean()
        return total

    log_scale, bar = minimize(nll, [2.0, 0.3], method="Nelder-Mead", bounds=[(-2, 4.5), (-20, 20)]).x
    return float(np.exp(log_scale)), float(bar * np.exp(log_scale))
