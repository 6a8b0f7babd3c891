"""NumPy twins of the two plainest heads, so that an int8 classifier predicts without importing torch."""

from collections.abc import Callable
from functools import partial

import numpy as np

from relspace.model.folder.stored import StoredModel
from relspace.model.folder.tensor_files import array_of
from relspace.model.vectors import unit


def array_head(
    stored: StoredModel, dimension: int, outputs: int
) -> Callable[[np.ndarray], np.ndarray] | None:
    """From relation vectors to logits. None for another kind of head, or a damaged one."""
    shapes: dict[str, tuple[int, ...]] = {"output.weight": (outputs, dimension), "output.bias": (outputs,)}
    if (kind := (stored.head or {}).get("kind")) == "class-means":
        shapes |= {"centre": (dimension,), "scale": ()}
    arrays = {name: array_of(stored.head_weights, name) for name in shapes if name in stored.head_weights}
    if kind not in ("class-means", "linear") or shapes != {name: each.shape for name, each in arrays.items()}:
        return None
    if kind == "linear":
        return partial(_linear, arrays["output.weight"], arrays["output.bias"])
    weight = arrays["scale"] * unit(arrays["output.weight"])
    return partial(_class_means, arrays["centre"], weight, arrays["output.bias"])


def _linear(weight: np.ndarray, bias: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ij,kj->ik", vectors, weight) + bias  # BLAS would round a row by its place in the batch


def _class_means(centre: np.ndarray, weight: np.ndarray, bias: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return _linear(weight, bias, unit(unit(vectors) - centre))
