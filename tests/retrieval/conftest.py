import shutil

import pytest

from relspace.retrieval import plan
from tests.searching import all_pairs, build, sentences, spread_model


@pytest.fixture(scope="session")
def encoder(tiny_bert, tmp_path_factory):
    return spread_model(tiny_bert, tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def rows():
    return sentences(4000)


@pytest.fixture(autouse=True)
def small_indexes_are_compressed(monkeypatch):
    monkeypatch.setattr(plan, "MOST_EXACT_ROWS", 2000)


@pytest.fixture(scope="session")
def exact_index(encoder, rows, tmp_path_factory):
    build(folder := tmp_path_factory.mktemp("exact"), encoder, rows[:300])
    return folder


@pytest.fixture(scope="session")
def compressed_index(encoder, rows, tmp_path_factory):
    build(folder := tmp_path_factory.mktemp("compressed"), encoder, rows, budget=600_000)
    return folder


@pytest.fixture(scope="session")
def raw_index(encoder, tmp_path_factory):
    build(folder := tmp_path_factory.mktemp("raw"), encoder, all_pairs(40), raw_text=True)
    return folder


@pytest.fixture(params=["exact_index", "compressed_index"])
def either_index(request, tmp_path):
    """A copy, which the test may change."""
    return shutil.copytree(request.getfixturevalue(request.param), tmp_path / "index")
