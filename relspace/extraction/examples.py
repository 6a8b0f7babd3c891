"""What a few labelled sentences teach: the least change to each phrase's logits that puts them right."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve

# The logits that an example should at least, and a counter-example at most, have.
STATED, NOT_STATED = 4.0, -2.0
RIDGE = 0.1
USUAL_LOGIT, SHIFT_SHARE, PRIOR_EXAMPLES = 3.0, 0.6, 3


class Correction(NamedTuple):
    """A pair's logits gain `vectors @ weights + shifts`."""

    weights: np.ndarray
    shifts: np.ndarray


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
    return Correction(weights.astype(np.float32), max(shift, 0) * (truth > 0).any(0))
