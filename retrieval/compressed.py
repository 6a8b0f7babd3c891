"""The compressed FAISS index: it proposes candidates, whose exact scores come from the rows on disk."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from relspace.retrieval import gpu
from relspace.retrieval.layout import CODES
from relspace.retrieval.library import faiss
from relspace.retrieval.plan import Plan
from relspace.retrieval.rows import Rows, as_floats
from relspace.runtime.lazy import torch
from relspace.runtime.progress import Progress

TUNED_K = 10
TRAINING_ROWS_PER_LIST = 40
CODEBOOK_ROWS = 20_000
KMEANS_ROUNDS = 8
# The re-ranking code spans this many standard deviations each way; the extremes would waste its levels.
CODE_RANGE = 2.6


@dataclass(frozen=True)
class Effort:
    """How much work a search for ten neighbours does."""

    probes: int
    """Lists scanned."""
    refined: int
    """Rows re-ranked by their second code."""
    rescored: int
    """Rows read from disk and scored exactly."""

    def scaled(self, factor: float) -> Effort:
        refined, rescored = math.ceil(self.refined * factor), math.ceil(self.rescored * factor)
        return Effort(math.ceil(self.probes * math.sqrt(factor)), refined, rescored)


def selector(mask: np.ndarray) -> Any:
    return faiss.IDSelectorBitmap(np.packbits(mask, bitorder="little"))


class Compressed:
    def __init__(self, index: Any, plan: Plan) -> None:
        self.index, self.plan = index, plan
        self._coarse = faiss.downcast_index(index.base_index) if plan.refine_bits else index
        self.projection = faiss.downcast_VectorTransform(self._coarse.chain.at(0))
        self.lists = faiss.downcast_index(self._coarse.index)

    @classmethod
    def read(cls, folder: Path, plan: Plan) -> Self:
        with (folder / CODES).open("rb") as file:
            return cls(faiss.read_index(faiss.PyCallbackIOReader(file.read)), plan)

    def write(self, folder: Path) -> None:
        folder.mkdir()
        with (folder / CODES).open("wb") as file:
            faiss.write_index(self.index, faiss.PyCallbackIOWriter(file.write))

    @classmethod
    def train(cls, rows: Rows, plan: Plan, device: torch.device) -> Self:
        self = cls(faiss.index_factory(rows.extent.dimension, plan.factory), plan)
        vectors = as_floats(rows.read(rows.sample(CODEBOOK_ROWS)))
        self.projection.train(vectors)
        self.projection.PCAMat.resize(0)  # all the eigenvectors, which projecting does not need
        if plan.refine_bits:
            refine = faiss.downcast_index(self.index.refine_index)
            refine.sq.rangestat, refine.sq.rangestat_arg = faiss.ScalarQuantizer.RS_meanstd, CODE_RANGE
            refine.train(vectors)
        sample = rows.sample(TRAINING_ROWS_PER_LIST * plan.lists, seed=1)
        parts = np.array_split(sample, math.ceil(len(sample) / CODEBOOK_ROWS))
        projected = np.concatenate([self.projection.apply(as_floats(rows.read(part))) for part in parts])
        clustering = faiss.Clustering(plan.reduced, plan.lists)
        clustering.niter, clustering.min_points_per_centroid = KMEANS_ROUNDS, 1
        clustering.train(projected, gpu.placed(faiss.IndexFlatL2(plan.reduced), device))
        self.lists.quantizer.add(faiss.vector_to_array(clustering.centroids).reshape(plan.lists, -1))
        self.lists.train(projected[:CODEBOOK_ROWS])
        self._coarse.is_trained = self.index.is_trained = True
        return self

    def catch_up(self, rows: Rows, device: torch.device) -> None:
        """Add the rows that the index lacks, which are the last ones."""
        with (
            gpu.assigning(self.lists, device),
            Progress("compressing", len(rows), done=self.index.ntotal) as progress,
        ):
            for numbers, block in rows.blocks(self.index.ntotal):
                self.index.add(as_floats(block))
                progress.advance(len(numbers))

    def keep(self, kept: np.ndarray) -> None:
        """Drop the other rows, and number the rest from 0 again."""
        dropped, renumbered = selector(~kept), np.cumsum(kept) - 1
        self._coarse.remove_ids(dropped)
        if self.plan.refine_bits:
            self.index.refine_index.remove_ids(dropped)
        self.index.ntotal = self._coarse.ntotal = self.lists.ntotal = int(kept.sum())
        stored = self.lists.invlists
        for number in range(self.plan.lists):
            if size := stored.list_size(number):
                ids = faiss.rev_swig_ptr(stored.get_ids(number), size)
                ids[:] = renumbered[ids]

    def candidates(self, queries: np.ndarray, effort: Effort, mask: np.ndarray | None = None) -> np.ndarray:
        """`effort.rescored` row numbers a query, with -1 where the lists that were scanned ran out."""
        scan = faiss.SearchParametersIVF(nprobe=min(effort.probes, self.plan.lists))
        if mask is not None:
            allowed = selector(mask)
            scan = faiss.SearchParametersIVF(nprobe=scan.nprobe, sel=allowed)
        if not self.plan.refine_bits:
            return self.index.search(queries, effort.rescored, params=scan)[1]
        factor = max(1.0, effort.refined / effort.rescored)
        settings = faiss.IndexRefineSearchParameters(k_factor=factor, base_index_params=scan)
        return self.index.search(queries, effort.rescored, params=settings)[1]
