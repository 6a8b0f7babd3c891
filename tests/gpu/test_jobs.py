"""Real jobs on real GPUs, against the same on the CPU."""

import signal
import sys

import numpy as np
import pytest
import torch

import relspace
from relspace.diagnosis.checks import BERT_BASE, STEP_TOLERANCE_FACTOR, on_ranks
from relspace.model.encoder.verification import TOLERANCES
from relspace.model.folder.stored import load_model, save_model
from tests.pretrain.corpora import EXAMPLES
from tests.pretrain.jobs import Process, history, launcher, steps_logged

pytestmark = pytest.mark.gpu
ALONE = [sys.executable, "-m", "relspace", "pretrain"]
STEPS = 200


@pytest.fixture(params=[1, 2], ids="{} ranks".format)
def ranks(request):
    pytest.importorskip("deepspeed")
    if request.param > torch.cuda.device_count():
        pytest.skip("needs two GPUs")
    return request.param


@pytest.fixture(scope="module")
def words(tiny_bert, tmp_path_factory):
    pytest.importorskip("deepspeed")
    pytest.importorskip("ray")
    save_model(load_model(tiny_bert), model := tmp_path_factory.mktemp("start") / "model")
    settings = ["--steps", STEPS, "--batch-size", 32, "--lr", 0.001, "--dropout", 0]
    return ["--data", EXAMPLES / "train.jsonl", "--model", model, *settings]


@pytest.fixture(scope="module")
def on_cpu(words, tmp_path_factory):
    with Process(*ALONE, *words, "--out", run := tmp_path_factory.mktemp("cpu")) as job:
        assert job.finish() == 0, job.output
    return run


def assert_same_curves(run, reference):
    for loss in ("cp_loss", "mlm_loss"):
        curves = [
            np.reshape([row[loss] for row in history(each)], (4, -1)).mean(1) for each in (run, reference)
        ]
        np.testing.assert_allclose(*curves, rtol=0.05)


@pytest.mark.parametrize(
    "execution",
    [{}, {"chunks": 2}, {"zero_stage": 3}, {"precision": "fp32"}],
    ids=["default", "chunks", "stage 3", "fp32"],
)
def test_two_steps_equal_plain_pytorchs(ranks, execution):
    found = on_ranks("compare", ranks, "cuda", sizes=BERT_BASE, **execution)
    assert all(
        each <= STEP_TOLERANCE_FACTOR * TOLERANCES[found["dtype"]] for each in found["errors"].values()
    ), found


def test_a_launched_job_learns_as_the_cpu_does(ranks, words, on_cpu, tmp_path):
    with Process(*launcher(ranks), *words, "--out", tmp_path, gpu=True) as job:
        assert job.finish() == 0, job.output
    assert f"{ranks} x cuda" in job.output
    if torch.cuda.get_device_capability() >= (8, 0):
        assert "without the fast kernels" not in job.output
    assert_same_curves(tmp_path, on_cpu)


def test_a_job_that_began_on_the_cpu_goes_on_on_gpus(ranks, words, on_cpu, tmp_path):
    with Process(*ALONE, *words, "--out", tmp_path) as job:
        job.wait_for(lambda: steps_logged(tmp_path), "a step")
        job.popen.send_signal(signal.SIGUSR1)
        job.finish()
    scoring = ["--dev", EXAMPLES / "dev.jsonl", "--save-every", 50]
    with Process(*ALONE, *words, *scoring, "--ranks", ranks, "--out", tmp_path, gpu=True) as job:
        assert job.finish() == 0, job.output
    assert "resuming after step" in job.output and f"{ranks} x cuda" in job.output
    assert_same_curves(tmp_path, on_cpu)


def test_a_classifier_trained_on_the_gpu_answers_alike_on_the_cpu(tiny_bert, tmp_path):
    train, dev = EXAMPLES / "train.jsonl", EXAMPLES / "dev.jsonl"
    classifier = relspace.train_classifier(train, tiny_bert, epochs=8, lr=0.003, batch_size=16, device="cuda")
    classifier.save(tmp_path / "classifier")
    answers = [
        [row["relation"] for row in relspace.predict(relspace.load(tmp_path / "classifier", device), dev)]
        for device in ("cuda", "cpu")
    ]
    assert np.mean(np.equal(*answers)) >= 0.95
    assert relspace.evaluate(classifier, train).score > 25
