"""Sentences as one flat run of tokens. NumPy only, so that samplers need no torch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from relspace.kernels.tiles import plan_tiles, tile_order

# A step with fewer sentences waits for the host, not for attention.
FEWEST_TO_REORDER = 200


def bounds_of(lengths: np.ndarray) -> np.ndarray:
    """Where each run starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def concatenated_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`range(start, start + length)` for every pair, end to end."""
    bounds = bounds_of(lengths)
    return np.repeat(starts - bounds[:-1], lengths) + np.arange(bounds[-1])


@dataclass(frozen=True)
class PackedBatch:
    """The encoder's input. Sentence i is `ids[bounds[i]:bounds[i + 1]]`."""

    ids: np.ndarray
    bounds: np.ndarray
    rows: np.ndarray
    """The places in `ids` whose last-layer states are wanted, in any order, repeats allowed."""

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.bounds)

    @property
    def positions(self) -> np.ndarray:
        """Each token's place within its sentence."""
        return concatenated_ranges(np.zeros_like(self.lengths), self.lengths)

    @cached_property
    def plan(self) -> tuple[np.ndarray, ...]:
        """For the kernels: each token's id, position and sentence, the short and long tiles, and the rows."""
        batch = self.reordered(tile_order(self.lengths)) if len(self.bounds) > FEWEST_TO_REORDER else self
        sentences = np.repeat(np.arange(len(batch.bounds) - 1), batch.lengths)
        return batch.ids, batch.positions, sentences, *plan_tiles(batch.bounds), batch.rows

    def reordered(self, order: np.ndarray) -> "PackedBatch":
        """With the same states at its rows."""
        sources = concatenated_ranges(self.bounds[order], self.lengths[order])
        places = np.empty_like(sources)
        places[sources] = np.arange(len(sources))
        return PackedBatch(self.ids[sources], bounds_of(self.lengths[order]), places[self.rows])
