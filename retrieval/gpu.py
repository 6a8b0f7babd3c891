"""The parts of building and searching that run on a GPU. What is stored is always a CPU index."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from relspace.retrieval.library import faiss, has_gpu
from relspace.retrieval.rows import Rows
from relspace.runtime.lazy import torch

if TYPE_CHECKING:
    from relspace.retrieval.compressed import Compressed, Effort

# faiss-gpu's limit on the neighbours that it returns and on the lists that it scans.
MOST_SELECTED = 2048
# The CPU answers a smaller batch in a few milliseconds, and one query in the time that this many rows take
# to be read and copied. So a lone query never waits for the copy.
SMALLEST_BATCH, ROWS_COPIED_PER_QUERY = 100, 64
SPARE_BYTES = 3 * 2**30
GATHERED_BYTES = 2**29


def placed(index: Any, device: torch.device) -> Any:
    """A copy of the index on `device`, if that is a GPU that FAISS can use; else the index itself."""
    if not has_gpu(device):
        return index
    # Resources of its own, since they are not safe to share with an index that another thread is using.
    return faiss.index_cpu_to_gpu(faiss.StandardGpuResources(), device.index or 0, index)


@contextmanager
def assigning(lists: Any, device: torch.device) -> Iterator[None]:
    """Within the block, the GPU finds the list of each vector that is added."""
    if not has_gpu(device):
        yield
        return
    original = lists.quantizer
    lists.quantizer = borrowed = placed(original, device)
    try:
        yield
    finally:
        lists.quantizer = original
        borrowed.this.own(True)  # assigning it made Python give it up


def fits(rows: Rows, device: torch.device) -> bool:
    needed = 3 * len(rows) * rows.extent.dimension + SPARE_BYTES
    return has_gpu(device) and needed < torch.cuda.mem_get_info(device)[0]


class GpuSearch:
    """Scans the same lists as the CPU does, by finer codes, and scores as many candidates exactly.

    faiss-gpu has no form of the CPU's 4-bit fast scan, so the lists are filled again with 8-bit codes.
    """

    def __init__(self, rows: Rows, compressed: Compressed, device: torch.device) -> None:
        plan, projection, dimension = compressed.plan, compressed.projection, rows.extent.dimension
        self._matrix = torch.from_numpy(faiss.vector_to_array(projection.A)).view(-1, dimension).to(device)
        self._shift = torch.from_numpy(faiss.vector_to_array(projection.b)).to(device)
        self._vectors = torch.empty(len(rows), dimension, dtype=torch.float16, device=device)
        for numbers, block in rows.blocks():
            self._vectors[numbers[0] : numbers[-1] + 1] = torch.from_numpy(block["vector"])

        centroids = faiss.IndexFlatL2(plan.reduced)
        centroids.add(compressed.lists.quantizer.reconstruct_n(0, plan.lists))
        code = faiss.ScalarQuantizer.QT_8bit
        lists = faiss.IndexIVFScalarQuantizer(centroids, plan.reduced, plan.lists, code, faiss.METRIC_L2)
        lists.train(self._project(self._vectors[torch.from_numpy(rows.sample(20_000))]))
        self._lists, self._list_count = placed(lists, device), plan.lists
        for block_vectors in self._vectors.split(2**17):
            self._lists.add(self._project(block_vectors))

    def _project(self, vectors: torch.Tensor) -> np.ndarray:
        return torch.nn.functional.linear(vectors.float(), self._matrix, self._shift).cpu().numpy()

    def search(self, queries: np.ndarray, k: int, effort: Effort) -> tuple[np.ndarray, np.ndarray]:
        count = min(max(effort.refined, effort.rescored), MOST_SELECTED)
        settings = faiss.SearchParametersIVF(nprobe=min(effort.probes, self._list_count, MOST_SELECTED))
        scores, numbers = [], []
        at_once = max(1, GATHERED_BYTES // (2 * count * queries.shape[1]))
        for part in torch.from_numpy(queries).to(self._vectors.device).split(at_once):
            found = self._lists.search(self._project(part), count, params=settings)[1]
            candidates = torch.from_numpy(found).to(part.device)
            # Halves pick twice the rows needed, and floats order them.
            rough = torch.bmm(self._vectors[candidates.clamp(min=0)], part.half()[:, :, None])[:, :, 0]
            best = rough.masked_fill(candidates < 0, -torch.inf).topk(min(2 * k, count)).indices
            candidates = candidates.gather(1, best)
            exact = torch.bmm(self._vectors[candidates.clamp(min=0)].float(), part[:, :, None])[:, :, 0]
            top = exact.masked_fill(candidates < 0, -torch.inf).topk(k)
            scores.append(top.values)
            numbers.append(candidates.gather(1, top.indices))
        return torch.cat(scores).cpu().numpy(), torch.cat(numbers).cpu().numpy()
