"""Relevance feedback: a query learns from accepted and rejected rows, and picks the next ones to judge."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from relspace.model.vectors import unit

# Logits for one standard deviation of the rows' cosines to the query, before any judgement.
SLOPE = 2.0
SLOPE_VARIANCE = 0.25
# How far the judgements may move a row's logit, and the bar, as variances.
ROW_VARIANCE = 64.0
BAR_VARIANCE = 25.0
# Where the bar starts, in those standard deviations above the mean.
FIRST_BAR = 2.0
# The logits that a row loses for being a copy of one that is judged or already picked.
REPEAT_PENALTY = 3.0
SHORTLIST = 300


class Boundary(NamedTuple):
    """A row is taken to be relevant if its cosine to `vector` is above `bar`."""

    vector: np.ndarray
    bar: float
    slope: float

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        return self.slope * (vectors @ self.vector - self.bar)


def learn(query: np.ndarray, judged: np.ndarray, accepted: np.ndarray, sample: np.ndarray) -> Boundary:
    """Logistic regression whose prior is the query. A `sample` of the index sets the origin and the scale."""
    mean = sample.mean(0)
    centred = (judged - mean).astype(np.float64)
    along = query / max(float((sample @ query).std()), 1e-6)
    spread = max(1 - float(mean @ mean), 1e-6)  # of unit vectors
    # Columns scaled so that every weight has a standard normal prior.
    scales = np.sqrt([ROW_VARIANCE / spread, SLOPE_VARIANCE, BAR_VARIANCE])
    features = np.column_stack(
        [scales[0] * centred, scales[1] * centred @ along, np.full(len(judged), scales[2])]
    )
    start = SLOPE * (centred @ along - FIRST_BAR)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = start + features @ weights
        value = (np.logaddexp(0, logits) - accepted * logits).sum() + weights @ weights / 2
        return value, (expit(logits) - accepted) @ features + weights

    weights = minimize(loss, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B").x
    direction = scales[0] * weights[:-2] + (SLOPE + scales[1] * weights[-2]) * along
    slope = max(float(np.linalg.norm(direction)), 1e-9)
    bar = (direction @ mean + SLOPE * FIRST_BAR - scales[2] * weights[-1]) / slope
    return Boundary(unit(direction).astype(np.float32), float(bar), slope)


def most_useful(
    boundary: Boundary, candidates: np.ndarray, judged: np.ndarray, sample: np.ndarray, count: int
) -> np.ndarray:
    """The places of `count` candidates: those nearest to the bar, unlike each other and the judged rows."""
    distances = np.abs(boundary.logits(candidates))
    places = np.argsort(distances, kind="stable")[: max(SHORTLIST, count)]
    mean, distances = sample.mean(0), distances[places]
    centred = unit(candidates[places] - mean)
    mutual, likeness = centred @ centred.T, (centred @ unit(judged - mean).T).max(1, initial=0)
    picked = list[int]()
    for _ in range(min(count, len(places))):
        picked.append(int((distances + REPEAT_PENALTY * likeness).argmin()))
        distances[picked[-1]] = np.inf
        likeness = np.maximum(likeness, mutual[picked[-1]])
    return places[picked]
