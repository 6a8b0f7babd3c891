from dataclasses import replace

import pytest
import torch

from relspace.errors import UserError
from relspace.model.builtin import DELTA
from relspace.model.builtin.packaging import pack, unpack
from relspace.model.folder.stored import load_model

MATCHING = {"bar": 0.5, "temperature": 0.05}


@pytest.fixture
def packed(tiny_bert, tmp_path):
    base, generator = load_model(tiny_bert), torch.Generator().manual_seed(0)
    weights = {name: x + 0.01 * torch.randn(x.shape, generator=generator) for name, x in base.weights.items()}
    vocabulary = replace(base.vocabulary, marking=base.vocabulary.marking.mirror())
    trained = replace(base, weights=weights, vocabulary=vocabulary, matching=MATCHING)
    pack(trained, str(tiny_bert), tmp_path)
    return base, trained


def test_a_packed_change_keeps_its_direction_and_length(packed, tmp_path):
    (base, trained), back = packed, unpack(tmp_path)
    assert back.matching == MATCHING and back.vocabulary.marking.mirrored and not back.has_masked_lm_head
    assert back.weights.keys() == {name for name in base.weights if name.startswith("bert.")}
    for name, weights in back.weights.items():
        kept, true = ((each - base.weights[name]).flatten() for each in (weights, trained.weights[name]))
        assert kept @ true / (true @ true) == pytest.approx(1, abs=0.01)
        least = 0.78 if "word" in name else 0.92 if weights.dim() == 2 else 0.9999
        assert torch.cosine_similarity(kept, true, 0) > least
    words, markers = "bert.embeddings.word_embeddings.weight", back.vocabulary.marking.entity_ids
    torch.testing.assert_close(
        back.weights[words][markers], trained.weights[words][markers], atol=1e-4, rtol=0
    )


def test_a_changed_file_is_refused(packed, tmp_path):
    (tmp_path / DELTA).write_bytes((tmp_path / DELTA).read_bytes()[:-4] + bytes(4 * [7]))
    with pytest.raises(UserError, match="is not the file that relspace-en was made with"):
        unpack(tmp_path)
