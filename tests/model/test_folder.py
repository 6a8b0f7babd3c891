import json
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

import relspace
from relspace.data.marked_text import parse_marked
from relspace.errors import UserError
from relspace.model.folder import load_model
from relspace.model.folder.stored import save_model
from relspace.model.inputs.marking import mark

SENTENCES = [
    "<e1>Bill Gates</e1> founded <e2>Microsoft</e2>.",
    "the " * 300 + "<e2>a</e2> was born in <e1>b</e1>",
    "<e1>c</e1> wrote <e2>d</e2>",
]


@pytest.fixture
def saved(tiny_bert, tmp_path):
    save_model(load_model(tiny_bert), tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("source", ["tiny_bert", "tiny_roberta"])
def test_stock_transformers_gives_our_vectors_from_our_folder(source, request, tmp_path):
    source = request.getfixturevalue(source)
    save_model(load_model(source), tmp_path / "model")
    model, stock = relspace.load(tmp_path / "model", "cpu"), AutoModel.from_pretrained(tmp_path / "model")
    vectors = model.encode(SENTENCES)

    assert vectors.dtype == np.float32
    np.testing.assert_array_equal(vectors, relspace.load(source, "cpu").encode(SENTENCES))
    for sentence, vector in zip(SENTENCES, vectors, strict=True):
        marked = mark(model.tokenizer([parse_marked(sentence)]), model.marking)
        states = stock(torch.from_numpy(marked.ids)[None]).last_hidden_state[0]
        np.testing.assert_allclose(vector, states[marked.markers[0, ::2]].flatten().detach(), atol=1e-5)
    assert len(AutoTokenizer.from_pretrained(tmp_path / "model")) == stock.config.vocab_size


def test_bert_vocabularies_use_the_released_marker_ids(tiny_bert):
    vocabulary = load_model(tiny_bert).vocabulary
    sentence = vocabulary.tokenizer([parse_marked("<e1>Bill Gates</e1> founded <e2>Microsoft</e2>")])
    ids = mark(sentence, vocabulary.marking, np.array([[True, False]])).ids
    assert ids[ids < 104].tolist() == [101, 1, 5, 2, 3, 4, 102]


def test_hidden_names_do_not_reach_the_vector(saved):
    pair = ["<e1>bill</e1> wrote <e2>a</e2>", "<e1>gates</e1> wrote <e2>b c</e2>"]
    model = relspace.load(saved, "cpu")
    assert np.allclose(*model.encode(pair, hide_names=True), atol=1e-6)
    assert not np.allclose(*model.encode(pair), atol=1e-6)


@pytest.mark.parametrize(
    ("source", "shared"), [("tiny_bert", False), ("tiny_roberta", False), ("tiny_bert", True)]
)
def test_the_card_s_stock_lines_give_our_vector(source, shared, request, tmp_path):
    model = load_model(request.getfixturevalue(source))
    if shared:
        old = model.vocabulary.marking
        marking = replace(old, tail_open=old.head_open, tail_close=old.head_close, tail_blank=old.head_blank)
        model = replace(model, vocabulary=replace(model.vocabulary, marking=marking))
    save_model(model, folder := tmp_path / "model")
    card = (folder / "README.md").read_text().replace("path/to/this/folder", str(folder))
    (ours, stock), names = re.findall(r"```python\n(.*?)```", card, re.DOTALL), {}
    exec(ours.replace("model.encode", "ours = model.encode") + stock, names)
    np.testing.assert_allclose(names["vector"].detach(), names["ours"][0], atol=1e-5)
    assert load_model(folder).vocabulary.tokenizer.fingerprint() == model.vocabulary.tokenizer.fingerprint()
    marker = model.vocabulary.marker_tokens[0]
    assert model.vocabulary.marking.head_open not in load_model(folder).vocabulary.tokenizer.ids(marker)


def test_no_masked_lm_head_is_invented(tiny_bert, tmp_path):
    AutoModel.from_pretrained(tiny_bert).save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(tiny_bert).save_pretrained(tmp_path)
    assert load_model(tiny_bert).has_masked_lm_head and not load_model(tmp_path).has_masked_lm_head
    np.testing.assert_array_equal(*(relspace.load(each).encode(SENTENCES) for each in (tiny_bert, tmp_path)))


@pytest.mark.parametrize(
    "harm",
    [lambda b: b[:-100], lambda b: b[:-100] + bytes(100), lambda b: b[:-9000] + b"\1\2" + b[-8998:]],
    ids=["cut", "zeroed", "changed"],
)
def test_damaged_weights_are_refused(saved, harm):
    weights = saved / "model.safetensors"
    weights.write_bytes(harm(weights.read_bytes()))
    with pytest.raises(UserError, match=r"damaged: model\.safetensors"):
        relspace.load(saved)


def test_a_newer_format_is_refused(saved):
    (saved / "relspace.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match="upgrade"):
        relspace.load(saved)


def test_a_run_folder_points_to_its_model(saved):
    with pytest.raises(UserError, match="did you mean"):
        relspace.load(saved.parent)
    with pytest.raises(UserError, match="no such folder"):
        relspace.load(saved / "absent")
