import os
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from relspace.model import builtin
from relspace.model.folder.stored import load_model, save_model
from tests.tiny_models import write_tiny_model

HAS_GPU = torch.cuda.is_available()
if HAS_GPU:
    torch.cuda.init()  # CUDA reads its visible devices once, which must not be in a test that hides them
else:
    os.environ["TRITON_INTERPRET"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def kernels_are_trusted(monkeypatch):
    """A fall back to the twins would hide a wrong kernel from its test."""
    monkeypatch.setattr("relspace.model.encoder.base.Encoder.verified", True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Only `gpu` tests see a GPU, and those of the kernels, which otherwise take Triton's interpreter."""
    of_kernels = item.path.parent.name == "kernels" or hasattr(getattr(item, "module", None), "DEVICE")
    with pytest.MonkeyPatch.context() as patch:
        if HAS_GPU and not (of_kernels or item.get_closest_marker("gpu")):
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
            patch.setattr(torch.cuda, "is_available", lambda: False)
            patch.setattr(torch.cuda, "device_count", lambda: 0)
        return (yield)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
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


@pytest.fixture(scope="session", autouse=True)
def stand_in_builtin(tiny_bert, tmp_path_factory):
    """A cache of the tests' own, in which relspace-en is a tiny model. The hub's cache stays the user's."""
    from huggingface_hub.constants import HF_HOME

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        stored = load_model(tiny_bert)
        mirrored = replace(stored.vocabulary, marking=stored.vocabulary.marking.mirror())
        base = {"stage": "base encoder", "model": "google/bert_uncased_L-2_H-128_A-2", "hub": True}
        stand_in = replace(stored, vocabulary=mirrored, matching={"bar": 0.5, "temperature": 0.05})
        save_model(replace(stand_in, history=[base]), builtin.cached_path())
        yield
