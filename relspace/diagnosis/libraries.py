"""Small real jobs for FAISS and Ray. Each runs in a process of its own."""

import os
from typing import Any

ROWS, QUERIES, WIDTH, NEIGHBOURS = 4000, 100, 128, 10


def search(device: str) -> dict[str, Any]:
    """The share of PyTorch's neighbours that the exact index finds, and that the compressed one proposes."""
    import torch

    from relspace.retrieval.gpu import placed
    from relspace.retrieval.library import faiss, has_gpu
    from relspace.retrieval.plan import Plan

    points = torch.randn(ROWS + QUERIES, WIDTH, generator=torch.Generator().manual_seed(0))
    rows, queries = torch.nn.functional.normalize(points).split([ROWS, QUERIES])
    nearest = (queries @ rows.T).topk(NEIGHBOURS).indices

    def recall(index: Any, count: int) -> float:
        index.add(rows.numpy())
        found = torch.from_numpy(index.search(queries.numpy(), count)[1])
        return float((nearest[:, :, None] == found[:, None]).any(2).float().mean())

    plan = Plan(lists=8, reduced=WIDTH, refine_bits=0)
    compressed = faiss.index_factory(WIDTH, plan.factory)
    compressed.train(rows.numpy())
    faiss.extract_index_ivf(compressed).nprobe = plan.lists
    return {
        "exact": recall(placed(faiss.IndexFlatIP(WIDTH), torch.device(device)), NEIGHBOURS),
        "compressed": recall(compressed, 10 * NEIGHBOURS),
        "on_gpu": has_gpu(torch.device(device)),
    }


def ray_task() -> int:
    from relspace.runtime.ray_session import ray_session

    with ray_session():
        import ray

        return ray.get(ray.remote(lambda: os.getpid()).remote())
