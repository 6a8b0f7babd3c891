"""The rows at tiny sizes. They must run and agree with their peers; their speed is not judged here."""

import shutil
from functools import partial
from pathlib import Path

import pytest
import torch

from benchmarks import data, timing
from benchmarks.bench import Bench
from benchmarks.peers_pretraining import PEERS
from benchmarks.report import OURS, Report
from benchmarks.rows import encoding, finetuning, kernels, pretraining
from benchmarks.rows.encoding import Texts
from benchmarks.rows.pretraining import Work, Workload
from benchmarks.suite import run_here

SAMPLE = Path(__file__).parents[2] / "examples" / "train.jsonl"
STOCK = {"stock fp32": 3, "stock bf16": 1.1}
EAGER = {"eager": None}


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("bench")


@pytest.fixture
def bench(tiny_bert, tiny_roberta, scratch, monkeypatch):
    monkeypatch.setattr(data, "SETS", {name: [SAMPLE] for name in data.SETS})
    monkeypatch.setitem(timing.LARGE_PRODUCT, "cpu", 64)
    monkeypatch.setattr("gc.collect", lambda: 0)
    monkeypatch.setattr("gc.freeze", lambda: 0)
    models = {"base": str(tiny_bert), "roberta": str(tiny_roberta)}
    return Bench(torch.device("cpu"), models, scratch, quick=True, report=Report("row"))


@pytest.mark.parametrize(
    ("row", "entries"),
    [
        (partial(encoding.encode, texts=Texts(48), targets=STOCK), 3),
        (partial(encoding.encode, texts=Texts(48, model="roberta"), targets={"stock bf16": 2}), 2),
        (partial(encoding.index, texts=Texts(48), targets=STOCK), 3),
        (partial(finetuning.step, batch=8, targets={"stock": 3, "stock, in length buckets": None}), 3),
        (partial(kernels.contrastive, rows=64, targets=EAGER), 2),
        (partial(kernels.cross_entropy, rows=16, width=8, targets=EAGER), 2),
        (partial(kernels.gelu, targets=EAGER), 2),
        (partial(kernels.residual_norm, targets=EAGER), 2),
    ],
)
def test_a_row_agrees_with_its_peers(bench, row, entries):
    report = run_here(row, bench)
    assert report.failures() == []
    assert len(report.results) == entries
    for result in report.results:
        assert result.difference is not None and result.share_of_limit > 0
        assert (result.ratio is None) == (result.name == OURS)


@pytest.mark.parametrize("model", ["base", "roberta"])
@pytest.mark.parametrize("peer", PEERS)
def test_a_pretraining_peer_has_our_loss_and_gradient(bench, peer, model):
    if "paper" in peer:
        pytest.importorskip("pytorch_metric_learning")
    job = Workload(bench, Work(16, model=model))
    stock = PEERS[peer](job.setting())
    figures = stock.loss_and_gradient_norm(stock.batches(job.shares)[0])
    assert figures == pytest.approx(pretraining.our_figures(job), rel=1e-4)


@pytest.mark.parametrize("peer", ["tuned, in length buckets", "pushed"])
def test_a_pretraining_peer_learns(bench, peer, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    job = Workload(bench, Work(16))
    stock = PEERS[peer](job.setting())
    batch = stock.batches(job.shares)[0]
    before, step = stock.loss_and_gradient_norm(batch)[0], stock.start(batch)
    for _ in range(3):
        step(batch)
    assert stock.loss_and_gradient_norm(batch)[0] < before


def test_a_folder_without_weights_gets_random_ones(bench, tiny_bert, tmp_path):
    shutil.copytree(tiny_bert, tmp_path / "bare", ignore=shutil.ignore_patterns("*.safetensors"))
    bench = Bench(bench.device, {"base": str(tmp_path / "bare")}, tmp_path)
    assert bench.model_title("base") == "bare (2 x 32, random weights)"
    assert bench.model_title("large") == "bare (4 x 48, random weights)"
    assert bench.model_title("narrow") == "bare (1 x 16, random weights)"


def test_the_sampler_row_draws_the_same_batch_on_ray(bench, monkeypatch):
    monkeypatch.setattr(pretraining, "available_cpus", lambda: 1)
    report = run_here(partial(pretraining.sampler, work=Work(16)), bench)
    assert report.failures() == []
    assert [result.difference for result in report.results] == [0, 0, 0]
