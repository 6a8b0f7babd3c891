"""Queries a second, recall@10 and memory of the index, beside exact search on the same vectors.

python -m benchmarks.search --work /tmp/bench                      # the real sentences
python -m benchmarks.search --work /tmp/bench --derived 1000000    # vectors derived from them
"""

import json
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from pathlib import Path
from typing import Literal

import numpy as np
import psutil
import torch
import tyro

from benchmarks import search_data
from relspace.model.devices import choose_device
from relspace.model.folder.stored import load_model
from relspace.retrieval import layout
from relspace.retrieval.building import IndexWriter
from relspace.retrieval.library import faiss
from relspace.retrieval.neighbours import Neighbours
from relspace.retrieval.rows import Extent, RowWriter

K = 10
TARGETS = {"recall": 0.95, "cpu_speed": 20, "cpu_memory": 0.25, "gpu_speed": 2}


def seconds(work: Callable[[], object], budget: float = 2.0) -> float:
    """The median of as many runs as fit the budget."""
    times: list[float] = []
    while sum(times) < budget:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def rates(search: Callable[[np.ndarray], object], queries: np.ndarray) -> dict[str, float]:
    singles = cycle(range(len(queries)))
    return {
        "batch": round(len(queries) / seconds(lambda: search(queries)), 1),
        "single": round(1 / seconds(lambda: search(queries[next(singles)][None])), 1),
    }


def build(folder: Path, model: str, vectors: np.ndarray) -> float:
    started = time.perf_counter()
    with layout.sole_writer(folder):
        rows = RowWriter(folder, Extent(layout.new_part("rows"), vectors.shape[1]))
        for block in np.array_split(vectors, len(vectors) // search_data.BLOCK + 1):
            rows.append(block, [b"{}\n"] * len(block))
        IndexWriter(folder).publish_new(load_model(model), rows.extent)
    return time.perf_counter() - started


def measure_index(folder: Path, queries: np.ndarray, device: str) -> tuple[dict[str, object], np.ndarray]:
    """Runs in a new process, whose growth is then the index's memory, mapped files included."""
    warm = faiss.IndexFlatIP(queries.shape[1])  # the libraries' own buffers, which any search has
    warm.add(queries)
    warm.search(queries, K)
    before, started = psutil.Process().memory_info().rss, time.perf_counter()
    index = Neighbours(folder, layout.read_index_manifest(folder), torch.device(device))
    opening = time.perf_counter() - started
    figures = {"open_seconds": round(opening, 3), **rates(lambda part: index.search(part, K), queries)}
    return {**figures, "bytes": psutil.Process().memory_info().rss - before}, index.search(queries, K)[1]


def measure_flat(vectors: np.ndarray, queries: np.ndarray) -> tuple[dict[str, float], np.ndarray]:
    flat = faiss.IndexFlatIP(vectors.shape[1])
    flat.add(vectors)
    kept = {}
    figures = rates(lambda part: kept.update({len(part): flat.search(part, K)[0]}), queries)
    return {**figures, "bytes": vectors.nbytes}, kept[len(queries)][:, -1:]


def measure_product(vectors: np.ndarray, queries: np.ndarray) -> dict[str, float]:
    """The peer on a GPU, with its queries there already."""
    halves = torch.cat([torch.tensor(part).cuda().half() for part in np.array_split(vectors, 50)])
    wanted = torch.from_numpy(queries).cuda().half()
    return {"batch": len(queries) / seconds(lambda: (wanted @ halves.T).topk(K).indices.cpu())}


def main(
    work: Path,
    model: str = "google/bert_uncased_L-2_H-128_A-2",
    sentences: int | None = None,
    derived: int = 0,
    step: Literal["all", "build"] = "all",
) -> None:
    """
    Args:
        work: A folder for the vectors and indexes, which later runs use again. One for each model.
        model: The encoder.
        sentences: How many real sentences to encode. By default, all.
        derived: Search this many derived vectors instead of the real ones.
        step: With `build`, stop before the timings.
    """
    work.mkdir(parents=True, exist_ok=True)
    queries = search_data.encoded(model, [search_data.QUERIES], search_data.QUERY_COUNT, work / "queries.npy")
    vectors = search_data.encoded(model, search_data.CORPUS, sentences, work / f"real-{sentences}.npy")
    name = f"derived-{derived}-{sentences}" if derived else f"real-{sentences}"
    if not (path := work / f"{name}.npy").exists():
        filled = np.lib.format.open_memmap(
            work / "partial.npy", "w+", np.float32, (derived, vectors.shape[1])
        )
        for number, block in enumerate(search_data.derived(vectors, derived)):
            filled[number * search_data.BLOCK :][: len(block)] = block
        (work / "partial.npy").rename(path)
    vectors, folder = np.load(path, mmap_mode="r"), work / name
    report: dict[str, object] = {
        "vectors": "derived" if derived else "real",
        "threads": torch.get_num_threads(),
    }
    if not layout.is_index(folder):
        report["build_seconds"] = round(build(folder, model, vectors), 1)
    manifest = layout.read_index_manifest(folder)
    report |= {"stored": layout.summary(manifest), "effort": (manifest["search"] or {}).get("effort")}
    if step == "all":
        flat, bar = measure_flat(vectors, queries)
        for device in dict.fromkeys(["cpu", choose_device().type]):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                ours, found = pool.submit(measure_index, folder, queries, device).result()
            # A row that ties with the true tenth counts, since the corpus repeats sentences.
            ours["recall"] = float((np.einsum("qkd,qd->qk", vectors[found], queries) >= bar - 1e-6).mean())
            peer = flat if device == "cpu" else measure_product(vectors, queries)
            ratios = {figure: round(ours[figure] / peer[figure], 3) for figure in peer}
            report[device] = {"index": ours, "peer": peer, "index_over_peer": ratios}
    print(json.dumps({**report, "targets": TARGETS}))


if __name__ == "__main__":
    tyro.cli(main)
