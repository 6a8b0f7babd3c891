from dataclasses import replace

import pytest

from relspace.finetune.classifier import SavableModel
from relspace.model.folder.stored import load_model
from tests.searching import spread_model


@pytest.fixture(scope="session")
def matcher(tiny_bert, tmp_path_factory):
    """A random encoder with the phrases recipe's marking and bar."""
    stored = load_model(spread_model(tiny_bert, tmp_path_factory.mktemp("matcher") / "model"))
    vocabulary = replace(stored.vocabulary, marking=stored.vocabulary.marking.mirror())
    return SavableModel(replace(stored, vocabulary=vocabulary, matching={"bar": 0.0, "temperature": 0.1}))
