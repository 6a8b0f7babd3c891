import numpy as np
import pytest
import torch

import relspace
from relspace.retrieval import gpu
from relspace.retrieval.library import faiss
from tests.searching import build, sentences

QUERIES = sentences(100, seed=1)


@pytest.fixture
def copies_for_gpu(monkeypatch):
    """Takes the GPU's path, with CPU copies of the FAISS indexes. Lists their classes."""
    copied = []

    def copy(resources, device, index):
        copied.append(type(faiss.downcast_index(index)).__name__)
        return faiss.clone_index(index)

    monkeypatch.setattr(gpu, "has_gpu", lambda device: True)
    monkeypatch.setattr(faiss, "StandardGpuResources", object, raising=False)
    monkeypatch.setattr(faiss, "index_cpu_to_gpu", copy, raising=False)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (2**40, 2**40))
    return copied


def overlap(index, other, **options):
    pairs = zip(index.search_many(QUERIES, **options), other.search_many(QUERIES, **options), strict=True)
    return np.mean([len({a["id"] for a in one} & {b["id"] for b in two}) / len(two) for one, two in pairs])


def check_against_cpu(folder, on_gpu):
    list(on_gpu.search_many(QUERIES))
    assert on_gpu.neighbours._on_gpu
    on_cpu = relspace.open_index(folder, "cpu")
    assert not on_cpu.neighbours._on_gpu and on_cpu.summary()["recall"] >= 0.95
    for options in ({}, {"k": 100}, {"label": "rare"}):
        assert overlap(on_gpu, on_cpu, **options) >= 0.93
    assert len({hit["id"] for hit in on_gpu.search(QUERIES[0], 2000)}) == 2000


def test_the_gpus_path_agrees_with_the_cpus(encoder, rows, tmp_path, copies_for_gpu, monkeypatch):
    build(tmp_path, encoder, rows)
    on_gpu = relspace.open_index(tmp_path, "cpu")
    assert on_gpu.search(QUERIES[0]) and copies_for_gpu == ["IndexFlatL2", "IndexFlat"]
    list(on_gpu.search_many(QUERIES))
    assert copies_for_gpu[2:] == ["IndexIVFScalarQuantizer"]
    monkeypatch.setattr(gpu, "fits", lambda *_: False)
    check_against_cpu(tmp_path, on_gpu)


def test_an_exact_index_goes_to_the_gpu_only_for_a_batch(exact_index, copies_for_gpu):
    index = relspace.open_index(exact_index, "cpu")
    alone = index.search(QUERIES[0])
    assert copies_for_gpu == []
    assert next(index.search_many(QUERIES))[0]["id"] == alone[0]["id"] and copies_for_gpu == ["IndexFlatIP"]


@pytest.mark.gpu
def test_an_index_built_on_the_gpu_is_searched_there_and_opens_on_the_cpu(encoder, rows, tmp_path):
    if not faiss.get_num_gpus():
        pytest.skip("needs faiss-gpu")
    build(tmp_path, encoder, rows)
    check_against_cpu(tmp_path, relspace.open_index(tmp_path, "cuda"))


@pytest.mark.gpu
def test_exact_search_on_the_gpu(exact_index):
    assert overlap(relspace.open_index(exact_index, "cuda"), relspace.open_index(exact_index, "cpu")) >= 0.9
