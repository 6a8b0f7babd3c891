"""A batch as the tensors that the encoder's layers read."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from relspace.kernels.attention import Groups, Tiles, plan_groups
from relspace.kernels.products import round_up
from relspace.kernels.tiles import TILE
from relspace.model.inputs.packing import PackedBatch

TWIN_TOKEN_MULTIPLE = 32
"""oneDNN generates code for each new shape, so larger batches get filler sentences on the CPU too."""


class Inputs(NamedTuple):
    ids: Tensor
    positions: Tensor
    rows: Tensor
    seeds: Tensor
    """One for each dropout in the model."""
    plan: Tiles | Groups


def twin_inputs(batch: PackedBatch, seeds: np.ndarray, device: torch.device, dtype: torch.dtype) -> Inputs:
    if len(batch.ids) > 8 * TWIN_TOKEN_MULTIPLE:
        filled = round_up(len(batch.ids), TWIN_TOKEN_MULTIPLE)
        filler_ends = np.arange(filled, len(batch.ids), -batch.lengths.max())[::-1]
        batch = PackedBatch(_extended(batch.ids, filled), np.append(batch.bounds, filler_ends), batch.rows)
    ids, positions, rows, on_device = (
        torch.from_numpy(array.astype(np.int64)).to(device)
        for array in (batch.ids, batch.positions, batch.rows, seeds)
    )
    return Inputs(ids, positions, rows, on_device, plan_groups(batch.bounds.astype(np.int64), device, dtype))


class KernelArrays(NamedTuple):
    """The inputs on the host. They travel to the device as one int64 buffer."""

    ids: np.ndarray
    positions: np.ndarray
    sentences: np.ndarray
    short_tiles: np.ndarray
    long_tiles: np.ndarray
    rows: np.ndarray
    seeds: np.ndarray

    @classmethod
    def of(cls, batch: PackedBatch, seeds: np.ndarray) -> "KernelArrays":
        return cls._make([*batch.plan, seeds])

    def topped_up(self, tokens: int, short_tiles: int, long_tiles: int, rows: int) -> "KernelArrays":
        """Filler tokens form sentences of their own, and filler rows repeat tokens.

        Their states are finite and get no gradient, so they add exactly zero to the weights' gradients.
        """
        starts = np.arange(len(self.ids), tokens, TILE)
        stops = np.minimum(starts + TILE, tokens)
        filler_tiles = np.stack([starts, stops, starts, stops], axis=1)
        return KernelArrays(
            _extended(self.ids, tokens),
            _extended(self.positions, tokens),
            _extended(self.sentences, tokens),
            _extended(np.concatenate([self.short_tiles, filler_tiles]), short_tiles),
            _extended(self.long_tiles, long_tiles),
            # Spread out, since the gradients of rows that share a token are added one after another.
            np.concatenate([self.rows, np.arange(rows - len(self.rows)) % tokens]),
            self.seeds,
        )

    def empty_buffer(self, device: torch.device) -> Tensor:
        return torch.empty(sum(array.size for array in self), dtype=torch.int64, device=device)

    def write(self, buffer: Tensor) -> Tensor:
        """Does not wait for the device. torch reuses pinned memory only once the copy is done."""
        host = torch.empty(len(buffer), dtype=torch.int64, pin_memory=buffer.is_cuda)
        np.concatenate([array.ravel() for array in self], out=host.numpy())
        return buffer.copy_(host, non_blocking=True)

    def views(self, buffer: Tensor) -> Inputs:
        parts = buffer.split([array.size for array in self])
        ids, positions, sentences, short, long, rows, seeds = (
            part.view(array.shape) for part, array in zip(parts, self, strict=True)
        )
        return Inputs(ids, positions, rows, seeds, Tiles(short, long, sentences))

    def to(self, device: torch.device) -> Inputs:
        return self.views(self.write(self.empty_buffer(device)))


def _extended(array: np.ndarray, length: int) -> np.ndarray:
    return np.concatenate([array, np.zeros((length - len(array), *array.shape[1:]), array.dtype)])
