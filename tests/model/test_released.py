"""The released files are rebuilt here from their documented layout, at a small size."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, BertConfig, BertModel

import relspace
from relspace.errors import UserError
from relspace.model.folder.released import opennre_vocabulary
from relspace.model.folder.stored import load_model, load_vocabulary, save_model
from relspace.model.inputs.tokenizing import SentenceTokenizer

SENTENCE = "<e1>Bill Gates</e1> founded <e2>Microsoft</e2> ."


@pytest.fixture
def folder(tiny_bert, tmp_path):
    return shutil.copytree(tiny_bert, tmp_path / "released", ignore=shutil.ignore_patterns("*.safetensors"))


@pytest.fixture
def bert(folder):
    return BertModel(BertConfig.from_pretrained(folder)).eval().requires_grad_(False)


@pytest.fixture
def output(bert, folder):
    bill, gates, founded, microsoft, stop = AutoTokenizer.from_pretrained(folder).convert_tokens_to_ids(
        ["bill", "gates", "founded", "microsoft", "."]
    )
    return bert(torch.tensor([[101, 1, bill, gates, 2, founded, 3, microsoft, 4, stop, 102]]))


@pytest.mark.parametrize("old", [True, False])
def test_a_cp_checkpoint_gives_stock_bert_s_vectors(bert, output, folder, old):
    tensors = bert.state_dict()
    if not old:
        tensors = {name: each for name, each in tensors.items() if "pooler" not in name}
        tensors["embeddings.position_ids"] = torch.arange(160)[None]
    torch.save({"bert-base": tensors}, folder / "ckpt_of_step_3500", _use_new_zipfile_serialization=not old)
    save_model(load_model(folder / "ckpt_of_step_3500"), folder / "converted")
    for source in ("ckpt_of_step_3500", "converted"):
        vector = relspace.load(folder / source).encode([SENTENCE])[0]
        np.testing.assert_allclose(vector, output.last_hidden_state[0, [1, 6]].flatten(), atol=1e-5)


@pytest.mark.parametrize("entities", [True, False])
def test_an_opennre_model_gives_its_own_probabilities(bert, output, folder, entities):
    original = torch.nn.Module()
    original.sentence_encoder = torch.nn.ModuleDict({"bert": bert})
    original.fc, features = torch.nn.Linear(64 if entities else 32, 3), output.pooler_output[0]
    if entities:
        original.sentence_encoder["linear"] = torch.nn.Linear(64, 64)
        features = original.sentence_encoder["linear"](output.last_hidden_state[0, [1, 6]].flatten())
    torch.save({"state_dict": original.state_dict()}, path := folder / "tacred_bert_softmax.pth.tar")
    assert load_model(path).head is None

    (folder / "tacred_rel2id.json").write_text(json.dumps({"b": 2, "NA": 0, "c": 1}))
    model = relspace.load(path)
    assert (model.labels, model.no_relation, model.marking.max_length) == (["NA", "c", "b"], "NA", 80)
    expected = original.fc(features).softmax(0).tolist()
    assert list(model.probabilities([SENTENCE])[0].values()) == pytest.approx(expected, abs=1e-5)

    (folder / "tacred_rel2id.json").write_text(json.dumps({"a": 0, "b": 1}))
    with pytest.raises(UserError, match="has 2 labels"):
        relspace.load(path)


def test_opennre_s_first_marker_is_unknown_to_a_cased_vocabulary(tiny_bert):
    vocabulary = load_vocabulary(tiny_bert)
    assert opennre_vocabulary(vocabulary).marking.entity_ids == [1, 2, 3, 4, 5, 6]
    cased = re.sub(
        r"unused(\d+)", lambda found: f"unused{int(found[1]) + 1}", vocabulary.tokenizer.definition
    )
    vocabulary = replace(vocabulary, tokenizer=SentenceTokenizer(cased))
    assert opennre_vocabulary(vocabulary).marking.entity_ids == [100, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "change", [{"extra.weight": torch.ones(1)}, {"embeddings.LayerNorm.bias": torch.ones(1)}]
)
def test_any_other_mismatch_is_named(bert, folder, change):
    torch.save({"bert-base": bert.state_dict() | change}, folder / "CP")
    with pytest.raises(UserError, match=next(iter(change))):
        load_model(folder / "CP")


def test_pickled_code_is_not_run(folder):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (folder / "touched",)

    torch.save({"bert-base": Toucher()}, folder / "CP")
    with pytest.raises(UserError, match="no pickled code"):
        load_model(folder / "CP")
    assert not (folder / "touched").exists()
