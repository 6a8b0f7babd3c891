"""Vectors as directions."""

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None], 1e-12)


def swapped(vectors: np.ndarray) -> np.ndarray:
    """With the head's and the tail's halves exchanged: under a mirrored marking, the reversed pairs."""
    return np.roll(vectors, vectors.shape[-1] // 2, axis=-1)
