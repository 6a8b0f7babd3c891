"""The few sizes that batches are topped up to, since a CUDA graph has fixed shapes."""

from typing import NamedTuple

from relspace.kernels.products import round_up
from relspace.kernels.tiles import TILE
from relspace.model.encoder.tensors import KernelArrays

SMALLEST_STEP = 128
STEPS_PER_DOUBLING = 32


def token_bucket(tokens: int) -> int:
    """Adds under 128 tokens or under 1/32, whichever is more."""
    return round_up(tokens, max(SMALLEST_STEP, 2 ** (tokens.bit_length() - 1) // STEPS_PER_DOUBLING))


class Capacity(NamedTuple):
    """The most that a set of graphs can take. Only the tokens have smaller buckets too.

    Growing means recording every graph again, so it leaves room to spare. That costs little: an unused
    tile ends at once, and rows matter only in the last layer.
    """

    tokens: int = 0
    short_tiles: int = 0
    long_tiles: int = 0
    rows: int = 0

    def grown_for(self, arrays: KernelArrays) -> "Capacity":
        """Itself if the batch fits."""
        real, long_tiles, rows = len(arrays.ids), len(arrays.long_tiles), len(arrays.rows)
        tokens = self.tokens if real <= self.tokens else token_bucket(real + real // 32 + SMALLEST_STEP)
        # With the filler of the largest bucket, so that the batch fits any.
        short_tiles = len(arrays.short_tiles) + round_up(tokens - real, TILE) // TILE
        needed = Capacity(tokens, short_tiles, long_tiles, rows)
        if all(need <= most for need, most in zip(needed, self, strict=True)):
            return self
        roomy = Capacity(
            tokens, short_tiles * 9 // 8 + 8, long_tiles and long_tiles * 2 + 16, rows * 9 // 8 + 32
        )
        return Capacity(*(round_up(max(pair), 8) for pair in zip(self, roomy, strict=True)))

    def fill(self, arrays: KernelArrays, tokens: int) -> KernelArrays:
        """Tops a batch up to a bucket."""
        return arrays.topped_up(tokens, self.short_tiles, self.long_tiles, self.rows)
