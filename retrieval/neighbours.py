"""The nearest rows to unit vectors, by cosine."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from relspace.model.devices import CPU
from relspace.retrieval import gpu
from relspace.retrieval.compressed import TUNED_K, Compressed, Effort, selector
from relspace.retrieval.layout import Manifest, checked_part
from relspace.retrieval.library import faiss
from relspace.retrieval.plan import Plan
from relspace.retrieval.rows import Extent, Rows, as_floats
from relspace.runtime.lazy import torch

Found = tuple[np.ndarray, np.ndarray]
"""Scores and row numbers, a row a query, best first."""

MOST_SCANNED_ROWS = 2_000
QUERIES_PER_THREAD = 1024
RESCORED_BYTES = 2**20
# The rows that pass a filter may all be far from the query, where codes rank less well.
FILTERED_EFFORT = 3


def best_of(scores: np.ndarray, numbers: np.ndarray, k: int) -> Found:
    order = np.lexsort((numbers, -scores))[:, :k]
    queries = np.arange(len(order))[:, None]
    return scores[queries, order], numbers[queries, order]


def scan(
    queries: np.ndarray, blocks: Iterable[tuple[np.ndarray, np.ndarray]], k: int, device: torch.device = CPU
) -> Found:
    """Exact search that holds one block of rows at a time."""
    wanted = torch.from_numpy(queries).to(device)
    scores, numbers = np.empty((len(queries), 0), np.float32), np.empty((len(queries), 0), np.int64)
    for block_numbers, block in blocks:
        top = (wanted @ torch.from_numpy(block["vector"]).to(device).float().T).topk(min(k, len(block)))
        found = block_numbers[top.indices.cpu().numpy()]
        scores, numbers = best_of(
            np.hstack([scores, top.values.cpu().numpy()]), np.hstack([numbers, found]), k
        )
    return scores, numbers


def rescore(rows: Rows, queries: np.ndarray, candidates: np.ndarray, k: int) -> Found:
    scores = np.empty(candidates.shape, np.float32)
    step = max(1, RESCORED_BYTES // (queries[0].nbytes * candidates.shape[1]))
    for start in range(0, len(queries), step):
        part = slice(start, start + step)
        vectors = as_floats(rows.read(np.maximum(candidates[part], 0).ravel()))
        scores[part] = (vectors.reshape(*candidates[part].shape, -1) @ queries[part, :, None])[:, :, 0]
    scores[candidates < 0] = -np.inf
    return best_of(scores, candidates, k)


class Neighbours:
    """The vectors of one published version of an index."""

    def __init__(self, folder: Path, manifest: Manifest, device: torch.device = CPU) -> None:
        self.rows = rows = Rows(folder, Extent(**manifest["rows"]))
        self._device, self._batched = device, 0
        self._compressed: Compressed | None = None
        self._on_gpu: Any = None
        if search := manifest["search"]:
            self._compressed = Compressed.read(checked_part(folder, search), Plan(**search["plan"]))
            self._effort = Effort(**search["effort"])
        else:
            self._flat = faiss.IndexFlatIP(rows.extent.dimension)
            for _, block in rows.blocks():
                self._flat.add(as_floats(block))

    def _gpu_for(self, queries: int, k: int) -> Any:
        """The index on the GPU, once batches of queries have cost the CPU about as much as the copy will."""
        if k > gpu.MOST_SELECTED or not gpu.has_gpu(self._device):
            return None
        if self._on_gpu is None and queries >= gpu.SMALLEST_BATCH:
            self._batched += queries
            if self._batched * gpu.ROWS_COPIED_PER_QUERY >= len(self.rows) and gpu.fits(
                self.rows, self._device
            ):
                self._on_gpu = (
                    gpu.GpuSearch(self.rows, self._compressed, self._device)
                    if self._compressed
                    else gpu.placed(self._flat, self._device)
                )
        return self._on_gpu

    def search(self, queries: np.ndarray, k: int, mask: np.ndarray | None = None, scale: int = 1) -> Found:
        """Always `k` rows of those in `mask`, or all if there are fewer. `scale` raises the effort."""
        available = len(self.rows) if mask is None else np.count_nonzero(mask)
        if not (k := min(k, int(available))) or not len(queries):
            return scan(queries, (), 0)
        if self._compressed is None:
            if mask is not None:
                found = self._flat.search(queries, k, params=faiss.SearchParameters(sel=selector(mask)))
            else:
                found = (self._gpu_for(len(queries), k) or self._flat).search(queries, k)
            return best_of(found[0], found[1], k)
        if mask is not None and available <= MOST_SCANNED_ROWS:
            return self._scan(queries, k, mask)
        scores, numbers = self._approximate(self._compressed, queries, k, mask, scale)
        if (short := (numbers < 0).any(1)).any():
            scores[short], numbers[short] = self._scan(queries[short], k, mask)
        return scores, numbers

    def _approximate(
        self, index: Compressed, queries: np.ndarray, k: int, mask: np.ndarray | None, scale: int
    ) -> Found:
        effort = self._effort.scaled(scale * max(1, k / TUNED_K))
        if mask is not None:
            effort = replace(effort.scaled(FILTERED_EFFORT), probes=index.plan.lists)
        elif on_gpu := self._gpu_for(len(queries), k):
            scores, numbers = on_gpu.search(queries, k, effort)
            return best_of(scores, numbers, k)
        # Queries that share a list scan it together, but FAISS's scratch memory grows with their number.
        step = QUERIES_PER_THREAD * faiss.omp_get_max_threads()
        found = [
            index.candidates(queries[at : at + step], effort, mask) for at in range(0, len(queries), step)
        ]
        return rescore(self.rows, queries, np.concatenate(found), k)

    def _scan(self, queries: np.ndarray, k: int, mask: np.ndarray | None) -> Found:
        if mask is None:
            return scan(queries, self.rows.blocks(), k)
        numbers = np.flatnonzero(mask)
        parts = np.split(numbers, range(MOST_SCANNED_ROWS, len(numbers), MOST_SCANNED_ROWS))
        return scan(queries, ((part, self.rows.read(part)) for part in parts), k)
