import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from tests.tiny_models import write_tiny_model

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def kernels_are_trusted(monkeypatch):
    """A fall back to the twins would hide a wrong kernel from its test."""
    monkeypatch.setattr("relspace.model.encoder.base.Encoder.verified", True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def real_data():
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("RELSPACE_DATA", default))
    if not folder.is_dir():
        pytest.skip(f"the public data sets are not at {folder}; set RELSPACE_DATA")
    return folder


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("tiny_bert"), "bert")


@pytest.fixture(scope="session")
def tiny_roberta(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("tiny_roberta"), "roberta")
