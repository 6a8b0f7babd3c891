"""The vectors that the search benchmark runs on."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import relspace
from benchmarks.data import DATA
from relspace.data.reading import read_instances
from relspace.model.vectors import unit
from relspace.retrieval.library import faiss

CORPUS = [DATA / "leak_free/trex_pretrain.jsonl.gz", DATA / "leak_free/fewrel64_train.jsonl.gz"]
# Other sentences, about relations that the corpus lacks: harder queries than the corpus's own rows.
QUERIES = DATA / "fewrel/val_wiki.json.gz"
QUERY_COUNT = 1024
NEIGHBOURS = 50
BLOCK = 20_000


def encoded(model: str, paths: list[Path], count: int | None, cache: Path) -> np.ndarray:
    """Unit vectors of `count` sentences drawn at random, or of all."""
    if not cache.exists():
        instances = list(read_instances(paths))
        chosen = np.random.default_rng(0).permutation(len(instances))[:count]
        np.save(cache, unit(relspace.load(model).encode([instances[row] for row in chosen])))
    return np.load(cache)


def derived(real: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Blocks of vectors that follow the real ones' distribution, without being copies of them.

    Each is a random point between a real vector and one of its 50 nearest, plus two random differences
    between other such neighbours, scaled so that it lies about as far from both as they do from each other.
    """
    random = np.random.default_rng(0)
    lists = faiss.index_factory(real.shape[1], f"IVF{len(real) // 400},Flat", faiss.METRIC_INNER_PRODUCT)
    lists.train(real[:20_000])
    lists.add(real)
    lists.nprobe = 4
    near = lists.search(real, NEIGHBOURS + 1)[1][:, 1:]

    def pairs(size: int) -> tuple[np.ndarray, np.ndarray]:
        rows = random.integers(len(real), size=size)
        return real[rows], real[near[rows, random.integers(NEIGHBOURS, size=size)]]

    for start in range(0, count, BLOCK):
        size = min(BLOCK, count - start)
        first, second = pairs(size)
        vectors = first + random.random((size, 1), np.float32) * (second - first)
        for _ in range(2):
            vectors += 0.5 * np.subtract(*pairs(size))
        yield unit(vectors)
