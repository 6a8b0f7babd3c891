from pathlib import Path

import pytest

from relspace.model.folder.stored import load_model, save_model
from tests.pretrain.corpora import make_corpus
from tests.pretrain.jobs import Process, launcher

SAMPLE = Path(__file__).parents[2] / "examples" / "train.jsonl"


@pytest.fixture(scope="session")
def model(tiny_bert, tmp_path_factory):
    """In our own format, which spares each process the import of transformers."""
    folder = tmp_path_factory.mktemp("start") / "model"
    save_model(load_model(tiny_bert), folder)
    return folder


@pytest.fixture(scope="session")
def sample():
    return SAMPLE


@pytest.fixture(scope="session")
def corpus(model, tmp_path_factory):
    return make_corpus([SAMPLE], model, tmp_path_factory.mktemp("sample") / "corpus")


@pytest.fixture(scope="session")
def words(model):
    """An epoch of the sample is 20 of these steps."""
    return ["--data", SAMPLE, "--model", model, "--batch-size", 16, "--lr", 0.003]


@pytest.fixture(scope="session")
def long_job(words):
    scoring = ["--dev", SAMPLE.with_name("dev.jsonl"), "--eval-every", 125]
    return [*words, "--steps", 250, "--save-every", 7, "--zero-stage", 2, "--samplers", 1, *scoring]


@pytest.fixture(scope="session")
def unbroken(long_job, tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken")
    with Process(*launcher(2), *long_job, "--out", run) as job:
        assert job.finish() == 0, job.output
    return run
