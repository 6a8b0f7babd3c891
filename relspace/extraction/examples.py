"""What a few labelled sentences teach: the least change to each phrase's logits that puts them right."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve

from relspace.data.instance import Instance
from relspace.extraction.triples import reversed_pair

# The logits that an example should at least, and a counter-example at most, have.
STATED, NOT_STATED = 4.0, -2.0
RIDGE = 0.1
USUAL_LOGIT, SHIFT_SHARE, PRIOR_EXAMPLES = 3.0, 0.6, 3


class Correction(NamedTuple):
    """A pair's logits gain `vectors @ weights + shifts`."""

    weights: np.ndarray
    shifts: np.ndarray


def example_truth(
    examples: Sequence[Instance], labels: Sequence[str], symmetric: np.ndarray
) -> tuple[list[Instance], np.ndarray]:
    """Each pair once, in the order of its text, and a row of `truth` for it and one for its reverse.

    Of a direction that no example gives, only the other direction's own relations are known."""
    pairs: dict[object, Instance] = {}
    truths: dict[object, np.ndarray] = {}
    for row in examples:
        head, tail = ((each.start, each.end) for each in (row.head, row.tail))
        key, way = (row.text, *sorted([head, tail])), int(head > tail)
        pairs.setdefault(key, reversed_pair(row) if way else row)
        truth = truths.setdefault(key, np.zeros((2, len(labels)), np.int8))
        stated = np.array([label in row.labels for label in labels])
        truth[way] = np.where(stated | (truth[way] > 0), 1, -1)
        truth[1 - way, stated & (truth[1 - way] <= 0)] = -1
        truth[:, symmetric] = np.where((truth[:, symmetric] > 0).any(0), 1, -1)
    return list(pairs.values()), np.concatenate(list(truths.values()))


def fit_correction(vectors: np.ndarray, logits: np.ndarray, truth: np.ndarray) -> Correction:
    """Ridge regression on what the phrases got wrong. `truth` is 1, -1 or, where it is not known, 0.

    An example that the phrase already gets right asks for no change. If examples still score low when
    they are left out of the fit, so will the text, and their relations' logits are raised."""
    wanted = np.select(
        [truth > 0, truth < 0], [(STATED - logits).clip(0), (NOT_STATED - logits).clip(None, 0)]
    )
    inverse = solve(vectors.T @ vectors + RIDGE * np.eye(vectors.shape[1]), vectors.T, assume_a="pos")
    weights = inverse @ wanted
    leverage = (vectors * inverse.T).sum(1, keepdims=True)
    left_out = (logits + wanted - (wanted - vectors @ weights) / (1 - leverage))[truth > 0]
    shift = SHIFT_SHARE * (USUAL_LOGIT - left_out).sum() / (len(left_out) + PRIOR_EXAMPLES)
    return Correction(weights.astype(np.float32), np.where((truth > 0).any(0), max(shift, 0), 0))
